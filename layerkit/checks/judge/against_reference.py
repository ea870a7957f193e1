"""Holding one function's tops and gradients against another's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...support.streams import Stream, signed
from ..flat import Array, FlatBlob, flatten, largest
from ..measure.differences import Differences
from ..measure.gradients import Gradients
from ..measure.noise import NOISE_MARGIN
from ..observation import Observation
from ..precision import FLOAT32, FLOAT64, REROUNDING, Precision
from ..run.function import Function, gradient_of

_OTHER_SIGN = -0.37  # so that a scalar top sees both signs, and two sizes


@dataclass
class Side:
    """One of the two. Its blobs go by the report's names."""

    name: str
    function: Function
    tops: Mapping[str, Array]  # also those that have no gradient
    inputs: Mapping[str, FlatBlob]
    outputs: Mapping[str, FlatBlob]
    activate: Callable[[], None]  # the two sides may be one object

    def gradients(self, top_diffs: Mapping[str, Array], factor: float = 1) -> dict[str, Array]:
        self.activate()
        parts = [top_diffs.get(name, np.zeros(top.count)) for name, top in self.outputs.items()]
        gradient = gradient_of(self.function, factor * flatten(parts)) / factor
        return {name: gradient[blob.span] for name, blob in self.inputs.items()}

    @cached_property
    def differences(self) -> Differences:
        self.activate()
        return Differences(self.function)

    def noise(self, top: str) -> Array | float:
        is_measurable = top in self.outputs and self.function.x.size
        return self.differences.noise.level[self.outputs[top].span] if is_measurable else 0

    def rounds_to_float32(self) -> bool:
        if not (self.function.x.size and self.function.y.size):
            return False
        if self.differences.precision is FLOAT32:
            return True
        return Gradients(self.differences, None, None).rounding.eps > self.function.precision.eps


@dataclass(frozen=True)
class Compared:
    """A top's values, or an input's gradient, on both sides."""

    blob: FlatBlob
    ours: Array
    theirs: Array
    wrong: Array
    factor: float | None  # ours over theirs, if that is all the difference


@dataclass
class Comparison:
    layer: Side
    reference: Side
    rtol: float | None
    compared: dict[str, Compared] = field(default_factory=dict)
    seen: list[Observation] = field(default_factory=list)
    doubts: list[Observation] = field(default_factory=list)
    agree_at_one: bool = False  # gradients that differ agree for a top diff of ones

    def run(self, tops: list[FlatBlob], inputs: list[FlatBlob], outputs: list[FlatBlob]) -> None:
        """Compare `tops`, and the gradients of `inputs` for random diffs of `outputs`."""
        for top in tops:
            ours, theirs = self.layer.tops[top.name], self.reference.tops[top.name]
            if ours.shape != theirs.shape and not ours.size == theirs.size == 1:
                shapes = {"ours": ours.shape, "theirs": theirs.shape}
                self.seen.append(Observation("shapes-differ", top.name, **shapes))
        if self.seen:
            return
        for top in tops:
            self._compare_top(top)
        if self.layer.function.precision is FLOAT64 and self._is_nearly_equal():
            _ = self._rounds  # which warns, if rounding to float32 is why
        if inputs and outputs and not self.doubts:
            self._compare_gradients(inputs, outputs)

    def _is_nearly_equal(self) -> bool:
        tops = self.compared.values()
        apart = (largest(c.ours - c.theirs) > FLOAT64.agreement * largest(c.theirs) for c in tops)
        return not any(top.wrong.any() for top in tops) and any(apart)

    def _compare_top(self, top: FlatBlob) -> None:
        ours, theirs = self.layer.tops[top.name].ravel(), self.reference.tops[top.name].ravel()
        wrong = self._differ(ours, theirs)
        if wrong.any():  # a top that cancels to little is mostly noise
            noise = self.layer.noise(top.name) + self.reference.noise(top.name)
            wrong = self._differ(ours, theirs, NOISE_MARGIN * noise)
        self._record(top, ours, theirs, wrong)
        if not (wrong.any() or np.isfinite(theirs).all()):
            self.doubts.append(Observation("not-finite-in-both", top.name))

    def _compare_gradients(self, inputs: list[FlatBlob], outputs: list[FlatBlob]) -> None:
        rng = Stream.COMPARISON.of(self.layer.function.seed)
        drawn = {top.name: signed(rng, top.count) for top in outputs}
        differing, silent = [], []
        for top_diffs in (drawn, {name: _OTHER_SIGN * v[::-1] for name, v in drawn.items()}):
            ours, theirs = self.layer.gradients(top_diffs), self.reference.gradients(top_diffs)
            size = max(map(largest, theirs.values()))
            for blob in (blob for blob in inputs if blob.name not in differing):
                a, b = ours[blob.name], theirs[blob.name]
                wrong = self._differ(a, b)
                if wrong.any() and largest(b) < FLOAT32.own_fault * size:
                    # It may cancel to nothing but rounding, which another top diff rounds anew.
                    again = self.reference.gradients(top_diffs, REROUNDING)[blob.name]
                    wrong = self._differ(a, b, NOISE_MARGIN / 2 * largest(again - b))
                self._record(blob, a, b, wrong)
                differing += [blob.name] * bool(wrong.any())
                silent += [blob.name] * (top_diffs is drawn and not (a.any() or b.any()))
        if differing:
            ones = {top.name: np.ones(top.count) for top in outputs}
            ours, theirs = self.layer.gradients(ones), self.reference.gradients(ones)
            self.agree_at_one = all(
                theirs[name].any() and not self._differ(ours[name], theirs[name]).any()
                for name in differing
            )
        self.seen += [Observation("zero-in-both", name) for name in silent]
        if len(silent) == len(inputs):
            self.doubts.append(Observation("all-zero-in-both"))

    def _differ(self, ours: Array, theirs: Array, slack: Array | float = 0) -> Array:
        def beyond(precision: Precision) -> Array:
            relative, floor = precision.between_ports
            allowed = max(relative, self.rtol or 0) * np.abs(theirs) + floor * largest(theirs)
            near = (np.abs(ours - theirs) <= allowed + slack) & np.isfinite(theirs)
            return np.asarray(~(near | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))))

        wrong = beyond(self.layer.function.precision)
        if wrong.any() and not (coarsely := beyond(FLOAT32)).any() and self._rounds:
            return coarsely
        return wrong

    @cached_property
    def _rounds(self) -> bool:
        names = [side.name for side in (self.layer, self.reference) if side.rounds_to_float32()]
        if names:
            self.seen.append(Observation("compared-in-float32", layers=names))
        return bool(names)

    def _record(self, blob: FlatBlob, ours: Array, theirs: Array, wrong: Array) -> None:
        factor = None
        if wrong.any():
            k = int(np.argmax(np.abs(theirs)))
            ratio = ours[k] / theirs[k]
            if np.isfinite(ratio) and ratio and not self._differ(ours / ratio, theirs).any():
                factor = float(ratio)
        self.compared[blob.name] = Compared(blob, ours, theirs, wrong, factor)
