"""A torch Module as a port.

A dispatch mode records the result of every operator, so a value is seen though it is no
submodule's output. Hooks serve only to name it after the submodule that was running.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ..adapters.torch.borrowing import Borrowing, default_generators, with_gradients
from ..adapters.torch.tensors import is_swappable
from ..blob import Array
from ..layer import Layer
from ..running.state import borrowed
from ..support.attempt import Refusal, attempt
from .values import PortGradients, Recording, Value, called_with

T = TypeVar("T")

_LEAVES_TORCH = "numpy() on Tensor that requires grad"  # what code on arrays raises under autograd
_FROM_ARRAY = "lift_fresh"  # the operator by which an array comes back into torch


def on_borrowed(module: torch.nn.Module, dtype: Any, seed: int, work: Callable[[], T]) -> T:
    """Run one seeded pass on copies of a module's state, with every parameter learning.

    Afterwards its tensors and its attributes are as they were. A `dtype` of None casts nothing.
    """

    def cast(x: torch.Tensor) -> torch.Tensor:
        return x.detach().to(dtype=dtype if x.is_floating_point() else None, copy=True)

    def run() -> T:
        borrowing = Borrowing(default_generators())
        for x in module.parameters():
            borrowing.substitute(x, cast(x), requires_grad=x.is_floating_point())
        for part in module.modules():
            borrowing.substitute_buffers(part, cast)
            for x in filter(is_swappable, vars(part).values()):
                borrowing.substitute(x, x.detach().clone(), x.requires_grad)
        return borrowing.run(seed, work)

    holder = Layer()  # borrowing a layer restores all that it holds
    vars(holder)["state"] = [vars(part) for part in module.modules()]
    with borrowed(holder):
        return with_gradients(run)


class TorchPort:
    """A `Port`. Its parameters are the Module's floating parameters and buffers."""

    def __init__(self, module: torch.nn.Module, seed: int) -> None:
        self._module, self._seed, self.name = module, seed, type(module).__name__
        named = [*module.named_parameters(), *module.named_buffers()]
        self._state = {name: tensor for name, tensor in named if tensor.is_floating_point()}
        is_double = all(tensor.dtype == torch.float64 for tensor in self._state.values())
        self.dtype = np.dtype(np.float64 if is_double else np.float32)

    def forward(self, inputs: Mapping[str, Array], dtype: np.dtype[Any]) -> Recording:
        self._inputs, self._dtype = inputs, getattr(torch, dtype.name)
        recording = self._borrowing(partial(self._record_forward, learns=True))
        if recording.refusal and _LEAVES_TORCH in str(recording.refusal.error):
            recording = self._borrowing(partial(self._record_forward, learns=False))
        self._recording = recording
        return recording

    def _backward(self, top_diffs: Mapping[Value, Array]) -> PortGradients:
        return self._borrowing(partial(self._record_backward, top_diffs))

    def _borrowing(self, work: Callable[[], T]) -> T:
        return on_borrowed(self._module, self._dtype, self._seed, work)

    def _record_forward(self, learns: bool) -> Recording:
        recording = Recording([Value(name, array) for name, array in self._inputs.items()])
        recording.parameters = [Value(name, _array(x)) for name, x in self._state.items()]
        leaves, state = self._leaves(), self._state.values()
        with (
            torch.set_grad_enabled(learns),
            _running_part(self._module) as place,
            _Recorder(recording.values, place, state),
        ):
            outputs = attempt(self._call, leaves)
        if isinstance(outputs, Refusal):
            recording.refusal = outputs
            return recording
        recording.outputs = [Value(f"output {i}", _array(y)) for i, y in enumerate(outputs)]
        if any(y.requires_grad for y in outputs):
            recording.backward = self._backward
        return recording

    def _record_backward(self, top_diffs: Mapping[Value, Array]) -> PortGradients:
        """Run forward again, since its graph was not kept, and then backward."""
        recording, leaves = self._recording, self._leaves()
        outputs = dict(zip(recording.outputs, self._call(leaves), strict=True))
        roots = {outputs[v]: diff for v, diff in top_diffs.items() if outputs[v].requires_grad}
        state = dict(zip(recording.parameters, self._state.values(), strict=True))
        wanted = {key: x for key, x in (leaves | state).items() if x.requires_grad}
        diffs = [y.new_tensor(diff).reshape(y.shape) for y, diff in roots.items()]
        values = [Value("", diff) for diff in top_diffs.values()]
        sizes = {value.array.size for value in recording.values}  # no other is a top's gradient
        with _Recorder(values, lambda: "", (), sizes):
            found = _gradients(list(roots), diffs, list(wanted.values()))
        gradients = dict(zip(wanted, map(_array, found), strict=True))
        return PortGradients(
            {name: gradients[name] for name in leaves if name in gradients},
            {value: gradients[value] for value in state if value in gradients},
            values,
        )

    def _leaves(self) -> dict[str, torch.Tensor]:
        device = next((tensor.device for tensor in self._state.values()), "cpu")
        return {
            name: torch.tensor(x, device=device, requires_grad=x.dtype.kind == "f")
            for name, x in self._inputs.items()
        }

    def _call(self, leaves: dict[str, torch.Tensor]) -> list[torch.Tensor]:
        inputs = {name: x.clone() for name, x in leaves.items()}  # forward may work in place
        return list(_tensors(called_with(self._module, inputs, self._module.forward)))


@contextmanager
def _running_part(module: torch.nn.Module) -> Iterator[Callable[[], str]]:
    """Give a function that names the innermost submodule which is running."""
    running = [""]

    def enter(name: str, *_: object) -> None:
        running.append(name)

    def leave(*_: object) -> None:
        running.pop()

    with ExitStack() as hooks:
        for name, part in module.named_modules():
            if not isinstance(part, torch.jit.ScriptModule):  # which takes no hooks
                hooks.enter_context(part.register_forward_pre_hook(partial(enter, name)))
                hooks.enter_context(part.register_forward_hook(leave))
        yield lambda: running[-1]


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    """Adds each operator's results to `values`, but no view of `state`, and only those `sizes`."""

    def __init__(
        self,
        values: list[Value],
        place: Callable[[], str],
        state: Collection[torch.Tensor],
        sizes: Collection[int] | None = None,
    ) -> None:
        super().__init__()
        self._values, self._place, self._sizes = values, place, sizes
        self._state = {tensor.data_ptr() for tensor in state}
        self._latest: dict[tuple[int, int], Value] = {}  # by where in memory it lies

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes longer than most comparisons

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        operator = func.overloadpacket.__name__
        if "empty" in operator:  # its memory holds no values yet
            for tensor in _tensors(result):
                self._latest.pop(_memory_of(tensor), None)
            return result
        name = f"{self._place()} ({operator})" if self._place() else operator
        is_seen_into = func.namespace == "aten" and operator != _FROM_ARRAY
        read = (self._latest.get(_memory_of(x)) for x in args if _is_dense(x))
        origin = (operator.rstrip("_"), tuple(filter(None, read))) if is_seen_into else ("", ())
        for tensor in _tensors(result):
            is_wanted = self._sizes is None or tensor.numel() in self._sizes
            if is_wanted and not (
                func.is_view and is_seen_into and self._adds_nothing(tensor, args[0])
            ):
                self._values.append(Value(name, _array(tensor), *origin))
                self._latest[_memory_of(tensor)] = self._values[-1]
        return result

    def _adds_nothing(self, view: torch.Tensor, base: torch.Tensor) -> bool:
        """Say whether a view is a mere reshape, or a view of a parameter or a buffer."""
        is_reshape = view.numel() == base.numel() and view.is_contiguous() and base.is_contiguous()
        return is_reshape or view.data_ptr() in self._state


def _gradients(outputs: list[Any], diffs: list[Any], leaves: list[Any]) -> Any:
    if not (outputs and leaves):
        return map(torch.zeros_like, leaves)
    return torch.autograd.grad(outputs, leaves, diffs, materialize_grads=True)


def _tensors(result: object) -> Iterator[torch.Tensor]:
    """Give the dense, real tensors in a result, which may nest."""
    return filter(_is_dense, tree_leaves(result))


def _is_dense(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and x.layout == torch.strided and not x.is_complex()


def _memory_of(tensor: torch.Tensor) -> tuple[int, int]:
    return tensor.data_ptr(), tensor.numel()


def _array(tensor: torch.Tensor) -> Array:
    dtype = torch.float64 if tensor.dtype == torch.float64 else torch.float32
    return np.array(tensor.detach().to(dtype).numpy(force=True), order="C")
