"""One call of a layer, on blobs of its own: arrays in, and outputs and a pull-back out."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from ..blob import Array, Blob
from ..layer import Layer
from ..support.recorder import Crash
from ..support.wording import add_context
from ..traits import traits_of
from .seeding import reseed
from .state import Attributes, with_inner_layers

T = TypeVar("T")
Pass = Literal["setup", "forward", "backward"]
LABELS_ARE_FLOATS = "A Blob holds floats, labels too: index with bottom[1].data.astype(int)."


class PulledBack(NamedTuple):
    """The gradients that were asked for, by the blob's number."""

    bottoms: dict[int, Array]
    params: dict[int, Array]


class LayerCall:
    """Runs `set_up`, `forward` and `pull_back` in that order, on copies of `arrays`.

    A layer keeps on itself what its backward needs. The call saves that after forward, as its
    context, and puts it back before backward. So the same layer may serve other calls in between.
    The layer is not given back as it was: for that, borrow it.

    tops: how many. By default, what the layer implies.
    in_place: the numbers of the tops that are the bottom of the same number.
    """

    def __init__(
        self,
        layer: Layer,
        arrays: Sequence[Array],
        dtype: np.dtype[Any],
        device: str,
        tops: int | None = None,
        in_place: Collection[int] = (),
    ) -> None:
        self.layer = layer
        self.bottom = [Blob.from_array(array, dtype, device) for array in arrays]
        if tops is None:
            # That is part of setting up, since a function is called to count its outputs.
            tops = self._in_setup(traits_of(layer).implied_tops, self.bottom)
        self.top = [
            self.bottom[i] if i in in_place else Blob(dtype=dtype, device=device)
            for i in range(tops)
        ]
        self._context: Attributes | None = None

    def set_up(self, seed: int | None = None) -> None:
        """Set the layer up. A `seed` first seeds every generator that it may draw from."""
        self._seed(seed)
        self._in_setup(self.layer.setup, self.bottom, self.top)

    def forward(self, seed: int | None = None) -> list[Array]:
        """Give copies of the tops."""
        self._seed(seed)
        self.layer.reset()
        self.layer.forward(self.bottom, self.top)
        self._context = Attributes(with_inner_layers(self.layer))
        return [blob.data.copy() for blob in self.top]

    def pull_back(
        self, top_diffs: Sequence[Array], propagate_down: Sequence[bool], seed: int | None = None
    ) -> PulledBack:
        """Run backward. The parameters' diffs start at zero, so they hold this call's share."""
        if self._context is None:
            raise traits_of(self.layer).refusal("backward needs a forward before it")
        self._context.rewind()
        layer = self.layer
        for blob, diff in zip(self.top, top_diffs, strict=True):
            blob.diff = diff
        for blob in layer.blobs:
            blob.diff.fill(0)
        self._seed(seed)
        layer.backward(self.top, propagate_down, self.bottom)
        return PulledBack(
            diffs_of(self.bottom, propagate_down), diffs_of(layer.blobs, layer.param_propagate_down)
        )

    def _seed(self, seed: int | None) -> None:
        if seed is not None:
            reseed(with_inner_layers(self.layer), seed)

    def _in_setup(self, run: Callable[..., T], *blobs: Sequence[Blob]) -> T:
        try:
            return run(*blobs)
        except Exception as error:
            shapes = ", ".join(str(blob.shape) for blob in self.bottom) or "none"
            mark_failed_pass(error, self.layer, "setup", f"with bottom shapes {shapes}")
            raise


def diffs_of(blobs: Sequence[Blob], wanted: Sequence[bool]) -> dict[int, Array]:
    """Copy the diffs of the blobs whose flag is set, by the blob's number."""
    return {i: blob.diff.copy() for i, blob in enumerate(blobs) if wanted[i]}


def mark_failed_pass(error: Exception, layer: Layer, stage: Pass, inputs: str) -> None:
    """Say on an exception, for its reader and for `failed_pass`, where it came from."""
    where = f"This happened in {traits_of(layer).name}'s {stage}, {inputs}."
    if isinstance(error, Crash):
        error.inputs = where
    add_context(error, where)
    traits = traits_of(layer)
    if traits.handles_blobs and not traits.is_function and indexes_by_floats(str(error)):
        add_context(error, LABELS_ARE_FLOATS)
    vars(error)["layerkit_pass"] = stage


def indexes_by_floats(message: str) -> bool:
    """Recognise numpy's errors for an index that is a float, or an array of them."""
    return "must be of integer (or boolean) type" in message or "only integers, slices" in message


def failed_pass(error: BaseException) -> Pass | None:
    """Give the pass of a layer that an exception came from, if it came from one."""
    return vars(error).get("layerkit_pass")
