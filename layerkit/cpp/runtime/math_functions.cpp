// Each function of the GPU runs its like of the CPU on copies: only the layer's kernels are tested.
#include "caffe/util/math_functions.hpp"

#include "runtime.hpp"

void layerkit::check_arrays(int n, const char* input_name, const void* input,
                            const char* output_name, const void* output) {
  CHECK_GT(n, 0) << "an elementwise function needs at least one element";
  LOG_IF(FATAL, !input || !output) << "Check failed: " << (input ? output_name : input_name);
}

namespace caffe {
namespace {

using layerkit::check_arrays, layerkit::copy_anywhere, layerkit::generator, layerkit::require_host;

// A copy on the host of an array on the device, which goes back if it is an output.
class Copy {
 public:
  __attribute__((noinline)) Copy(const void* source, int64_t size, void* target)
      : size_(std::max<int64_t>(size, 0)), target_(target), values_(new char[size_]) {
    if (size_) layerkit::require_device(source);
    copy_anywhere(values_.get(), source, size_);
  }
  __attribute__((noinline)) ~Copy() noexcept(false) {
    if (target_) copy_anywhere(target_, values_.get(), size_);
  }

 protected:
  size_t size_;
  void* target_;
  std::unique_ptr<char[]> values_;
};

template <class T>
struct In : Copy {
  In(const T* source, int64_t count, T* target = nullptr)
      : Copy(source, count * sizeof(T), target) {}
  operator T*() const { return reinterpret_cast<T*>(values_.get()); }
};

template <class T>
struct Out : In<T> {
  Out(T* target, int64_t count) : In<T>(target, count, target) {}
};

template <class T, class Float, class Double>
constexpr auto pick(Float* for_float, Double* for_double) {
  if constexpr (std::is_same_v<T, float>) {
    return for_float;
  } else {
    return for_double;
  }
}

// Caffe's function launches a kernel, and CUDA refuses one that has no blocks.
void require_blocks(int n) {
  LOG_IF(FATAL, n <= 0) << "a caffe_gpu function launches a kernel for " << n
                        << " elements: invalid configuration argument";
}

// Caffe's function makes a size in bytes of it, which is then huge.
void require_unsigned(int n) {
  if (n < 0) layerkit::crash("out-of-bounds", "sets or copies %d elements. Check the count", n);
}

void require_sizes(int m, int n, int k = 0) {
  LOG_IF(FATAL, m < 0 || n < 0 || k < 0) << "a matrix product is given a negative size";
}

void check_draws(int n, const void* r) {
  CHECK_GE(n, 0);
  CHECK(r);
  require_host(r);
}

template <class T>
void fill_uniform(int n, T low, T high, T* y) {
  T range = caffe_nextafter(high) - low;
  for (int i = 0; i < n; ++i) y[i] = std::min(T(layerkit::uniform()) * range + low, high);
}

template <class T>
void fill_gaussian(int n, T mean, T deviation, T* y) {
  for (int i = 0; i < n; ++i)
    y[i] = mean + deviation * layerkit::gaussian(sizeof(T) == sizeof(double));
}

}  // namespace

#define NOT_INLINED __attribute__((noinline))  // which halves the time to compile
#define BLAS(name) pick<T>(cblas_s##name, cblas_d##name)
#define FOR_TYPE(name, T) template decltype(name<T>) name<T>;
#define FOR_FLOATS(name) FOR_TYPE(name, float) FOR_TYPE(name, double)
#define FOR_NUMBERS(name)  \
  FOR_FLOATS(name)         \
  FOR_TYPE(name, int)      \
  FOR_TYPE(name, unsigned) \
  FOR_TYPE(name, bool)     \
  FOR_TYPE(name, char) FOR_TYPE(name, unsigned char) FOR_TYPE(name, long) FOR_TYPE(name, size_t)

// Defines the two functions that set each y[i] to `value`. Each starts with what it `needs`.
#define EACH(cpu_name, gpu_name, parameters, copies, cpu_needs, gpu_needs, value) \
  template <class T>                                                              \
  NOT_INLINED void cpu_name parameters {                                          \
    cpu_needs;                                                                    \
    for (int i = 0; i < n; ++i) y[i] = value;                                     \
  }                                                                               \
  template <class T>                                                              \
  void gpu_name parameters {                                                      \
    gpu_needs;                                                                    \
    cpu_name<T> copies;                                                           \
  }
#define KERNEL(cpu_name, gpu_name, parameters, copies, needs, value)            \
  EACH(cpu_name, gpu_name, parameters, copies, needs, require_blocks(n), value) \
  FOR_FLOATS(cpu_name) FOR_FLOATS(gpu_name)
#define UNARY(cpu_name, gpu_name, x, value)                                       \
  KERNEL(cpu_name, gpu_name, (int n, const T* x, T* y), (n, In(x, n), Out(y, n)), \
         (check_arrays(n, #x, x, "y", y), require_host(x, y)), value)
#define BINARY(name, value)                                                                      \
  KERNEL(                                                                                        \
      caffe_##name, caffe_gpu_##name, (int n, const T* a, const T* b, T* y),                     \
      (n, In(a, n), In(b, n), Out(y, n)),                                                        \
      (check_arrays(n, "a", a, "b", b), check_arrays(n, "b", b, "y", y), require_host(a, b, y)), \
      value)

// clang-format off
UNARY(caffe_sqrt, caffe_gpu_sqrt, a, std::sqrt(a[i]))
UNARY(caffe_exp, caffe_gpu_exp, a, std::exp(a[i]))
UNARY(caffe_log, caffe_gpu_log, a, std::log(a[i]))
UNARY(caffe_abs, caffe_gpu_abs, a, std::fabs(a[i]))
UNARY(caffe_cpu_fabs, caffe_gpu_fabs, x, std::fabs(x[i]))
UNARY(caffe_cpu_sign, caffe_gpu_sign, x, caffe_sign(x[i]))
UNARY(caffe_cpu_sgnbit, caffe_gpu_sgnbit, x, std::signbit(x[i]))
BINARY(add, a[i] + b[i])
BINARY(sub, a[i] - b[i])
BINARY(mul, a[i] * b[i])
BINARY(div, a[i] / b[i])
KERNEL(caffe_powx, caffe_gpu_powx, (int n, const T* a, T power, T* y),
       (n, In(a, n), power, Out(y, n)), (check_arrays(n, "a", a, "y", y), require_host(a, y)),
       std::pow(a[i], power))
KERNEL(caffe_add_scalar, caffe_gpu_add_scalar, (int n, T alpha, T* y), (n, alpha, Out(y, n)),
       require_host(y), y[i] + alpha)
// Caffe sets zeros by memset, and other values by a loop or a kernel.
EACH(caffe_set, caffe_gpu_set, (int n, T alpha, T* y), (n, alpha, Out(y, n)),
     (require_unsigned(alpha ? 0 : n), require_host(y)), if (alpha) require_blocks(n),
     alpha ? alpha : 0)

// These are BLAS's, which does nothing where there are no elements.
template <class T> void caffe_scal(int n, T alpha, T* y) {
  require_host(y), BLAS(scal)(n, alpha, y, 1);
}
template <class T> void caffe_axpy(int n, T alpha, const T* x, T* y) {
  require_host(x, y), BLAS(axpy)(n, alpha, x, 1, y, 1);
}
template <class T> void caffe_cpu_axpby(int n, T alpha, const T* x, T beta, T* y) {
  require_host(x, y), BLAS(axpby)(n, alpha, x, 1, beta, y, 1);
}
template <class T> void caffe_cpu_scale(int n, T alpha, const T* x, T* y) {
  require_host(x, y), BLAS(copy)(n, x, 1, y, 1), BLAS(scal)(n, alpha, y, 1);
}
template <class T> void caffe_gpu_scal(int n, T alpha, T* y) { caffe_scal<T>(n, alpha, Out(y, n)); }
template <class T> void caffe_gpu_axpy(int n, T alpha, const T* x, T* y) {
  caffe_axpy<T>(n, alpha, In(x, n), Out(y, n));
}
template <class T> void caffe_gpu_axpby(int n, T alpha, const T* x, T beta, T* y) {
  caffe_gpu_scal(n, beta, y), caffe_gpu_axpy(n, alpha, x, y);  // x may be y
}
template <class T> void caffe_gpu_scale(int n, T alpha, const T* x, T* y) {
  caffe_cpu_scale<T>(n, alpha, In(x, n), Out(y, n));
}

template <class T> void caffe_rng_uniform(int n, T a, T b, T* r) {
  check_draws(n, r);
  CHECK_LE(a, b) << "a uniform distribution's ends are the wrong way round";
  fill_uniform(n, a, b, r);
}
template <class T> void caffe_rng_gaussian(int n, T mean, T sigma, T* r) {
  check_draws(n, r);
  CHECK_GT(sigma, 0) << "a Gaussian needs a positive standard deviation";
  fill_gaussian(n, mean, sigma, r);
}
template <class T> void caffe_rng_bernoulli(int n, T p, int* r) {
  check_draws(n, r);
  CHECK_GE(p, 0) << "it is a probability";
  CHECK_LE(p, 1) << "it is a probability";
  for (int i = 0; i < n; ++i) r[i] = layerkit::uniform() < p;
}
template <class T> void caffe_gpu_rng_uniform(int n, T a, T b, T* r) {
  fill_uniform<T>(n, std::min(a, b), std::max(a, b), Out(r, n));
}
template <class T> void caffe_gpu_rng_gaussian(int n, T mean, T sigma, T* r) {
  CHECK_EQ(n % 2, 0) << "cuRAND makes Gaussians only in pairs";
  fill_gaussian<T>(n, mean, sigma, Out(r, n));
}
template <class T> void caffe_gpu_rng_bernoulli(int n, T p, int* r) {
  caffe_rng_bernoulli(n, p, static_cast<int*>(Out(r, n)));
}
// clang-format on

template <class T>
void caffe_rng_bernoulli(int n, T chance, unsigned* y) {
  caffe_rng_bernoulli(n, chance, reinterpret_cast<int*>(y));
}

unsigned caffe_rng_rand() { return generator()(); }

// Inverted, so that Dropout's kernel keeps the elements that caffe_rng_bernoulli would.
void caffe_gpu_rng_uniform(int n, unsigned* y) {
  Out values(y, n);
  std::generate_n(static_cast<unsigned*>(values), n, [] { return ~caffe_rng_rand(); });
}

template <class T>
void caffe_cpu_gemm(CBLAS_TRANSPOSE how_a, CBLAS_TRANSPOSE how_b, int m, int n, int k, T alpha,
                    const T* a, const T* b, T beta, T* c) {
  require_host(a, b, c), require_sizes(m, n, k);
  int lda = how_a == CblasNoTrans ? k : m, ldb = how_b == CblasNoTrans ? n : k;
  BLAS(gemm)(CblasRowMajor, how_a, how_b, m, n, k, alpha, a, lda, b, ldb, beta, c, n);
}

template <class T>
void caffe_gpu_gemm(CBLAS_TRANSPOSE how_a, CBLAS_TRANSPOSE how_b, int m, int n, int k, T alpha,
                    const T* a, const T* b, T beta, T* c) {
  caffe_cpu_gemm<T>(how_a, how_b, m, n, k, alpha, In(a, m * k), In(b, k * n), beta, Out(c, m * n));
}

template <class T>
void caffe_cpu_gemv(CBLAS_TRANSPOSE how, int m, int n, T alpha, const T* a, const T* x, T beta,
                    T* y) {
  require_host(a, x, y), require_sizes(m, n);
  BLAS(gemv)(CblasRowMajor, how, m, n, alpha, a, n, x, 1, beta, y, 1);
}

template <class T>
void caffe_gpu_gemv(CBLAS_TRANSPOSE how, int m, int n, T alpha, const T* a, const T* x, T beta,
                    T* y) {
  auto [inputs, outputs] = how == CblasNoTrans ? std::pair(n, m) : std::pair(m, n);
  caffe_cpu_gemv<T>(how, m, n, alpha, In(a, m * n), In(x, inputs), beta, Out(y, outputs));
}

template <class T>
void caffe_copy(int n, const T* x, T* y) {
  if (x == y) return;
  require_unsigned(n);
  if (layerkit::on_gpu()) return copy_anywhere(y, x, n * sizeof(T));
  require_host(x, y);
  memmove(y, x, n * sizeof(T));
}

void caffe_gpu_memcpy(size_t bytes, const void* x, void* y) {
  if (x != y) copy_anywhere(y, x, bytes);
}

// clang-format off
template <class T> void caffe_sqr(int n, const T* x, T* y) { caffe_mul(n, x, x, y); }
template <class T> T caffe_nextafter(T x) {
  return std::nextafter(x, std::numeric_limits<T>::max());
}
template <class T> T caffe_cpu_asum(int n, const T* x) {
  return require_host(x), BLAS(asum)(n, x, 1);
}
template <class T> T caffe_cpu_dot(int n, const T* x, const T* y) {
  return caffe_cpu_strided_dot(n, x, 1, y, 1);
}
template <class T> T caffe_cpu_strided_dot(int n, const T* x, int x_step, const T* y, int y_step) {
  return require_host(x, y), BLAS(dot)(n, x, x_step, y, y_step);
}
template <class T> void caffe_gpu_asum(int n, const T* x, T* result) {
  require_host(result);
  *result = caffe_cpu_asum<T>(n, In(x, n));
}
template <class T> void caffe_gpu_dot(int n, const T* x, const T* y, T* result) {
  require_host(result);
  *result = caffe_cpu_dot<T>(n, In(x, n), In(y, n));
}
template <class T> void caffe_gpu_scal(int n, T alpha, T* y, cudaStream_t) {
  caffe_gpu_scal(n, alpha, y);
}

FOR_NUMBERS(caffe_copy) FOR_NUMBERS(caffe_set) FOR_NUMBERS(caffe_gpu_set)
FOR_FLOATS(caffe_cpu_gemm) FOR_FLOATS(caffe_gpu_gemm)
FOR_FLOATS(caffe_cpu_gemv) FOR_FLOATS(caffe_gpu_gemv)
FOR_FLOATS(caffe_cpu_asum) FOR_FLOATS(caffe_gpu_asum)
FOR_FLOATS(caffe_cpu_dot) FOR_FLOATS(caffe_gpu_dot) FOR_FLOATS(caffe_cpu_strided_dot)
FOR_FLOATS(caffe_sqr) FOR_FLOATS(caffe_scal) FOR_FLOATS(caffe_nextafter)
FOR_FLOATS(caffe_axpy) FOR_FLOATS(caffe_cpu_axpby) FOR_FLOATS(caffe_cpu_scale)
FOR_FLOATS(caffe_gpu_axpy) FOR_FLOATS(caffe_gpu_axpby) FOR_FLOATS(caffe_gpu_scale)
FOR_FLOATS(caffe_rng_uniform) FOR_FLOATS(caffe_rng_gaussian) FOR_FLOATS(caffe_gpu_rng_gaussian)
// clang-format on

#define OVERLOADS(T)                                      \
  template void caffe_gpu_scal(int, T, T*);               \
  template void caffe_gpu_scal(int, T, T*, cudaStream_t); \
  template void caffe_gpu_rng_uniform(int, T, T, T*);     \
  template void caffe_rng_bernoulli(int, T, int*);        \
  template void caffe_rng_bernoulli(int, T, unsigned*);   \
  template void caffe_gpu_rng_bernoulli(int, T, int*);
                                OVERLOADS(float) OVERLOADS(double)

}  // namespace caffe

#define VECTOR_MATH(letter, T)                                                                  \
  void v##letter##Sqr(int n, const T* a, T* y) { caffe::caffe_sqr(n, a, y); }                   \
  void v##letter##Sqrt(int n, const T* a, T* y) { caffe::caffe_sqrt(n, a, y); }                 \
  void v##letter##Exp(int n, const T* a, T* y) { caffe::caffe_exp(n, a, y); }                   \
  void v##letter##Ln(int n, const T* a, T* y) { caffe::caffe_log(n, a, y); }                    \
  void v##letter##Abs(int n, const T* a, T* y) { caffe::caffe_abs(n, a, y); }                   \
  void v##letter##Powx(int n, const T* a, T power, T* y) { caffe::caffe_powx(n, a, power, y); } \
  void v##letter##Add(int n, const T* a, const T* b, T* y) { caffe::caffe_add(n, a, b, y); }    \
  void v##letter##Sub(int n, const T* a, const T* b, T* y) { caffe::caffe_sub(n, a, b, y); }    \
  void v##letter##Mul(int n, const T* a, const T* b, T* y) { caffe::caffe_mul(n, a, b, y); }    \
  void v##letter##Div(int n, const T* a, const T* b, T* y) { caffe::caffe_div(n, a, b, y); }

VECTOR_MATH(s, float)
VECTOR_MATH(d, double)
