"""Deciding whether entries of the Jacobian are wrong."""

from dataclasses import dataclass, replace

import numpy as np

from ..blob import Array
from .analytic import Analytic
from .ladder import Slopes
from .noise import EPS32, EPS64
from .numeric import Numeric
from .ports import Port, largest
from .ties import Ties


@dataclass
class Entries:
    """Part of one input blob's Jacobian, for a top diff of 1. Arrays are (rows, columns)."""

    port: Port
    rows: Array  # positions in the flat tops
    columns: Array  # positions in the flat inputs
    given: Array  # what backward gave
    computed: Array  # the same without float32's rounding
    slopes: Slopes
    tolerance: Array
    wrong: Array
    elsewhere: float = 0  # the largest gradient in the rest of the blob

    @property
    def estimated(self) -> Array:
        """The numeric derivative. On a kink, the acceptable value nearest to backward's."""
        nearest = np.clip(np.nan_to_num(self.computed), self.slopes.low, self.slopes.high)
        return np.where(self.slopes.kink, nearest, self.slopes.middle)


class Judge:
    def __init__(self, numeric: Numeric, analytic: Analytic) -> None:
        self.numeric, self.analytic = numeric, analytic
        self.inputs, self.outputs = numeric.harness.inputs, numeric.harness.outputs
        self.ties = Ties(numeric, analytic)
        self.backward_rounds = False  # to float32, in a float64 run

    def floor(self, size: float | Array) -> float | Array:
        """The absolute error that cancellation leaves in a gradient whose largest has `size`."""
        coarse = self.backward_rounds or (self.numeric.noise.eps == EPS32).any()
        return (32 * EPS32 if coarse else 8 * self.analytic.eps) * size

    def entries(
        self,
        port: Port,
        rows: Array,
        columns: Array,
        given: Array,
        computed: Array,
        slopes: Slopes,
        elsewhere: float = 0,
    ) -> Entries:
        """Hold entries against their slopes, and give those outside every fair second chance."""
        undecided = np.empty(0), np.empty(0)
        entries = Entries(port, rows, columns, given, computed, slopes, *undecided, elsewhere)
        self._compare(entries)
        if entries.wrong.any():
            self._allow_for_rounding_in_backward(entries)
            self._allow_for_wide_stairs(entries)
            self._allow_for_ties(entries)
        entries.wrong |= ~np.isfinite(computed)
        return entries

    def _compare(self, entries: Entries) -> None:
        size = np.abs(entries.computed)
        tolerance = self.analytic.rtol * size
        if self.analytic.user_rtol:
            tolerance = np.fmax(tolerance, self.analytic.user_rtol * np.abs(entries.estimated))
        for top in self.outputs:
            rows = slice(*np.searchsorted(entries.rows, [top.span.start, top.span.stop]))
            tolerance[rows] += self.floor(max(largest(size[rows]), entries.elsewhere))
        entries.tolerance = tolerance
        entries.wrong = entries.slopes.distance(entries.computed) > tolerance
        if entries.given is not entries.computed and entries.wrong.any():
            # The verdict is on float32, so a fault of the twin alone does not count.
            off = entries.slopes.distance(entries.given)
            entries.wrong &= off > np.maximum(
                tolerance, entries.slopes.distance(entries.computed) / 2
            )

    def _allow_for_rounding_in_backward(self, entries: Entries) -> None:
        errors = entries.slopes.distance(entries.computed)[entries.wrong]
        slight = (errors <= 32 * EPS32 * max(largest(entries.computed), entries.elsewhere)).any()
        if slight and self.analytic.eps == EPS64 and not self.backward_rounds:
            self.backward_rounds = self.analytic.rounds_to_float32
            self._compare(entries)

    def _allow_for_wide_stairs(self, entries: Entries) -> None:
        """Measure tiny errors again, as if every output were as noisy as its top's largest.

        A term such as log(1 + exp(-30)) rounds to stairs so wide that small steps, and the noise
        measurement too, stay on one of them and miss its slope.
        """
        numeric = self.numeric
        level = np.maximum(numeric.noise.level, numeric.noise.eps * self.outputs.largest(numeric.y))
        steps = numeric.scale[entries.columns] * numeric.step
        errors = np.abs(entries.computed - entries.slopes.middle)
        hidden = entries.wrong & (errors * steps < 16 * level[entries.rows, None])
        hidden &= (level > 4 * numeric.noise.level)[entries.rows, None]
        for k in np.flatnonzero(hidden.any(axis=0)):
            noise = replace(numeric.noise, level=level)
            again = numeric.columns(entries.columns[k : k + 1], np.zeros(1), noise)[0, entries.rows]
            computed = entries.computed[:, k]
            nearer = np.abs(computed - again.middle) < 0.75 * errors[:, k]
            inside = again.distance(computed) <= entries.tolerance[:, k]
            entries.wrong[:, k] &= ~(hidden[:, k] & nearer & inside)

    def _allow_for_ties(self, entries: Entries) -> None:
        suspects = np.flatnonzero(entries.wrong.any(axis=0))
        if not len(suspects):
            return
        for k in suspects[self.ties.tied[entries.columns[suspects]]]:
            direction = np.zeros(self.inputs.size)
            scale = direction[entries.columns[k]] = self.numeric.scale[entries.columns[k]]
            rows = np.flatnonzero(entries.wrong[:, k])
            values, slack = entries.computed[rows, k] * scale, entries.tolerance[rows, k] * scale
            here = entries.slopes[rows, k].times(scale)
            cleared = rows[
                self.ties.slope_occurs_nearby(direction, entries.rows[rows], values, slack, here)
            ]
            entries.wrong[cleared, k] = False
            entries.slopes.kink[cleared, k] = True
            entries.slopes.low[cleared, k] = entries.computed[cleared, k]
            entries.slopes.high[cleared, k] = entries.computed[cleared, k]
