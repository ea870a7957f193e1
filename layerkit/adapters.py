"""Functions of numpy, torch and JAX as layers."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from .blob import Array, Blob
from .layer import Blobs, Flags, Layer
from .traits import Traits
from .wording import counted

__all__ = ["FunctionLayer", "JaxLayer", "TorchLayer"]


class _FunctionTraits(Traits["Adapter"]):
    is_function = True

    def has_code_for(self, device: str) -> bool:
        return device in ("cpu", "cuda") and super().has_code_for(device)

    def implied_tops(self, bottom: Blobs) -> int:
        return len(self.layer._trial(bottom))

    def expect_integers(self, dtypes: Mapping[int, np.dtype[Any]]) -> None:
        self.layer._integer_bottoms = dtypes


class Adapter(Layer):
    """A function of the bottoms, then the parameters. Integers given to a check stay so."""

    _traits = _FunctionTraits

    def __init__(self, function: Callable[..., Any], **common: Any) -> None:
        super().__init__(**common)
        if not callable(function):
            raise TypeError(f"{type(self).__name__} takes a function, not {function!r}")
        self._function = function
        self._integer_bottoms: Mapping[int, np.dtype[Any]] = {}
        self._name = (
            f"{type(self).__name__}({getattr(function, '__name__', type(function).__name__)})"
        )

    def _outputs(self, inputs: list[Array]) -> Sequence[Any]:
        raise NotImplementedError

    def _gradients(self, top_diffs: list[Array], inputs: list[Array]) -> Sequence[Any]:
        """One for each input, or None."""
        raise NotImplementedError

    def _inputs(self, bottom: Blobs) -> list[Array]:
        arrays = [blob.data.astype(bottom[0].dtype, copy=False) for blob in (*bottom, *self.blobs)]
        return [
            x.astype(self._integer_bottoms.get(i, x.dtype), copy=False)
            for i, x in enumerate(arrays)
        ]

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        self._write(self._trial(bottom), top)

    def _trial(self, bottom: Blobs) -> Sequence[Any]:
        """The outputs, from a call that leaves the bottoms alone."""
        if not bottom:
            raise self._refusal("a function needs at least one bottom")
        self._runs_on = bottom[0].device
        return self._outputs([x.copy() for x in self._inputs(bottom)])

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        """Only the function knows its shapes, so forward sets them."""

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._write(self._outputs(self._inputs(bottom)), top)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        gradients = self._gradients([blob.diff for blob in top], self._inputs(bottom))
        blobs, wanted = (*bottom, *self.blobs), (*propagate_down, *self.param_propagate_down)
        for i, (blob, flag, gradient) in enumerate(zip(blobs, wanted, gradients, strict=True)):
            if gradient is not None and np.shape(gradient) != blob.shape:
                raise self._refusal(
                    f"the gradient of argument {i} has shape {np.shape(gradient)}, not {blob.shape}"
                )
            if flag:
                old = 0 if i < len(bottom) else blob.diff
                blob.diff = old + (0 if gradient is None else gradient)

    def _write(self, outputs: Sequence[Any], top: Blobs) -> None:
        if len(outputs) != len(top):
            found = counted(len(outputs), "array")
            raise self._refusal(
                f"the function returns {found}, but it has {counted(len(top), 'top')}"
            )
        for blob, values in zip(top, outputs, strict=True):
            blob.reshape(np.shape(values))
            blob.data = values


class FunctionLayer(Adapter):
    """`forward(*xs)` and `backward(*dys, *xs)` on numpy arrays. Each gives an array or a tuple.

    backward gives a gradient for each x, or None. It may leave out those of integer inputs.
    """

    def __init__(
        self, forward: Callable[..., Any], backward: Callable[..., Any], **common: Any
    ) -> None:
        super().__init__(forward, **common)
        self._backward = backward

    def _outputs(self, inputs: list[Array]) -> Sequence[Any]:
        return _as_tuple(self._function(*inputs))

    def _gradients(self, top_diffs: list[Array], inputs: list[Array]) -> Sequence[Any]:
        gradients = list(_as_tuple(self._backward(*top_diffs, *inputs)))
        if len(gradients) == len(inputs) - len(self._integer_bottoms):
            for i in sorted(self._integer_bottoms):
                gradients.insert(i, None)
        if len(gradients) != len(inputs):
            found = counted(len(gradients), "gradient")
            raise self._refusal(f"backward returns {found} for {counted(len(inputs), 'input')}")
        return gradients


class _Framework(Adapter):
    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        (self.forward_cpu if self._runs_on == "cuda" else super().forward_gpu)(bottom, top)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        hook = self.backward_cpu if self._runs_on == "cuda" else super().backward_gpu
        hook(top, propagate_down, bottom)


class TorchLayer(_Framework):
    """A torch function, `autograd.Function` or `nn.Module`, whose parameters become the layer's.

    On the device "cuda" it gets CUDA tensors.
    """

    def __init__(self, function: Any, **common: Any) -> None:
        super().__init__(function, **common)
        torch = _library("torch")
        if torch.autograd.Function in getattr(function, "__mro__", ()):
            self._function = function.apply
        elif isinstance(function, torch.nn.Module):
            self.blobs = [Blob.from_array(p.detach().cpu().numpy()) for p in function.parameters()]
            self._function = _functional(function, torch)

    def _outputs(self, inputs: list[Array]) -> Sequence[Any]:
        torch, on_gpu = _library("torch"), self._runs_on == "cuda"
        device = "cuda" if on_gpu else "cpu"
        self._tensors = [
            torch.tensor(x, device=device, requires_grad=x.dtype.kind == "f") for x in inputs
        ]
        with torch.random.fork_rng(devices=[0] * on_gpu), torch.enable_grad():
            seed = int(self.rng.integers(2**62))
            torch.default_generator.manual_seed(seed)
            if on_gpu:
                torch.cuda.manual_seed(seed)
            # Clones, because a function may work in place, which a leaf does not allow.
            self._results = _as_tuple(self._function(*(x.clone() for x in self._tensors)))
        return [y.detach().cpu().numpy() for y in self._results]

    def _gradients(self, top_diffs: list[Array], inputs: list[Array]) -> Sequence[Any]:
        pairs = [(y, dy) for y, dy in zip(self._results, top_diffs, strict=True) if y.requires_grad]
        for x in self._tensors:
            x.grad = None
        _library("torch").autograd.backward(
            [y for y, _ in pairs], [y.new_tensor(dy) for y, dy in pairs]
        )
        return [None if x.grad is None else x.grad.cpu().numpy() for x in self._tensors]


class JaxLayer(_Framework):
    """A JAX function, with or without `custom_vjp`. float64 is enabled for its calls alone."""

    def __init__(self, function: Callable[..., Any], **common: Any) -> None:
        super().__init__(function, **common)
        _library("jax")

    def _on_device(self, arrays: list[Array]) -> list[Any]:
        jax = _library("jax")
        device = jax.devices("gpu" if self._runs_on == "cuda" else "cpu")[0]
        return [jax.device_put(array.copy(), device) for array in arrays]

    def _outputs(self, inputs: list[Array]) -> Sequence[Any]:
        with _library("jax").enable_x64(_wide(inputs)):
            return [np.asarray(y) for y in _as_tuple(self._function(*self._on_device(inputs)))]

    def _gradients(self, top_diffs: list[Array], inputs: list[Array]) -> Sequence[Any]:
        jax = _library("jax")
        with jax.enable_x64(_wide(inputs)):
            outputs, pull_back = jax.vjp(
                lambda *xs: _as_tuple(self._function(*xs)), *self._on_device(inputs)
            )
            cotangents = tuple(
                dy.astype(y.dtype if y.dtype.kind == "f" else jax.dtypes.float0)
                for y, dy in zip(outputs, top_diffs, strict=True)
            )
            return [np.asarray(g) if g.dtype.kind == "f" else None for g in pull_back(cotangents)]


def _functional(module: Any, torch: Any) -> Callable[..., Any]:
    """A module as a function of its inputs and parameters, which leaves its buffers alone."""
    names = [name for name, _ in module.named_parameters()]

    def call(*tensors: Any) -> Any:
        inputs = tensors[: len(tensors) - len(names)]
        model = next(x for x in tensors if x.is_floating_point())
        state = dict(zip(names, tensors[len(inputs) :], strict=True))
        for name, buffer in module.named_buffers():
            dtype = model.dtype if buffer.is_floating_point() else buffer.dtype
            state[name] = buffer.to(model.device, dtype, copy=True)
        return torch.func.functional_call(module, state, inputs)

    return call


def _wide(inputs: list[Array]) -> bool:
    return not any(x.dtype == np.float32 for x in inputs)


def _as_tuple(result: Any) -> tuple[Any, ...]:
    """The arrays in a result, which may nest. A list of plain numbers is one array."""
    is_array = isinstance(result, list) and all(isinstance(x, (int, float, list)) for x in result)
    if is_array or not isinstance(result, (tuple, list)):
        return (result,)
    return tuple(array for item in result for array in _as_tuple(item))


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this adapter needs {name}: pip install {name}", name=name
        ) from error
