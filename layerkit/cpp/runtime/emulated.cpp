// CUDA's runtime, on the emulator.
#include <dlfcn.h>
#include <runtime.h>

#include "layerkit/launch.hpp"
#include "runtime.hpp"

namespace {

using layerkit::crash;

cudaError_t last_error;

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
                               [](const char* code, const char* deed) { crash(code, "%s", deed); }};
  lk_set_host(&host);
  layerkit::is_on_device = lk_is_device;
}

}  // namespace

void layerkit::launch(const char* name, const lk_kernel& kernel, Geometry geometry,
                      const void* arguments) {
  auto [grid, block, shared_size] = geometry;
  if (!grid.x || !grid.y || !grid.z) return void(last_error = cudaErrorInvalidConfiguration);
  static lk_module* module = [&] {
    Dl_info place;
    dladdr(&kernel, &place);
    return lk_load(place.dli_fname);
  }();
  lk_fault fault, warning;
  lk_config config = {{grid.x, grid.y, grid.z},
                      {block.x, block.y, block.z},
                      shared_size,
                      arguments,
                      kernel.arguments_size,
                      nullptr,
                      0,
                      &warning};
  lk_status status = lk_launch_code(module, &kernel, &config, &fault);
  if (*warning.code) ::report(WARN, name, warning);
  if (status == LK_FAULT) ::report(CRASHED, name, fault), _exit(1);
  if (status) refuse(std::string("cannot launch kernel ") + name + ": " + fault.detail);
}

cudaError_t cudaMalloc(void** address, size_t size) {
  *address = size ? lk_allocate(size) : nullptr;
  return size && !*address ? cudaErrorMemoryAllocation : cudaSuccess;
}

cudaError_t cudaFree(void* address) {
  return address && lk_free(address) ? cudaErrorInvalidValue : cudaSuccess;
}

cudaError_t cudaMallocHost(void** address, size_t size) {
  return cudaHostRegister(*address = operator new(size), size, 0);
}

cudaError_t cudaFreeHost(void* address) {
  cudaHostUnregister(address);
  return operator delete(address), cudaSuccess;
}

cudaError_t cudaHostRegister(void* address, size_t size, unsigned) {
  return lk_pin(address, size), cudaSuccess;
}

cudaError_t cudaHostUnregister(void* address) { return lk_unpin(address), cudaSuccess; }

cudaError_t cudaMemcpy(void* target, const void* source, size_t size, cudaMemcpyKind) {
  bool to_device = lk_is_device(target), from_device = lk_is_device(source);
  if (!size || !(to_device || from_device)) return memmove(target, source, size), cudaSuccess;
  auto* copy = !to_device ? lk_read : from_device ? lk_copy : lk_write;
  return require_in_bounds(copy(target, source, size), "uses", size), cudaSuccess;
}

cudaError_t cudaMemset(void* address, int byte, size_t size) {
  if (!size || !lk_is_device(address)) return memset(address, byte, size), cudaSuccess;
  return require_in_bounds(lk_fill(address, byte, size), "sets", size), cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return last_error; }
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInvalidConfiguration: return "a kernel was launched with no blocks";
    default: return "invalid argument";
  }
}
