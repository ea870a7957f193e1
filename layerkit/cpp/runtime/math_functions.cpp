// Each function of the GPU runs its like of the CPU on copies: only the layer's kernels are tested.
#include "caffe/util/math_functions.hpp"

#include "runtime.hpp"

namespace caffe {
namespace {

using layerkit::copy_anywhere, layerkit::generator, layerkit::require_host;

// A copy on the host of an array on the device, which goes back if it is an output.
class Copy {
 public:
  __attribute__((noinline)) Copy(const void* source, int64_t size, void* target)
      : size_(std::max<int64_t>(size, 0)), target_(target), values_(new char[size_]) {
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

// Defines the two functions that set each y[i] to `value`.
#define EACH(cpu_name, gpu_name, parameters, copies, inputs, value) \
  template <class T>                                                \
  NOT_INLINED void cpu_name parameters {                            \
    require_host inputs;                                            \
    for (int i = 0; i < n; ++i) y[i] = value;                       \
  }                                                                 \
  template <class T>                                                \
  void gpu_name parameters {                                        \
    cpu_name<T> copies;                                             \
  }
#define EACH_FLOAT(cpu_name, gpu_name, ...) \
  EACH(cpu_name, gpu_name, __VA_ARGS__) FOR_FLOATS(cpu_name) FOR_FLOATS(gpu_name)
#define UNARY(cpu_name, gpu_name, value) \
  EACH_FLOAT(cpu_name, gpu_name, (int n, const T* x, T* y), (n, In(x, n), Out(y, n)), (x, y), value)
#define BINARY(name, value)                                                         \
  EACH_FLOAT(caffe_##name, caffe_gpu_##name, (int n, const T* a, const T* b, T* y), \
             (n, In(a, n), In(b, n), Out(y, n)), (a, b, y), value)
#define SCALED(cpu_name, gpu_name, value)                            \
  EACH_FLOAT(cpu_name, gpu_name, (int n, T alpha, const T* x, T* y), \
             (n, alpha, In(x, n), Out(y, n)), (x, y), value)

// clang-format off
UNARY(caffe_sqrt, caffe_gpu_sqrt, std::sqrt(x[i]))
UNARY(caffe_exp, caffe_gpu_exp, std::exp(x[i]))
UNARY(caffe_log, caffe_gpu_log, std::log(x[i]))
UNARY(caffe_abs, caffe_gpu_abs, std::fabs(x[i]))
UNARY(caffe_cpu_fabs, caffe_gpu_fabs, std::fabs(x[i]))
UNARY(caffe_cpu_sign, caffe_gpu_sign, caffe_sign(x[i]))
UNARY(caffe_cpu_sgnbit, caffe_gpu_sgnbit, std::signbit(x[i]))
BINARY(add, a[i] + b[i])
BINARY(sub, a[i] - b[i])
BINARY(mul, a[i] * b[i])
BINARY(div, a[i] / b[i])
SCALED(caffe_axpy, caffe_gpu_axpy, y[i] + alpha * x[i])
SCALED(caffe_cpu_scale, caffe_gpu_scale, alpha ? alpha * x[i] : 0)
EACH_FLOAT(caffe_cpu_axpby, caffe_gpu_axpby, (int n, T alpha, const T* x, T beta, T* y),
           (n, alpha, In(x, n), beta, Out(y, n)), (x, y), alpha * x[i] + (beta ? beta * y[i] : 0))
EACH_FLOAT(caffe_powx, caffe_gpu_powx, (int n, const T* x, T power, T* y),
           (n, In(x, n), power, Out(y, n)), (x, y), std::pow(x[i], power))
EACH_FLOAT(caffe_add_scalar, caffe_gpu_add_scalar, (int n, T alpha, T* y), (n, alpha, Out(y, n)),
           (y), y[i] + alpha)
EACH(caffe_set, caffe_gpu_set, (int n, T alpha, T* y), (n, alpha, Out(y, n)), (y), alpha)
EACH(caffe_scal, caffe_gpu_scal, (int n, T alpha, T* y), (n, alpha, Out(y, n)), (y),
     alpha ? alpha * y[i] : 0)

EACH(caffe_rng_uniform, caffe_gpu_rng_uniform, (int n, T low, T high, T* y),
     (n, low, high, Out(y, n)), (y),
     std::min(T(layerkit::uniform()) * (caffe_nextafter(high) - low) + low, high))
EACH_FLOAT(caffe_rng_gaussian, caffe_gpu_rng_gaussian, (int n, T mean, T deviation, T* y),
           (n, mean, deviation, Out(y, n)), (y),
           mean + deviation * layerkit::gaussian(sizeof(T) == sizeof(double)))
EACH(caffe_rng_bernoulli, caffe_gpu_rng_bernoulli, (int n, T chance, int* y),
     (n, chance, Out(y, n)), (y), layerkit::uniform() < chance)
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
  require_host(a, b, c);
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
  require_host(a, x, y);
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
  if (x == y || n <= 0) return;
  if (layerkit::on_gpu()) return copy_anywhere(y, x, n * sizeof(T));
  memmove(y, x, n * sizeof(T));
}

void caffe_gpu_memcpy(size_t bytes, const void* x, void* y) { copy_anywhere(y, x, bytes); }

// clang-format off
template <class T> void caffe_sqr(int n, const T* x, T* y) { caffe_mul(n, x, x, y); }
template <class T> T caffe_nextafter(T x) { return std::nextafter(x, T(INFINITY)); }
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
FOR_FLOATS(caffe_rng_uniform)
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
