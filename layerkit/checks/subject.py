"""The layer under test, which a check sets up many times and hands back as it was."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..adapters import Adapter
from ..blob import Array, Blob
from ..blob_rules import no_gradient
from ..errors import add_context, counted, suggestion
from ..layer import Blobs, Layer
from .harness import Calls, Harness, named_blobs
from .inputs import Inputs, as_array
from .preserve import Attributes, preserved_blobs, with_inner_layers
from .randomness import preserved_randomness, reseed


@contextmanager
def borrowed(layer: Layer) -> Iterator[None]:
    """Undo what a check does to a layer and to the global random state."""
    layers = with_inner_layers(layer)
    parameters = (blob for inner in layers for blob in inner.blobs)
    with preserved_randomness(layers), preserved_blobs(parameters), np.errstate(all="ignore"):
        attributes = Attributes(layers)
        try:
            yield
        finally:
            attributes.rewind()


class Subject:
    """Makes harnesses for one layer: in either dtype, on any device, at other sizes.

    They all share the layer object, because a copy would part it from its own closures and
    bound methods. Switching to another harness rewinds the layer's attributes and sets it up again.
    """

    def __init__(
        self,
        layer: Layer,
        inputs: Inputs,
        params: Sequence[Any] | None,
        tops: int | None,
        skip: Collection[str],
        seed: int,
    ) -> None:
        self.layer, self.inputs, self.seed = layer, inputs, seed
        self.calls = Calls()
        self.repeatable = True  # false for a layer that each setup makes into another function
        self.forgetful = False  # true to set the layer up again before every forward
        self.skipped: dict[str, str] = {}
        self.drawn_parameters: list[str] = []
        self.draws_parameters = not layer.blobs
        layer._integer_bottoms = {
            i: np.bool_ if name in inputs.masks else np.int64
            for i in range(len(inputs.arrays))
            if (name := f"bottom[{i}]") in inputs.labels
        }
        if isinstance(layer, Adapter) and params is not None and not layer.blobs:
            layer.blobs = [Blob.from_array(as_array("params", values)) for values in params]
        self._tops = tops
        self._given_params, self._skip = params, [skip] if isinstance(skip, str) else list(skip)
        self._params: list[Array] | None = None
        self._attributes = Attributes(with_inner_layers(layer))
        self._active: Harness | None = None

    def harness(
        self,
        dtype: np.dtype[Any],
        device: str,
        arrays: Sequence[Array] | None = None,
        in_place: bool = False,
    ) -> Harness:
        arrays = self.inputs.arrays if arrays is None else arrays
        bottom = [Blob.from_array(array, dtype, device) for array in arrays]
        if self._tops is None:
            self._tops = self.layer._implied_tops(bottom)
        top = [Blob(dtype=dtype, device=device) for _ in range(self._tops)]
        if in_place:
            top[0] = bottom[0]
        self._setup(bottom, top)
        if self._params is None:
            self._choose_skipped(named_blobs(self.layer, bottom, top))
            self._params = [values.astype(self.inputs.dtype) for values in self._parameters()]
        return self._start(bottom, top)

    def resized(self, harness: Harness, arrays: Sequence[Array]) -> Harness:
        """Go on from where `harness` left the layer, with other bottoms and no setup."""
        for blob, array in zip(harness.bottom, arrays, strict=True):
            blob.reshape(array.shape)
            blob.data = array
        self.suspend()
        return self._start(harness.bottom, harness.top)

    def suspend(self) -> None:
        """Have the next forward start from a fresh setup."""
        if self._active and self.repeatable:
            self._active.resume = self._resume

    def _start(self, bottom: Blobs, top: Blobs) -> Harness:
        for blob, values in zip(self.layer.blobs, self._params or (), strict=True):
            blob.data.ravel()[:] = values.ravel()
        bottoms = range(len(bottom))
        self._active = Harness(
            self.layer, bottom, top, bottoms, self.skipped, self.seed, self.calls
        )
        if self.forgetful:
            self.suspend()
        return self._active

    def _resume(self, harness: Harness) -> None:
        for blob in harness.top:
            blob.data.fill(0)
        for i, blob in enumerate(harness.bottom):
            blob.reshape(harness.values[f"bottom[{i}]"].shape)
            blob.data = harness.values[f"bottom[{i}]"]
        self._setup(harness.bottom, harness.top)
        harness.bind()
        self._active = harness
        harness.resume = self._resume if self.forgetful else None

    def _setup(self, bottom: Blobs, top: Blobs) -> None:
        self.suspend()
        self._attributes.rewind()
        reseed(with_inner_layers(self.layer), self.seed)
        try:
            self.layer.setup(bottom, top)
        except Exception as error:
            shapes = ", ".join(str(blob.shape) for blob in bottom) or "none"
            name = self.layer._name
            add_context(error, f"This happened in {name}'s setup, with bottom shapes {shapes}.")
            raise

    def _choose_skipped(self, blobs: Collection[str]) -> None:
        for name in self._skip:
            if name not in blobs:
                raise self.layer._refusal(
                    f"skip names {name!r}, but its blobs are {', '.join(blobs)}."
                    + suggestion(str(name), blobs)
                )
        reasons = {
            "no_gradient": no_gradient(self.layer),
            "integers": self.inputs.labels,
            "skip": self._skip,
        }
        for name in blobs:
            for reason, names in reasons.items():
                if name in names:
                    self.skipped.setdefault(name, reason)

    def _parameters(self) -> Iterator[Array]:
        blobs, given = self.layer.blobs, self._given_params
        if given is not None and len(given) != len(blobs):
            raise self.layer._refusal(
                f"params holds {counted(len(given), 'array')}, "
                f"but the layer has {counted(len(blobs), 'parameter')}"
            )
        rng = np.random.default_rng([self.seed, 1])
        for i, blob in enumerate(blobs):
            name, values = f"param[{i}]", blob.data
            if given is not None:
                values = as_array(f"params[{i}]", given[i])
                if values.shape != blob.shape and not values.size == blob.count == 1:
                    raise self.layer._refusal(
                        f"params[{i}] has shape {values.shape}, but {name} has {blob.shape}"
                    )
            elif self.draws_parameters and self.skipped.get(name) != "no_gradient":
                if blob.count and values.min() == values.max():
                    values = drawn_parameter(blob, rng)
                    self.drawn_parameters.append(name)
            yield values


def drawn_parameter(blob: Blob, rng: np.random.Generator) -> Array:
    """Values in place of a constant, which would hide gradients or the mixing up of indices."""
    constant = float(blob.data.flat[0])
    if constant:  # perhaps a temperature or a variance, which must keep its sign
        return np.asarray(constant * rng.uniform(0.5, 1.5, blob.shape))
    fan_in = blob.count_axes(1) if blob.num_axes else 1
    return np.asarray(rng.standard_normal(blob.shape) / np.sqrt(fan_in))
