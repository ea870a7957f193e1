// The memory that the running kernel may touch.
#pragma once
#include <algorithm>
#include <deque>

#include "heap.h"
#include "launch.h"
#include "shadow.h"

struct Region {
  char *begin;
  size_t size;
  char *written;  // a flag for each byte; null where all count as written
  bool is_shared;
  shadow::Page *pages;  // null where nothing can write

  bool holds(const char *address, size_t length) const {
    return heap::within(address, length, begin, size);
  }
};

namespace regions {

constexpr size_t MAX_SHARED = 48 << 10;

// Gaps on both sides keep an overrun away from the runtime's own variables.
alignas(1024) inline char shared_space[3 * MAX_SHARED];
inline char *const dynamic_shared = shared_space + MAX_SHARED;

inline char *static_shared;
inline std::deque<Region> in_use;  // a deque does not move them
inline Region *recent[256];        // by the instruction that used them

inline Region &add(char *begin, size_t size, char *written) {
  return in_use.emplace_back(Region{begin, size, written, false, shadow::pages_for(size)});
}

inline void forget_contents(Region &shared) {
  memset(shared.begin, heap::POISON, shared.size);
  memset(shared.written, false, shared.size);
}

inline Region &add_shared(char *begin, size_t size) {
  Region &region = add(begin, size, shadow::zeros<char>(size));
  region.is_shared = true;
  forget_contents(region);
  return region;
}

inline Region &add_constant(char *begin, size_t size) {
  return in_use.emplace_back(Region{begin, size, nullptr, false, nullptr});
}

// Arrays that overlap, as in an in-place layer, become one region so that they can race.
inline bool add_arrays() {
  static std::vector<lk_array> arrays;
  arrays.assign(launch::config->arrays, launch::config->arrays + launch::config->array_count);
  std::sort(arrays.begin(), arrays.end(), [](auto &a, auto &b) { return a.address < b.address; });
  for (auto array = arrays.begin(); array != arrays.end();) {
    char *begin = static_cast<char *>(array->address), *end = begin + array->size;
    while (++array != arrays.end() && array->address < end)
      end = std::max(end, static_cast<char *>(array->address) + array->size);
    if (begin == end) continue;
    char *written = heap::written_flags(begin, end - begin);
    if (!written) return false;
    add(begin, end - begin, written);
  }
  return true;
}

// False if an array is not device memory.
inline bool begin_launch() {
  static_shared = modules::shared_base(*launch::entry);
  return add_arrays();
}

inline void begin_block() {
  for (Region &region : in_use)
    if (region.is_shared) forget_contents(region);
}

inline size_t shared_in_use() {
  size_t size = 0;
  for (Region &region : in_use) size += region.is_shared * region.size;
  return size;
}

inline void end_launch() {
  in_use.clear();
  std::fill(std::begin(recent), std::end(recent), nullptr);
  shadow::release();
}

// Everything but the listed arrays becomes a region at its first use. Null for a stray access.
inline Region *find(const char *address, size_t size) {
  for (Region &region : in_use)
    if (region.holds(address, size)) return &region;
  auto inside = [&](const void *begin, size_t length) {
    return heap::within(address, size, static_cast<const char *>(begin), length);
  };
  const lk_module &module = *launch::entry->module;
  for (auto &[name, offset, length] : module.shared)
    if (inside(static_shared + offset, length)) return &add_shared(static_shared + offset, length);
  // CUDA runs no constructor in shared memory, so each counts as having run.
  for (auto &[name, offset, length] : module.guards)
    if (inside(static_shared + offset, length))
      return static_shared[offset] = true, &add_constant(static_shared + offset, length);
  if (inside(dynamic_shared, launch::config->shared_size))
    return &add_shared(dynamic_shared, launch::config->shared_size);
  for (auto &[name, offset, length] : module.constants)
    if (inside(module.base + offset, length)) return &add_constant(module.base + offset, length);
  for (auto &[name, offset, length] : module.globals)
    if (inside(module.base + offset, length)) return &add(module.base + offset, length, nullptr);
  for (uint3 *builtin : {&threadIdx, &blockIdx, &blockDim, &gridDim})
    if (inside(builtin, sizeof *builtin))
      return &add_constant(reinterpret_cast<char *>(builtin), sizeof *builtin);
  if (inside(launch::config->arguments, launch::config->arguments_size))
    return &add_constant((char *)launch::config->arguments, launch::config->arguments_size);
  if (auto *range = heap::find(address, size, heap::pinned))
    return &add(range->begin, range->size, nullptr);
  auto *allocation = launch::config->arrays ? nullptr : heap::find(address, size);
  if (!allocation) return nullptr;
  return &add(allocation->begin, allocation->size, allocation->written(allocation->begin));
}

}  // namespace regions
