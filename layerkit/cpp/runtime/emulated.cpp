// CUDA's runtime on the emulator, as a layer's process has it.
#include <cudart/definitions.h>
#include <cudart/launch.h>
#include <dlfcn.h>

#include "runtime.hpp"

namespace {

using layerkit::crash;

void on_failed_call() { (layerkit::failed_cuda_call = {}).capture(); }

void require_in_bounds(lk_status status, const char* verb, size_t size) {
  if (status)
    crash("out-of-bounds",
          "%s %zu bytes of device memory, which go past the end of a Blob or an "
          "allocation. Check the count",
          verb, size);
}

void report(layerkit::PacketKind kind, const char* kernel, const lk_fault& fault) {
  layerkit::Trace trace;
  for (size_t call : fault.calls)
    if (call) trace.calls[trace.count++] = call;
  layerkit::report(kind, fault.code, kernel, fault.detail, trace, fault.other);
}

__attribute__((constructor)) void install() {
  static const lk_host host = {layerkit::name_of,
                               [](const char* code, const char* deed) { crash(code, "%s", deed); },
                               nullptr};
  lk_set_host(&host);
  layerkit::is_on_device = lk_is_device;
  layerkit::kernels_can_reach = is_reachable;
}

}  // namespace

void layerkit::launch(const char* name, const lk_kernel& kernel, Geometry geometry,
                      const void* arguments, Pointers) {
  auto [grid, block, shared_size] = geometry;
  if (!has_blocks(grid)) return;
  static lk_module* module = [&] {
    Dl_info place;
    dladdr(&kernel, &place);
    return lk_load(place.dli_fname);
  }();
  lk_fault fault, survived[3];
  lk_config config = {{grid.x, grid.y, grid.z},
                      {block.x, block.y, block.z},
                      shared_size,
                      arguments,
                      kernel.arguments_size,
                      nullptr,
                      0,
                      survived,
                      survived + 1,
                      survived + 2,
                      nullptr,
                      0};
  lk_status status = lk_launch_code(module, &kernel, &config, &fault);
  for (const lk_fault& each : survived)
    if (*each.code) ::report(WARN, name, each);
  if (status == LK_FAULT) ::report(CRASHED, name, fault), _exit(1);
  if (status) refuse(std::string("cannot launch kernel ") + name + ": " + fault.detail);
}
