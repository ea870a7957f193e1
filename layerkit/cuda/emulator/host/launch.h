// The launch that is running.
#pragma once
#include <mutex>

#include "../calls.h"
#include "../runtime.h"
#include "module.h"

#pragma GCC visibility push(default)
extern "C" {
uint3 threadIdx, blockIdx, blockDim, gridDim;
}
#pragma GCC visibility pop

namespace launch {

constexpr int WARP_SIZE = 32;

inline std::mutex turn;  // held by each call of runtime.h

inline const lk_entry *entry;  // null between launches
inline const lk_host *program;  // null unless modules have host code
inline const lk_config *config;
inline lk_fault *fault;
inline void *host;    // the context to return to
inline int thread;    // the current one, numbered through its block
inline size_t block;  // the current one, numbered through the grid

inline uint3 position(size_t number, uint3 size) {
  return {unsigned(number % size.x), unsigned(number / size.x % size.y),
          unsigned(number / size.x / size.y)};
}

// The offset in the module of the call that returns to `address`.
inline size_t site_of(const void *address) {
  return static_cast<const char *>(address) - 1 - entry->module->base;
}

}  // namespace launch
