// Abandoning a launch with a report, also when the processor traps.
#pragma once
#include <signal.h>
#include <ucontext.h>

#include <cstdarg>
#include <cstdio>
#include <string>
#include <utility>

#include "fibers.h"
#include "launch.h"

namespace faults {

constexpr char RACE[] = "data-race";
constexpr char BOUNDS[] = "out-of-bounds";
constexpr char UNINITIALIZED[] = "uninitialized-read";

__attribute__((format(printf, 1, 2))) inline std::string text(const char *format, ...) {
  char buffer[sizeof(lk_fault::detail)];
  va_list values;
  va_start(values, format);
  vsnprintf(buffer, sizeof buffer, format, values);
  va_end(values);
  return buffer;
}

inline std::string coordinates(size_t number, uint3 size) {
  auto [x, y, z] = launch::position(number, size);
  if (size.z > 1) return text("(%u, %u, %u)", x, y, z);
  return size.y > 1 ? text("(%u, %u)", x, y) : text("%u", x);
}

inline std::string name_of(int thread = launch::thread, size_t block = launch::block) {
  return "thread " + coordinates(thread, blockDim) + " of block " + coordinates(block, gridDim);
}

// The fault's place is `site`, if it has one, and then the module's calls on a stack.
inline void locate(size_t site, const void *frame) {
  size_t *call = launch::fault->calls, *last = std::end(launch::fault->calls) - 1;
  auto add = [&](size_t offset) {
    if (offset && offset < launch::entry->module->size && call < last) *call++ = offset;
  };
  add(site);
  fibers::walk(static_cast<const fibers::Frame *>(frame),
               [&](const fibers::Frame *outer) { add(launch::site_of(outer->return_address)); });
}

// `deed` continues "thread 1 of block 0 ".
inline void describe(const char *code, const std::string &deed) {
  lk_fault &fault = *launch::fault;
  if (!fault.calls[0]) locate(0, __builtin_frame_address(0));
  snprintf(fault.code, sizeof fault.code, "%s", code);
  snprintf(fault.detail, sizeof fault.detail, "%s %s", name_of().c_str(), deed.c_str());
}

// The launch's fibers are dropped where they stand.
[[noreturn]] __attribute__((cold, noinline)) inline void raise(const char *code, std::string deed,
                                                               size_t other = 0) {
  if (!launch::entry) launch::program->fail(code, deed.c_str());
  describe(code, deed);
  launch::fault->other = other;
  void *dropped;
  lk_switch(&dropped, launch::host);
  __builtin_unreachable();
}

// For a fault that shows only after the instruction at `site` has run.
[[noreturn]] inline void raise_at(size_t site, const char *code, std::string deed,
                                  size_t other = 0) {
  locate(site, nullptr);
  raise(code, std::move(deed), other);
}

// Notes the launch's first fault of a kind in `slot`, and goes on. With no slot, it is raised.
// `deed` gives the words, and is called only if they are needed.
template <class Deed>
void survive(lk_fault *slot, const char *code, Deed deed, size_t other = 0, size_t site = 0) {
  if (slot && *slot->code) return;
  if (site) locate(site, nullptr);
  if (!slot) raise(code, deed(), other);
  describe(code, deed());
  launch::fault->other = other;
  *slot = std::exchange(*launch::fault, {});
}

constexpr char STACK_OVERFLOW[] =
    "overflows its stack. Look for endless recursion or a very large local array.";

// While one of these lives, SIGINT makes the module's code trap. So a kernel stops at an instruction
// of its own, whichever thread takes the signal, and a kernel that runs on pays nothing.
class InterruptGuard {
 public:
  static inline volatile sig_atomic_t is_interrupted;

  InterruptGuard() {
    const lk_module &module = *launch::entry->module;
    code = module.base + module.code.offset, size = module.code.size;
    struct sigaction action = {};
    action.sa_handler = [](int) { is_interrupted = true, mprotect(code, size, PROT_READ); };
    action.sa_flags = SA_ONSTACK;
    sigaction(SIGINT, &action, &previous);
    if (previous.sa_handler == SIG_IGN) sigaction(SIGINT, &previous, nullptr);
  }

  ~InterruptGuard() {
    sigaction(SIGINT, &previous, nullptr);
    if (!is_interrupted) return;
    is_interrupted = false;
    mprotect(code, size, PROT_READ | PROT_EXEC);
    ::raise(SIGINT);
  }

 private:
  static inline char *code;
  static inline size_t size;
  struct sigaction previous;
};

// While one of these lives, a trap in a kernel is a fault. Afterwards the process has its own
// handlers back, so that Python's faulthandler can come and go.
class TrapGuard {
 public:
  TrapGuard() {
    stack_t own = {stack, 0, sizeof stack};
    sigaltstack(&own, &previous_stack);
    struct sigaction action = {};
    action.sa_sigaction = on_trap;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;  // the handler never returns to unblock
    for (int signal : SIGNALS) sigaction(signal, &action, &previous[signal]);
  }

  ~TrapGuard() {
    for (int signal : SIGNALS) sigaction(signal, &previous[signal], nullptr);
    sigaltstack(&previous_stack, nullptr);
  }

 private:
  static constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
  static inline char stack[128 << 10];
  static inline struct sigaction previous[NSIG];
  stack_t previous_stack;

  static void on_trap(int signal, siginfo_t *info, void *context) {
    auto *frame = static_cast<char *>(__builtin_frame_address(0));
    if (size_t(frame - stack) >= sizeof stack) {  // another host thread's: let it trap again
      sigaction(signal, &previous[signal], nullptr);
      return;
    }
    const greg_t *registers = static_cast<ucontext_t *>(context)->uc_mcontext.gregs;
    locate(launch::site_of(reinterpret_cast<char *>(registers[REG_RIP]) + 1),
           reinterpret_cast<void *>(registers[REG_RBP]));
    if (signal == SIGFPE) raise(BOUNDS, "divides integers, and the quotient does not fit.");
    if (signal == SIGILL) raise(BOUNDS, "reaches __trap(), or an invalid instruction.");
    if (fibers::on_any_stack(info->si_addr)) raise(BOUNDS, STACK_OVERFLOW);
    raise(BOUNDS,
          "uses an invalid or misaligned address. Look for a pointer that was never set, "
          "a cast to a wider type, or an overrun of a local array.");
  }
};

}  // namespace faults
