"""From one sketch to a bound on every entry of its blobs, or to a fault."""

from dataclasses import replace

import numpy as np

from ..flat import Array, FlatBlob, largest, typical
from ..measure.dot_product import DotProductTest
from ..measure.stencil import Stencil
from ..observation import Observation
from ..run.function import gradient_of
from .bisect import locate, only
from .faults import Fault, NotAdditive
from .kinks import Surroundings
from .outcome import LEAST_RESOLUTION, Coverage, Outcome
from .sketch import Sketch, project

SHARP = 2**-14  # of a blob's largest entry: a finer bound is not worth more calls
_DIM = 2**-7  # a bound above this is worth more backward passes
_MOST_PARTS = 64  # which see 8 times as much as one
_OUTLIER = 16  # entries seen this much worse than usual are counted, and kept out of the bound


class Survey:
    """Each projection that agrees gives margins: for each output, the slope error that would show.

    The sketch's own hold for all inputs. Where kinks spoil them, the inputs are parted into the
    free and the held, and each part gets margins of its own.
    """

    def __init__(self, sketch: Sketch, outcome: Outcome) -> None:
        self._sketch, self._judge, self._outcome = sketch, sketch.judge, outcome
        self._slack = 1.0  # the most by which a projection's allowance exceeded its noise
        self.is_unlocated = False

        self._free = self._beside = self._sharp_margins(sketch.stencil, sketch.dense)
        self._held = np.zeros(self._judge.inputs.size, bool)
        if sketch.wrong_row is not None and not self._has_fault:
            top_diff = only(np.ones(len(self._free)), np.array([sketch.wrong_row]))
            gradient = gradient_of(sketch.stencil.function, top_diff)
            parts = sketch.direction, sketch.dense.slopes, top_diff, gradient, self._judge.floor
            self._margins(sketch.stencil, DotProductTest(*parts))
        # A tie can also pass for smooth, as the median of equal inputs does, and then disagree.
        dim = self._free > SHARP * max(map(sketch.unit, sketch.blobs))
        dim &= sketch.is_rough | self.is_unlocated
        if dim.any() and not self._has_fault:
            self._go_round_kinks(np.where(dim, sketch.wanted, np.inf))

    @property
    def _has_fault(self) -> bool:
        return any(map(self._outcome.is_faulty, self._sketch.blobs))

    @property
    def is_blind(self) -> bool:
        """Whether no step gave any slope at all."""
        return not (self.is_unlocated or min(self._free.min(), self._beside.min()) < np.inf)

    def coverage(self, blob: FlatBlob) -> Coverage:
        sketch, held = self._sketch, int(np.count_nonzero(self._held[blob.span]))
        parts = [(n, m) for n, m in ((blob.count - held, self._free), (held, self._beside)) if n]
        unit, usual = sketch.unit(blob), typical(max(parts, key=lambda part: part[0])[1])
        limit = min(max(_OUTLIER * usual, SHARP * unit), LEAST_RESOLUTION * unit)
        left_out = sum(n * int(np.count_nonzero(margins > limit)) for n, margins in parts)
        if self.is_unlocated or self._has_fault:
            return Coverage(np.inf, np.inf, np.inf, is_unlocated=not self._has_fault)
        if unit and 2 * left_out <= blob.count * len(self._free):
            worst = max(largest(margins[margins <= limit]) for _, margins in parts) / unit
            size = sketch.largest[blob.name]
            return Coverage(self._slack * worst, worst, worst, size, left_out, held)
        if sketch.dense.size <= sketch.dense.bar:
            return Coverage(is_invisible=True)
        return Coverage(np.inf, np.inf, np.inf, kinks=held)

    def _sharp_margins(self, stencil: Stencil, projection: DotProductTest) -> Array:
        """The noise of many outputs adds up. Where it would hide too much, test them in parts."""
        margins = self._margins(stencil, projection)
        unit = max(map(self._sketch.unit, self._sketch.blobs))
        shortfall = typical(margins) / (_DIM * unit) if unit and stencil.noise else 0
        parts = int(min(shortfall**2, _MOST_PARTS, len(margins) / _MOST_PARTS))
        for k in range(parts) if parts > 1 else ():
            if not (self._has_fault or self.is_unlocated):
                top_diff = only(projection.top_diff, rows := slice(k, None, parts))
                gradient = gradient_of(stencil.function, top_diff)
                part = replace(projection, top_diff=top_diff, gradient=gradient)
                margins[rows] = self._margins(stencil, part)[rows]
        return margins

    def _margins(self, stencil: Stencil, projection: DotProductTest) -> Array:
        """If the projection disagrees, look for the fault, and give margins that bound nothing."""
        rtol = self._judge.gradients.user_rtol
        if projection.excess(rtol) > 1:
            fault = self._locate(stencil, projection)
            if fault or not self._is_rounding(projection):
                self.is_unlocated = not fault
                return np.full(len(projection.top_diff), np.inf)
        if projection.bar:
            allowed = max(projection.error, projection.allowed(rtol))
            self._slack = max(self._slack, allowed / projection.bar)
        margins = np.full(len(projection.top_diff), np.inf)
        weights = np.abs(projection.top_diff)
        np.divide(2 * projection.bar, weights, out=margins, where=weights > 0)
        return margins

    def _locate(self, stencil: Stencil, projection: DotProductTest) -> Fault | None:
        is_beside = stencil.function is not self._sketch.stencil.function
        judge = self._judge.around(stencil.function) if is_beside else self._judge
        fault, error = locate(judge, stencil, projection), projection.error
        if isinstance(fault, NotAdditive) and self._judge.backward_explains(error, projection.size):
            return None
        if fault:
            self._outcome.add(fault)
            self._outcome.remarks += [Observation("found-beside", fault.blob.name)] * is_beside
        return fault

    def _is_rounding(self, projection: DotProductTest) -> bool:
        """Decide whether float32's constants, or backward's own noise, explain a disagreement."""
        if projection.excess(self._judge.gradients.rtol) <= 1:
            return True
        return self._judge.backward_explains(projection.error, projection.size)

    def _go_round_kinks(self, wanted: Array) -> None:
        judge, stencil, first = self._judge, self._sketch.stencil, self._free
        direction = np.abs(self._sketch.direction)  # so that equal inputs stay on one side

        def margins_of(stencil: Stencil, moving: Array) -> Array:
            slopes = stencil.search(move := direction * moving, wanted)
            return self._sharp_margins(stencil, project(judge, stencil, move, slopes))

        top_diff = judge.rng.uniform(1, 2, len(first))
        around = Surroundings(stencil, direction, top_diff)
        held, has_kinks = around.held, around.held.any()
        self.is_unlocated &= not has_kinks
        if not has_kinks:  # forward may jump where its gradient does not, as at a label
            held = direction != 0
        elif (direction * ~held).any():
            self._free = np.minimum(first, margins_of(stencil, ~held))
        # The worse side counts, unless it lies outside the domain.
        beside = np.full(len(first), np.nan)
        for side in around.beside(held):
            if not self._has_fault:
                margins = margins_of(side, held)
                np.fmax(beside, margins, out=beside, where=margins < np.inf)
        if has_kinks or (beside < first / _OUTLIER).any():
            self._held, self._beside = held, np.fmin(first, beside)
        if has_kinks and not self._has_fault:
            if fault := around.fault_at_the_kinks(judge):
                self._outcome.add(fault)
