"""Judging inputs that tie, where no one derivative is the right one.

A gradient is acceptable there if it lies among the gradients that the layer has all around.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...support.streams import Stream, signed
from ..flat import Array, FlatBlob
from ..intervals import Intervals
from ..measure.differences import Differences
from ..measure.gradients import Gradients
from ..precision import FLOAT32
from ..run.function import gradient_of

_NUDGES = 48  # finds each of nine tied inputs as their median, all but 3 times in 1000
_JUMP = 2**-8  # of a gradient: a nudge changes no smooth one by that much
_TIE_SEARCHES = 5  # random nudges, of which each moves the gradient of most tied inputs
_FURTHER = 4  # times a nudge: beyond a tie, the gradient there is much the same
_NEGLIGIBLE = 2**-16  # of the largest term, in sums that may round to float32
_STEPS_IN_A_BREAK = 256  # so that no step reaches back to the tie
_CURVATURE = 64  # a smooth slope drifts by at most this many times the relative move
_ROUGHLY = 1 / 8  # a slope that is known no better says nothing of a tie
_CACHED = 2**20  # slopes of joint moves that are kept, for outputs that share a tie


@dataclass(frozen=True)
class BadTie:
    """Tied inputs whose gradients are each plausible, but wrong together."""

    blob: FlatBlob
    row: int
    columns: Array
    computed: float  # along the joint move
    estimated: float


class Ties:
    def __init__(self, differences: Differences, gradients: Gradients) -> None:
        self._differences, self._gradients = differences, gradients
        self._measured: dict[bytes, Intervals] = {}

    @cached_property
    def tied(self) -> Array:
        """The inputs whose gradient jumps when all inputs are nudged, and then stays."""
        function, x = self._gradients.exact, self._differences.x
        top_diff = signed(self._differences.rng(Stream.FINDING_TIES), function.outputs.size)
        here = gradient_of(function, top_diff)
        tied = np.zeros(len(here), bool)
        least = function.inputs.largest(here) * _NEGLIGIBLE + np.abs(here) * _JUMP
        for nudged in self._around(self._differences.precision.tie_nudge, _TIE_SEARCHES):
            near = gradient_of(function, top_diff, nudged)
            jump = np.abs(near - here)
            if (jump > least).any():  # a steep gradient goes on changing, and so does a noisy one
                further = gradient_of(function, top_diff, x + _FURTHER * (nudged - x))
                tied |= (jump > least) & (np.abs(further - near) < jump * _ROUGHLY**2)
        return tied

    def slope_occurs_nearby(
        self, direction: Array, rows: Array, values: Array, slack: Array, here: Intervals
    ) -> Array:
        """Decide whether each value lies among its output's slopes where the ties are broken.

        One-sided slopes do not bound a function that is neither convex nor concave: the median of
        three equal inputs does not move with any one of them, yet one must get the gradient.
        """
        differences = self._differences
        size = differences.precision.tie_break
        low, high = here.low, here.high
        inside = np.zeros(len(rows), bool)
        for x in self._around(size, _NUDGES):
            slopes = differences.along(
                direction, step=size / _STEPS_IN_A_BREAK, around=x, shrinks=2, rows=rows
            )
            sure = slopes.radius < np.maximum(np.abs(values), np.abs(slopes.middle)) * _ROUGHLY
            sure |= (slopes.middle == 0) & ~slopes.kink
            # The slope itself drifts over the distance of the nudge.
            drift = np.abs(slopes.middle) * min(size * _CURVATURE, _ROUGHLY)
            # A slope that is known from the tie itself is known better there.
            known = here.distance(slopes.middle) <= drift + slopes.radius
            low = np.fmin(low, np.where(sure & ~known, slopes.low - drift, np.nan))
            high = np.fmax(high, np.where(sure & ~known, slopes.high + drift, np.nan))
            inside = (low - slack <= values) & (values <= high + slack)
            if inside.all():
                break
        return inside

    def check_together(self, row: int, computed: Array, slopes: Intervals) -> BadTie | None:
        """Move the inputs on which one output has a kink, several at a time."""
        for columns, moves in self._joint_moves(computed, slopes):
            direction = np.zeros(len(computed))
            direction[columns] = moves * np.min(self._differences.scale[columns] / np.abs(moves))
            if tie := self.check_move(row, computed, columns, direction):
                return tie
        return None

    def check_move(
        self, row: int, computed: Array, columns: Array, direction: Array
    ) -> BadTie | None:
        """Hold one output's gradient against its slopes along a joint move of `columns`."""
        key = direction.tobytes()
        if key not in self._measured:
            if len(self._measured) * (len(direction) + len(self._differences.y)) > _CACHED:
                self._measured.clear()
            self._measured[key] = self._differences.along(direction)
        along = self._measured[key][[row]]
        terms = computed[columns] * direction[columns]
        value = terms.sum(keepdims=True)
        slack = max(self._gradients.rtol, _NEGLIGIBLE) * np.abs(terms).sum(keepdims=True)
        if along.distance(value)[0] <= slack[0]:
            return None
        if self.slope_occurs_nearby(direction, np.array([row]), value, slack, along)[0]:
            return None
        unit, nearest = np.abs(direction).max(), np.clip(value, along.low, along.high)
        columns = columns[terms != 0] if np.count_nonzero(terms) > 1 else columns
        blob, _ = self._differences.inputs.locate(columns[0])
        return BadTie(blob, row, columns, value[0] / unit, nearest[0] / unit)

    def _joint_moves(self, computed: Array, slopes: Intervals) -> Iterator[tuple[Array, Array]]:
        columns = np.flatnonzero(slopes.kink & np.isfinite(slopes.radius) & (slopes.radius > 0))
        columns = columns[
            slopes.radius[columns] > FLOAT32.floor * slopes.radius[columns].max(initial=0)
        ]
        for group in _equal_groups(
            columns, self._differences.x, self._differences.precision.first_step
        ):
            yield group, np.ones(len(group))
        # Ties between derived values, such as two distances. If each input claims the steeper of
        # its two slopes, or each the flatter, this is the move that asks most of them together.
        lean = (computed[columns] - slopes.middle[columns]) / slopes.radius[columns]
        columns, lean = columns[np.abs(lean) > 0.5], lean[np.abs(lean) > 0.5]
        if len(columns) > 1:
            yield columns, np.sign(lean) / slopes.radius[columns]

    def _around(self, size: float, random: int) -> Iterator[Array]:
        """Give inputs with their ties broken: in index order, against it, and at random."""
        differences = self._differences
        count = len(differences.x)
        ramp, rng = np.linspace(-1, 1, count), differences.rng(Stream.BREAKING_TIES)
        for k in range(2 + random):
            nudge = (ramp, -ramp)[k] if k < 2 else rng.uniform(-1, 1, count)
            yield differences.function.precision.rounded(
                differences.x + size * differences.scale * nudge
            )


def _equal_groups(columns: Array, x: Array, closeness: float) -> Iterator[Array]:
    """Group the inputs that are equal, and then those so close that steps cannot part them."""
    columns = columns[np.argsort(x[columns], kind="stable")]
    values = x[columns]
    gaps = np.diff(values)
    for group in np.split(columns, 1 + np.flatnonzero(gaps)):
        if len(group) > 1:
            yield group
    for group in np.split(columns, 1 + np.flatnonzero(gaps > closeness * np.abs(values[1:]))):
        if len(group) > 1 and x[group[0]] != x[group[-1]]:
            yield np.sort(group)
