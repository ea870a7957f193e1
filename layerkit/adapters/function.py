"""What every adapter does with its blobs, and the adapter for a pair of numpy functions."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..blob import Array, as_array
from ..layer import Blobs, Flags, Layer
from ..support.wording import counted
from ..traits import Given, Traits

AdapterType = TypeVar("AdapterType", bound="Adapter")


class AdapterTraits(Traits[AdapterType]):
    """What the checks need to know of a function, which declares nothing about itself."""

    is_function = True

    def has_code_for(self, device: str) -> bool:
        return device in ("cpu", "cuda") and super().has_code_for(device)

    def implied_tops(self, bottom: Blobs) -> int:
        return len(self.layer._probe_outputs(bottom))

    def expect(self, given: Given) -> None:
        self.layer._given = given


class Adapter(Layer):
    """A layer that calls a function on the bottoms, followed by the parameters.

    Blobs hold only floats, so a bottom that the user gave as integers is cast back for the call.
    As in Caffe, backward overwrites the bottoms' diffs and adds to the parameters'.
    """

    _traits: type[Traits[Any]] = AdapterTraits
    _given = Given()

    def __init__(self, function: Callable[..., Any], **common: Any) -> None:
        super().__init__(**common)
        if not callable(function):
            raise TypeError(f"{type(self).__name__} takes a function, not {function!r}")
        self._name = f"{type(self).__name__}({name_of(function)})"

    def _outputs(self, inputs: list[Array]) -> Sequence[Array]:
        """Call the function."""
        raise NotImplementedError

    def _inputs(self, bottom: Blobs) -> list[Array]:
        blobs, integers = (*bottom, *self.blobs), self._given.integers
        return [
            blob.data.astype(integers.get(i, blobs[0].dtype), copy=False)
            for i, blob in enumerate(blobs)
        ]

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        self._write(self._probe_outputs(bottom), top)

    def _probe_outputs(self, bottom: Blobs) -> Sequence[Array]:
        """Give arrays in the outputs' shapes, from a call that cannot change the bottoms."""
        blobs = (*bottom, *self.blobs)
        if not blobs:
            raise self._refusal("a function needs at least one bottom")
        self._runs_on = blobs[0].device
        return self._outputs([x.copy() for x in self._inputs(bottom)])

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        """Do nothing: only the function knows its shapes, so forward sets them."""

    def _write_diffs(self, gradients: Sequence[Array | None], flags: Flags, bottom: Blobs) -> None:
        """Store the VJP where `flags` ask for it. A gradient of None stands for zeros."""
        for i, blob in enumerate((*bottom, *self.blobs)):
            gradient: Any = 0 if gradients[i] is None else gradients[i]
            if flags[i] and i < len(bottom):
                blob.diff[...] = gradient
            elif flags[i]:
                np.add(blob.diff, gradient, out=blob.diff)

    def _write(self, outputs: Sequence[Array], top: Blobs) -> None:
        if len(outputs) != len(top):
            found = counted(len(outputs), "array")
            raise self._refusal(
                f"the function returns {found}, but it has {counted(len(top), 'top')}"
            )
        for blob, array in zip(top, outputs, strict=True):
            if array.shape != blob.shape:
                blob.reshape(array.shape)
            blob.data[...] = array


class FunctionLayer(Adapter):
    """`forward(*xs)` and `backward(*dys, *xs)` on numpy arrays. Each gives an array or a tuple.

    backward gives a gradient for each x, or None. It may leave out those of integer inputs.
    """

    def __init__(
        self, forward: Callable[..., Any], backward: Callable[..., Any], **common: Any
    ) -> None:
        super().__init__(forward, **common)
        self._forward, self._backward = forward, backward

    def _inputs(self, bottom: Blobs) -> list[Array]:
        inputs = super()._inputs(bottom)
        return [x.astype(np.int64) if x.dtype.kind in "iu" else x for x in inputs]

    def _outputs(self, inputs: list[Array]) -> Sequence[Array]:
        return [as_array("a Blob", each) for each in _as_tuple(self._forward(*inputs))]

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._write(self._outputs(self._inputs(bottom)), top)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        gradients = self._gradients(top, bottom)
        for i, (blob, gradient) in enumerate(zip((*bottom, *self.blobs), gradients, strict=True)):
            if gradient is not None and as_array("a gradient", gradient).shape != blob.shape:
                raise self._refusal(
                    f"the gradient of argument {i} has shape {np.shape(gradient)}, not {blob.shape}"
                )
        self._write_diffs(gradients, (*propagate_down, *self.param_propagate_down), bottom)

    def _gradients(self, top: Blobs, bottom: Blobs) -> Sequence[Any]:
        """Give the VJP with the top diffs: for each input its gradient, or None for zeros."""
        inputs, integers = self._inputs(bottom), self._given.integers
        gradients = list(_as_tuple(self._backward(*(blob.diff for blob in top), *inputs)))
        if len(gradients) == len(inputs) - len(integers):
            for i in sorted(integers):
                gradients.insert(i, None)
        if len(gradients) != len(inputs):
            found = counted(len(gradients), "gradient")
            raise self._refusal(f"backward returns {found} for {counted(len(inputs), 'input')}")
        return gradients


def name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _as_tuple(result: Any) -> tuple[Any, ...]:
    """Flatten a result, which may nest, into its arrays. A list of plain numbers is one array."""
    is_array = isinstance(result, list) and all(isinstance(x, (int, float, list)) for x in result)
    if is_array or not isinstance(result, (tuple, list)):
        return (result,)
    return tuple(array for item in result for array in _as_tuple(item))
