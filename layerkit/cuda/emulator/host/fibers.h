// Stacks for CUDA threads, and switching between them without a system call.
#pragma once
#include <sys/mman.h>

#include <cstddef>

// Saves the registers that x86-64 has a callee keep, and resumes the context `to`.
extern "C" void lk_switch(void **from, void *to);
asm(R"(
  .pushsection .text
  .hidden lk_switch
  .globl lk_switch
  .type lk_switch, @function
lk_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace fibers {

constexpr int MAX_COUNT = 1024;
constexpr size_t PAGE = 4096;
constexpr size_t RESERVE = 60 << 10;  // for the runtime's own calls, below the kernel's
// CUDA gives a thread 512 KiB at most. An odd number of pages spreads the stacks over the TLB.
constexpr size_t STRIDE = (512 << 10) + RESERVE + 2 * PAGE;

inline char *stacks;
inline int usable;  // stacks so far that may be written

// What a function that keeps its frame pointer has at that pointer.
struct Frame {
  const Frame *caller;
  const char *return_address;
};

inline char *bottom(int fiber) { return stacks + fiber * STRIDE + PAGE; }  // above a guard page

// Staggered, or the tops of all stacks would compete for a few cache sets.
inline char *top(int fiber) { return stacks + (fiber + 1) * STRIDE - fiber * 7 % 64 * 64; }

inline bool on_any_stack(const void *address) {
  return stacks && size_t(static_cast<const char *>(address) - stacks) < MAX_COUNT * STRIDE;
}

inline int owner(const void *address) {
  return (static_cast<const char *>(address) - stacks) / STRIDE;
}

inline bool reserve(int count) {
  if (!stacks) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *space = mmap(nullptr, MAX_COUNT * STRIDE, PROT_NONE, flags, -1, 0);
    if (space == MAP_FAILED) return false;
    stacks = static_cast<char *>(space);
  }
  for (; usable < count; ++usable)
    if (mprotect(bottom(usable), STRIDE - PAGE, PROT_READ | PROT_WRITE)) return false;
  return true;
}

// A context that starts `function`, which must never return.
inline void *start(int fiber, void (*function)()) {
  void **slot = reinterpret_cast<void **>(top(fiber));
  *--slot = nullptr;  // its return address
  *--slot = reinterpret_cast<void *>(function);
  *--slot = nullptr;  // %rbp, which ends the chain of frames
  return slot - 5;
}

// Calls `visit` on each frame from `frame` outwards. The chain may have been overwritten.
template <class Visit>
void walk(const Frame *frame, Visit visit) {
  if (!on_any_stack(frame) || owner(frame) >= usable) return;
  const void *low = bottom(owner(frame)), *high = top(owner(frame)) - sizeof(Frame);
  for (; frame >= low && frame <= high; low = frame + 1, frame = frame->caller) visit(frame);
}

}  // namespace fibers
