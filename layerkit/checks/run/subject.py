"""The layer under check, which is set up many times: in either dtype, on any device and shapes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...blob import Blob, as_array
from ...fillers import drawn_parameter
from ...layer import Blobs, Layer
from ...running.seeding import Randomness
from ...running.state import Attributes, borrowed, with_inner_layers
from ...support.recorder import Calls
from ...support.streams import Stream
from ...support.wording import counted, suggestion
from ...traits import Given, traits_of
from ..case import Case
from ..flat import Array, Slot
from ..precision import precision_of
from .harness import Harness, explain, slots_of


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
        self.calls, self.randomness = Calls(), Randomness.of(case.options.seed)
        self.skipped: dict[str, str] = {}  # each blob's name, and why
        self.drawn_parameters: list[str] = []
        self.draws_parameters = self.traits.draws_parameters
        self.traits.expect(Given(case.integers, case.strides, case.options.skipped))
        if self.traits.is_function and case.options.params is not None and not layer.blobs:
            layer.blobs = [Blob.from_array(as_array("params", x)) for x in case.options.params]
        self._tops = case.options.tops
        self._params: list[Array] | None = None
        self._layers = with_inner_layers(layer)
        self._attributes = Attributes(self._layers)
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
        bottom, top = self._set_up(dtype, device, arrays, in_place)
        if self._params is None:
            slots = slots_of(self.layer, bottom, top)
            self._choose_skipped([slot for role in slots.values() for slot in role])
            self._params = [x.astype(self.case.dtype) for x in self._parameters(slots["param"])]
        harness = self.on_blobs(bottom, top, arrays).start()
        if self.stateful:
            self.suspend()
        return harness

    def resize(self, harness: Harness, arrays: Sequence[Array]) -> tuple[Blobs, Blobs]:
        """Give the layer other bottoms with no setup, as a net does, and return its blobs."""
        self.suspend()
        for blob, array in zip(harness.bottom, arrays, strict=True):
            blob.reshape(array.shape)
            blob.data = array
        self.layer.reshape(harness.bottom, harness.top)
        return harness.bottom, harness.top

    def on_blobs(self, bottom: Blobs, top: Blobs, arrays: Sequence[Array]) -> Harness:
        """Make a harness, yet to `start`, for the blobs that the layer is set up on."""
        pairs = zip(self._params or (), self.layer.blobs, strict=True)
        values = [*(array.reshape(blob.shape) for array, blob in pairs), *arrays]
        shared = self.skipped, self.case.options.seed, self.randomness, self.calls
        self._release()
        self._active = Harness(self.layer, bottom, top, values, range(len(bottom)), *shared)
        return self._active

    def suspend(self) -> None:
        """Have the next forward start from a fresh setup."""
        if self._active and self.repeatable:
            self._active.resume = self._resume

    def redraw(self, number: int) -> None:
        """Give the harnesses from now on another of the layer's random draws. The first is 0."""
        seed = self.case.options.seed
        self.randomness = Randomness.of(seed + 2 * number)._replace(setup=self.randomness.setup)

    def _release(self) -> None:
        if self._active and self.repeatable:
            self._active.resume = self._resume
            self._active.release()

    def _resume(self, harness: Harness) -> None:
        harness.bind(*self._set_up(harness.dtype, harness.device, harness.values_of("bottom")))
        self._active = harness
        harness.resume = self._resume if self.stateful else None

    def _set_up(
        self, dtype: np.dtype[Any], device: str, arrays: Sequence[Array], in_place: bool = False
    ) -> tuple[Blobs, Blobs]:
        self._release()
        self._attributes.rewind()
        bottom = [Blob.from_array(array, dtype, device) for array in arrays]
        if self._tops is None:
            with self._in_setup(bottom):  # a function is called, to count its outputs
                self._tops = self.traits.implied_tops(bottom)
        top = [Blob(dtype=dtype, device=device) for _ in range(self._tops)]
        if in_place:
            top[0] = bottom[0]
        draws = self.randomness.setup
        draws.bind(self._layers)
        for rewind in draws.rewinds:
            rewind()
        with self._in_setup(bottom):
            self.layer.setup(bottom, top)
        if draws.watching:
            draws.notice_use()
        return bottom, top

    @contextmanager
    def _in_setup(self, bottom: Blobs) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            shapes = ", ".join(str(blob.shape) for blob in bottom) or "none"
            explain(error, "setup", f"{self.traits.name}'s setup, with bottom shapes {shapes}")
            raise

    def _choose_skipped(self, slots: list[Slot]) -> None:
        names, skip = [slot.name for slot in slots], self.case.options.skipped
        for name in skip:
            if name not in names:
                hint = suggestion(str(name), names)
                kinds = "blobs" if self.traits.handles_blobs else "inputs and outputs"
                raise self.traits.refusal(
                    f"skip names {name!r}, but its {kinds} are {', '.join(names)}.{hint}"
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
        rng, no_gradient = None, self.traits.no_gradient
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
                    rng = rng or Stream.PARAMETERS.of(self.case.options.seed)
                    precision = precision_of(self.traits.format_of(self.case.dtype))
                    values = precision.rounded(drawn_parameter(blob, rng))
                    self.drawn_parameters.append(name)
            yield values
