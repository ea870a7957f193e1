// TORCH_LIBRARY registers while its library loads, where an exception would end the process.
// With this, it does so just afterwards.
#pragma once
#include <torch/library.h>

#include <functional>
#include <memory>

namespace layerkit {
using Registration = std::function<std::shared_ptr<void>()>;  // in force while its result lives
void defer(Registration registration);
}  // namespace layerkit

namespace torch::detail {
struct DeferredLibraryInit {
  template <class... Argument>
  explicit DeferredLibraryInit(Argument... arguments) {
    layerkit::defer([=] { return std::make_shared<TorchLibraryInit>(arguments...); });
  }
};
}  // namespace torch::detail
