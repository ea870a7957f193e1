// The library that each extension links with in place of CUDA's. It is a Python module too.
#include <torch/csrc/utils/device_lazy_init.h>

#include "../include/libraries.h"
#include "device.h"
// After CUDA's types.
#include <cudart/launch.h>

namespace {

void on_failed_call() {}

void require_in_bounds(lk_status status, const char* verb, size_t size) {
  if (!status) return;
  faults::note(c10::str(verb, " ", size, " bytes of device memory, which go past the end of a "
                        "tensor or an allocation.").c_str());
  faults::raise_pending();
}

std::vector<layerkit::Registration> deferred;

// Runs what the latest library has deferred. If one part fails, the others are undone.
void register_libraries() {
  std::vector<std::shared_ptr<void>> done;
  for (auto& registration : std::exchange(deferred, {})) done.push_back(registration());
  new auto(done);  // for good, as with any extension
}

}  // namespace

void layerkit::defer(Registration registration) { deferred.push_back(registration); }

void layerkit::launch(const char* label, const lk_kernel& kernel, Geometry geometry,
                      const void* arguments, Pointers pointers) {
  faults::raise_pending();
  auto [grid, block, shared_size] = geometry;
  if (!has_blocks(grid)) return;
  lk_config config = {{grid.x, grid.y, grid.z}, {block.x, block.y, block.z},
                      shared_size, arguments, kernel.arguments_size};
  std::vector<size_t> addresses;
  for (const void* pointer : pointers) addresses.push_back(size_t(pointer));
  Dl_info place;
  dladdr(&kernel, &place);
  faults::call_python("launch", place.dli_fname, label, size_t(&kernel), size_t(&config), addresses);
}

namespace layerkit {
void throw_unsupported(const char* text) {
  faults::call_python("raise_unsupported", text, faults::here(text).calls);
}

void throw_error(const char* what, const char* file, int line) {
  throw std::runtime_error(c10::str(file, ":", line, ": ", what));
}
}  // namespace layerkit

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return layerkit_cuda_properties(properties, device);
}

// For torch's stable interface.
extern "C" int32_t aoti_torch_get_current_cuda_stream(int32_t, void** stream) {
  return *stream = nullptr, 0;
}

PYBIND11_MODULE(layerkit_cuda, module) {
  static const lk_host host = {nullptr, faults::die, faults::note};
  lk_set_host(&host);
  module.def("plug_in", device::plug_in);
  module.def("unplug", [] {
    device::unplug();
    torch::utils::set_requires_device_init(c10::kCUDA, true);
  });
  module.def("raise_pending", faults::raise_pending);
  module.def("register_libraries", register_libraries);
}
