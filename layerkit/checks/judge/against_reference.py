"""Holding one function's tops and gradients against another's. No difference is taken.

With a and b the two sides' values in one blob, an element agrees if

    |a - b| <= max(relative, rtol) * |b| + floor * max|b|

where `relative` and `floor` are the format's `between_ports`. Only if that fails is rounding noise
measured and allowed for too: a value that cancels to little is mostly noise. In a float64 run,
float32's allowance serves if a side is seen to round to float32 inside.

Gradients are compared for two random top diffs, so that a scalar top gets both signs.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...support.streams import Stream, signed
from ..flat import Array, FlatBlob, disagree, flatten, largest
from ..measure.backward_noise import BackwardNoise
from ..measure.differences import Differences
from ..observation import Notes, Observation
from ..precision import FLOAT32, FLOAT64, NOISE_MARGIN, REROUNDING, Precision
from ..run.function import Function, gradient_of

_OTHER_SIGN = -0.37  # the second top diff over the first: another sign, and another size

ByName = Mapping[str, Array]


@dataclass
class Side:
    """One of the two functions. Its blobs go by the report's names."""

    name: str
    function: Function
    tops: ByName  # also those that have no gradient
    inputs: Mapping[str, FlatBlob]
    outputs: Mapping[str, FlatBlob]
    activate: Callable[[], None]  # to call before its passes, since both sides may be one object

    def gradients(self, top_diffs: ByName, factor: float = 1) -> ByName:
        """Pull back the top diffs. A `factor` scales them, and is divided out again."""
        self.activate()
        parts = [top_diffs.get(name, np.zeros(top.count)) for name, top in self.outputs.items()]
        gradient = gradient_of(self.function, factor * flatten(parts)) / factor
        return {name: gradient[blob.span] for name, blob in self.inputs.items()}

    @cached_property
    def differences(self) -> Differences:
        self.activate()
        return Differences(self.function)

    def rounding(self, top: str) -> Array | float:
        """Measure how far rounding may leave each element of a top off, if it has any input."""
        if not (top in self.outputs and self.function.x.size):
            return 0
        noise = self.differences.noise
        return noise.precision.roundings * noise.level[self.outputs[top].span]

    def is_finite(self, top: str) -> bool:
        """Say whether a top is finite, but for the outputs that its function leaves out."""
        values = self.function.y[self.outputs[top].span] if top in self.outputs else self.tops[top]
        return bool(np.isfinite(values).all())

    def rounds_to_float32(self) -> bool:
        """Decide whether forward or backward is noisier than its blobs' format."""
        if not (self.function.x.size and self.function.y.size):
            return False
        if self.differences.precision is FLOAT32:
            return True
        noise = BackwardNoise(self.function)
        noise.measure()
        return noise.precision.eps > self.function.precision.eps


@dataclass(frozen=True)
class Compared:
    """A top's values, or an input's gradient, on both sides."""

    blob: FlatBlob
    ours: Array
    theirs: Array
    wrong: Array
    factor: float | None  # ours over theirs, if that is all the difference
    slack: Array | float = 0  # the gap that two right implementations may have


class Comparison(NamedTuple):
    compared: list[Compared]
    notes: Notes
    agree_at_one: bool = False  # the gradients that differ agree for a top diff of ones


class Comparer:
    """Compares a layer with its reference."""

    def __init__(self, layer: Side, reference: Side, rtol: float | None) -> None:
        self._layer, self._reference, self._rtol = layer, reference, rtol or 0
        self._in_float32: list[str] | None = None  # the sides that round to it, once measured

    def run(
        self, tops: list[FlatBlob], inputs: list[FlatBlob], outputs: list[FlatBlob]
    ) -> Comparison:
        """Compare `tops`, and the gradients of `inputs` for random diffs of `outputs`."""
        if seen := self._other_shapes(tops):
            return Comparison([], Notes(seen))
        compared = [self._compare_top(top) for top in tops]
        doubts = [
            Observation("not-finite-in-both", each.blob.name)
            for each in compared
            if not (each.wrong.any() or self._is_finite(each.blob.name))
        ]
        if self._layer.function.precision is FLOAT64 and _are_only_near(compared):
            self._sides_in_float32()  # for the warning, if that is why

        gradients = Comparison([], Notes(doubts=doubts))
        if inputs and outputs and not doubts:
            gradients = self._compare_gradients(inputs, outputs)
        if self._in_float32:
            seen = [Observation("compared-in-float32", layers=self._in_float32)]
        notes = Notes(seen) + gradients.notes
        return Comparison(compared + gradients.compared, notes, gradients.agree_at_one)

    def _is_finite(self, top: str) -> bool:
        return self._layer.is_finite(top) and self._reference.is_finite(top)

    def _other_shapes(self, tops: list[FlatBlob]) -> list[Observation]:
        seen = []
        for top in tops:
            ours, theirs = self._layer.tops[top.name], self._reference.tops[top.name]
            if ours.shape != theirs.shape and not ours.size == theirs.size == 1:
                shapes = {"ours": ours.shape, "theirs": theirs.shape}
                seen.append(Observation("shapes-differ", top.name, **shapes))
        return seen

    def _compare_top(self, top: FlatBlob) -> Compared:
        ours, theirs = self._layer.tops[top.name].ravel(), self._reference.tops[top.name].ravel()
        wrong = self._differ(ours, theirs)
        if wrong.any():
            rounding = self._layer.rounding(top.name) + self._reference.rounding(top.name)
            wrong = self._differ(ours, theirs, rounding)
        return self._with_factor(top, ours, theirs, wrong)

    def _compare_gradients(self, inputs: list[FlatBlob], outputs: list[FlatBlob]) -> Comparison:
        rng = Stream.COMPARISON.of(self._layer.function.seed)
        drawn = {top.name: signed(rng, top.count) for top in outputs}
        first = self._gradients_for(drawn, inputs)
        reversed_diffs = {name: _OTHER_SIGN * diff[::-1] for name, diff in drawn.items()}
        second = self._gradients_for(reversed_diffs, [c.blob for c in first if not c.wrong.any()])
        compared = list({each.blob.name: each for each in (*first, *second)}.values())

        zero = [each.blob.name for each in first if not (each.ours.any() or each.theirs.any())]
        doubts = [Observation("all-zero-in-both")] if len(zero) == len(inputs) else []
        notes = Notes([Observation("zero-in-both", name) for name in zero], doubts)
        differing = [each.blob.name for each in compared if each.wrong.any()]
        agree_at_one = bool(differing) and self._agree_at_one(differing, outputs)
        return Comparison(compared, notes, agree_at_one)

    def _gradients_for(self, top_diffs: ByName, inputs: list[FlatBlob]) -> list[Compared]:
        ours, theirs = self._layer.gradients(top_diffs), self._reference.gradients(top_diffs)
        size = max(map(largest, theirs.values()))
        compared = []
        for blob in inputs:
            a, b = ours[blob.name], theirs[blob.name]
            wrong = self._differ(a, b)
            if wrong.any() and largest(b) < FLOAT32.own_fault * size:
                # It may cancel to nothing but rounding, which another top diff rounds anew.
                again = self._reference.gradients(top_diffs, REROUNDING)[blob.name]
                wrong = self._differ(a, b, NOISE_MARGIN / 2 * largest(again - b))
            compared.append(self._with_factor(blob, a, b, wrong))
        return compared

    def _agree_at_one(self, names: list[str], outputs: list[FlatBlob]) -> bool:
        ones = {top.name: np.ones(top.count) for top in outputs}
        ours, theirs = self._layer.gradients(ones), self._reference.gradients(ones)
        return all(
            theirs[name].any() and not self._differ(ours[name], theirs[name]).any()
            for name in names
        )

    def _differ(self, ours: Array, theirs: Array, noise: Array | float = 0) -> Array:
        """Mark the elements that do not agree."""

        def beyond(precision: Precision) -> Array:
            return disagree(ours, theirs, self._allowed(theirs, precision) + noise)

        wrong = beyond(self._layer.function.precision)
        if wrong.any() and not beyond(FLOAT32).any() and self._sides_in_float32():
            return np.zeros_like(wrong)
        return wrong

    def _allowed(self, theirs: Array, precision: Precision) -> Array:
        relative, floor = precision.between_ports
        return np.asarray(max(relative, self._rtol) * np.abs(theirs) + floor * largest(theirs))

    def _sides_in_float32(self) -> list[str]:
        if self._in_float32 is None:
            sides = self._layer, self._reference
            self._in_float32 = [side.name for side in sides if side.rounds_to_float32()]
        return self._in_float32

    def _with_factor(self, blob: FlatBlob, ours: Array, theirs: Array, wrong: Array) -> Compared:
        """Look for one factor that is all the difference."""
        factor = None
        if wrong.any():
            k = int(np.argmax(np.abs(theirs)))
            ratio = ours[k] / theirs[k]
            if np.isfinite(ratio) and ratio and not self._differ(ours / ratio, theirs).any():
                factor = float(ratio)
        precision = FLOAT32 if self._in_float32 else self._layer.function.precision
        return Compared(blob, ours, theirs, wrong, factor, self._allowed(theirs, precision))


def _are_only_near(tops: list[Compared]) -> bool:
    """Decide whether tops agree, but less closely than float64's rounding would leave them."""
    if any(top.wrong.any() for top in tops):
        return False
    return any(largest(c.ours - c.theirs) > FLOAT64.agreement * largest(c.theirs) for c in tops)
