// What native/launches.py makes of `kernel<<<grid, block>>>(arguments)`, for the emulator.
#pragma once
#include <calls.h>

#include <initializer_list>

namespace layerkit {

struct Geometry {
  dim3 grid, block;
  size_t shared_size;
};

using Pointers = std::initializer_list<const void*>;  // one for each argument: where it points

void launch(const char* name, const lk_kernel& kernel, Geometry geometry, const void* arguments,
            Pointers pointers);

#ifdef __CUDACC__

// Where a pointer or an accessor points. Null for any other argument.
template <class T>
const void* pointer_in(T* pointer, int) {
  return (const void*)pointer;
}
template <class T>
auto pointer_in(T& accessor, int) -> decltype(accessor.stride(0), (const void*)accessor.data()) {
  return (const void*)accessor.data();
}
template <class T>
const void* pointer_in(const T&, long) {
  return nullptr;
}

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
    launch(name, lk_code, geometry, &thread, {pointer_in(arguments, 0)...});
  }
};

template <class Kernel>
Launch<Kernel> kernel(const char* name, Kernel kernel) {
  return {name, kernel};
}

#endif

}  // namespace layerkit
