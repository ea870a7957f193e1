// Telling Python what went wrong and where. A crash ends the process; a refusal does not.
#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <unwind.h>

#include <cstdarg>

#include "runtime.hpp"

namespace layerkit {
namespace {

const char* layer_library;

// Static, since the heap may be broken by now.
const char* crash_code;
char crash_detail[512];
Trace crash_trace;

[[noreturn]] void end_with_report() {
  report(CRASHED, crash_code, "", crash_detail, crash_trace);
  _exit(1);
}

const char* verb_of([[maybe_unused]] void* context) {
#ifdef __x86_64__
  return static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_ERR] & 2 ? "writes" : "reads";
#else
  return "accesses";
#endif
}

// The pages of a gap that stray reads have opened in this request. A read that runs on is a crash.
char* opened_pages[16];
size_t opened_count;

// Lets a read just outside a block go on, and find zeros. A write there still traps.
bool open_for_reading(char* address) {
  if (opened_count == std::size(opened_pages)) return false;
  protect(opened_pages[opened_count++] = address, 1, PROT_READ);
  return true;
}

// Returns only if the access may go on.
void on_bad_address(const siginfo_t& info, const char* verb) {
  auto* address = static_cast<char*>(info.si_addr);
  Block* block = block_near(address);
  if (uintptr_t(address) < (1 << 20) && info.si_code == SEGV_MAPERR)
    crash("crash", "%s through a null pointer", verb);
  if (!block || !block->begin)
    crash("crash",
          "%s an invalid address. Look for a pointer that is unset, a wild index, "
          "or endless recursion",
          verb);
  ptrdiff_t offset = address - block->begin, size = block->size, unit = block->element_size;
  caffe::SyncedMemory* owner = block->owner;
  if (owner && owner->access != owner->WRITE && 0 <= offset && offset < size)  // it is only locked
    return owner->touch(owner->access ? owner->WRITE : owner->READ);
  const char* name = name_of(block->begin);
  const char* noun = owner ? "element" : "byte";
  char detail[sizeof crash_detail];
  snprintf(detail, sizeof detail,
           "%s %s %td of %s, which has %td %ss. Check the index, and that Reshape "
           "sizes all that depends on the bottoms",
           verb, noun, (offset < 0 ? offset - unit + 1 : offset) / unit,
           name    ? name
           : owner ? "a Blob of its own"
                   : "an array or vector",
           size / unit, noun);
  if (strcmp(verb, "reads") || !is_in_gap(address) || !open_for_reading(address))
    crash("out-of-bounds", "%s", detail);
  Trace trace;
  trace.capture();
  report(WARN, "out-of-bounds", "", detail, trace);
}

void on_signal(int signal, siginfo_t* info, void* context) {
  if (crash_code) end_with_report();  // from following a stack that was overwritten
  switch (signal) {
    case SIGALRM: crash("crash", "runs past the time limit");
    case SIGUSR2: crash_for_memory();  // sent by channel.cpp
    case SIGFPE: crash("crash", "divides an integer by zero");
    case SIGABRT: crash("crash", "aborts, as after an overrun of a local array");
    case SIGILL:
    case SIGTRAP:
      crash("crash",
            "indexes past an array of fixed size, or reaches the end of a function that "
            "must return a value");
    default: on_bad_address(*info, verb_of(context));
  }
}

[[noreturn]] void on_uncaught_exception() {
  const char* where = "where nothing can catch it, as in a thread or a destructor";
  try {
    if (auto thrown = std::current_exception()) std::rethrow_exception(thrown);
  } catch (Refusal& refusal) {
    snprintf(crash_detail, sizeof crash_detail, "fails %s: %s", where, refusal.text.c_str());
    crash_code = "crash", crash_trace = refusal.trace;
    end_with_report();
  } catch (std::exception& error) {
    crash("crash", "throws %s: %s", where, error.what());
  } catch (...) {
    crash("crash", "throws %s", where);
  }
  crash("crash", "calls std::terminate, as a thread does that is never joined");
}

}  // namespace

void Trace::capture() {
  auto visit = [](_Unwind_Context* context, void* self) {
    Trace& trace = *static_cast<Trace*>(self);
    int is_exact;  // otherwise it is the address after a call
    char* address = reinterpret_cast<char*>(_Unwind_GetIPInfo(context, &is_exact));
    Dl_info place;
    if (dladdr(address, &place) && strcmp(place.dli_fname, layer_library) == 0)
      trace.calls[trace.count++] = address - !is_exact - static_cast<char*>(place.dli_fbase);
    return trace.count < int(std::size(trace.calls)) ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(visit, this);
}

void close_gaps() {
  while (opened_count) protect(opened_pages[--opened_count], 1, PROT_NONE);
}

void watch_for_faults(const char* library) {
  layer_library = library;
  static char stack[256 << 10];
  stack_t spare = {stack, 0, sizeof stack};
  sigaltstack(&spare, nullptr);
  struct sigaction action = {};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  for (int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGALRM, SIGUSR2})
    sigaction(signal, &action, nullptr);
  std::set_terminate(on_uncaught_exception);
}

void refuse(const std::string& text, const char* file, int line) {
  Refusal refusal = {text, file, line, {}};
  refusal.trace.capture();
  throw refusal;
}

void refuse_here(const char* text) { refuse(text); }

void refuse_without_gpu(const std::string& deed) {
  Refusal refusal = {deed + ", so it needs the device cuda or cuda-emulated", "", 0, {}, NEEDS_GPU};
  refusal.trace.capture();
  throw refusal;
}

void crash(const char* code, const char* format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(crash_detail, sizeof crash_detail, format, values);
  va_end(values);
  crash_code = code;
  crash_trace.capture();
  end_with_report();
}

void report(PacketKind kind, const char* code, const char* kernel, const char* detail,
            const Trace& trace, int64_t other_call) {
  if (kind == CRASHED) show_held_prints();
  int64_t numbers[2 + sizeof trace.calls / 8] = {kind, other_call};
  std::copy_n(trace.calls, trace.count, numbers + 2);
  char text[2048];
  size_t size = snprintf(text, sizeof text, "%s%c%s%c%s", code, 0, kernel, 0, detail);
  send(numbers, 2 + trace.count, text, std::min(size, sizeof text - 1));
}

}  // namespace layerkit

// The linker sends the layer's own calls here.
extern "C" void __wrap_exit(int status) { layerkit::crash("crash", "calls exit(%d)", status); }

// For the stubs of linking.py.
extern "C" void layerkit_refuse(const char* text) { layerkit::refuse(text); }
extern "C" void layerkit_needs_gpu(const char* deed) { layerkit::refuse_without_gpu(deed); }
extern "C" void layerkit_no_gpu_pass() { throw layerkit::NoGpuPass(); }
