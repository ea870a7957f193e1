// Device memory. Allocations lie far apart, so that a stray index misses the others.
#pragma once
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

namespace heap {

// Address space only, on each side. Under `ulimit -v`, 1,000 allocations take an eighth of that.
inline const size_t GAP = [] {
  rlimit limit;
  getrlimit(RLIMIT_AS, &limit);
  return std::clamp<size_t>(limit.rlim_cur >> 14 & -4096, 64 << 10, 16 << 20);
}();
inline const size_t MARGIN = GAP / 16;        // the part of a gap that a stray read may survive
constexpr size_t LARGEST_REUSED = 256 << 10;  // below this, mapping costs more than using
constexpr int POISON = 0xFF;                  // NaN as a float, and -1 as an int

struct Allocation {
  char *begin;
  size_t size;

  // A flag for each byte: has anything written it?
  char *written(const char *address) const { return const_cast<char *>(address) + size + MARGIN; }
};

inline std::map<const char *, Allocation> allocations;
inline std::map<size_t, std::vector<char *>> spare;  // by capacity
inline std::map<const char *, Allocation> pinned;    // the host's memory, which has no flags

inline size_t capacity_for(size_t size) {
  size_t capacity = 2048;
  while (capacity < size) capacity *= 2;
  return capacity;
}

// The values, their flags, and a gap before and after.
inline size_t span_of(size_t capacity) { return 2 * capacity + 2 * GAP; }

inline char *reserve(size_t capacity) {
  if (auto &unused = spare[capacity]; !unused.empty()) {
    char *begin = unused.back();
    unused.pop_back();
    return begin;
  }
  // The kernel refuses a large mapping that it could never fill only if it has to reserve it.
  int reservation = capacity <= LARGEST_REUSED ? MAP_NORESERVE : 0;
  void *span = mmap(nullptr, span_of(capacity), PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | reservation, -1, 0);
  if (span == MAP_FAILED) return nullptr;
  if (capacity <= LARGEST_REUSED) madvise(span, span_of(capacity), MADV_NOHUGEPAGE);
  return static_cast<char *>(span) + GAP;
}

inline char *allocate(size_t size) {
  char *begin = size >> 46 ? nullptr : reserve(capacity_for(size));
  if (!begin) return nullptr;
  const Allocation &allocation = allocations[begin] = {begin, size};
  memset(begin, POISON, size);
  memset(allocation.written(begin), false, size);
  return begin;
}

inline bool release(char *begin) {
  auto found = allocations.find(begin);
  if (found == allocations.end()) return false;
  size_t capacity = capacity_for(found->second.size);
  allocations.erase(found);
  if (capacity <= LARGEST_REUSED) {
    spare[capacity].push_back(begin);
  } else {
    munmap(begin - GAP, span_of(capacity));
  }
  return true;
}

inline bool within(const char *address, size_t size, const char *begin, size_t length) {
  return size <= length && size_t(address - begin) <= length - size;
}

// The allocation that holds the whole range, or null.
inline const Allocation *find(const void *address, size_t size,
                              const std::map<const char *, Allocation> &among = allocations) {
  auto after = among.upper_bound(static_cast<const char *>(address));
  if (after == among.begin()) return nullptr;
  const Allocation &last = std::prev(after)->second;
  return within(static_cast<const char *>(address), size, last.begin, last.size) ? &last : nullptr;
}

inline bool is_near(const char *address) {
  auto after = allocations.upper_bound(address + GAP);
  if (after == allocations.begin()) return false;
  const Allocation &last = std::prev(after)->second;
  return within(address, 1, last.begin - GAP, span_of(capacity_for(last.size)));
}

// Makes a stray read harmless: what it takes from the margins of an allocation becomes zero.
// False if it lies further out.
inline bool pad(const char *address, size_t size) {
  auto after = allocations.upper_bound(address + MARGIN);
  if (after == allocations.begin()) return false;
  const Allocation &last = std::prev(after)->second;
  if (!within(address, size, last.begin - MARGIN, last.size + 2 * MARGIN)) return false;
  for (char *byte = const_cast<char *>(address); byte < address + size; ++byte)
    if (!within(byte, 1, last.begin, last.size)) *byte = 0;
  return true;
}

// The flags of a range, or null if no allocation holds it.
inline char *written_flags(const void *address, size_t size) {
  const Allocation *allocation = find(address, size);
  return allocation ? allocation->written(static_cast<const char *>(address)) : nullptr;
}

}  // namespace heap
