// Linked into a layer's library, where these names are the emulator's or those of CUDA itself.
#include "runtime.hpp"

static const layerkit::Device functions = {
    cudaMemcpy,
    cudaMemset,
    cudaMalloc,
    cudaFree,
    cudaHostRegister,
    cudaHostUnregister,
    cudaDeviceSynchronize,
    cudaPeekAtLastError,
    cudaGetLastError,
    cudaGetErrorString,
};

__attribute__((constructor(101))) static void install() { layerkit::device = &functions; }

// The runtime's own function. In every release of CUDA its struct starts with the name.
extern "C" cudaError_t layerkit_cuda_properties(void*, int) __asm__("cudaGetDeviceProperties");

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  alignas(16) char theirs[8 << 10];  // eight times what CUDA 13 fills
  if (cudaError_t error = layerkit_cuda_properties(theirs, device)) return error;
  memcpy(properties->name, theirs, sizeof properties->name);
  layerkit::for_each_attribute(*properties, [&](cudaDeviceAttr attribute, auto& member) {
    int value = 0;
    cudaDeviceGetAttribute(&value, attribute, device);
    member = value;
  });
  size_t unused;
  return cudaMemGetInfo(&unused, &properties->totalGlobalMem);
}
