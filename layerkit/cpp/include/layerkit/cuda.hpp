// CUDA's runtime as layers use it. nvcc has its own; otherwise the emulator stands behind this.
#pragma once
#include <cstring>

#ifndef __NVCC__

#ifndef __CUDACC__  // a .cpp file, in which the qualifiers mean nothing
#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define LK_INLINE inline
#include <calls.h>
#include <device/vectors.h>
#endif

// The tags and values are CUDA's, so that a .cpp file links with what nvcc makes.
typedef enum cudaError : unsigned {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorIllegalAddress = 700,
} cudaError_t;
enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault,
};
typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
#define cudaStreamDefault 0

struct cudaDeviceProp {
  char name[256] = "layerkit's emulator";
  int major = 9, minor = 0, warpSize = 32, multiProcessorCount = 1, maxThreadsPerBlock = 1024;
  int maxThreadsDim[3] = {1024, 1024, 64}, maxGridSize[3] = {2147483647, 65535, 65535};
  size_t sharedMemPerBlock = 48 << 10;
};

extern "C" {
cudaError_t cudaMalloc(void** address, size_t size);
cudaError_t cudaFree(void* address);
cudaError_t cudaMallocHost(void** address, size_t size);
cudaError_t cudaFreeHost(void* address);
cudaError_t cudaHostRegister(void* address, size_t size, unsigned flags);
cudaError_t cudaHostUnregister(void* address);
cudaError_t cudaMemcpy(void* target, const void* source, size_t size, cudaMemcpyKind kind);
cudaError_t cudaMemset(void* address, int byte, size_t size);
cudaError_t cudaDeviceSynchronize();
cudaError_t cudaGetLastError();
cudaError_t cudaPeekAtLastError();
const char* cudaGetErrorString(cudaError_t error);
}

template <class T>
cudaError_t cudaMalloc(T** address, size_t size) {
  return cudaMalloc((void**)address, size);
}

// Work runs in the order in which it is asked for, so streams change nothing.
static inline cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return *stream = 0, cudaSuccess;
}
static inline cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
static inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaDeviceSynchronize(); }
static inline cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t size,
                                          cudaMemcpyKind kind, cudaStream_t = 0) {
  return cudaMemcpy(target, source, size, kind);
}
static inline cudaError_t cudaMemsetAsync(void* address, int byte, size_t size, cudaStream_t = 0) {
  return cudaMemset(address, byte, size);
}
static inline cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
static inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
static inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  return *properties = cudaDeviceProp(), cudaSuccess;
}

template <class T>
cudaError_t cudaMemcpyToSymbol(T& symbol, const void* source, size_t size, size_t offset = 0,
                               cudaMemcpyKind = cudaMemcpyHostToDevice) {
  if (offset + size > sizeof symbol) return cudaErrorInvalidValue;
  return cudaMemcpy((char*)&symbol + offset, source, size, cudaMemcpyDefault);
}

#endif  // __NVCC__

// Caffe's own headers name these. The libraries themselves are not there.
typedef struct cublasContext* cublasHandle_t;
typedef struct curandGenerator_st* curandGenerator_t;
enum cublasStatus_t { CUBLAS_STATUS_SUCCESS };
enum curandStatus_t { CURAND_STATUS_SUCCESS };

#define cudaThreadSynchronize cudaDeviceSynchronize

#ifdef __CUDACC__

// Old code defines atomicAdd for doubles, which CUDA now has too. Beside a template, it may.
template <class T, class Value>
__device__ __forceinline__ T layerkit_atomic_add(T* address, Value value) {
  return atomicAdd(address, T(value));
}
#define atomicAdd layerkit_atomic_add

// The warp operations of before CUDA 9. They are only renamed, since CUDA's headers declare more.
#define LAYERKIT_OLD_WARP_OPERATION(name)                          \
  template <class... T>                                            \
  __device__ __forceinline__ auto layerkit_##name(T... operands) { \
    return __##name##_sync(__activemask(), operands...);           \
  }
LAYERKIT_OLD_WARP_OPERATION(shfl)
LAYERKIT_OLD_WARP_OPERATION(shfl_up)
LAYERKIT_OLD_WARP_OPERATION(shfl_down)
LAYERKIT_OLD_WARP_OPERATION(shfl_xor)
LAYERKIT_OLD_WARP_OPERATION(ballot)
LAYERKIT_OLD_WARP_OPERATION(any)
LAYERKIT_OLD_WARP_OPERATION(all)
#define __shfl layerkit_shfl
#define __shfl_up layerkit_shfl_up
#define __shfl_down layerkit_shfl_down
#define __shfl_xor layerkit_shfl_xor
#define __ballot layerkit_ballot
#define __any layerkit_any
#define __all layerkit_all

#ifndef __NVCC__
#include "launch.hpp"
#endif
#endif  // __CUDACC__
