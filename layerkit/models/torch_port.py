"""A torch Module as a port. Every operator's result is recorded, so no hook need see it."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ..blob import Array
from ..support.attempt import Refusal, attempt
from .values import PortGradients, Recording, Value


class TorchPort:
    def __init__(self, module: torch.nn.Module, seed: int) -> None:
        self._module, self._seed, self.name = module, seed, type(module).__name__
        named = [*module.named_parameters(), *module.named_buffers()]
        self._state = {name: tensor for name, tensor in named if tensor.is_floating_point()}
        is_double = all(tensor.dtype == torch.float64 for tensor in self._state.values())
        self.dtype = np.dtype(np.float64 if is_double else np.float32)

    def forward(self, inputs: Mapping[str, Array], dtype: np.dtype[Any]) -> Recording:
        self._inputs, self._dtype = inputs, getattr(torch, dtype.name)
        recording = Recording([Value(name, array) for name, array in inputs.items()])
        with self._borrowed() as place:
            recording.parameters = [Value(name, _array(x)) for name, x in self._state.items()]
            leaves = self._leaves()
            with _Recorder(recording.values, place, self._state.values()):
                outputs = attempt(self._call, leaves)
        if isinstance(outputs, Refusal):
            recording.refusal = outputs
        else:
            recording.outputs = [Value(f"output {i}", _array(y)) for i, y in enumerate(outputs)]
        self._recording = recording
        return recording

    def backward(self, seeds: Mapping[Value, Array]) -> PortGradients:
        recording, values = self._recording, [Value("", seed) for seed in seeds.values()]
        with self._borrowed():
            leaves = self._leaves()
            outputs = dict(zip(recording.outputs, self._call(leaves), strict=True))
            roots = {outputs[v]: seed for v, seed in seeds.items() if outputs[v].requires_grad}
            state = dict(zip(recording.parameters, self._state.values(), strict=True))
            wanted = {key: x for key, x in (leaves | state).items() if x.requires_grad}
            diffs = [y.new_tensor(seed).reshape(y.shape) for y, seed in roots.items()]
            sizes = {value.array.size for value in recording.values}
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
        """By name if forward has the net's names, and otherwise in the net's order."""
        inputs = {name: x.clone() for name, x in leaves.items()}  # forward may work in place
        signature = attempt(inspect.signature, self._module.forward)
        names = () if isinstance(signature, Refusal) else signature.parameters
        by_name = all(name in names for name in inputs)
        result = self._module(**inputs) if by_name else self._module(*inputs.values())
        return list(_tensors(result))

    @contextmanager
    def _borrowed(self) -> Iterator[Callable[[], str]]:
        """Run the module on copies of its state. Gives a way to ask which of its parts runs."""
        running = [""]
        with ExitStack() as undo, torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            undo.enter_context(torch.enable_grad())
            torch.default_generator.manual_seed(self._seed)
            for name, part in self._module.named_modules():
                for key, buffer in part.named_buffers(recurse=False):
                    undo.callback(setattr, part, key, buffer)  # forward may assign another
                if not isinstance(part, torch.jit.ScriptModule):  # which takes no hooks
                    undo.enter_context(part.register_forward_pre_hook(_entering(running, name)))
                    undo.enter_context(part.register_forward_hook(_leaving(running)))
            for tensor in (*self._module.parameters(), *self._module.buffers()):
                undo.callback(setattr, tensor, "data", tensor.data)
                dtype = self._dtype if tensor.is_floating_point() else tensor.dtype
                tensor.data = tensor.data.to(dtype, copy=True)
            for tensor in filter(torch.is_floating_point, self._module.parameters()):
                undo.callback(tensor.requires_grad_, tensor.requires_grad)
                tensor.requires_grad_()
            yield lambda: running[-1]


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    """Adds to `values`. Views of `state` are passed over, and so is any size but `sizes`."""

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

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes longer than most comparisons

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        operator = func.overloadpacket.__name__
        name = f"{self._place()} ({operator})" if self._place() else operator
        for tensor in () if "empty" in operator else _tensors(result):  # that has no values yet
            is_wanted = self._sizes is None or tensor.numel() in self._sizes
            if is_wanted and not (func.is_view and self._adds_nothing(tensor, args[0])):
                self._values.append(Value(name, _array(tensor)))
        return result

    def _adds_nothing(self, view: torch.Tensor, base: torch.Tensor) -> bool:
        is_reshape = view.numel() == base.numel() and view.is_contiguous() and base.is_contiguous()
        return is_reshape or view.data_ptr() in self._state


def _gradients(outputs: list[Any], diffs: list[Any], leaves: list[Any]) -> Any:
    if not (outputs and leaves):
        return map(torch.zeros_like, leaves)
    return torch.autograd.grad(outputs, leaves, diffs, materialize_grads=True)


def _entering(running: list[str], name: str) -> Callable[..., None]:
    return lambda *_: running.append(name)


def _leaving(running: list[str]) -> Callable[..., None]:
    return lambda *_: running.__delitem__(-1)


def _tensors(result: object) -> Iterator[torch.Tensor]:
    tensors = (leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor))
    return (x for x in tensors if x.layout == torch.strided and not x.is_complex())


def _array(tensor: torch.Tensor) -> Array:
    dtype = torch.float64 if tensor.dtype == torch.float64 else torch.float32
    return np.array(tensor.detach().to(dtype).numpy(force=True), order="C")
