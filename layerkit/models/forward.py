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

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ..blob import Array
from ..checks import Trace, largest
from ..net.sharing import sharers
from ..net.wiring import Step, Top
from ..support.streams import Stream
from ..traits import traits_of
from .side import Side
from .values import Pool, Recording, Value, agree, distance, relative, squeezed

# What two right layers may differ by, as a share of a blob's largest value. In float64 that is set
# by constants, which Caffe keeps in float32.
_FLOOR = {"float64": 2**-22, "float32": 2**-16}
_PARAMETER_TOLERANCE = 2**-22  # the same for a parameter, which may have been converted in float32
_NOISE_MARGIN = 8  # the noise comes from one sample, which may be a small one
_LARGEST_NOISE = (
    2**-13
)  # a change of more than this share is no rounding, but another branch at a kink


@dataclass(frozen=True)
class Counterpart:
    """A parameter of the port that equals one of the net."""

    value: Value
    is_transposed: bool
    is_exact: bool  # bit for bit, and not only to float32's precision

    def in_our_order(self, ours: Array, gradient: Array) -> Array:
        """Put the elements of its gradient in the order of ours."""
        return gradient.reshape(ours.squeeze().T.shape).T if self.is_transposed else gradient


class Forward:
    """The net's forward, matched with a port's recording. Making one runs the net three times."""

    def __init__(self, side: Side, recording: Recording, rtol: float) -> None:
        self.side, self.recording, self._rtol = side, recording, rtol
        self._rng = Stream.NEARBY_INPUTS.of(side.rig.seed)
        self._parameters = {name: blobs[0] for name, blobs in sharers(side.rig.steps).items()}
        stored = Pool(recording.parameters)
        self.counterparts = {
            name: _counterparts(blob.data, stored) for name, blob in self._parameters.items()
        }
        self.allowed = self._tolerances()
        self.tops: dict[Top, Array] = {}  # the net's own, from bottoms that were replaced
        self.matches: dict[Top, list[Value]] = {}  # the nearest first
        self._pool = Pool([*recording.values, *recording.parameters, *recording.outputs])
        side.rig.run(self._pair)
        claimed = {value for values in self.matches.values() for value in values}
        self.extra_outputs = [value for value in recording.outputs if value not in claimed]
        # The port's values that are no top of the net. A wrong layer's result is among them.
        self.unclaimed = [v for v in recording.values if v not in claimed] + self.extra_outputs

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
        outputs = (value for value in self.matches[top] if value in self.recording.outputs)
        return next((value for value in outputs if squeezed(value.array) == shape), None)

    def unmatched_below(self, tops: Iterable[Top]) -> list[Step]:
        """List the layers that lead to `tops` with no matched top on the way, in running order."""
        wanted, steps = set(tops), []
        for step in reversed(self.side.rig.steps):
            if any(top in wanted and not self.matches[top] for top in step.tops):
                steps.append(step)
                wanted.update(step.sources)
        return steps[::-1]

    def as_read(self, top: Top) -> Array:
        """Give a top as the next layer read it: its match if it has one, or else the net's own."""
        ours = self.tops[top]
        return self.matches[top][0].array.reshape(ours.shape) if self.matches[top] else ours

    def adopt_matches(self, step: Step) -> None:
        """Overwrite the tops of a layer that has just run with their matches."""
        for top, blob in zip(step.tops, step.top, strict=True):
            if self.matches[top]:
                blob.data = self.as_read(top)

    def tolerance(self, array: Array, noise: float) -> float:
        """Give the largest difference from `array` that counts as none."""
        return (_FLOOR[self.side.rig.dtype.name] + self._rtol) * largest(
            array
        ) + _NOISE_MARGIN * noise

    @contextmanager
    def perturbed(self) -> Iterator[None]:
        """Perturb the inputs and parameters in their last bit, for the length of the block.

        For a parameter that the port does not hold exactly, that is float32's last bit, since the
        port may have converted or folded it in float32.
        """
        rig, labels = self.side.rig, self.side.filled.labels
        with rig.perturbable():
            for name, blob in self._parameters.items():
                is_exact = any(each.is_exact for each in self.counterparts[name])
                self._perturb(blob.data, rig.dtype.type if is_exact else np.float32)
            for name, values in rig.inputs.items():
                if name not in labels:
                    self._perturb(values, rig.dtype.type)
            yield

    def _perturb(self, values: Array, precision: type[np.floating]) -> None:
        """Multiply each value by 1 + eps or 1 - eps, in place."""
        signs = self._rng.integers(2, size=values.shape, dtype=np.int8) * 2 - 1
        values += values * signs * np.finfo(precision).eps

    def _tolerances(self) -> dict[Top, float]:
        """Measure each top's noise, and give its tolerance."""
        rig, plain, allowed = self.side.rig, Trace(), {}

        def measure(step: Step) -> None:
            sizes = (largest(plain.tops[top]) for top in (*step.sources, *step.tops))
            largest_noise = _LARGEST_NOISE * max(sizes, default=0)
            for top, blob in zip(step.tops, step.top, strict=True):
                ours = plain.tops[top]
                noise = distance(ours, blob.data) if ours.shape == blob.shape else 0
                allowed[top] = self.tolerance(ours, min(noise, largest_noise))

        rig.run(plain.note_tops)
        with self.perturbed():
            rig.run(measure)
        return allowed

    def _pair(self, step: Step) -> None:
        """Find the matches of the tops of a layer that has just run, and adopt them."""
        for top, blob in zip(step.tops, step.top, strict=True):
            self.tops[top] = blob.data.copy()
            self.matches[top] = self._pool.equal_to(blob.data, self.allowed[top])
        self.adopt_matches(step)


def _counterparts(array: Array, stored: Pool) -> list[Counterpart]:
    """Find a parameter among the port's: as it is, or else transposed if it is a matrix."""
    forms = [array, array.squeeze().T] if array.squeeze().ndim == 2 else [array]
    for form in forms:
        values = stored.equal_to(form, _PARAMETER_TOLERANCE * largest(array))
        if values:
            return [Counterpart(v, form is not array, agree(form, v.array, 0)) for v in values]
    return []
