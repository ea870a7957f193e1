// What CUDA's maths library adds to <math.h>. The fast intrinsics are as exact as the others.
#pragma once

// math_constants.h
#define CUDART_INF HUGE_VAL
#define CUDART_INF_F HUGE_VALF
#define CUDART_NAN __builtin_nan("")
#define CUDART_NAN_F __builtin_nanf("")
#define CUDART_MAX_NORMAL_F FLT_MAX
#define CUDART_PI M_PI
#define CUDART_PI_F float(M_PI)
#define CUDART_PIO2 M_PI_2
#define CUDART_PIO2_F float(M_PI_2)
#define CUDART_PIO4 M_PI_4
#define CUDART_PIO4_F float(M_PI_4)
#define CUDART_LN2 M_LN2
#define CUDART_LN2_F float(M_LN2)
#define CUDART_L2E M_LOG2E
#define CUDART_L2E_F float(M_LOG2E)
#define CUDART_SQRT_TWO M_SQRT2
#define CUDART_SQRT_TWO_F float(M_SQRT2)
#define CUDART_SQRT_HALF M_SQRT1_2
#define CUDART_SQRT_HALF_F float(M_SQRT1_2)

#define LK_MIN_MAX(A, B)                                                     \
  LK_INLINE std::common_type_t<A, B> min(A a, B b) { return a < b ? a : b; } \
  LK_INLINE std::common_type_t<A, B> max(A a, B b) { return a > b ? a : b; }
#define LK_INTEGER_MIN_MAX(T) \
  LK_MIN_MAX(T, T)            \
  LK_MIN_MAX(T, unsigned T)   \
  LK_MIN_MAX(unsigned T, T)   \
  LK_MIN_MAX(unsigned T, unsigned T)
LK_INTEGER_MIN_MAX(int)
LK_INTEGER_MIN_MAX(long)
LK_INTEGER_MIN_MAX(long long)

// As in CUDA, these prefer a number to a NaN.
#define LK_FLOAT_MIN_MAX(A, B)                        \
  LK_INLINE auto min(A a, B b) { return fmin(a, b); } \
  LK_INLINE auto max(A a, B b) { return fmax(a, b); }
LK_FLOAT_MIN_MAX(float, float)
LK_FLOAT_MIN_MAX(float, double)
LK_FLOAT_MIN_MAX(double, float)
LK_FLOAT_MIN_MAX(double, double)

// Defines name(double), name(float) and namef(float).
#define LK_FUNCTION(name, result)                        \
  inline double name(double x) { return result; }        \
  inline float name(float x) { return name(double(x)); } \
  inline float name##f(float x) { return name(x); }
namespace lk {

// By bisection, which needs no table. erfc falls from 2 to 0 within these bounds.
inline double inverse_of_erfc(double y) {
  if (!(0 < y && y < 2)) return y == 0 ? INFINITY : y == 2 ? -INFINITY : NAN;
  double low = -6, high = 27;
  for (int step = 0; step < 64; ++step) {
    double middle = (low + high) / 2;
    if (erfc(middle) > y) low = middle;
    if (erfc(middle) <= y) high = middle;
  }
  return low;
}

// One step of Newton's method restores the digits that 1 - y loses for a small y.
inline double inverse_of_erf(double y) {
  double x = copysign(inverse_of_erfc(1 - fabs(y)), y);
  return fabs(y) < 0.5 ? x - (erf(x) - y) * exp(x * x) / M_2_SQRTPI : x;
}

}  // namespace lk

LK_FUNCTION(erfinv, lk::inverse_of_erf(x))
LK_FUNCTION(erfcinv, lk::inverse_of_erfc(x))
LK_FUNCTION(normcdfinv, -M_SQRT2 * lk::inverse_of_erfc(2 * x))
LK_FUNCTION(rsqrt, 1 / sqrt(x))
LK_FUNCTION(rcbrt, 1 / cbrt(x))
LK_FUNCTION(normcdf, erfc(-x *M_SQRT1_2) / 2)
#if !__GLIBC_PREREQ(2, 41)  // which has its own
LK_FUNCTION(sinpi, sin(M_PI *remainder(x, 2)))
LK_FUNCTION(cospi, cos(M_PI *remainder(x, 2)))
#endif

inline double rhypot(double x, double y) { return 1 / hypot(x, y); }
inline float rhypotf(float x, float y) { return rhypot(x, y); }
inline double norm3d(double x, double y, double z) { return hypot(hypot(x, y), z); }
inline float norm3df(float x, float y, float z) { return norm3d(x, y, z); }
inline double rnorm3d(double x, double y, double z) { return 1 / norm3d(x, y, z); }
inline float rnorm3df(float x, float y, float z) { return rnorm3d(x, y, z); }

namespace lk {

// libc's sincos would write through its pointers unchecked.
template <class T>
LK_INLINE void sine_and_cosine(std::common_type_t<T> x, T *sine, T *cosine) {
  *sine = sin(x);
  *cosine = cos(x);
}

}  // namespace lk

// Macros, because glibc declares several of these names and does not define them.
#define sincos(...) lk::sine_and_cosine(__VA_ARGS__)
#define sincosf(...) lk::sine_and_cosine<float>(__VA_ARGS__)
#define __sincosf sincosf
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf

LK_INLINE float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
LK_INLINE float __fdividef(float x, float y) { return x / y; }
LK_INLINE float fdividef(float x, float y) { return x / y; }
LK_INLINE float __frsqrt_rn(float x) { return rsqrt(x); }
LK_INLINE float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
LK_INLINE double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

#define LK_ROUNDED_TO_NEAREST(letter, T)                     \
  LK_INLINE T __##letter##add_rn(T x, T y) { return x + y; } \
  LK_INLINE T __##letter##sub_rn(T x, T y) { return x - y; } \
  LK_INLINE T __##letter##mul_rn(T x, T y) { return x * y; } \
  LK_INLINE T __##letter##div_rn(T x, T y) { return x / y; } \
  LK_INLINE T __##letter##rcp_rn(T x) { return 1 / x; }      \
  LK_INLINE T __##letter##sqrt_rn(T x) { return sqrt(x); }
LK_ROUNDED_TO_NEAREST(f, float)
LK_ROUNDED_TO_NEAREST(d, double)
