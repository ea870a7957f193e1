"""Judging inputs that tie, where no one derivative is the right one.

A gradient is acceptable there if it lies among the gradients that the layer has all around.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..blob import Array
from .analytic import Analytic
from .ladder import Slopes
from .numeric import Numeric, signed

NEAR_TIE = 2**-12  # inputs this close, for their size, may be as good as equal
_NUDGES = 48  # finds each of nine tied inputs as their median, all but 3 times in 1000


@dataclass(frozen=True)
class BadTie:
    """Tied inputs whose gradients are each plausible, but wrong together."""

    row: int
    columns: Array
    computed: float  # along the joint move
    estimated: float


class Ties:
    def __init__(self, numeric: Numeric, analytic: Analytic) -> None:
        self._numeric, self._analytic = numeric, analytic
        self._measured: dict[bytes, Slopes] = {}

    @cached_property
    def tied(self) -> Array:
        """The inputs whose gradient jumps when all inputs are nudged."""
        harness = self._analytic.harness
        top_diff = signed(self._numeric.rng(3), harness.outputs.size)
        here = harness.gradient(top_diff)
        tied = np.zeros(len(here), bool)
        least = harness.inputs.largest(here) * 2**-16
        size = 2**-18 if self._analytic.own.eps > 1e-10 or self._coarse else 2**-36
        for x in self._around(size, 5):
            try:
                there = harness.gradient(top_diff, x)
            except Exception:
                continue  # outside the layer's domain
            tied |= np.abs(there - here) > least + np.abs(here) / 256
        return tied

    @property
    def _coarse(self) -> bool:
        return self._numeric.step > 2**-12

    def slope_occurs_nearby(
        self, direction: Array, rows: Array, values: Array, slack: Array, here: Slopes
    ) -> Array:
        """Whether each value lies among its output's slopes at points where the ties are broken.

        One-sided slopes do not bound a function that is neither convex nor concave: the median of
        three equal inputs does not move with any one of them, yet one must get the gradient.
        """
        numeric = self._numeric
        size = 2**-4 if self._coarse else 2**-22
        low, high = here.low, here.high
        inside = np.zeros(len(rows), bool)
        for x in self._around(size, _NUDGES):
            slopes = numeric.along(direction, step=size / 256, around=x, rungs_down=2, rows=rows)
            sure = slopes.bar < np.maximum(np.abs(values), np.abs(slopes.middle)) / 8
            sure |= (slopes.middle == 0) & ~slopes.kink
            # The slope itself drifts over the distance of the nudge.
            drift = np.abs(slopes.middle) * min(size * 64, 1 / 8)
            # A slope that is known from the tie itself is known better there.
            known = here.distance(slopes.middle) <= drift + slopes.bar
            low = np.fmin(low, np.where(sure & ~known, slopes.low - drift, np.nan))
            high = np.fmax(high, np.where(sure & ~known, slopes.high + drift, np.nan))
            inside = (low - slack <= values) & (values <= high + slack)
            if inside.all():
                break
        return inside

    def check_together(self, row: int, computed: Array, slopes: Slopes) -> BadTie | None:
        """Move the inputs on which one output has a kink, several at a time."""
        for columns, moves in self._joint_moves(computed, slopes):
            direction = np.zeros(len(computed))
            direction[columns] = moves * np.min(self._numeric.scale[columns] / np.abs(moves))
            key = direction.tobytes()
            if key not in self._measured:
                if len(self._measured) * len(self._numeric.y) > 2**20:
                    self._measured.clear()
                self._measured[key] = self._numeric.along(direction)
            along = self._measured[key][[row]]
            terms = computed[columns] * direction[columns]
            value = terms.sum(keepdims=True)
            slack = max(self._analytic.rtol, 2**-16) * np.abs(terms).sum(keepdims=True)
            if along.distance(value)[0] > slack[0]:
                if not self.slope_occurs_nearby(direction, np.array([row]), value, slack, along)[0]:
                    unit = np.abs(direction).max()
                    nearest = np.clip(value, along.low, along.high)
                    return BadTie(row, columns, value[0] / unit, nearest[0] / unit)
        return None

    def _joint_moves(self, computed: Array, slopes: Slopes) -> Iterator[tuple[Array, Array]]:
        columns = np.flatnonzero(slopes.kink & np.isfinite(slopes.bar) & (slopes.bar > 0))
        columns = columns[slopes.bar[columns] > 2**-20 * slopes.bar[columns].max(initial=0)]
        for group in _equal_groups(columns, self._numeric.x, self._numeric.step):
            yield group, np.ones(len(group))
        # Ties between derived values, such as two distances. If each input claims the steeper of
        # its two slopes, or each the flatter, this is the move that asks most of them together.
        lean = (computed[columns] - slopes.middle[columns]) / slopes.bar[columns]
        columns, lean = columns[np.abs(lean) > 0.5], lean[np.abs(lean) > 0.5]
        if len(columns) > 1:
            yield columns, np.sign(lean) / slopes.bar[columns]

    def _around(self, size: float, random: int) -> Iterator[Array]:
        """Inputs with their ties broken: in index order, against it, and at random."""
        numeric = self._numeric
        count = len(numeric.x)
        ramp, rng = np.linspace(-1, 1, count), numeric.rng(4)
        for k in range(2 + random):
            nudge = (ramp, -ramp)[k] if k < 2 else rng.uniform(-1, 1, count)
            yield numeric.harness.rounded(numeric.x + size * numeric.scale * nudge)


def _equal_groups(columns: Array, x: Array, closeness: float) -> Iterator[Array]:
    """Inputs that are equal, and then those that are so close that steps cannot part them."""
    columns = columns[np.argsort(x[columns], kind="stable")]
    values = x[columns]
    gaps = np.diff(values)
    for group in np.split(columns, 1 + np.flatnonzero(gaps)):
        if len(group) > 1:
            yield group
    for group in np.split(columns, 1 + np.flatnonzero(gaps > closeness * np.abs(values[1:]))):
        if len(group) > 1 and x[group[0]] != x[group[-1]]:
            yield np.sort(group)
