// A thread's place in the grid, and how it meets other threads.
#pragma once
#include "bits.h"

// They never change within one thread, and reads of constants are not instrumented.
#pragma GCC visibility push(default)
extern "C" const uint3 threadIdx, blockIdx, blockDim, gridDim;
#pragma GCC visibility pop
constexpr int warpSize = 32;

namespace lk {

struct DynamicShared {
  template <class T>
  LK_INLINE operator T *() const {
    return (T *)lk_dynamic_shared();
  }
};

// CUDA has no shuffle for types narrower than int, so those are promoted.
template <class T>
LK_INLINE auto shuffle(unsigned mask, T value, int source_lane) {
  using Promoted = decltype(+value);
  static_assert(std::is_arithmetic_v<Promoted>, "a shuffle moves one number");
  return bits_as<Promoted>(lk_shuffle(mask, bits_as<uint64_t>(+value), source_lane));
}

}  // namespace lk

LK_INLINE void __syncthreads() { lk_barrier(false); }
LK_INLINE int __syncthreads_count(int vote) { return lk_barrier(vote); }
LK_INLINE int __syncthreads_or(int vote) { return lk_barrier(vote) != 0; }
LK_INLINE int __syncthreads_and(int vote) { return lk_barrier(!vote) == 0; }

LK_INLINE void __threadfence() { lk_fence(); }
LK_INLINE void __threadfence_block() { lk_fence(); }
LK_INLINE void __threadfence_system() { lk_fence(); }

LK_INLINE void __syncwarp(unsigned mask = ~0u) { lk_ballot(mask, false); }
LK_INLINE unsigned __ballot_sync(unsigned mask, int vote) { return lk_ballot(mask, vote); }
LK_INLINE int __any_sync(unsigned mask, int vote) { return lk_ballot(mask, vote) != 0; }
LK_INLINE int __all_sync(unsigned mask, int vote) { return lk_ballot(mask, !vote) == 0; }
LK_INLINE unsigned __activemask() { return lk_active_mask(); }

template <class T>
LK_INLINE auto __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return lk::shuffle(mask, value, (lk_lane() & -width) | (source & (width - 1)));
}

template <class T>
LK_INLINE auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  int lane = lk_lane();
  return lk::shuffle(mask, value, (lane & (width - 1)) >= delta ? lane - delta : lane);
}

template <class T>
LK_INLINE auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  int lane = lk_lane();
  return lk::shuffle(mask, value, (lane & (width - 1)) + delta < width ? lane + delta : lane);
}

template <class T>
LK_INLINE auto __shfl_xor_sync(unsigned mask, T value, int flipped, int width = warpSize) {
  int lane = lk_lane(), source = lane ^ flipped;
  // A group may read from an earlier group of the warp, but not from a later one.
  return lk::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}

template <class T>
LK_INLINE T __ldg(const T *address) {
  return *address;
}

LK_INLINE void __trap() { __builtin_trap(); }
