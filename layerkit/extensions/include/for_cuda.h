// What nvcc and CUDA's headers would declare. It comes before each source, after torch's headers.
#pragma once
#include <assert.h>
#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>
#include <runtime.h>

namespace layerkit {
[[noreturn]] void throw_unsupported(const char* text);
[[noreturn]] void throw_error(const char* what, const char* file, int line);

// In place of a statement that needs what the emulator lacks. See unsupported.py.
[[noreturn]] inline void refuse(const char* text) {
  if (lk_is_in_kernel()) lk_refuse(text);
  throw_unsupported(text);
}

// Host code that gives up must not take Python with it. rewriting.py puts these two in.
[[noreturn]] inline void host_exit(int, const char* file = __builtin_FILE(),
                                   int line = __builtin_LINE()) {
  throw_error("the extension calls exit()", file, line);
}
[[noreturn]] inline void failed_assert(const char* condition, const char* file, int line,
                                       const char* function) {
  if (lk_is_in_kernel()) __assert_fail(condition, file, line, function);
  throw_error(condition, file, line);
}
}  // namespace layerkit

// torch's two formats of 16 bits do the arithmetic, in float, and round each result.
#define LAYERKIT_HALF(Name, Base)                      \
  struct Name : Base {                                 \
    Name() = default;                                  \
    template <class T>                                 \
    Name(T value) : Base(static_cast<float>(value)) {} \
  };                                                   \
  struct alignas(4) Name##2 {                          \
    Name x, y;                                         \
  };
LAYERKIT_HALF(__half, c10::Half)
LAYERKIT_HALF(__nv_bfloat16, c10::BFloat16)
typedef __half half;
typedef __half2 half2;
typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;
inline __half __float2half(float x) { return x; }
inline __half __float2half_rn(float x) { return x; }
inline float __half2float(__half x) { return x; }
inline __nv_bfloat16 __float2bfloat16(float x) { return x; }
inline __nv_bfloat16 __float2bfloat16_rn(float x) { return x; }
inline float __bfloat162float(__nv_bfloat16 x) { return x; }

#ifdef LAYERKIT_HAS_KERNELS
#include <device/language.h>
#undef __global__  // rewriting.py must see these two words
#undef __shared__
#define __restrict __restrict__
#define __grid_constant__
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 8

// torch adds these to CUDA's.
LK_ATOMIC(atomicAdd, c10::Half, old + value)
LK_ATOMIC(atomicAdd, c10::BFloat16, old + value)
LK_ATOMIC(atomicAdd, __half, old + value)
LK_ATOMIC(atomicAdd, __nv_bfloat16, old + value)
LK_ATOMIC(atomicAdd, int8_t, old + value)
LK_ATOMIC(atomicAdd, uint8_t, old + value)
LK_ATOMIC(atomicAdd, int16_t, old + value)
LK_ATOMIC(atomicAdd, int64_t, old + value)
LK_INLINE __half2 atomicAdd(__half2* address, __half2 value) {
  return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y)};
}
#endif

#include <cudart/api.h>
#include <cudart/launch.h>

#define CUDA_VERSION 12080
#define CUDART_VERSION 12080
#define cudaGetErrorName cudaGetErrorString

enum cudaFuncAttribute {
  cudaFuncAttributeMaxDynamicSharedMemorySize = 8,
  cudaFuncAttributePreferredSharedMemoryCarveout,
};
template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel, cudaFuncAttribute, int) {
  return cudaSuccess;  // the launch is refused, if it needs more than the emulator has
}

namespace layerkit {

// What `(void*)kernel` points to. g++'s own address would not tell cudaLaunchKernel the parameters.
struct Launchable {
  static constexpr uint64_t MARK = 0x6c617965726b6974;  // to tell it from a function's code
  uint64_t mark;
  const char* label;
  void (*start)(const char* label, Geometry geometry, void** arguments);
};

#ifdef LAYERKIT_HAS_KERNELS
template <class... Parameter>
void start(void (*code)(Parameter...), const char* label, Geometry at, void** arguments) {
  [&]<size_t... index>(std::index_sequence<index...>) {
    kernel(label, code).on(at.grid, at.block, at.shared_size)(*(Parameter*)arguments[index]...);
  }(std::index_sequence_for<Parameter...>());
}

template <auto code>
void* launchable(const char* label) {
  static Launchable found = {Launchable::MARK, label, [](auto... all) { start(code, all...); }};
  return &found;
}
#endif

}  // namespace layerkit

inline cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                                    size_t shared_size = 0, cudaStream_t = nullptr) {
  auto* found = static_cast<const layerkit::Launchable*>(kernel);
  if (found->mark != found->MARK)
    layerkit::refuse("gives cudaLaunchKernel a kernel that no cast to void* names, which the "
                     "emulator cannot launch");
  found->start(found->label, {grid, block, shared_size}, arguments);
  return cudaPeekAtLastError();
}
