// Judging each access: is it in bounds, initialised, and ordered against the others?
#pragma once
#include <string>
#include <utility>
#include <vector>

#include "faults.h"
#include "order.h"
#include "regions.h"
#include "wording.h"

namespace checker {

using order::Stamp;

// A loop around atomicCAS starts from a plain read, and is right even if that read is stale.
constexpr bool CONFLICTS[ACCESS_KINDS][ACCESS_KINDS] = {
    // READ, WRITE, ATOMIC, COMPARE_AND_SWAP
    {false, true, true, false},
    {true, true, true, true},
    {true, true, false, false},
    {false, true, false, false},
};

// Two writes race only if they differ, but a write is announced before its value is stored.
struct Overwrite {
  const char *address;  // null if there is none to settle
  size_t size, site;
  bool is_shared;
  Stamp earlier;
  std::vector<char> old_bytes;
};
inline Overwrite overwrite;

__attribute__((noinline)) inline void compare_overwrite() {
  const char *address = std::exchange(overwrite.address, nullptr);
  if (memcmp(address, overwrite.old_bytes.data(), overwrite.size) == 0) return;
  auto deed = [&] {
    return wording::race(WRITE, address, overwrite.size, overwrite.is_shared, WRITE,
                         overwrite.earlier);
  };
  faults::survive(launch::config->race, faults::RACE, deed, overwrite.earlier.site, overwrite.site);
}

// Called before the current thread writes again, waits or ends.
HOT void settle_overwrite() {
  if (overwrite.address) compare_overwrite();
}

struct Request {
  const char *address;
  size_t size, site;
};

__attribute__((noinline)) inline void conflict(Access access, Request request, bool is_shared,
                                               Access earlier, Stamp stamp) {
  auto deed = [&] {
    return wording::race(access, request.address, request.size, is_shared, earlier, stamp);
  };
  if (access != WRITE || earlier != WRITE)
    return faults::survive(launch::config->race, faults::RACE, deed, stamp.site);
  auto [address, size, site] = request;
  overwrite = {address, size, site, is_shared, stamp, std::move(overwrite.old_bytes)};
  overwrite.old_bytes.assign(address, address + size);
}

inline bool is_fresh_and_own(Stamp stamp) {
  return stamp.time == order::now && stamp.thread == launch::thread;
}

template <Access access>
HOT void check_cell(const Request &request, bool is_shared, shadow::Page &page, size_t index) {
  // Whatever would race with reading back one's own write has raced with that write.
  if (access == READ && page.cells[WRITE] && is_fresh_and_own(page.cells[WRITE][index].latest))
    return;
#pragma GCC unroll 4
  for (int earlier = 0; earlier < ACCESS_KINDS; ++earlier) {
    if (!CONFLICTS[access][earlier] || !page.cells[earlier]) continue;
    auto [first, latest] = page.cells[earlier][index];
    if (!order::precedes(first, is_shared)) {
      conflict(access, request, is_shared, Access(earlier), first);
    } else if (!order::precedes(latest, is_shared)) {
      conflict(access, request, is_shared, Access(earlier), latest);
    }
  }
  if (!page.cells[access]) page.cells[access] = shadow::zeros<shadow::Cell>(page.cell_count());
  shadow::Cell &cell = page.cells[access][index];
  if (order::precedes(cell.first, is_shared)) cell.first = cell.latest;
  cell.latest = {order::now, unsigned(launch::thread), request.site};
}

template <Access access>
HOT void check_races(const Request &request, const Region &region) {
  size_t offset = request.address - region.begin, end = offset + request.size;
  size_t edges = offset | request.size;
  while (offset < end) {
    shadow::Page &page = region.pages[offset / shadow::PAGE_SIZE];
    if (edges & ((1 << page.cell_bits()) - 1)) shadow::refine(page, edges);
    check_cell<access>(request, region.is_shared, page,
                       offset % shadow::PAGE_SIZE >> page.cell_bits());
    offset += 1 << page.cell_bits();
  }
}

constexpr char LOCAL_OVERRUN[] =
    "goes past the end of a local array. Check the index against its size.";

// The bounds of locals are not known here, but a thread's stack and its calls' frames are.
__attribute__((noinline)) inline void check_local(const char *address, size_t size) {
  auto *frame = static_cast<const fibers::Frame *>(__builtin_frame_address(0));
  int fiber = fibers::owner(frame);
  if (reinterpret_cast<const char *>(frame) < fibers::bottom(fiber) + fibers::RESERVE)
    faults::raise(faults::BOUNDS, faults::STACK_OVERFLOW);
  bool is_stray = address < fibers::bottom(fiber) || address + size > fibers::top(fiber);
  fibers::walk(frame, [&](const fibers::Frame *outer) {
    auto *begin = reinterpret_cast<const char *>(outer);
    is_stray |= address + size > begin && address < begin + sizeof *outer;
  });
  if (is_stray) faults::raise(faults::BOUNDS, LOCAL_OVERRUN);
}

HOT bool is_host_code() { return !fibers::on_any_stack(__builtin_frame_address(0)); }

// A module's initialisers and its host code, which may run while another thread's kernel does.
__attribute__((noinline)) inline void check_host(Access access, const char *address, size_t size) {
  {
    std::lock_guard lock(launch::turn);
    if (!heap::find(address, size)) return;
  }
  std::string deed = faults::text("%s device memory outside a kernel.", wording::VERBS[access]);
  if (!launch::program->note) launch::program->fail(faults::BOUNDS, deed.c_str());
  launch::program->note(deed.c_str());
}

// Null if there is nothing more to check.
__attribute__((noinline)) inline Region *look_up(Access access, const char *address, size_t size) {
  if (fibers::on_any_stack(address)) {
    check_local(address, size);
    return nullptr;
  }
  Region *region = regions::find(address, size);
  if (!region) {
    bool may_go_on = access == READ && launch::config->stray_read && heap::pad(address, size);
    faults::survive(may_go_on ? launch::config->stray_read : nullptr, faults::BOUNDS,
                    [&] { return wording::stray(access, address, size); });
    return nullptr;
  }
  if (region->is_shared && regions::shared_in_use() > regions::MAX_SHARED)
    faults::raise(faults::BOUNDS, "uses more than the 48 KiB of shared memory that a block has.");
  return region;
}

[[noreturn]] __attribute__((cold, noinline)) inline void refuse(Access access, const char *address,
                                                                size_t size, const char *reason) {
  faults::raise(faults::BOUNDS, faults::text("%s %s, which %s", wording::VERBS[access],
                                             wording::element(address, size).c_str(), reason));
}

// Unset shared memory holds NaNs, so a kernel that may go on cannot use what it read unseen.
__attribute__((cold, noinline)) inline void read_unwritten(Access access, const char *address,
                                                           size_t size, bool is_shared) {
  lk_fault *warning = is_shared && access == READ ? launch::config->unset_shared : nullptr;
  faults::survive(warning, faults::UNINITIALIZED,
                  [&] { return wording::unwritten(access, address, size, is_shared); });
}

template <Access access>
HOT void check(const void *pointer, size_t size, size_t alignment, const void *return_address) {
  auto *address = static_cast<const char *>(pointer);
  if (is_host_code()) return check_host(access, address, size);
  if (access != READ) settle_overwrite();
  Region *&recent = regions::recent[uintptr_t(return_address) / 4 % std::size(regions::recent)];
  if (!recent || !recent->holds(address, size)) {
    Region *found = look_up(access, address, size);
    if (!found) return;
    recent = found;
  }
  const Region &region = *recent;
  if (uintptr_t(address) % alignment)
    refuse(access, address, size,
           "is misaligned. Cast a pointer to a wider type only at a multiple of that type's size.");
  if (!region.pages) {
    if (access != READ) faults::raise(faults::BOUNDS, "writes to a constant.");
    return;
  }
  check_races<access>({address, size, launch::site_of(return_address)}, region);
  if (!region.written) return;
  char *written = region.written + (address - region.begin);
  // Only the first byte tells, because copying a struct reads its padding too.
  if (access != WRITE && !*written) read_unwritten(access, address, size, region.is_shared);
  if (access == WRITE) memset(written, true, size);
}

}  // namespace checker
