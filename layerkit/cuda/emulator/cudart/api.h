// CUDA's runtime as host code uses it. nvcc has its own; otherwise the emulator stands behind this.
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

// The tags and values are CUDA's, and each function is a symbol of its runtime. So on a real GPU
// a .cpp file links with what nvcc makes, and may hand it a stream or an event.
typedef enum cudaError : unsigned {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorInvalidDevice = 101,
  cudaErrorNotReady = 600,
  cudaErrorIllegalAddress = 700,
} cudaError_t;

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault,
};

enum cudaDeviceAttr {
  cudaDevAttrMaxThreadsPerBlock = 1,
  cudaDevAttrMaxBlockDimX,
  cudaDevAttrMaxBlockDimY,
  cudaDevAttrMaxBlockDimZ,
  cudaDevAttrMaxGridDimX,
  cudaDevAttrMaxGridDimY,
  cudaDevAttrMaxGridDimZ,
  cudaDevAttrMaxSharedMemoryPerBlock,
  cudaDevAttrTotalConstantMemory,
  cudaDevAttrWarpSize,
  cudaDevAttrMaxRegistersPerBlock = 12,
  cudaDevAttrClockRate,
  cudaDevAttrMultiProcessorCount = 16,
  cudaDevAttrMaxThreadsPerMultiProcessor = 39,
  cudaDevAttrComputeCapabilityMajor = 75,
  cudaDevAttrComputeCapabilityMinor,
};

enum cudaFuncCache {
  cudaFuncCachePreferNone,
  cudaFuncCachePreferShared,
  cudaFuncCachePreferL1,
  cudaFuncCachePreferEqual,
};

typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;

#define cudaStreamDefault 0
#define cudaStreamNonBlocking 1
#define cudaEventDefault 0
#define cudaEventBlockingSync 1
#define cudaEventDisableTiming 2
#define cudaHostAllocDefault 0
#define cudaHostAllocPortable 1
#define cudaHostAllocMapped 2
#define cudaMemAttachGlobal 1

extern "C" {
cudaError_t cudaMalloc(void** address, size_t size);
cudaError_t cudaMallocPitch(void** address, size_t* pitch, size_t width, size_t height);
cudaError_t cudaMallocManaged(void** address, size_t size, unsigned flags = cudaMemAttachGlobal);
cudaError_t cudaFree(void* address);
cudaError_t cudaMallocHost(void** address, size_t size);
cudaError_t cudaHostAlloc(void** address, size_t size, unsigned flags);
cudaError_t cudaFreeHost(void* address);
cudaError_t cudaHostRegister(void* address, size_t size, unsigned flags);
cudaError_t cudaHostUnregister(void* address);
cudaError_t cudaMemGetInfo(size_t* free, size_t* total);

cudaError_t cudaMemcpy(void* target, const void* source, size_t size, cudaMemcpyKind kind);
cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t size, cudaMemcpyKind kind,
                            cudaStream_t = 0);
cudaError_t cudaMemcpy2D(void* target, size_t target_pitch, const void* source, size_t source_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind);
cudaError_t cudaMemset(void* address, int byte, size_t size);
cudaError_t cudaMemsetAsync(void* address, int byte, size_t size, cudaStream_t = 0);

cudaError_t cudaStreamCreate(cudaStream_t* stream);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags = 0);
cudaError_t cudaEventCreate(cudaEvent_t* event);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t = 0);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end);

cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache preference);
cudaError_t cudaDeviceSynchronize();
cudaError_t cudaGetLastError();
cudaError_t cudaPeekAtLastError();
const char* cudaGetErrorString(cudaError_t error);
}

template <class T>
cudaError_t cudaMalloc(T** address, size_t size) {
  return cudaMalloc((void**)address, size);
}
template <class T>
cudaError_t cudaMallocPitch(T** address, size_t* pitch, size_t width, size_t height) {
  return cudaMallocPitch((void**)address, pitch, width, height);
}
template <class T>
cudaError_t cudaMallocManaged(T** address, size_t size, unsigned flags = cudaMemAttachGlobal) {
  return cudaMallocManaged((void**)address, size, flags);
}
template <class T>
cudaError_t cudaMallocHost(T** address, size_t size, unsigned flags = 0) {
  return cudaHostAlloc((void**)address, size, flags);
}
template <class T>
cudaError_t cudaHostAlloc(T** address, size_t size, unsigned flags) {
  return cudaHostAlloc((void**)address, size, flags);
}

template <class T>
cudaError_t cudaMemcpyToSymbol(T& symbol, const void* source, size_t size, size_t offset = 0,
                               cudaMemcpyKind = cudaMemcpyHostToDevice) {
  if (offset + size > sizeof symbol) return cudaErrorInvalidValue;
  return cudaMemcpy((char*)&symbol + offset, source, size, cudaMemcpyDefault);
}
template <class T>
cudaError_t cudaMemcpyFromSymbol(void* target, const T& symbol, size_t size, size_t offset = 0,
                                 cudaMemcpyKind = cudaMemcpyDeviceToHost) {
  if (offset + size > sizeof symbol) return cudaErrorInvalidValue;
  return cudaMemcpy(target, (const char*)&symbol + offset, size, cudaMemcpyDefault);
}
template <class Kernel>
cudaError_t cudaFuncSetCacheConfig(Kernel*, cudaFuncCache) {
  return cudaSuccess;
}

#endif  // __NVCC__

// CUDA's own struct changes with each release, and a .cpp file does not see it. So that a layer
// with one as a member has one layout, this takes its place under nvcc too.
struct layerkit_cudaDeviceProp {
  char name[256];
  size_t totalGlobalMem, sharedMemPerBlock, totalConstMem;
  int major, minor, warpSize, multiProcessorCount, regsPerBlock, clockRate;
  int maxThreadsPerBlock, maxThreadsPerMultiProcessor, maxThreadsDim[3], maxGridSize[3];
};
#undef cudaGetDeviceProperties  // which CUDA 12 renames
#define cudaDeviceProp layerkit_cudaDeviceProp
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);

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
#include "launch.h"
#endif
#endif  // __CUDACC__
