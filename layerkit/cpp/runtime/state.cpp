// Caffe's global state: the mode, the phase and the registry.
#include "runtime.hpp"

namespace layerkit {
namespace {

bool is_on_gpu, is_in_test_phase;

auto& creators() {
  static std::map<std::pair<std::string, size_t>, AnyCreator> all;
  return all;
}

}  // namespace

bool on_gpu() { return is_on_gpu; }
void set_on_gpu(bool value) { is_on_gpu = value; }

bool& is_testing() { return is_in_test_phase; }

void add_creator(const char* type, size_t dtype_size, AnyCreator creator) {
  creators().insert({{type, dtype_size}, creator});
}

std::vector<std::string> creator_types(size_t dtype_size) {
  std::vector<std::string> types;
  for (auto& [key, creator] : creators())
    if (key.second == dtype_size) types.push_back(key.first);
  return types;
}

AnyCreator find_creator(const google::protobuf::Message& param, size_t dtype_size) {
  std::string type = param.layerkit_object<std::string>("type", "");
  auto found = creators().find({type, dtype_size});
  if (found != creators().end()) return found->second;
  refuse("it asks for a layer of type '" + type + "', and no source of that type was found. " +
         "Name the Caffe tree that has it with caffe_root (--caffe-root)");
}

}  // namespace layerkit
