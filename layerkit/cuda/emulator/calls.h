// What compiled kernels and the runtime know of each other.
#pragma once
#include <stddef.h>
#include <stdint.h>

struct uint3 {
  unsigned x, y, z;
};

struct lk_kernel {
  size_t arguments_size;
  void (*call)(const char *arguments);
  void (*touch_shared)();  // makes the loader allocate this host thread's shared variables
};

#pragma GCC visibility push(default)
extern "C" {
char *lk_dynamic_shared();

unsigned lk_barrier(bool vote);                // how many threads voted yes
unsigned lk_ballot(unsigned mask, bool vote);  // which lanes did
uint64_t lk_shuffle(unsigned mask, uint64_t bits, int source_lane);
unsigned lk_active_mask();
int lk_lane();
void lk_fence();

// The two halves of an atomic operation. No other thread runs between them.
uint64_t lk_atomic_load(const void *address, size_t size, bool is_compare_and_swap);
void lk_atomic_store(void *address, size_t size, uint64_t bits);
}
#pragma GCC visibility pop
