"""Lending other values to the user's own tensors and modules, for the length of one pass.

Copies would not do: a checkpoint's backward, a closure and a tied weight all hold the originals.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import torch

from ...running.state import undo_all

T = TypeVar("T")


class Loan:
    def __init__(self, generators: Sequence[torch.Generator]) -> None:
        self._generators = generators  # to put back after each pass
        self._tensors: dict[int, list[Any]] = {}
        self._attributes: list[tuple[object, str, Any]] = []

    def lend(self, tensor: torch.Tensor, data: torch.Tensor, requires_grad: bool) -> None:
        """Give a leaf other memory, and no gradient. Of two loans to one, the first holds."""
        self._tensors.setdefault(id(tensor), [tensor, data, requires_grad])

    def set(self, module: torch.nn.Module, name: str, value: Any) -> None:
        self._attributes.append((module, name, value))

    def holds(self, tensor: torch.Tensor) -> bool:
        return id(tensor) in self._tensors

    def data_of(self, tensor: torch.Tensor) -> torch.Tensor:
        return self._tensors.get(id(tensor), (tensor, tensor))[1]

    def run(self, seed: int, work: Callable[[], T]) -> T:
        """Make one pass, seeded."""
        undo: list[Callable[[], object]] = []
        try:
            for generator in self._generators:
                undo.append(partial(generator.set_state, generator.get_state()))
            for generator in default_generators():
                generator.manual_seed(seed)
            for module, name, value in self._attributes:
                undo.append(partial(setattr, module, name, getattr(module, name)))
                setattr(module, name, value)
            for x, data, requires_grad in self._tensors.values():
                undo.append(partial(_put, x, x.data, x.requires_grad, x.grad))
                _put(x, data, requires_grad, None)
            torch.clear_autocast_cache()  # which knows a weight by its identity alone
            result = work()
            for entry in self._tensors.values():  # backward must find what forward has assigned
                entry[1] = entry[0].data
            return result
        finally:
            undo_all(undo)


def with_gradients(work: Callable[..., T], *arguments: Any) -> T:
    """Leave no_grad and inference_mode, if the caller is in one."""
    if torch.is_inference_mode_enabled() or not torch.is_grad_enabled():
        with torch.inference_mode(False), torch.enable_grad():
            return work(*arguments)
    return work(*arguments)


def default_generators() -> tuple[torch.Generator, ...]:
    return torch.default_generator, *torch.cuda.default_generators


def _put(tensor: Any, data: Any, requires_grad: bool, grad: Any) -> None:
    if not tensor.is_leaf:  # the function has written to it in place, which gave it a history
        tensor.detach_()
    tensor.data, tensor.requires_grad, tensor.grad = data, requires_grad, grad
