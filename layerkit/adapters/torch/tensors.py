"""Tensors to and from arrays, in any layout."""

from typing import Any

import torch

from ...blob import Array
from ..trees import leaves

Strides = tuple[int, ...]


def format_of(tensor: Any) -> str:
    """Name the dtype of a tensor, or of anything else that has one."""
    return str(tensor.dtype).removeprefix("torch.")


def to_array(tensor: torch.Tensor) -> Array:
    """Give a tensor's values, perhaps in its own memory. Half formats become float32."""
    if tensor.layout is not torch.strided:
        tensor = tensor.detach().to_dense()
    if tensor.itemsize < 4 and tensor.is_floating_point():
        tensor = tensor.detach().float()
    array: Array = tensor.numpy(force=True)
    return array


def real_tensors(result: Any) -> tuple[list[str], list[torch.Tensor]]:
    """Name a result's tensors, and give each as a dense and real one that is no leaf."""
    if isinstance(result, torch.Tensor):
        return ["output"], [_real(result)]
    named = [(name, y) for name, y in leaves("output", result) if isinstance(y, torch.Tensor)]
    return [name for name, _ in named], [_real(y) for _, y in named]


def _real(y: torch.Tensor) -> torch.Tensor:
    if y.layout is not torch.strided:
        y = y.to_dense()
    if y.is_complex():
        y = torch.view_as_real(y.resolve_conj())
    return y.clone() if y.is_leaf else y


def laid_out(tensor: torch.Tensor, strides: Strides | None) -> torch.Tensor:
    """Copy a tensor into these strides, differentiably. Gaps hold zeros.

    The copy is contiguous if there are no strides, or if they would make elements share memory.
    """
    copy = tensor.clone(memory_format=torch.contiguous_format)
    if strides is not None and not _overlaps(tensor.shape, strides):
        memory = torch.empty_strided(tensor.shape, strides, dtype=copy.dtype, device=copy.device)
        memory.untyped_storage().fill_(0)
        if torch.autograd.forward_ad.unpack_dual(copy).tangent is not None:
            return memory.copy_(copy)  # which lays the tangent out alike
        copy.data = memory.copy_(copy.data)  # the backward of copy_ takes no sparse gradient
    return copy


def scattered(shape: Strides) -> Strides:
    """Choose strides that defeat every assumption: axes reversed, and a gap after each value."""
    strides = [2]
    for size in shape:
        strides.append(strides[-1] * max(size, 1))
    return tuple(strides[:-1])


def _overlaps(shape: Strides, strides: Strides) -> bool:
    """Say whether elements may share memory: a stride must pass all that smaller ones span."""
    extent = 0
    for stride, size in sorted(zip(strides, shape, strict=True)):
        if size > 1 and stride <= extent:
            return True
        extent += stride * (size - 1)
    return min(strides, default=0) < 0


def is_swappable(value: Any) -> bool:
    """Say whether this is a dense leaf tensor, whose memory can be exchanged for another."""
    if not isinstance(value, torch.Tensor) or torch.nn.parameter.is_lazy(value):
        return False
    is_special = value.is_nested or value.is_quantized or value.is_meta
    return bool(value.is_leaf and value.layout is torch.strided and not is_special)
