// What CUDA's maths library adds to <math.h>. The fast intrinsics are as exact as the others.
#pragma once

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
