// Caffe's arithmetic on arrays. The runtime defines it, also where a fork's header declares it.
#pragma once
#include "caffe/common.hpp"
#include "caffe/util/mkl_alternate.hpp"

namespace caffe {

// Declares a function of the CPU, and its like on the GPU.
#define LAYERKIT_BOTH(cpu_name, gpu_name, ...) \
  template <class T>                           \
  void cpu_name(__VA_ARGS__);                  \
  template <class T>                           \
  void gpu_name(__VA_ARGS__)

LAYERKIT_BOTH(caffe_cpu_gemm, caffe_gpu_gemm, CBLAS_TRANSPOSE, CBLAS_TRANSPOSE, int m, int n, int k,
              T alpha, const T* a, const T* b, T beta, T* c);
LAYERKIT_BOTH(caffe_cpu_gemv, caffe_gpu_gemv, CBLAS_TRANSPOSE, int m, int n, T alpha, const T* a,
              const T* x, T beta, T* y);
LAYERKIT_BOTH(caffe_axpy, caffe_gpu_axpy, int n, T alpha, const T* x, T* y);
LAYERKIT_BOTH(caffe_cpu_axpby, caffe_gpu_axpby, int n, T alpha, const T* x, T beta, T* y);
LAYERKIT_BOTH(caffe_cpu_scale, caffe_gpu_scale, int n, T alpha, const T* x, T* y);
LAYERKIT_BOTH(caffe_scal, caffe_gpu_scal, int n, T alpha, T* y);
LAYERKIT_BOTH(caffe_set, caffe_gpu_set, int n, T alpha, T* y);
LAYERKIT_BOTH(caffe_add_scalar, caffe_gpu_add_scalar, int n, T alpha, T* y);
LAYERKIT_BOTH(caffe_add, caffe_gpu_add, int n, const T* a, const T* b, T* y);
LAYERKIT_BOTH(caffe_sub, caffe_gpu_sub, int n, const T* a, const T* b, T* y);
LAYERKIT_BOTH(caffe_mul, caffe_gpu_mul, int n, const T* a, const T* b, T* y);
LAYERKIT_BOTH(caffe_div, caffe_gpu_div, int n, const T* a, const T* b, T* y);
LAYERKIT_BOTH(caffe_powx, caffe_gpu_powx, int n, const T* x, T power, T* y);
LAYERKIT_BOTH(caffe_sqrt, caffe_gpu_sqrt, int n, const T* x, T* y);
LAYERKIT_BOTH(caffe_exp, caffe_gpu_exp, int n, const T* x, T* y);
LAYERKIT_BOTH(caffe_log, caffe_gpu_log, int n, const T* x, T* y);
LAYERKIT_BOTH(caffe_abs, caffe_gpu_abs, int n, const T* x, T* y);
LAYERKIT_BOTH(caffe_cpu_fabs, caffe_gpu_fabs, int n, const T* x, T* y);
LAYERKIT_BOTH(caffe_cpu_sign, caffe_gpu_sign, int n, const T* x, T* y);
LAYERKIT_BOTH(caffe_cpu_sgnbit, caffe_gpu_sgnbit, int n, const T* x, T* y);
LAYERKIT_BOTH(caffe_rng_uniform, caffe_gpu_rng_uniform, int n, T low, T high, T* y);
LAYERKIT_BOTH(caffe_rng_gaussian, caffe_gpu_rng_gaussian, int n, T mean, T deviation, T* y);
LAYERKIT_BOTH(caffe_rng_bernoulli, caffe_gpu_rng_bernoulli, int n, T chance, int* y);

// clang-format off
template <class T> void caffe_copy(int n, const T* x, T* y);  // on either device
template <class T> void caffe_sqr(int n, const T* x, T* y);
template <class T> void caffe_rng_bernoulli(int n, T chance, unsigned* y);
template <class T> T caffe_nextafter(T x);
template <class T> T caffe_cpu_asum(int n, const T* x);
template <class T> T caffe_cpu_dot(int n, const T* x, const T* y);
template <class T> T caffe_cpu_strided_dot(int n, const T* x, int x_step, const T* y, int y_step);
template <class T> void caffe_gpu_asum(int n, const T* x, T* result);
template <class T> void caffe_gpu_dot(int n, const T* x, const T* y, T* result);
template <class T> void caffe_gpu_scal(int n, T alpha, T* y, cudaStream_t);
template <class T> int8_t caffe_sign(T x) { return x > 0 ? 1 : x < 0 ? -1 : 0; }
// clang-format on

// By these a fork defines elementwise functions of its own.
#define DEFINE_CAFFE_CPU_UNARY_FUNC(name, statement)       \
  template <typename Dtype>                                \
  void caffe_cpu_##name(int n, const Dtype* x, Dtype* y) { \
    ::layerkit::check_arrays(n, "x", x, "y", y);           \
    for (int i = 0; i < n; ++i) {                          \
      statement;                                           \
    }                                                      \
  }
#define LAYERKIT_GPU_UNARY(name, T)                                             \
  template <>                                                                   \
  void caffe_gpu_##name<T>(int n, const T* x, T* y) {                           \
    name##_kernel<T><<<CAFFE_GET_BLOCKS(n), CAFFE_CUDA_NUM_THREADS>>>(n, x, y); \
  }
#define DEFINE_AND_INSTANTIATE_GPU_UNARY_FUNC(name, statement)     \
  template <typename Dtype>                                        \
  __global__ void name##_kernel(int n, const Dtype* x, Dtype* y) { \
    CUDA_KERNEL_LOOP(index, n) { statement; }                      \
  }                                                                \
  LAYERKIT_GPU_UNARY(name, float) LAYERKIT_GPU_UNARY(name, double)

unsigned caffe_rng_rand();
void caffe_gpu_rng_uniform(int n, unsigned* y);
void caffe_gpu_memcpy(size_t bytes, const void* x, void* y);

inline void caffe_memset(size_t bytes, int byte, void* y) { memset(y, byte, bytes); }
inline void caffe_gpu_memset(size_t bytes, int byte, void* y) {
  CUDA_CHECK(cudaMemset(y, byte, bytes));
}

}  // namespace caffe
