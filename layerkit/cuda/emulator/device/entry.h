// Calling a kernel with packed arguments.
#pragma once

#define LK_UNCHECKED __attribute__((no_sanitize("thread")))

namespace lk {

// Moves `end` past the next member of a struct, and gives that member's offset.
template <class T>
LK_UNCHECKED constexpr size_t place(size_t &end) {
  size_t offset = (end + alignof(T) - 1) / alignof(T) * alignof(T);
  end = offset + sizeof(T);
  return offset;
}

template <auto kernel>
struct Entry;

template <class... Parameter, void (*kernel)(Parameter...)>
struct Entry<kernel> {
  template <size_t... index>
  LK_UNCHECKED static void unpack(const char *arguments, std::index_sequence<index...>) {
    kernel(*(const Parameter *)(arguments + layout.offsets[index])...);
  }

  LK_UNCHECKED static void call(const char *arguments) {
    unpack(arguments, std::index_sequence_for<Parameter...>());
  }

  struct Layout {
    size_t size = 0;
    size_t offsets[sizeof...(Parameter) + 1] = {place<Parameter>(size)...};
  };
  static constexpr Layout layout{};
};

LK_UNCHECKED inline void touch_shared() {
  static thread_local volatile char lk_anchor;
  lk_anchor = 0;
}

}  // namespace lk

template <auto kernel>
constexpr lk_kernel lk_kernel_of = {lk::Entry<kernel>::layout.size, lk::Entry<kernel>::call,
                                    lk::touch_shared};

// This expands after the user's macros, so it has no name that they might take.
#define LK_EXPORT_ENTRY(name)                                                             \
  extern "C" __attribute__((__visibility__("default"))) const lk_kernel lk_entry_##name = \
      lk_kernel_of<name>;
