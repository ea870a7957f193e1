"""Looking for each of a net's tops and parameters among a port's values.

A top y matches a value of the port if the two agree within

    tolerance(y) = (floor + rtol) * max|y| + 8 * noise(y)

The floor belongs to the dtype. The noise is measured, as in stochastic arithmetic: the net runs
again with every input and parameter perturbed in its last bit, and noise(y) is the largest change
in y. So a layer that cancels digits gets the room that it needs, and no other does. The constants
are heuristics.

A top that has a match is replaced by it before the next layer reads it. So each layer is compared
on the port's own inputs: rounding does not add up, and both sides take the same branch at a kink.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from ..blob import Array
from ..checks import Trace, largest
from ..net.sharing import sharers
from ..net.wiring import Step, Top
from ..support.streams import Stream
from ..traits import traits_of
from .pool import Match, Pool
from .side import Side
from .values import Recording, Value, distance, is_among, relative, squeezed

# What two right layers may differ by, as a share of a blob's largest value. In float64 that is set
# by constants, which Caffe keeps in float32.
_FLOOR = {"float64": 2**-22, "float32": 2**-16}
_PARAMETER_TOLERANCE = 2**-22  # the same for a parameter, which may have been converted in float32
_NOISE_MARGIN = 8  # the noise may come from one sample, and that may be a small one
_LARGEST_NOISE = 2**-13  # a larger share is no rounding, but another branch at a kink
# Runtimes compute these from 1 + exp(x) or exp(x) - 1, so even a tiny result is rounded as 1 is.
_ROUNDED_AS_ONE = ("BNLL", "ELU", "Sigmoid", "TanH")
_FOLLOWING = 256  # how many of the port's values after a layer's bottoms may be in its place


class Forward:
    """The net's forward, matched with a port's recording.

    Making one runs the net twice, and once more for each of the `samples` of noise.
    """

    def __init__(self, side: Side, recording: Recording, rtol: float, samples: int = 1) -> None:
        self.side, self.recording, self._rtol = side, recording, rtol
        self._rng = Stream.NEARBY_INPUTS.of(side.rig.seed)
        self._parameters = {name: blobs[0] for name, blobs in sharers(side.rig.steps).items()}
        self._stored = Pool(recording.parameters)
        self.counterparts = {name: self.stored(it.data) for name, it in self._parameters.items()}
        self.allowed = self._tolerances(samples)
        self.tops: dict[Top, Array] = {}  # the net's own, from bottoms that were replaced
        self.matches: dict[Top, list[Match]] = {}  # the best first
        self._values = [*recording.parameters, *recording.values, *recording.outputs]
        self._pool = Pool([*recording.values, *recording.parameters, *recording.outputs])
        side.rig.run(self._pair)
        claimed = {match.value for matches in self.matches.values() for match in matches}
        self.extra_outputs = [value for value in recording.outputs if value not in claimed]
        # The port's values that are no top of the net. A wrong layer's result is among them.
        self.unclaimed = [v for v in recording.values if v not in claimed] + self.extra_outputs

    @cached_property
    def unclaimed_pool(self) -> Pool:
        return Pool(self.unclaimed)

    @cached_property
    def _places(self) -> dict[Value, int]:
        return {value: place for place, value in enumerate(self._values)}

    def following(self, step: Step) -> list[Value]:
        """List the unclaimed values that the port made soon after it had a layer's bottoms."""
        place = self._places.__getitem__
        firsts = (min(place(match.value) for match in self.matches[top]) for top in step.sources)
        start = bisect_right(self.unclaimed, max(firsts, default=-1), key=place)
        return [*dict.fromkeys([*self.unclaimed[start : start + _FOLLOWING], *self.extra_outputs])]

    def is_before_next_match(self, value: Value, top: Top) -> bool:
        """Say whether the port made a value before the next matched top after `top`."""
        while not self.matches[top]:
            reader = self.side.readers.get(top)
            if not (reader and reader.tops):
                return True
            top = reader.tops[0]
        return self._places[value] < min(self._places[match.value] for match in self.matches[top])

    def is_idle(self, step: Step) -> bool:
        """Say whether each of a layer's tops is all zeros, or agrees with one of its bottoms."""
        bottoms = [self.as_read(top) for top in step.sources]
        tops = ((self.tops[top], self.allowed[top]) for top in step.tops)
        is_between = bool(bottoms and step.tops)
        return is_between and all(not y.any() or is_among(y, bottoms, room) for y, room in tops)

    def stored(self, parameter: Array) -> list[Match]:
        """Find an array among the port's parameters."""
        return self._stored.equal_to(parameter, _PARAMETER_TOLERANCE * largest(parameter))

    @property
    def resolution(self) -> float:
        """The largest difference that would go unseen, relative to its top's largest value."""
        tops = (top for top, array in self.tops.items() if self.matches[top] and array.any())
        return max((relative(self.allowed[top], self.tops[top]) for top in tops), default=0)

    def unmatched_parameters(self, step: Step) -> list[str]:
        """Name a layer's learnt parameters that equal none of the port's."""
        blobs = (f"param[{i}]" for i in range(len(step.layer.blobs)))
        learnt = (blob for blob in blobs if blob not in traits_of(step.layer).no_gradient)
        return [blob for blob in learnt if self.counterparts.get(f"{step.name}/{blob}") == []]

    def returned(self, top: Top) -> Value | None:
        """Find a top among the port's outputs, in the same shape but for axes of 1."""
        shape = squeezed(self.tops[top])
        values = (match.value for match in self.matches[top] if match.axes is None)
        outputs = (value for value in values if value in self.recording.outputs)
        return next((value for value in outputs if squeezed(value.array) == shape), None)

    def unmatched_below(self, tops: Iterable[Top]) -> list[Step]:
        """List the layers that lead to `tops` with no matched top on the way, in running order."""
        waiting, steps = list(tops), set[Step]()
        while waiting:
            top = waiting.pop()
            step = self.side.step_of(top)
            if not self.matches[top] and step not in steps:
                steps.add(step)
                waiting += step.sources
        return sorted(steps, key=self.side.numbers.__getitem__)

    def as_read(self, top: Top) -> Array:
        """Give a top as the next layer read it: its match if it has one, or else the net's own."""
        return self.matches[top][0].array if self.matches[top] else self.tops[top]

    def adopt_matches(self, step: Step) -> None:
        """Overwrite the tops of a layer that has just run with their matches."""
        for top, blob in zip(step.tops, step.top, strict=True):
            if self.matches[top]:
                blob.data = self.as_read(top)

    def tolerance(self, array: Array, noise: float) -> float:
        """Give the largest difference from `array` that counts as none."""
        floor = _FLOOR[self.side.rig.dtype.name]
        return (floor + self._rtol) * largest(array) + _NOISE_MARGIN * noise

    def equal_to_changed(self, top: Top, array: Array) -> list[Match]:
        """Find among the unclaimed values what a top became, to the same relative tolerance."""
        if not array.any():  # zeros come from anywhere
            return []
        return self.unclaimed_pool.equal_to(array, self.allowed_for(top, array))

    def allowed_for(self, top: Top, array: Array) -> float:
        """Give the tolerance of another array in a top's place."""
        if not self.tops[top].any():
            return self.tolerance(array, 0)
        return min(relative(self.allowed[top], self.tops[top]), 1) * largest(array)

    @contextmanager
    def perturbed(self) -> Iterator[None]:
        """Perturb the inputs and parameters in their last bit, for the length of the block.

        For a parameter that the port does not hold exactly, that is float32's last bit, since the
        port may have converted or folded it in float32.
        """
        rig, labels = self.side.rig, self.side.filled.labels
        with rig.perturbable():
            for name, blob in self._parameters.items():
                is_exact = any(match.gap == 0 for match in self.counterparts[name])
                self._perturb(blob.data, rig.dtype.type if is_exact else np.float32)
            for name, values in rig.inputs.items():
                if name not in labels:
                    self._perturb(values, rig.dtype.type)
            yield

    def _perturb(self, values: Array, precision: type[np.floating]) -> None:
        """Multiply each value by 1 + eps or 1 - eps, in place."""
        values += values * self._signs(values.shape) * np.finfo(precision).eps

    def _signs(self, shape: tuple[int, ...]) -> Array:
        return self._rng.integers(2, size=shape, dtype=np.int8) * 2 - 1

    def _tolerances(self, samples: int) -> dict[Top, float]:
        """Measure each top's noise, and give its tolerance."""
        rig, plain, allowed = self.side.rig, Trace(), dict[Top, float]()

        def measure(step: Step) -> None:
            sizes = (largest(plain.tops[top]) for top in (*step.sources, *step.tops))
            largest_noise = _LARGEST_NOISE * max(sizes, default=0)
            for top, blob in zip(step.tops, step.top, strict=True):
                ours = plain.tops[top]
                if step.kind in _ROUNDED_AS_ONE:
                    blob.data += self._signs(blob.shape) * np.finfo(rig.dtype).eps
                noise = distance(ours, blob.data) if ours.shape == blob.shape else 0
                tolerance = self.tolerance(ours, min(noise, largest_noise))
                allowed[top] = max(tolerance, allowed.get(top, 0))

        rig.run(plain.note_tops)
        for _ in range(samples):
            with self.perturbed():
                rig.run(measure)
        return allowed

    def _pair(self, step: Step) -> None:
        """Find the matches of the tops of a layer that has just run, and adopt them."""
        for top, blob in zip(step.tops, step.top, strict=True):
            self.tops[top] = blob.data.copy()
            self.matches[top] = self._pool.equal_to(blob.data, self.allowed[top])
        self.adopt_matches(step)
