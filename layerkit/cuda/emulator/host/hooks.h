// The functions that compiled kernels call: those of calls.h, and those that g++ inserts.
#pragma once
#include "checker.h"
#include "scheduler.h"

#define CALLER __builtin_return_address(0)

// The start of what -fsanitize=bounds passes along.
struct CheckedType {
  uint16_t kind, traits;  // of an integer: twice the log2 of its bits, plus one if it is signed
  char name[1];
};
struct CheckedArray {
  const char *file;
  uint32_t line, column;
  const CheckedType *array, *index;
};

#pragma GCC visibility push(default)
extern "C" {

char *lk_dynamic_shared() { return regions::dynamic_shared; }

int lk_lane() { return launch::thread % launch::WARP_SIZE; }

unsigned lk_barrier(bool vote) { return wait_for(scheduler::BARRIER, ~0u, vote, 0, CALLER); }

unsigned lk_ballot(unsigned mask, bool vote) {
  return wait_for(scheduler::BALLOT, mask, vote, 0, CALLER);
}

uint64_t lk_shuffle(unsigned mask, uint64_t bits, int source_lane) {
  return wait_for(scheduler::SHUFFLE, mask, bits, source_lane, CALLER);
}

unsigned lk_active_mask() { return wait_for(scheduler::ACTIVE_MASK, ~0u, true, 0, CALLER); }

void lk_fence() { order::pass_fence(); }

uint64_t lk_atomic_load(const void *address, size_t size, bool is_compare_and_swap) {
  if (is_compare_and_swap) {
    checker::check<COMPARE_AND_SWAP>(address, size, size, CALLER);
  } else {
    checker::check<ATOMIC>(address, size, size, CALLER);
  }
  order::pass_atomic();
  uint64_t bits = 0;
  memcpy(&bits, address, size);
  return bits;
}

void lk_atomic_store(void *address, size_t size, uint64_t bits) { memcpy(address, &bits, size); }

// g++ vouches for an alignment of 8 at most: a struct of two doubles has no more.
#define SIZED_HOOKS(size)                                            \
  void __tsan_read##size(void *address) {                            \
    checker::check<READ>(address, size, std::min(size, 8), CALLER);  \
  }                                                                  \
  void __tsan_write##size(void *address) {                           \
    checker::check<WRITE>(address, size, std::min(size, 8), CALLER); \
  }
SIZED_HOOKS(1)
SIZED_HOOKS(2)
SIZED_HOOKS(4)
SIZED_HOOKS(8)
SIZED_HOOKS(16)

void __tsan_read_range(void *address, size_t size) {
  checker::check<READ>(address, size, 1, CALLER);
}
void __tsan_write_range(void *address, size_t size) {
  checker::check<WRITE>(address, size, 1, CALLER);
}
void __tsan_vptr_update(void *address, void *) { checker::check<WRITE>(address, 8, 8, CALLER); }
void __tsan_init() {}
void __tsan_func_entry(void *) {}
void __tsan_func_exit() {}

// Host code's own atomics: the guards of static variables, and the counts of shared pointers.
#define HOST_UPDATE(bits, T, name, builtin)                  \
  T __tsan_atomic##bits##_##name(T *address, T value, int) { \
    return builtin(address, value, __ATOMIC_SEQ_CST);        \
  }
#define HOST_EXCHANGE(bits, T, strength)                                                          \
  bool __tsan_atomic##bits##_compare_exchange_##strength(T *address, T *old, T value, int, int) { \
    return __atomic_compare_exchange_n(address, old, value, false, __ATOMIC_SEQ_CST,              \
                                       __ATOMIC_SEQ_CST);                                         \
  }
#define HOST_ATOMICS(bits, T)                           \
  T __tsan_atomic##bits##_load(const T *address, int) { \
    return __atomic_load_n(address, __ATOMIC_SEQ_CST);  \
  }                                                     \
  HOST_UPDATE(bits, T, store, __atomic_exchange_n)      \
  HOST_UPDATE(bits, T, exchange, __atomic_exchange_n)   \
  HOST_UPDATE(bits, T, fetch_add, __atomic_fetch_add)   \
  HOST_UPDATE(bits, T, fetch_sub, __atomic_fetch_sub)   \
  HOST_UPDATE(bits, T, fetch_and, __atomic_fetch_and)   \
  HOST_UPDATE(bits, T, fetch_or, __atomic_fetch_or)     \
  HOST_EXCHANGE(bits, T, strong)                        \
  HOST_EXCHANGE(bits, T, weak)
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
HOST_ATOMICS(8, int8_t)
HOST_ATOMICS(32, int32_t)
HOST_ATOMICS(64, int64_t)

void *__wrap_memmove(void *target, const void *source, size_t size) {
  if (!size) return target;
  checker::check<READ>(source, size, 1, CALLER);
  checker::check<WRITE>(target, size, 1, CALLER);
  return memmove(target, source, size);
}
void *__wrap_memcpy(void *, const void *, size_t) __attribute__((alias("__wrap_memmove")));

void *__wrap_memset(void *target, int byte, size_t size) {
  if (size) checker::check<WRITE>(target, size, 1, CALLER);
  return memset(target, byte, size);
}

// Formats before it prints, so that a bad argument cannot trap while stdout is locked.
int __wrap_printf(const char *format, ...) {
  char *text;
  va_list values;
  va_start(values, format);
  int length = vasprintf(&text, format, values);
  va_end(values);
  if (length < 0) return length;
  fputs(text, stdout);
  fflush(stdout);
  free(text);
  return length;
}

void __ubsan_handle_out_of_bounds(const CheckedArray *data, uint64_t index) {
  if (checker::is_host_code() && launch::program && launch::program->note) return;
  int spare_bits = std::max(0, 64 - (1 << data->index->traits / 2));
  bool is_signed = data->index->traits & 1;
  std::string shown = is_signed ? std::to_string(int64_t(index << spare_bits) >> spare_bits)
                                : std::to_string(index);
  faults::raise(faults::BOUNDS,
                faults::text("uses index %s in an array of type %s. Check the index "
                             "against the array's size.",
                             shown.c_str(), data->array->name));
}

void __ubsan_handle_divrem_overflow() {
  faults::raise(faults::BOUNDS,
                "divides an integer by zero, which on a GPU gives an undefined "
                "value. Test the divisor first.");
}

void __ubsan_handle_missing_return() {
  faults::raise(faults::UNINITIALIZED, "reaches the end of a function that must return a value.");
}

void __wrap___assert_fail(const char *condition) {
  faults::raise(faults::BOUNDS, faults::text("fails assert(%s).", condition));
}

void __wrap___stack_chk_fail() {
  faults::raise(faults::BOUNDS,
                "has written past the end of a local array of the function that "
                "ends here. Check the indices against its size.");
}
}
#pragma GCC visibility pop
