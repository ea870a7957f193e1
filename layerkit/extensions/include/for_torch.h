// What a CUDA build of torch would declare, and what torch 1.x had. Their headers are left empty.
#pragma once
#include "libraries.h"

#define TorchLibraryInit DeferredLibraryInit

// There is one device, and its work runs in the order in which it is asked for.
namespace c10::cuda {

struct CUDAStream {
  operator cudaStream_t() const { return nullptr; }
  operator Stream() const { return unwrap(); }
  bool operator==(const CUDAStream&) const = default;
  cudaStream_t stream() const { return nullptr; }
  Stream unwrap() const { return Stream(Stream::DEFAULT, device()); }
  Device device() const { return {kCUDA, 0}; }
  DeviceIndex device_index() const { return 0; }
  void synchronize() const {}
};
inline CUDAStream getCurrentCUDAStream(DeviceIndex = -1) { return {}; }
inline CUDAStream getDefaultCUDAStream(DeviceIndex = -1) { return {}; }
inline CUDAStream getStreamFromPool(bool = false, DeviceIndex = -1) { return {}; }
inline void setCurrentCUDAStream(CUDAStream) {}
inline DeviceIndex current_device() { return 0; }
inline DeviceIndex device_count() { return 1; }
inline void device_synchronize() {}
inline cudaError_t MaybeSetDevice(DeviceIndex index) { return cudaSetDevice(index); }
inline void set_device(DeviceIndex index) { TORCH_CHECK(index == 0, "invalid device ordinal"); }

struct CUDAGuard {
  CUDAGuard() = default;
  explicit CUDAGuard(DeviceIndex) {}
  explicit CUDAGuard(std::optional<Device> device) {
    if (device) set_device(*device);
  }
  void set_index(DeviceIndex) {}
  void set_device(Device device) { TORCH_CHECK(device.is_cuda(), "a CUDAGuard got ", device); }
};
using OptionalCUDAGuard = CUDAGuard;
struct CUDAStreamGuard {
  explicit CUDAStreamGuard(Stream) {}
};

namespace CUDACachingAllocator {
inline Allocator* get() { return GetAllocator(kCUDA); }
inline void* raw_alloc(size_t size) { return get()->raw_allocate(size); }
inline void raw_delete(void* address) { get()->raw_deallocate(address); }
inline void emptyCache() {}
}  // namespace CUDACachingAllocator

}  // namespace c10::cuda

namespace at::cuda {
using namespace c10::cuda;
inline cudaDeviceProp* getDeviceProperties(DeviceIndex) {
  static cudaDeviceProp properties;
  return cudaGetDeviceProperties(&properties, 0), &properties;
}
inline cudaDeviceProp* getCurrentDeviceProperties() { return getDeviceProperties(0); }
inline int warp_size() { return 32; }
inline bool is_available() { return true; }
inline cublasHandle_t getCurrentCUDABlasHandle() { return nullptr; }
template <class T>
T ATenCeilDiv(T a, T b) {
  return (a + b - 1) / b;
}
inline dim3 getApplyBlock(int threads = 512) { return threads; }
inline bool getApplyGrid(uint64_t count, dim3& grid, DeviceIndex, int threads = 512) {
  return grid = ATenCeilDiv<uint64_t>(count, threads), true;
}
}  // namespace at::cuda

#define C10_CUDA_CHECK(call)                                                             \
  do {                                                                                   \
    cudaError_t layerkit_error = call;                                                   \
    if (layerkit_error) cudaGetLastError();                                              \
    TORCH_CHECK(!layerkit_error, "CUDA error: ", cudaGetErrorString(layerkit_error));    \
  } while (0)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())
#define AT_CUDA_CHECK C10_CUDA_CHECK
#define TORCH_CUDABLAS_CHECK(call) call

#ifdef __CUDACC__
#define C10_LAUNCH_BOUNDS_0
#define C10_LAUNCH_BOUNDS_1(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks)

namespace at {
template <class T>
struct RestrictPtrTraits {
  typedef T* __restrict__ PtrType;
};
}  // namespace at

template <class T>
LK_INLINE T gpuAtomicAdd(T* address, std::type_identity_t<T> value) {
  return atomicAdd(address, value);
}
LK_ATOMIC(gpuAtomicMax, float, value > old ? value : old)
LK_ATOMIC(gpuAtomicMax, double, value > old ? value : old)
LK_ATOMIC(gpuAtomicMin, float, value < old ? value : old)
LK_ATOMIC(gpuAtomicMin, double, value < old ? value : old)
#define gpuAtomicAddNoReturn gpuAtomicAdd

namespace at::native {
template <class T, class Index>
LK_INLINE void fastAtomicAdd(T* tensor, Index index, Index, T value, bool) {
  atomicAdd(tensor + index, value);
}
}  // namespace at::native
#endif

// torch 1.x

namespace detail {  // AT_DISPATCH_FLOATING_TYPES(x.type(), ...)
inline at::ScalarType scalar_type(const at::DeprecatedTypeProperties& type, ...) {
  return type.scalarType();
}
}  // namespace detail

#define AT_CHECK TORCH_CHECK
#define CHECK_EQ(a, b) CHECK((a) == (b))
#define CHECK_NE(a, b) CHECK((a) != (b))
#define CHECK_LE(a, b) CHECK((a) <= (b))
#define CHECK_LT(a, b) CHECK((a) < (b))
#define CHECK_GE(a, b) CHECK((a) >= (b))
#define CHECK_GT(a, b) CHECK((a) > (b))

struct THCState;
#define THCudaCheck C10_CUDA_CHECK
#define THError(...) TORCH_CHECK(false, __VA_ARGS__)
#define THAssert TORCH_CHECK
#define THArgCheck(condition, position, ...) TORCH_CHECK(condition, __VA_ARGS__)
#define THCState_getCurrentStream(state) cudaStream_t()
#define THCudaMalloc(state, size) c10::cuda::CUDACachingAllocator::raw_alloc(size)
#define THCudaFree(state, address) c10::cuda::CUDACachingAllocator::raw_delete(address)
// Many a project has since defined these for itself. With two types, ours give way to theirs.
template <class T, class U>
T THCCeilDiv(T a, U b) {
  return at::cuda::ATenCeilDiv<T>(a, b);
}
template <class T, class U>
T THCRoundUp(T a, U b) {
  return at::cuda::ATenCeilDiv<T>(a, b) * b;
}
