// What a faulty access did, in words, and what usually mends it.
#pragma once
#include <string>

#include "faults.h"
#include "regions.h"

namespace wording {

using faults::text;

constexpr const char *VERBS[ACCESS_KINDS] = {"reads", "writes", "atomically updates",
                                             "atomically updates"};

struct Named {
  std::string name;
  const char *begin;
  size_t size;
};

// The name of the launch's first pointer into an allocation, or else the program's.
inline const char *name_of(const heap::Allocation &allocation) {
  const lk_config &config = *launch::config;
  for (auto *each = config.pointers; each < config.pointers + config.pointer_count; ++each)
    if (heap::within(static_cast<char *>(each->address), 0, allocation.begin, allocation.size))
      return each->name;
  bool has_names = launch::program && launch::program->name_of;
  const char *name = has_names ? launch::program->name_of(allocation.begin) : nullptr;
  return name ? name : "an allocation";
}

// The launch's pointer to the host's memory that lies nearest before `address`, or null.
inline const char *host_pointer_before(const char *address) {
  const lk_config &config = *launch::config;
  const char *name = nullptr;
  size_t least = heap::GAP;
  for (auto *each = config.pointers; each < config.pointers + config.pointer_count; ++each) {
    auto *begin = static_cast<const char *>(each->address);
    if (size_t(address - begin) < least && !heap::is_near(begin))
      name = each->name, least = address - begin;
  }
  return name;
}

inline std::vector<Named> named_memory() {
  std::vector<Named> all;
  const lk_config &config = *launch::config;
  const lk_module &module = *launch::entry->module;
  for (auto *array = config.arrays; array < config.arrays + config.array_count; ++array)
    all.push_back({array->name, static_cast<char *>(array->address), array->size});
  for (auto &[name, offset, size] : module.shared)
    all.push_back({name, regions::static_shared + offset, size});
  for (auto &[name, offset, size] : module.globals)
    all.push_back({name, module.base + offset, size});
  all.push_back({"dynamic shared memory", regions::dynamic_shared, config.shared_size});
  if (config.arrays) return all;
  for (auto *memory : {&heap::allocations, &heap::pinned})
    for (auto &[begin, allocation] : *memory)
      all.push_back({name_of(allocation), begin, allocation.size});
  return all;
}

// Types are not known here, so an index counts in units of the access.
inline std::string element_of(const Named &array, const char *address, size_t size) {
  ptrdiff_t offset = address - array.begin, index = offset / ptrdiff_t(size);
  const char *name = array.name.c_str();
  if (size > 8 || offset % ptrdiff_t(size))
    return text("bytes %td to %td of %s", offset, offset + size - 1, name);
  if (array.name.find(' ') != array.name.npos) return text("element %td of %s", index, name);
  return text("%s[%td]", name, index);
}

inline std::string element(const char *address, size_t size) {
  std::string first, aliases;
  for (const Named &array : named_memory()) {
    if (!heap::within(address, 1, array.begin, array.size)) continue;
    std::string name = element_of(array, address, size);
    if (first.empty()) {
      first = name;
    } else {
      aliases += (aliases.empty() ? " (which is also " : " and ") + name;
    }
  }
  return first + aliases + (aliases.empty() ? "" : ")");
}

inline std::string stray(Access access, const char *address, size_t size) {
  if (const char *name = host_pointer_before(address))
    return text("%s %s, which is on the CPU. Move it to the GPU first.", VERBS[access], name);
  bool is_from_python = launch::config->arrays;
  std::vector<Named> all = named_memory();
  auto distance = [&](const Named &array) -> size_t {
    if (address < array.begin) return array.begin - address;
    return std::max<size_t>(address - array.begin, array.size) - array.size;
  };
  const Named &nearest = *std::min_element(
      all.begin(), all.end(), [&](auto &a, auto &b) { return distance(a) < distance(b); });
  // An empty array is null too, and has a name to report.
  if (uintptr_t(address) < heap::GAP && nearest.begin)
    return text("%s through a null pointer. Pass an array, or test the pointer first.",
                VERBS[access]);
  if (distance(nearest) >= heap::GAP)
    return text(
        "%s address %p, far from every array of this launch. Look for an index that is "
        "garbage or has overflowed, or a pointer that was never set.",
        VERBS[access], address);
  size_t count = size > 8 ? nearest.size : nearest.size / size;
  const char *advice = nearest.begin == regions::dynamic_shared
                           ? is_from_python
                                 ? "Launch with shared= set to its size in bytes."
                                 : "Give its size in bytes as the third value in <<< >>>."
                           : "Check the index, and that surplus threads do nothing.";
  std::string subject = is_from_python ? "but " + nearest.name : "which";
  return text("%s %s, %s has %zu %s%s. %s", VERBS[access],
              element_of(nearest, address, size).c_str(), subject.c_str(), count,
              size > 8 ? "byte" : "element", count == 1 ? "" : "s", advice);
}

inline std::string unwritten(Access access, const char *address, size_t size, bool is_shared) {
  return text("%s %s, which nothing has written. %s", VERBS[access], element(address, size).c_str(),
              is_shared ? "Shared memory starts undefined: write it, then call __syncthreads(), "
                          "and only then read it."
                        : "Fill the array before the launch, or write it before reading it.");
}

inline const char *cure(Access access, Access earlier, bool same_block, bool is_shared) {
  if (access == WRITE && earlier == WRITE)
    return "Give each element one writer, or combine the values with atomicAdd.";
  if (is_shared) return "Put __syncthreads() between the two, or use atomicAdd for a sum.";
  if (access > WRITE || earlier > WRITE)
    return same_block ? "Put __syncthreads() between the two, or make both atomic."
                      : "Blocks run in any order: move the plain access to a launch of its own.";
  return same_block ? "Use atomicAdd for a sum; otherwise put __syncthreads() between the two."
                    : "Use atomicAdd for a sum; otherwise split the kernel in two, since blocks "
                      "run in any order.";
}

inline std::string race(Access access, const char *address, size_t size, bool is_shared,
                        Access earlier, order::Stamp stamp) {
  size_t block = order::block_at(stamp.time);
  bool both_write = access == WRITE && earlier == WRITE;
  return text("%s %s, and %s %s at {other}, with nothing to order them. %s", VERBS[access],
              element(address, size).c_str(), faults::name_of(stamp.thread, block).c_str(),
              both_write ? "writes a different value there" : text("%s it", VERBS[earlier]).c_str(),
              cure(access, earlier, block == launch::block, is_shared));
}

}  // namespace wording
