"""Borrowing the user's own tensors and modules for the length of one pass.

Copies would not do: a checkpoint's backward, a closure and a tied weight all hold the originals.
So each tensor keeps its identity, and has its memory (`.data`) exchanged for a substitute.

Outside `Borrowing.run`, every tensor's data, `requires_grad` and `grad`, every attribute that was
set, and every generator that was listed is as the user left it. That holds after an exception or
Ctrl-C too, since each undo is noted before its change is made.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import torch

from ...running.state import undo_all
from .tensors import is_swappable

T = TypeVar("T")


class Borrowing:
    """The substitutions to make for a forward, and again for each backward of it."""

    def __init__(self, generators: Sequence[torch.Generator]) -> None:
        self._generators = generators  # to put back after each pass
        self._tensors: dict[int, list[Any]] = {}  # by id: [tensor, its substitute, requires_grad]
        self._attributes: list[tuple[object, str, Any]] = []

    def substitute(self, tensor: torch.Tensor, data: torch.Tensor, requires_grad: bool) -> None:
        """Give a leaf other memory, and no gradient. Its first substitute holds."""
        self._tensors.setdefault(id(tensor), [tensor, data, requires_grad])

    def set(self, module: torch.nn.Module, name: str, value: Any) -> None:
        """Give a module's attribute another value."""
        self._attributes.append((module, name, value))

    def substitute_buffers(
        self, module: torch.nn.Module, copy: Callable[[torch.Tensor], torch.Tensor]
    ) -> None:
        """Give a module copies of its own buffers, which forward may write to or replace."""
        buffers = {name: x for name, x in module._buffers.items() if is_swappable(x)}
        for x in buffers.values():
            self.substitute(x, copy(x), x.requires_grad)
        if not isinstance(module._buffers, dict):  # TorchScript's, which are a view of C++ state
            for name, x in buffers.items():
                self.set(module, name, x)
        elif buffers:
            self.set(module, "_buffers", module._buffers.copy())

    def holds(self, tensor: torch.Tensor) -> bool:
        return id(tensor) in self._tensors

    def data_of(self, tensor: torch.Tensor) -> torch.Tensor:
        """Give the memory that a tensor has during a pass."""
        return self._tensors.get(id(tensor), (tensor, tensor))[1]

    def run(self, seed: int, work: Callable[..., T], *arguments: Any) -> T:
        """Make the substitutions, seed torch, run `work`, and put everything back."""
        entries = self._tensors.values()
        own: list[tuple[Any, Any, bool, Any]] = []
        undo: list[Callable[[], object]] = [partial(_put_back, own)]
        try:
            for generator in self._generators:
                undo.append(partial(generator.set_state, generator.get_state()))
            for generator in default_generators():
                generator.manual_seed(seed)
            for module, name, value in self._attributes:
                undo.append(partial(setattr, module, name, getattr(module, name)))
                setattr(module, name, value)
            for x, data, requires_grad in entries:
                own.append((x, x.data, x.requires_grad, x.grad))
                x.data, x.requires_grad, x.grad = data, requires_grad, None
                if hooks := x._post_accumulate_grad_hooks:  # such as an optimiser's step
                    undo.append(partial(hooks.update, hooks.copy()))
                    hooks.clear()
            torch.clear_autocast_cache()  # which knows a weight by its identity alone
            result = work(*arguments)
            for entry in entries:  # backward must find what forward has assigned
                entry[1] = entry[0].data
            return result
        finally:
            undo_all(undo)


def with_gradients(work: Callable[..., T], *arguments: Any) -> T:
    """Run `work` with autograd on, even if the caller is in no_grad or inference_mode."""
    if torch.is_inference_mode_enabled() or not torch.is_grad_enabled():
        with torch.inference_mode(False), torch.enable_grad():
            return work(*arguments)
    return work(*arguments)


def default_generators() -> tuple[torch.Generator, ...]:
    return torch.default_generator, *torch.cuda.default_generators


def _put_back(states: list[tuple[Any, Any, bool, Any]]) -> None:
    for tensor, data, requires_grad, grad in states:
        if not tensor.is_leaf:  # the function has written to it in place, which gave it a history
            tensor.detach_()
        tensor.data, tensor.requires_grad, tensor.grad = data, requires_grad, grad
