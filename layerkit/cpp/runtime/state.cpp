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

// The limits are those that the emulator enforces, and the rest is as on an H100.
cudaDeviceProp emulated_properties() {
  cudaDeviceProp gpu = {};
  strcpy(gpu.name, "layerkit's emulator");
  gpu.totalGlobalMem = size_t(sysconf(_SC_PHYS_PAGES)) * getpagesize();
  gpu.sharedMemPerBlock = 48 << 10, gpu.totalConstMem = 64 << 10, gpu.regsPerBlock = 64 << 10;
  gpu.major = 9, gpu.warpSize = 32, gpu.multiProcessorCount = 1, gpu.clockRate = 1980000;
  gpu.maxThreadsPerBlock = 1024, gpu.maxThreadsPerMultiProcessor = 2048;
  gpu.maxThreadsDim[0] = gpu.maxThreadsDim[1] = 1024, gpu.maxThreadsDim[2] = 64;
  gpu.maxGridSize[0] = INT_MAX, gpu.maxGridSize[1] = gpu.maxGridSize[2] = 65535;
  return gpu;
}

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
