// Host code's faults, and the way to launching.py, which makes an exception of each.
#pragma once
#include <dlfcn.h>
#include <execinfo.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <runtime.h>

namespace faults {

// What the Python function raises goes on as a C++ exception, and comes out in Python unchanged.
template <class... Argument>
void call_python(const char* function, const Argument&... arguments) {
  pybind11::gil_scoped_acquire gil;
  pybind11::module_::import("layerkit.extensions.launching").attr(function)(arguments...);
}

struct HostFault {
  std::string deed;
  std::vector<std::pair<std::string, size_t>> calls;  // each a library and an offset into it
};

inline HostFault here(const char* deed) {
  HostFault fault = {deed};
  void* addresses[16];
  Dl_info place;
  for (int i = 0, count = backtrace(addresses, std::size(addresses)); i < count; ++i)
    if (dladdr(addresses[i], &place))
      fault.calls.emplace_back(place.dli_fname, (char*)addresses[i] - 1 - (char*)place.dli_fbase);
  return fault;
}

// The compiler takes it that no exception comes out of a load or a store. So host code that uses
// device memory goes on, and the next use of the device raises, as it does after a fault on a GPU.
inline thread_local std::optional<HostFault> pending;

inline void note(const char* deed) {
  if (!pending) pending = here(deed);
}

inline void raise_pending() {
  if (auto fault = std::exchange(pending, std::nullopt))
    call_python("raise_host_fault", fault->deed, fault->calls);
}

// After the rest, such as a division by zero, there is nowhere to go on to. Real builds die too.
[[noreturn]] inline void die(const char*, const char* deed) {
  HostFault fault = here(deed);
  call_python("print_host_fault", fault.deed, fault.calls);
  abort();
}

}  // namespace faults
