// What native/launches.py makes of `kernel<<<grid, block>>>(arguments)`, for the emulator.
#pragma once
#include <calls.h>

namespace layerkit {

struct Geometry {
  dim3 grid, block;
  size_t shared_size;
};

void launch(const char* name, const lk_kernel& kernel, Geometry geometry, const void* arguments);

#ifdef __CUDACC__

template <class Kernel>
struct Launch {
  const char* name;
  Kernel kernel;  // a generic lambda, since the kernel may be a template or overloaded
  Geometry geometry = {};

  Launch& on(dim3 grid, dim3 block, size_t shared_size = 0, cudaStream_t = nullptr) {
    geometry = {grid, block, shared_size};
    return *this;
  }

  template <class... Argument>
  void operator()(Argument... arguments) {
    auto thread = [kernel = kernel, arguments...]() LK_UNCHECKED { kernel(arguments...); };
    auto call = [](const char* bytes) LK_UNCHECKED { (*(const decltype(thread)*)bytes)(); };
    static const lk_kernel lk_code = {sizeof thread, call, lk::touch_shared};
    launch(name, lk_code, geometry, &thread);
  }
};

template <class Kernel>
Launch<Kernel> kernel(const char* name, Kernel kernel) {
  return {name, kernel};
}

#endif

}  // namespace layerkit
