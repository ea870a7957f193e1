// CUDA's vector types, with CUDA's alignments.
#pragma once

#define LK_VECTORS_BUT_3(name, T)                                               \
  struct name##1 { T x; };                                                      \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  LK_INLINE name##1 make_##name##1(T x) { return {x}; }                         \
  LK_INLINE name##2 make_##name##2(T x, T y) { return {x, y}; }                 \
  LK_INLINE name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

#define LK_VECTORS(name, T)      \
  LK_VECTORS_BUT_3(name, T)      \
  struct name##3 { T x, y, z; }; \
  LK_INLINE name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }

LK_VECTORS(char, signed char)
LK_VECTORS(uchar, unsigned char)
LK_VECTORS(short, short)
LK_VECTORS(ushort, unsigned short)
LK_VECTORS(int, int)
LK_VECTORS(long, long)
LK_VECTORS(ulong, unsigned long)
LK_VECTORS(longlong, long long)
LK_VECTORS(ulonglong, unsigned long long)
LK_VECTORS(float, float)
LK_VECTORS(double, double)

LK_VECTORS_BUT_3(uint, unsigned)  // the runtime needs uint3 too, so calls.h has it
LK_INLINE uint3 make_uint3(unsigned x, unsigned y, unsigned z) { return {x, y, z}; }

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 size) : x(size.x), y(size.y), z(size.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};
