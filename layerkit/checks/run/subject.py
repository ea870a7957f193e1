"""The layer under check, which is set up many times: in either dtype, on any device and shapes.

Each setup gives a `Harness`. All of them share the one layer object, because a copy would part it
from its own closures and bound methods. So they take turns, and each is in one of three states:

    state      holds blobs   next forward              entered by
    current    yes           runs at once              `harness`, `resized`, or its pending setup
    stale      yes           sets the layer up first   `start_afresh`
    released   no            sets the layer up first   any setup for another harness

At most one is current or stale. Every setup first rewinds the layer's attributes to what they were
when the Subject was made. Where a setup runs none of the user's code, a stale harness needs only
that rewinding. `Habits` change two things. For a layer that remembers earlier calls, a harness
stays stale after its setup. For one whose setups differ, no harness is ever stale or released,
since another setup would make another function.
"""

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ...blob import Blob, as_array
from ...fillers import drawn_parameter
from ...layer import Blobs, Layer
from ...running.layer_call import LayerCall
from ...running.seeding import Randomness
from ...running.state import Attributes, borrowed, with_inner_layers
from ...support.recorder import Calls, recording
from ...support.streams import Stream
from ...support.wording import counted, suggestion
from ...traits import Given, traits_of
from ..case import Case
from ..flat import Array, Slot
from ..precision import precision_of
from .harness import Harness
from .infinities import stay_infinite
from .runner import Handling, slots_of


def first_forward(
    layer: Layer, case: Case, draws_parameters: bool
) -> tuple[tuple[Array, ...], list[Array]]:
    """Give the tops, and the parameters that gave them. The layer stays as it was."""
    with borrowed(layer), recording():  # a race is for the check that follows to report
        subject = Subject(layer, case)
        subject.draws_parameters &= draws_parameters
        harness = subject.harness(case.dtype, case.devices[0])
        return tuple(blob.data.copy() for blob in harness.top), harness.values_of("param")


class Habits(NamedTuple):
    """How a layer must be handled, for equal calls to give equal results."""

    setups_differ: bool = False  # each setup makes it another function
    remembers: bool = False  # a call depends on earlier ones since the last setup


class Subject:
    """Makes the harnesses of one case, for a layer that is `borrowed`."""

    habits = Habits()
    handling = Handling()  # of the harnesses from now on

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
        state = self.traits.users_state()
        self._users_state = None if state is None else Attributes([], *state)
        self._active: Harness | None = None

    def harness(
        self,
        dtype: np.dtype[Any],
        device: str,
        arrays: Sequence[Array] | None = None,
        in_place: bool = False,
    ) -> Harness:
        """Set the layer up on new blobs and run its first forward.

        The bottoms are `arrays`, or else the case's. The first call also chooses the parameters'
        values and the blobs to skip, for all later ones.
        """
        arrays = self.case.arrays if arrays is None else arrays
        bottom, top = self._set_up(dtype, device, arrays, in_place)
        if self._params is None:
            slots = self._slots = slots_of(self.layer, bottom, top)
            self._choose_skipped([slot for role in slots.values() for slot in role])
            self._params = [x.astype(self.case.dtype) for x in self._parameters(slots["param"])]
        harness = self._new_harness(bottom, top, arrays).start()
        if self.habits.remembers:
            self.start_afresh()
        return harness

    def first_harness(self, device: str) -> Harness:
        """Give the harness of the case itself, which leaves out the outputs that stay infinite."""
        harness = self.harness(self.case.dtype, device)
        if np.isfinite(harness.tops).all():
            return harness
        if stay_infinite(harness):
            self.handling = self.handling._replace(hides_infinities=True)
        return self.harness(self.case.dtype, device)

    @contextmanager
    def handled(self, **changes: Any) -> Iterator[None]:
        """Change the `Handling` of the harnesses that are made within the block."""
        usual, self.handling = self.handling, self.handling._replace(**changes)
        try:
            yield
        finally:
            self.handling = usual

    @contextmanager
    def seeding_all(self) -> Iterator[None]:
        """Have the harnesses that are made within the block seed every generator."""
        usual = self.randomness
        self.randomness = Randomness(*(draws.of_all() for draws in usual))
        try:
            yield
        finally:
            self.randomness = usual

    def resized(self, harness: Harness, arrays: Sequence[Array]) -> Harness:
        """Give the layer other bottoms with no setup, as a net does, and call its reshape.

        The new harness takes over the blobs of `harness`, and has yet to `start`.
        """
        self.start_afresh()
        for blob, array in zip(harness.bottom, arrays, strict=True):
            blob.reshape(array.shape)
            blob.data = array
        self.layer.reshape(harness.bottom, harness.top)
        return self._new_harness(harness.bottom, harness.top, arrays)

    def check_tops_without_gradient(self) -> None:
        """From now on, leave out only those tops that the user has skipped."""
        for i in range(self._tops or 0):
            name = self.traits.blob_name("top", i)
            if name not in self.case.options.skipped:
                self.skipped.pop(name, None)

    def start_afresh(self) -> None:
        """Have the next forward start from a new setup."""
        if self._active and not self.habits.setups_differ:
            self._active.pending_setup = self._set_up_again

    def adapt_to(self, found: Habits) -> None:
        """Handle the layer from now on, on every device, as these habits require."""
        self.habits = Habits(*map(operator.or_, self.habits, found))
        if found.remembers:
            self.start_afresh()

    def redraw(self, number: int) -> None:
        """Give the harnesses from now on another of the layer's random draws. The first is 0."""
        seed = self.case.options.seed + 2 * number  # backward takes the seed after forward's
        self.randomness = Randomness.of(seed)._replace(setup=self.randomness.setup)

    def _new_harness(self, bottom: Blobs, top: Blobs, arrays: Sequence[Array]) -> Harness:
        pairs = zip(self._params or (), self.layer.blobs, strict=True)
        values = [*(array.reshape(blob.shape) for array, blob in pairs), *arrays]
        shared = self.skipped, self.case.options.seed, self.randomness, self.calls, self.handling
        self._release()
        self._active = Harness(
            self.layer, bottom, top, self._slots, values, range(len(bottom)), *shared
        )
        self._active.is_reference = self._active.dtype != self.case.dtype
        return self._active

    def _release(self) -> None:
        if self._active and not self.habits.setups_differ:
            self._active.pending_setup = self._set_up_again
            self._active.release()

    def _set_up_again(self, harness: Harness) -> None:
        if self._users_state and harness is self._active and harness.top:
            self._users_state.rewind()
        else:
            harness.bind(*self._set_up(harness.dtype, harness.device, harness.values_of("bottom")))
        self._active = harness
        harness.pending_setup = self._set_up_again if self.habits.remembers else None

    def _set_up(
        self, dtype: np.dtype[Any], device: str, arrays: Sequence[Array], in_place: bool = False
    ) -> tuple[Blobs, Blobs]:
        self._release()
        self._attributes.rewind()
        call = LayerCall(self.layer, arrays, dtype, device, self._tops, [0] if in_place else [])
        self._tops = len(call.top)
        draws = self.randomness.setup
        draws.bind(self._layers)
        for rewind in draws.rewinds:
            rewind()
        call.set_up()
        if draws.watching:
            draws.notice_use()
        return call.bottom, call.top

    def _choose_skipped(self, slots: list[Slot]) -> None:
        """Note why each blob is left out, if it is. Refuses a name in `skip` that is none."""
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
        """Choose each parameter's values: the given ones, or setup's, or random for a constant."""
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
