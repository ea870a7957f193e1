// Which earlier accesses CUDA guarantees to come before the current thread's next one.
#pragma once
#include <algorithm>
#include <cstring>
#include <vector>

#include "fibers.h"
#include "launch.h"

// On the path of every access, where a call costs as much as the check.
#define HOT __attribute__((always_inline)) inline

namespace order {

using launch::WARP_SIZE;
using Time = uint32_t;  // ticks whenever threads synchronise, and starts anew with each launch

struct Stamp {
  uint64_t time : 30, thread : 10, site : 24;  // time 0 is no access
};

struct Warp {
  Time met;  // when all of its lanes last did
  // For meetings of some lanes: [a][b] is the time before which b's accesses precede a's.
  Time seen[WARP_SIZE][WARP_SIZE];
};

struct Fence {
  Time time, barrier;
  int thread;
};

inline Time now, block_start, barrier;
inline std::vector<Time> block_starts;
inline Warp warps[fibers::MAX_COUNT / WARP_SIZE];
inline bool has_partial_meetings;
inline std::vector<Fence> fences;
inline Time last_atomic[fibers::MAX_COUNT];  // of each thread
inline Time block_atomic, atomic_before_barrier;

inline void begin_launch() {
  now = 0;
  block_starts.clear();
  fences.clear();
  for (Warp &warp : warps) warp.met = 0;
  if (has_partial_meetings) memset(warps, 0, sizeof warps);
  has_partial_meetings = false;
}

inline void begin_block(int thread_count) {
  block_starts.push_back(block_start = barrier = ++now);
  std::fill_n(last_atomic, thread_count, 0);
  block_atomic = atomic_before_barrier = 0;
}

inline void pass_barrier() {
  barrier = ++now;
  atomic_before_barrier = block_atomic;
}

inline void meet_whole_warp(int warp) { warps[warp].met = ++now; }

inline void meet_lanes(int warp, unsigned lanes) {
  has_partial_meetings = true;
  auto &seen = warps[warp].seen;
  Time joined[WARP_SIZE] = {};
  ++now;
  for (int a = 0; a < WARP_SIZE; ++a) {
    if (!(lanes >> a & 1)) continue;
    for (int b = 0; b < WARP_SIZE; ++b) joined[b] = std::max(joined[b], seen[a][b]);
    joined[a] = now;
  }
  for (int a = 0; a < WARP_SIZE; ++a)
    if (lanes >> a & 1) memcpy(seen[a], joined, sizeof joined);
}

inline void pass_fence() { fences.push_back({++now, barrier, launch::thread}); }

inline void pass_atomic() { block_atomic = last_atomic[launch::thread] = now; }

inline size_t block_at(Time time) {
  return std::upper_bound(block_starts.begin(), block_starts.end(), time) - block_starts.begin() -
         1;
}

// The pattern of locks, and of "the last block adds up": one thread fences its accesses, and the
// other then learns of that through an atomic. Any later atomic is taken to be that signal.
__attribute__((noinline)) inline bool handed_over(Stamp earlier) {
  Time signal = std::max(last_atomic[launch::thread], atomic_before_barrier);
  size_t next_block = block_at(earlier.time) + 1;
  if (next_block < block_starts.size()) signal = std::min(signal, block_starts[next_block] - 1);
  auto fence = std::partition_point(fences.begin(), fences.end(),
                                    [&](Fence fence) { return fence.time <= earlier.time; });
  for (; fence != fences.end() && fence->time <= signal; ++fence)
    if (fence->thread == earlier.thread || earlier.time < fence->barrier) return true;
  return false;
}

// Each block has shared memory of its own, so there other blocks do not matter.
HOT bool precedes(Stamp earlier, bool in_shared_memory) {
  if (earlier.time < block_start) {
    if (!earlier.time || in_shared_memory) return true;
  } else {
    unsigned thread = launch::thread, other = earlier.thread;
    if (earlier.time < barrier || other == thread) return true;
    if (other / WARP_SIZE == thread / WARP_SIZE) {
      const Warp &warp = warps[thread / WARP_SIZE];
      if (earlier.time < warp.met) return true;
      if (has_partial_meetings && earlier.time < warp.seen[thread % WARP_SIZE][other % WARP_SIZE])
        return true;
    }
  }
  return !fences.empty() && handed_over(earlier);
}

}  // namespace order
