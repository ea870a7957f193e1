"""Looking for each of a net's tops and parameters among a port's values.

A top that is found is replaced by the port's before the next layer reads it. So rounding does not
add up, and both sides take the same branch at every kink.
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
from .values import Pool, Recording, Value, distance, share, squeezed

# What two right layers may differ by, as a share of a blob's largest value. In float64 that is set
# by constants, which Caffe keeps in float32.
_FLOOR = {"float64": 2**-22, "float32": 2**-16}
_STORED = 2**-22  # the same for a parameter, which may have been converted in float32
_MARGIN = 8  # over the largest change that rounding the inputs and parameters anew has made
_LOUDEST = 2**-13  # a change of more than this share is no rounding, but another branch at a kink


@dataclass(frozen=True)
class Twin:
    """A parameter of the port that equals one of the net."""

    value: Value
    is_transposed: bool
    is_exact: bool

    def laid_as(self, ours: Array, gradient: Array) -> Array:
        """Put the elements of its gradient in the order of ours."""
        return gradient.reshape(ours.squeeze().T.shape).T if self.is_transposed else gradient


class Forward:
    def __init__(self, side: Side, recording: Recording, rtol: float) -> None:
        self.side, self.recording, self._rtol = side, recording, rtol
        self._rng = Stream.NEARBY_INPUTS.of(side.rig.seed)
        self._parameters = {name: blobs[0] for name, blobs in sharers(side.rig.steps).items()}
        stored = Pool(recording.parameters)
        self.twins = {name: _twins(blob.data, stored) for name, blob in self._parameters.items()}
        self.allowed = self._tolerances()
        self.tops: dict[Top, Array] = {}  # the net's own, from bottoms that were replaced
        self.found: dict[Top, list[Value]] = {}
        self._pool = Pool([*recording.values, *recording.parameters, *recording.outputs])
        side.rig.run(self._pair)
        claimed = {value for values in self.found.values() for value in values}
        self.extra_outputs = [value for value in recording.outputs if value not in claimed]
        self.unclaimed = [v for v in recording.values if v not in claimed] + self.extra_outputs

    @property
    def resolution(self) -> float:
        """The largest difference that would pass for none, beside its top's largest value."""
        tops = (top for top, array in self.tops.items() if self.found[top] and array.any())
        return max((share(self.allowed[top], self.tops[top]) for top in tops), default=0)

    def lacking_parameters(self, step: Step) -> list[str]:
        """Name those that the port has no equal of. Statistics are left aside."""
        blobs = (f"param[{i}]" for i in range(len(step.layer.blobs)))
        learnt = (blob for blob in blobs if blob not in traits_of(step.layer).no_gradient)
        return [blob for blob in learnt if self.twins.get(f"{step.name}/{blob}") == []]

    def returned(self, top: Top) -> Value | None:
        """Find a top among the port's outputs, in the same shape but for axes of 1."""
        shape = squeezed(self.tops[top])
        outputs = (value for value in self.found[top] if value in self.recording.outputs)
        return next((value for value in outputs if squeezed(value.array) == shape), None)

    def lacking_below(self, tops: Iterable[Top]) -> list[Step]:
        """Give the layers that lead to `tops` through none that the port has, in running order."""
        wanted, steps = set(tops), []
        for step in reversed(self.side.rig.steps):
            if any(top in wanted and not self.found[top] for top in step.tops):
                steps.append(step)
                wanted.update(step.sources)
        return steps[::-1]

    def as_read(self, top: Top) -> Array:
        ours = self.tops[top]
        return self.found[top][0].array.reshape(ours.shape) if self.found[top] else ours

    def replace_tops(self, step: Step) -> None:
        for top, blob in zip(step.tops, step.top, strict=True):
            if self.found[top]:
                blob.data = self.as_read(top)

    def tolerance(self, array: Array, noise: float) -> float:
        return (_FLOOR[self.side.rig.dtype.name] + self._rtol) * largest(array) + _MARGIN * noise

    @contextmanager
    def rounded_anew(self) -> Iterator[None]:
        """Move the inputs and parameters in their last bit: float32's, unless the port has them."""
        rig, labels = self.side.rig, self.side.filled.labels
        with rig.movable():
            for name, blob in self._parameters.items():
                is_exact = any(twin.is_exact for twin in self.twins[name])
                self._nudge(blob.data, rig.dtype.type if is_exact else np.float32)
            for name in (name for name in rig.inputs if name not in labels):
                self._nudge(rig.inputs[name], rig.dtype.type)
            yield

    def _nudge(self, values: Array, precision: type[np.floating]) -> None:
        signs = self._rng.integers(2, size=values.shape, dtype=np.int8) * 2 - 1
        values += values * signs * np.finfo(precision).eps

    def _tolerances(self) -> dict[Top, float]:
        rig, plain, allowed = self.side.rig, Trace(), {}

        def measure(step: Step) -> None:
            sizes = (largest(plain.tops[top]) for top in (*step.sources, *step.tops))
            loudest = _LOUDEST * max(sizes, default=0)
            for top, blob in zip(step.tops, step.top, strict=True):
                ours = plain.tops[top]
                noise = distance(ours, blob.data) if ours.shape == blob.shape else 0
                allowed[top] = self.tolerance(ours, min(noise, loudest))

        rig.run(plain.note_tops)
        with self.rounded_anew():
            rig.run(measure)
        return allowed

    def _pair(self, step: Step) -> None:
        for top, blob in zip(step.tops, step.top, strict=True):
            self.tops[top] = blob.data.copy()
            self.found[top] = self._pool.equal_to(blob.data, self.allowed[top])
        self.replace_tops(step)


def _twins(array: Array, stored: Pool) -> list[Twin]:
    forms = [array, array.squeeze().T] if array.squeeze().ndim == 2 else [array]
    for form in forms:
        if values := stored.equal_to(form, _STORED * largest(array)):
            return [Twin(v, form is not array, distance(form, v.array) == 0) for v in values]
    return []
