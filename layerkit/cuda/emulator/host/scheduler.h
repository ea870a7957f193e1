// Running a grid: block after block, and each thread until it ends or waits for others.
#pragma once
#include "checker.h"
#include "faults.h"
#include "fibers.h"
#include "order.h"

namespace scheduler {

using launch::WARP_SIZE;

enum Wait { BARRIER, BALLOT, SHUFFLE, ACTIVE_MASK };

struct Thread {
  void *context;
  uint3 index;
  Wait wait;
  unsigned mask;
  int source_lane;
  size_t site;
  uint64_t offered, result;
};

// Masks of lanes.
struct Warp {
  unsigned alive, waiting;  // for other lanes, as opposed to the block
};

inline Thread threads[fibers::MAX_COUNT];
inline Warp warps[fibers::MAX_COUNT / WARP_SIZE];
inline int thread_count, warp_count, started, fibers_used;
inline int ready[fibers::MAX_COUNT], ready_count, resumed;  // the threads of this round

template <class Visit>
void for_lanes(unsigned lanes, Visit visit) {
  for (; lanes; lanes &= lanes - 1) visit(__builtin_ctz(lanes));
}

inline void become(int thread) {
  launch::thread = thread;
  threadIdx = threads[thread].index;
}

[[noreturn]] inline void stuck(int thread, const char *deed, int other, const char *rest) {
  become(thread);
  faults::raise_at(threads[thread].site, faults::RACE, deed + faults::name_of(other) + rest,
                   threads[other].site);
}

// The waiting lanes that are in the same operation as `lane`.
inline unsigned companions(int warp, int lane) {
  const Thread *lanes = threads + warp * WARP_SIZE, &self = lanes[lane];
  unsigned found = 0;
  for_lanes(warps[warp].waiting & self.mask, [&](int other) {
    bool same_place = self.wait != ACTIVE_MASK || lanes[other].site == self.site;
    if (lanes[other].wait == self.wait && lanes[other].mask == self.mask && same_place)
      found |= 1u << other;
  });
  return found;
}

inline void release_lanes(int warp, unsigned group) {
  Thread *lanes = threads + warp * WARP_SIZE;
  Wait wait = lanes[__builtin_ctz(group)].wait;
  unsigned votes = 0;
  if (wait != SHUFFLE) for_lanes(group, [&](int lane) { votes |= lanes[lane].offered << lane; });
  for_lanes(group, [&](int lane) {
    int source = lanes[lane].source_lane;
    // A value from a lane that takes no part is undefined, and harmless if unused: it is a NaN.
    lanes[lane].result = wait != SHUFFLE       ? votes
                         : group >> source & 1 ? lanes[source].offered
                                               : ~0ull;
    ready[ready_count++] = warp * WARP_SIZE + lane;
  });
  warps[warp].waiting &= ~group;
  if (wait == ACTIVE_MASK) return;
  if (group == warps[warp].alive) {
    order::meet_whole_warp(warp);
  } else {
    order::meet_lanes(warp, group | ~warps[warp].alive);
  }
}

// __activemask() goes last, so that it sees every lane that can catch up.
inline void release_warp(int warp, bool active_masks) {
  for (unsigned left = warps[warp].waiting; left;) {
    int lane = __builtin_ctz(left);
    const Thread &first = threads[warp * WARP_SIZE + lane];
    unsigned group = companions(warp, lane);
    if (first.wait == ACTIVE_MASK ? active_masks : group == (first.mask & warps[warp].alive))
      release_lanes(warp, group);
    left &= ~group;
  }
}

inline void refuse_deadlock(int warp) {
  if (!warps[warp].waiting) return;
  int base = warp * WARP_SIZE, lane = __builtin_ctz(warps[warp].waiting);
  unsigned absent = threads[base + lane].mask & warps[warp].alive & ~companions(warp, lane);
  stuck(base + lane, "waits in a warp operation for ", base + __builtin_ctz(absent),
        ", which waits in a different operation or with a different mask at {other}. Every lane "
        "in the mask must make the same call: move it out of the branch, or narrow the mask.");
}

// Threads that have ended count as arrived, as they do on a GPU.
inline void release_barrier() {
  unsigned votes = 0;
  for (int warp = 0; warp < warp_count; ++warp) {
    refuse_deadlock(warp);
    for_lanes(warps[warp].alive, [&](int lane) {
      int thread = ready[ready_count++] = warp * WARP_SIZE + lane;
      votes += threads[thread].offered;
      if (threads[thread].site != threads[ready[0]].site)
        stuck(thread, "waits at this __syncthreads(), and ", ready[0],
              " waits at another, at {other}. A whole block must reach the same barrier: move it "
              "out of the branch.");
    });
  }
  for (int place = 0; place < ready_count; ++place) threads[ready[place]].result = votes;
  order::pass_barrier();
}

// When no thread can run: fills `ready`, unless the block has ended.
inline void begin_round() {
  ready_count = resumed = 0;
  for (bool active_masks : {false, true}) {
    for (int warp = 0; warp < warp_count; ++warp) release_warp(warp, active_masks);
    if (ready_count) return;
  }
  release_barrier();
}

inline void run_threads();

// Leaves the current thread for a new one, a ready one, or the host.
inline void pass_on(void **from) {
  if (started < thread_count) return lk_switch(from, fibers::start(fibers_used++, run_threads));
  if (resumed == ready_count) begin_round();
  if (resumed == ready_count) return lk_switch(from, launch::host);
  become(ready[resumed++]);
  void **to = &threads[launch::thread].context;
  if (to != from) lk_switch(from, *to);
}

// A fiber runs thread after thread until one waits, so a kernel that never waits needs only one.
inline void run_threads() {
  while (started < thread_count) {
    become(started++);
    launch::entry->kernel->call(static_cast<const char *>(launch::config->arguments));
    checker::settle_overwrite();
    warps[launch::thread / WARP_SIZE].alive &= ~(1u << launch::thread % WARP_SIZE);
  }
  void *ended;
  pass_on(&ended);
}

inline uint64_t wait_for(Wait wait, unsigned mask, uint64_t offered, int source_lane,
                         const void *return_address) {
  checker::settle_overwrite();
  Thread &self = threads[launch::thread];
  self.wait = wait;
  self.mask = mask;
  self.offered = offered;
  self.source_lane = source_lane & (WARP_SIZE - 1);
  self.site = launch::site_of(return_address);
  unsigned own_bit = 1u << launch::thread % WARP_SIZE;
  if (!(mask & own_bit))
    faults::raise(
        faults::RACE,
        faults::text("calls a warp operation with the mask 0x%08x, which "
                     "leaves out its own lane. Only the lanes in the mask may make the call.",
                     mask));
  if (wait != BARRIER) warps[launch::thread / WARP_SIZE].waiting |= own_bit;
  pass_on(&self.context);
  return self.result;
}

inline void step(uint3 &index, uint3 size) {
  if (++index.x < size.x) return;
  index.x = 0;
  if (++index.y < size.y) return;
  index.y = 0;
  ++index.z;
}

inline void run_block() {
  order::begin_block(thread_count);
  regions::begin_block();
  std::fill_n(warps, warp_count, Warp{~0u, 0});
  warps[warp_count - 1].alive >>= warp_count * WARP_SIZE - thread_count;
  started = fibers_used = ready_count = resumed = 0;
  pass_on(&launch::host);
}

// Stops at the first fault.
inline void run_grid() {
  thread_count = blockDim.x * blockDim.y * blockDim.z;
  warp_count = (thread_count + WARP_SIZE - 1) / WARP_SIZE;
  uint3 index = {};
  for (int thread = 0; thread < thread_count; ++thread, step(index, blockDim))
    threads[thread].index = index;
  order::begin_launch();
  checker::overwrite.address = nullptr;
  launch::block = 0;
  for (blockIdx = {}; blockIdx.z < gridDim.z && !*launch::fault->code; step(blockIdx, gridDim)) {
    run_block();
    ++launch::block;
  }
}

}  // namespace scheduler
