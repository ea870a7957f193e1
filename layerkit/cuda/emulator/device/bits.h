// Reinterpreting, converting and counting bits.
#pragma once

namespace lk {

template <class To, class From>
LK_INLINE To bits_as(From value) {
  union {
    uint64_t zeros;
    From from;
    To to;
  } bits = {0};
  bits.from = value;
  return bits.to;
}

}  // namespace lk

LK_INLINE int __float_as_int(float x) { return lk::bits_as<int>(x); }
LK_INLINE unsigned __float_as_uint(float x) { return lk::bits_as<unsigned>(x); }
LK_INLINE float __int_as_float(int x) { return lk::bits_as<float>(x); }
LK_INLINE float __uint_as_float(unsigned x) { return lk::bits_as<float>(x); }
LK_INLINE long long __double_as_longlong(double x) { return lk::bits_as<long long>(x); }
LK_INLINE double __longlong_as_double(long long x) { return lk::bits_as<double>(x); }
LK_INLINE int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
LK_INLINE int __double2loint(double x) { return __double_as_longlong(x); }
LK_INLINE double __hiloint2double(int high, int low) {
  return lk::bits_as<double>(uint64_t(high) << 32 | unsigned(low));
}

#define LK_TO_INT(suffix, rounded)                                   \
  LK_INLINE int __float2int_##suffix(float x) { return rounded(x); } \
  LK_INLINE int __double2int_##suffix(double x) { return rounded(x); }
LK_TO_INT(rn, rint)
LK_TO_INT(rz, trunc)
LK_TO_INT(rd, floor)
LK_TO_INT(ru, ceil)
LK_INLINE float __int2float_rn(int x) { return x; }
LK_INLINE double __int2double_rn(int x) { return x; }
LK_INLINE float __double2float_rn(double x) { return x; }

LK_INLINE int __popc(unsigned x) { return __builtin_popcount(x); }
LK_INLINE int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
LK_INLINE int __ffs(int x) { return __builtin_ffs(x); }
LK_INLINE int __ffsll(long long x) { return __builtin_ffsll(x); }
LK_INLINE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
LK_INLINE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
LK_INLINE int __mulhi(int a, int b) { return int64_t(a) * b >> 32; }
LK_INLINE unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
LK_INLINE unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed |= (x >> bit & 1) << (31 - bit);
  return reversed;
}
