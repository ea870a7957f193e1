// CUDA's atomic functions, for the types that CUDA has them for.
#pragma once
#include "bits.h"

#define LK_ATOMIC(name, T, result)                                         \
  LK_INLINE T name(T *address, T value) {                                  \
    T old = lk::bits_as<T>(lk_atomic_load(address, sizeof(T), false));     \
    lk_atomic_store(address, sizeof(T), lk::bits_as<uint64_t, T>(result)); \
    return old;                                                            \
  }

#define LK_ARITHMETIC_ATOMICS(T)       \
  LK_ATOMIC(atomicAdd, T, old + value) \
  LK_ATOMIC(atomicExch, T, value)

#define LK_INTEGER_ATOMICS(T)                        \
  LK_ATOMIC(atomicMin, T, value < old ? value : old) \
  LK_ATOMIC(atomicMax, T, value > old ? value : old) \
  LK_ATOMIC(atomicAnd, T, old &value)                \
  LK_ATOMIC(atomicOr, T, old | value)                \
  LK_ATOMIC(atomicXor, T, old ^ value)

#define LK_COMPARE_AND_SWAP(T)                                       \
  LK_INLINE T atomicCAS(T *address, T expected, T value) {           \
    T old = lk_atomic_load(address, sizeof(T), true);                \
    if (old == expected) lk_atomic_store(address, sizeof(T), value); \
    return old;                                                      \
  }

LK_ARITHMETIC_ATOMICS(int)
LK_ARITHMETIC_ATOMICS(unsigned)
LK_ARITHMETIC_ATOMICS(unsigned long long)
LK_ARITHMETIC_ATOMICS(float)
LK_ATOMIC(atomicAdd, double, old + value)

LK_INTEGER_ATOMICS(int)
LK_INTEGER_ATOMICS(unsigned)
LK_INTEGER_ATOMICS(long long)
LK_INTEGER_ATOMICS(unsigned long long)

LK_ATOMIC(atomicSub, int, old - value)
LK_ATOMIC(atomicSub, unsigned, old - value)
LK_ATOMIC(atomicInc, unsigned, old >= value ? 0 : old + 1)
LK_ATOMIC(atomicDec, unsigned, old == 0 || old > value ? value : old - 1)

LK_COMPARE_AND_SWAP(int)
LK_COMPARE_AND_SWAP(unsigned)
LK_COMPARE_AND_SWAP(unsigned long long)
LK_COMPARE_AND_SWAP(unsigned short)
