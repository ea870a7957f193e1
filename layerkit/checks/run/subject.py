"""The layer under check, which is set up many times: in either dtype, on any device and shapes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...blob import Blob, as_array
from ...fillers import drawn_parameter
from ...layer import Blobs, Layer
from ...recorder import Calls
from ...state import Attributes, borrowed, with_inner_layers
from ...traits import traits_of
from ...wording import add_context, counted, suggestion
from ..case import Case
from ..flat import Array, Slot
from ..streams import Stream
from .function import attempt
from .harness import Harness, slots_of
from .randomness import reseed


def first_forward(
    layer: Layer, case: Case, draws_parameters: bool
) -> tuple[tuple[Array, ...], list[Array]]:
    """Give the tops, and the parameters that gave them. The layer stays as it was."""
    with borrowed(layer):
        subject = Subject(layer, case)
        subject.draws_parameters &= draws_parameters
        harness = subject.harness(case.dtype, case.devices[0])
        return tuple(blob.data.copy() for blob in harness.top), harness.values_of("param")


class Subject:
    """Makes the harnesses of one case, for a layer that is `borrowed`.

    They all share the layer object, because a copy would part it from its own closures and
    bound methods. Switching to another harness rewinds the layer's attributes and sets it up again.
    """

    repeatable = True  # false for a layer that each setup makes into another function
    stateful = False  # true to set the layer up again before every forward

    def __init__(self, layer: Layer, case: Case) -> None:
        self.layer, self.traits, self.case = layer, traits_of(layer), case
        self.calls = Calls()
        self.skipped: dict[str, str] = {}  # each blob's name, and why
        self.drawn_parameters: list[str] = []
        self.draws_parameters = not layer.blobs
        self.traits.expect_integers(case.integers)
        if self.traits.is_function and case.options.params is not None and not layer.blobs:
            layer.blobs = [Blob.from_array(as_array("params", x)) for x in case.options.params]
        self._tops = case.options.tops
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
        """Set the layer up on new blobs, by default with the case's bottoms."""
        arrays = self.case.arrays if arrays is None else arrays
        bottom = [Blob.from_array(array, dtype, device) for array in arrays]
        if self._tops is None:
            self._tops = self.traits.implied_tops(bottom)
        top = [Blob(dtype=dtype, device=device) for _ in range(self._tops)]
        if in_place:
            top[0] = bottom[0]
        self._setup(bottom, top)
        if self._params is None:
            slots = slots_of(self.layer, bottom, top)
            self._choose_skipped([slot for role in slots.values() for slot in role])
            self._params = [x.astype(self.case.dtype) for x in self._parameters(slots["param"])]
        return self._start(bottom, top)

    def resize(self, harness: Harness, arrays: Sequence[Array]) -> None:
        """Give the layer other bottoms with no setup, as a net does. `resized` goes on."""
        self.suspend()
        for blob, array in zip(harness.bottom, arrays, strict=True):
            blob.reshape(array.shape)
            blob.data = array
        self.layer.reshape(harness.bottom, harness.top)

    def resized(self, harness: Harness) -> Harness:
        return self._start(harness.bottom, harness.top)

    def suspend(self) -> None:
        """Have the next forward start from a fresh setup."""
        if self._active and self.repeatable:
            self._active.resume = self._resume

    def _start(self, bottom: Blobs, top: Blobs) -> Harness:
        for blob, values in zip(self.layer.blobs, self._params or (), strict=True):
            blob.data.ravel()[:] = values.ravel()
        bottoms, seed = range(len(bottom)), self.case.options.seed
        self._active = Harness(self.layer, bottom, top, bottoms, self.skipped, seed, self.calls)
        if self.stateful:
            self.suspend()
        return self._active

    def _resume(self, harness: Harness) -> None:
        for blob in harness.top:
            blob.data.fill(0)
        for blob, values in zip(harness.bottom, harness.values_of("bottom"), strict=True):
            blob.reshape(values.shape)
            blob.data = values
        self._setup(harness.bottom, harness.top)
        harness.bind()
        self._active = harness
        harness.resume = self._resume if self.stateful else None

    def _setup(self, bottom: Blobs, top: Blobs) -> None:
        self.suspend()
        self._attributes.rewind()
        reseed(with_inner_layers(self.layer), self.case.options.seed)
        if refusal := attempt(self.layer.setup, bottom, top):
            shapes = ", ".join(str(blob.shape) for blob in bottom) or "none"
            where = f"{self.traits.name}'s setup, with bottom shapes {shapes}"
            add_context(refusal.error, f"This happened in {where}.")
            raise refusal.error

    def _choose_skipped(self, slots: list[Slot]) -> None:
        names, skip = [slot.name for slot in slots], self.case.options.skipped
        for name in skip:
            if name not in names:
                hint = suggestion(str(name), names)
                raise self.traits.refusal(
                    f"skip names {name!r}, but its blobs are {', '.join(names)}.{hint}"
                )
        left_out = self.traits.left_out
        for name, role, number in slots:
            if reason := left_out.get(f"{role}[{number}]"):
                self.skipped[name] = reason
            elif role == "bottom" and number in self.case.integers:
                self.skipped[name] = "integers"
            elif name in skip:
                self.skipped[name] = "skip"

    def _parameters(self, slots: list[Slot]) -> Iterator[Array]:
        blobs, given = self.layer.blobs, self.case.options.params
        if given is not None and len(given) != len(blobs):
            raise self.traits.refusal(
                f"params holds {counted(len(given), 'array')}, "
                f"but the layer has {counted(len(blobs), 'parameter')}"
            )
        rng, no_gradient = Stream.PARAMETERS.of(self.case.options.seed), self.traits.no_gradient
        for (name, _, i), blob in zip(slots, blobs, strict=True):
            values = blob.data
            if given is not None:
                values = as_array(f"params[{i}]", given[i])
                if values.shape != blob.shape and not values.size == blob.count == 1:
                    raise self.traits.refusal(
                        f"params[{i}] has shape {values.shape}, but {name} has {blob.shape}"
                    )
            elif self.draws_parameters and f"param[{i}]" not in no_gradient:
                if blob.count and values.min() == values.max():
                    values = drawn_parameter(blob, rng)
                    self.drawn_parameters.append(name)
            yield values
