// Who has accessed each element in this launch. It takes room only for pages that are touched.
#pragma once
#include <cstring>
#include <memory_resource>

#include "order.h"

enum Access { READ, WRITE, ATOMIC, COMPARE_AND_SWAP, ACCESS_KINDS };

namespace shadow {

constexpr size_t PAGE_SIZE = 512;  // in bytes of the kernel's memory

// Two are enough: if they are of different threads, any third access races with one of them.
struct Cell {
  order::Stamp first, latest;
};

struct Page {
  Cell *cells[ACCESS_KINDS];  // null until there is an access of that kind
  int splits;                 // a cell covers 8 bytes, halved this often

  int cell_bits() const { return 3 - splits; }
  size_t cell_count() const { return PAGE_SIZE >> cell_bits(); }
};

inline char room[16 << 20];  // enough for most launches, which then allocate nothing
inline std::pmr::monotonic_buffer_resource arena(room, sizeof room);

template <class T>
T *zeros(size_t count) {
  return static_cast<T *>(memset(arena.allocate(count * sizeof(T)), 0, count * sizeof(T)));
}

inline Page *pages_for(size_t size) { return zeros<Page>(size / PAGE_SIZE + 1); }

inline void release() { arena.release(); }

// Halves the cells until neighbouring elements no longer share one. `edges` has the bits of an
// access's offset and size.
__attribute__((noinline)) inline void refine(Page &page, size_t edges) {
  int finer = page.cell_bits() - __builtin_ctzl(edges);
  page.splits += finer;
  for (Cell *&cells : page.cells) {
    if (!cells) continue;
    Cell *split = zeros<Cell>(page.cell_count());
    for (size_t index = 0; index < page.cell_count(); ++index) split[index] = cells[index >> finer];
    cells = split;
  }
}

}  // namespace shadow
