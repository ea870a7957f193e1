// ATen's operators for tensors on the emulator. Each runs its CPU code, on copies.
//
// Only ATen's get that. An extension's operator with no CUDA code is refused, as on a GPU.
#pragma once
#include <ATen/EmptyTensor.h>
#include <ATen/TensorIterator.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/from_blob.h>
#include <torch/library.h>

#include "faults.h"

namespace operators {

using at::Tensor;
using c10::DispatchKey;

const c10::Device GPU(c10::kCUDA, 0);

inline void require_device_zero(std::optional<c10::Device> device) {
  TORCH_CHECK(!device || device->index() <= 0, "CUDA error: invalid device ordinal");
}

inline Tensor empty(c10::IntArrayRef size, std::optional<at::ScalarType> dtype,
                    std::optional<at::Layout>, std::optional<c10::Device> device,
                    std::optional<bool>, std::optional<at::MemoryFormat> format) {
  require_device_zero(device);
  return at::detail::empty_generic(size, c10::GetAllocator(c10::kCUDA),
                                   c10::DispatchKeySet(DispatchKey::CUDA),
                                   c10::dtype_or_default(dtype), format);
}

inline Tensor empty_strided(c10::IntArrayRef size, c10::IntArrayRef stride,
                            std::optional<at::ScalarType> dtype, std::optional<at::Layout>,
                            std::optional<c10::Device> device, std::optional<bool>) {
  require_device_zero(device);
  return at::detail::empty_strided_generic(size, stride, c10::GetAllocator(c10::kCUDA),
                                           c10::DispatchKeySet(DispatchKey::CUDA),
                                           c10::dtype_or_default(dtype));
}

// A CPU tensor in the same memory.
inline Tensor as_cpu(const Tensor& tensor) {
  if (!tensor.is_cuda()) return tensor;
  Tensor alias = at::from_blob(const_cast<void*>(tensor.const_data_ptr()), tensor.sizes(),
                               tensor.strides(), at::TensorOptions().dtype(tensor.dtype()));
  alias._set_conj(tensor.is_conj());
  alias._set_neg(tensor.is_neg());
  return alias;
}

// Tells the emulator that a kernel may now read these elements, and not the gaps between them.
inline void mark_written(const Tensor& alias) {
  size_t size = alias.itemsize();
  auto mark = [&](char** start, const int64_t* stride, int64_t count) {
    if (size_t(*stride) == size) return void(lk_write(*start, *start, count * size));
    for (char* element = *start; count--; element += *stride) lk_write(element, element, size);
  };
  auto elements = at::TensorIteratorConfig().add_const_input(alias).build();
  elements.serial_for_each(mark, {0, alias.numel()});
}

inline Tensor& copy(Tensor& target, const Tensor& source, bool) {
  faults::raise_pending();
  if (!target.numel()) return target;
  Tensor alias = as_cpu(target);
  source._is_zerotensor() ? alias.zero_() : alias.copy_(as_cpu(source));
  if (target.is_cuda()) mark_written(alias);
  return target;
}

// How cpu_fallback gives back an argument that the operator has written to.
inline Tensor copy_and_resize(const Tensor& source, const Tensor& target) {
  if (target.sizes() != source.sizes()) target.resize_(source.sizes());
  return target.copy_(source);
}

inline void require_one_device(const c10::OperatorHandle& op, const c10::IValue& argument) {
  if (argument.isTensorList())
    for (const c10::IValue& each : argument.toListRef()) require_one_device(op, each);
  if (!argument.isTensor()) return;  // a list of indices may be on the CPU, and so may a scalar
  const Tensor& tensor = argument.toTensor();
  TORCH_CHECK(!tensor.defined() || tensor.is_cuda() || tensor.dim() == 0,
              "Expected all tensors to be on the same device, but found at least two devices, "
              "cuda:0 and ", tensor.device(), "! (in ", op.schema().name(), ")");
}

inline void on_copies(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const auto& parameters = op.schema().arguments();
  auto argument = stack->end() - parameters.size();
  for (const c10::Argument& parameter : parameters) {
    require_one_device(op, *argument);
    // Batch norm writes to these, and its schema does not say so. A copy would be lost.
    if (parameter.name().starts_with("running_") && argument->isTensor())
      *argument = as_cpu(argument->toTensor());
    ++argument;
  }
  at::native::cpu_fallback(op, stack);
}

// For an operator that changes only sizes, strides or storage. Its CPU code suits any device.
inline void on_originals(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  op.callBoxedForDispatchKey(DispatchKey::CPU, *stack);
}

// A storage that grows keeps its values, which the emulator does not see being copied.
inline void resize(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  c10::Storage storage = (stack->end() - op.schema().arguments().size())->toTensor().storage();
  size_t old_size = storage.nbytes();
  on_originals(op, stack);
  if (old_size && storage.nbytes() > old_size)
    lk_write(storage.mutable_data(), storage.data(), old_size);
}

inline Tensor& set_empty(Tensor& tensor) { return tensor.set_(tensor.new_empty({0})); }

inline bool is_view(const c10::FunctionSchema& schema) {
  auto* alias = schema.returns().empty() ? nullptr : schema.returns()[0].alias_info();
  return alias && !alias->isWrite();
}

// This one stays for good, so that a tensor that outlives the block can still be moved to the CPU.
TORCH_LIBRARY_IMPL(aten, CUDA, library) { library.impl("copy_", TORCH_FN(copy)); }

// The others stay registered for as long as the result lives.
inline std::unique_ptr<torch::Library> register_all() {
  auto library = std::make_unique<torch::Library>(torch::Library::IMPL, "aten", DispatchKey::CUDA,
                                                  __FILE__, __LINE__);
  std::set<std::string> done = {"aten::copy_"};
  auto add = [&](const std::string& name, auto&& function) {
    if (done.insert(name).second) library->impl(name.c_str(), std::move(function));
  };
  using torch::CppFunction;
  add("aten::empty.memory_format", TORCH_FN(empty));
  add("aten::empty_strided", TORCH_FN(empty_strided));
  add("aten::_copy_from_and_resize", TORCH_FN(copy_and_resize));
  add("aten::set_", TORCH_FN(set_empty));
  add("aten::resize_", CppFunction::makeFromBoxedFunction<resize>());
  add("aten::record_stream", [](Tensor&, c10::Stream) {});
  // These are written for all devices, but would choose code that only a GPU has.
  for (const char* name : {"aten::convolution", "aten::_convolution", "aten::convolution_backward"})
    add(name, CppFunction::makeFromBoxedFunction<on_copies>());

  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
    if (!op || name.getNamespace() != "aten" || !op->hasKernelForDispatchKey(DispatchKey::CPU))
      continue;
    bool is_about_layout =
        is_view(op->schema()) || name.name == "aten::set_" || name.name == "aten::is_set_to";
    add(toString(name), is_about_layout ? CppFunction::makeFromBoxedFunction<on_originals>()
                                        : CppFunction::makeFromBoxedFunction<on_copies>());
  }
  return library;
}

}  // namespace operators
