// api.h on the emulator. One source of a runtime includes this, and defines the two hooks.
#pragma once
#include <algorithm>
#include <chrono>
#include <map>
#include <string>
#include <utility>

#include "../runtime.h"
#include "properties.h"

namespace {

void on_failed_call();
// `verb` says what was done to `size` bytes. It does not return if `status` is an error.
void require_in_bounds(lk_status status, const char* verb, size_t size);

cudaError_t last_error;  // stays until cudaGetLastError takes it
std::pair<cudaError_t, std::string> latest_reason;

struct Pinned {
  size_t size;
  bool is_managed;
};
std::map<const char*, Pinned> pinned;  // the host's memory that kernels can use

const char* name_of_error(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    case cudaErrorInvalidDevice: return "invalid device ordinal";
    default: return "invalid argument";
  }
}

cudaError_t fail(cudaError_t error, const char* reason) {
  latest_reason = {error, std::string(name_of_error(error)) + " (" + reason + ')'};
  on_failed_call();
  return last_error = error;
}

bool is_reachable(const void* address) {
  auto* byte = static_cast<const char*>(address);
  auto after = pinned.upper_bound(byte);
  if (after != pinned.begin() && byte < std::prev(after)->first + std::prev(after)->second.size)
    return true;
  return lk_is_device(address);
}

// Pinned memory serves as either side.
bool is_on_side(const void* address, bool is_device) {
  return is_device ? is_reachable(address) : !lk_is_device(address);
}

cudaError_t require_device_zero(int device) {
  return device ? fail(cudaErrorInvalidDevice, "there is only device 0") : cudaSuccess;
}

// False, with CUDA's error set, for a grid with no blocks.
bool has_blocks(dim3 grid) {
  if (grid.x && grid.y && grid.z) return true;
  fail(cudaErrorInvalidConfiguration, "a kernel was launched with no blocks");
  return false;
}

}  // namespace

cudaError_t cudaMalloc(void** address, size_t size) {
  *address = size ? lk_allocate(size) : nullptr;
  return size && !*address ? fail(cudaErrorMemoryAllocation, "in cudaMalloc") : cudaSuccess;
}

cudaError_t cudaMallocPitch(void** address, size_t* pitch, size_t width, size_t height) {
  constexpr size_t ROW_ALIGNMENT = 512;  // as on a GPU, so that code which ignores the pitch fails
  *pitch = (width + ROW_ALIGNMENT - 1) / ROW_ALIGNMENT * ROW_ALIGNMENT;
  return cudaMalloc(address, *pitch * height);
}

cudaError_t cudaMallocManaged(void** address, size_t size, unsigned) {
  cudaMallocHost(address, size);
  return pinned[static_cast<char*>(*address)].is_managed = true, cudaSuccess;
}

cudaError_t cudaFree(void* address) {
  auto found = pinned.find(static_cast<char*>(address));
  if (found != pinned.end() && found->second.is_managed) return cudaFreeHost(address);
  if (!address || !lk_free(address)) return cudaSuccess;
  return fail(cudaErrorInvalidValue, "it frees what cudaMalloc did not give, or frees it twice");
}

cudaError_t cudaMallocHost(void** address, size_t size) {
  return cudaHostRegister(*address = operator new(size), size, 0);
}

cudaError_t cudaHostAlloc(void** address, size_t size, unsigned) {
  return cudaMallocHost(address, size);
}

cudaError_t cudaFreeHost(void* address) {
  if (!address) return cudaSuccess;
  if (cudaError_t error = cudaHostUnregister(address)) return error;
  return operator delete(address), cudaSuccess;
}

cudaError_t cudaHostRegister(void* address, size_t size, unsigned) {
  pinned[static_cast<char*>(address)] = {size, false};
  return lk_pin(address, size), cudaSuccess;
}

cudaError_t cudaHostUnregister(void* address) {
  if (pinned.erase(static_cast<char*>(address))) return lk_unpin(address), cudaSuccess;
  return fail(cudaErrorInvalidValue, "the memory is not pinned");
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = size_t(sysconf(_SC_AVPHYS_PAGES)) * getpagesize();
  *total = layerkit::emulated_properties().totalGlobalMem;
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* target, const void* source, size_t size, cudaMemcpyKind kind) {
  if (!size) return cudaSuccess;
  bool says_to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
  bool says_from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
  if (kind != cudaMemcpyDefault &&
      !(is_on_side(target, says_to_device) && is_on_side(source, says_from_device)))
    return fail(cudaErrorInvalidValue, "the direction of a copy does not match its pointers");
  bool to_device = lk_is_device(target), from_device = lk_is_device(source);
  if (!to_device && !from_device) return memmove(target, source, size), cudaSuccess;
  auto* copy = !to_device ? lk_read : from_device ? lk_copy : lk_write;
  return require_in_bounds(copy(target, source, size), "uses", size), cudaSuccess;
}

cudaError_t cudaMemcpy2D(void* target, size_t target_pitch, const void* source, size_t source_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
  if (width > std::min(target_pitch, source_pitch))
    return fail(cudaErrorInvalidValue, "a row is wider than its pitch");
  cudaError_t error = cudaSuccess;
  for (size_t row = 0; row < height && !error; ++row)
    error = cudaMemcpy(static_cast<char*>(target) + row * target_pitch,
                       static_cast<const char*>(source) + row * source_pitch, width, kind);
  return error;
}

cudaError_t cudaMemset(void* address, int byte, size_t size) {
  if (!size) return cudaSuccess;
  if (!is_reachable(address)) return fail(cudaErrorInvalidValue, "cudaMemset wants device memory");
  if (!lk_is_device(address)) return memset(address, byte, size), cudaSuccess;
  return require_in_bounds(lk_fill(address, byte, size), "sets", size), cudaSuccess;
}

// Work runs in the order in which it is asked for, so streams change nothing.
cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t size, cudaMemcpyKind kind,
                            cudaStream_t) {
  return cudaMemcpy(target, source, size, kind);
}
cudaError_t cudaMemsetAsync(void* address, int byte, size_t size, cudaStream_t) {
  return cudaMemset(address, byte, size);
}
cudaError_t cudaStreamCreate(cudaStream_t* stream) { return *stream = 0, cudaSuccess; }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return cudaStreamCreate(stream);
}
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return cudaSuccess; }
cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }

struct CUevent_st {
  std::chrono::steady_clock::time_point time;
};
cudaError_t cudaEventCreate(cudaEvent_t* event) { return *event = new CUevent_st, cudaSuccess; }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return cudaEventCreate(event);
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
  return event->time = std::chrono::steady_clock::now(), cudaSuccess;
}
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaSetDevice(int device) { return require_device_zero(device); }
cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache) { return cudaSuccess; }

extern "C" cudaError_t layerkit_cuda_properties(void*, int) __asm__("cudaGetDeviceProperties");
cudaError_t layerkit_cuda_properties(void* properties, int device) {
  new (properties) cudaDeviceProp(layerkit::emulated_properties());
  return require_device_zero(device);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr wanted, int device) {
  cudaDeviceProp gpu = layerkit::emulated_properties();
  layerkit::for_each_attribute(gpu, [&](cudaDeviceAttr attribute, auto member) {
    if (attribute == wanted) *value = member;
  });
  return require_device_zero(device);
}

cudaError_t cudaPeekAtLastError() { return last_error; }
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
const char* cudaGetErrorString(cudaError_t error) {
  bool has_reason = error && error == latest_reason.first;
  return has_reason ? latest_reason.second.c_str() : name_of_error(error);
}
