"""Projected mode's way round kinks, for outputs that meet one at every step along u.

Idea. Backward is called at five even points across the stencil, from x - p to x + p. Here p = H u,
with H three steps, and bound.py takes u >= 0. A jump in a gradient leaves a third difference of its
own size, and a smooth gradient hardly any, however steep. An input whose gradient jumps is near a
kink, and equal inputs at a kink, as in a maximum, are a tie.

bound.py freezes the inputs near a kink while it tests the others at x. Then it tests them at
points shifted beyond the kink, on each side, where the function is smooth again.

That vouches for backward on both sides. At x itself, a frozen input's gradient must lie between the
two, and so must the sum over a group of equal inputs. Those that lie furthest outside are judged by
the step search, as in exhaustive mode.

Backward only chooses what is tested where. If it hides a kink, the bounds of those rows stay loose.
The thresholds are heuristics, and only two inputs and one tie are judged at x.
"""

from collections.abc import Iterator

import numpy as np

from ..flat import Array, FlatLayout
from ..measure.dot_product import DotProductTest
from ..measure.stencil import HALF_WIDTH, Estimate, Stencil
from ..run.function import OneHot, Shifted, gradient_of
from .bisect import confirm_entry, first_nonzero, narrow_to_one_output, only
from .entries import Judge
from .faults import Fault

# Relative to a gradient's size and range, a smooth one has no larger third difference than:
_JUMP = 1 / 16  # this,
_CURVATURE = 256  # nor this times H^2, with H the stencil's half width
_BEYOND = 2.25  # times p: a stencil that is centred there is clear of every kink within x +- p
_SAME_VALUE = 4  # inputs that are within this many tie nudges count as equal
_STEEP = 16  # times the gradient: that stands in for an infinite derivative
_INPUTS_JUDGED = 2  # each costs as much as the rest of the check


class KinkProbe:
    """Backward's gradient for one top diff, at x and at both ends of a stencil along `direction`.

    Attributes:
        near_kink: marks the perturbed inputs whose gradient jumps there, and those equal to one.
    """

    def __init__(self, stencil: Stencil, direction: Array, top_diff: Array) -> None:
        function = self._function = stencil.function
        self._stencil, self._top_diff = stencil, top_diff
        self._half_width = HALF_WIDTH * stencil.step
        self._perturbation = self._half_width * direction  # p
        self._closeness = _SAME_VALUE * stencil.precision.tie_nudge
        self._here = gradient_of(function, top_diff)
        self._sides = [
            gradient_of(function, top_diff, function.x + sign * self._perturbation)
            for sign in (1, -1)
        ]
        self._size = _gradient_sizes(self._here, function.inputs)
        self.near_kink = self._find_kinks()

    def _find_kinks(self) -> Array:
        x, half = self._function.x, self._perturbation / 2
        inner = [gradient_of(self._function, self._top_diff, x + step) for step in (-half, half)]
        columns = np.flatnonzero(half)
        right, left = self._sides
        line = [each[columns] for each in (left, inner[0], self._here, inner[1], right)]
        third = np.abs(np.diff(line, n=3, axis=0)).max(axis=0)
        share = min(_JUMP, _CURVATURE * self._half_width**2)
        size = self._size[columns] + np.abs(line[-1] - line[0])
        jumps = ~((third <= share * size) & (third < np.inf))
        # The middle one of three tied inputs may keep its gradient on both sides.
        others = columns[~jumps]
        near_kink = np.zeros(len(x), bool)
        near_kink[columns[jumps]] = True
        near_kink[others] = _is_among(x[others], x[columns[jumps]], self._closeness)
        return near_kink

    def stencils_beyond(self, frozen: Array) -> Iterator[Stencil]:
        """Give a stencil beyond the kinks of the `frozen` inputs, for each side in the domain.

        The gradient of a side that leaves the domain is set to 0, as if the function were flat.
        """
        for sign, side in zip((1, -1), self._sides, strict=True):
            x = self._function.x + sign * _BEYOND * np.where(frozen, self._perturbation, 0)
            shifted = Shifted(self._function, self._function.precision.rounded(x))
            if not np.isfinite(shifted.y).all():
                side[:] = 0
            if np.isfinite(shifted.y).any():
                yield Stencil(shifted, self._stencil.noise)

    def fault_at_the_kinks(self, judge: Judge, negligible: float = 0) -> Fault | None:
        """Judge the inputs, and the tie, whose gradient at x lies furthest outside both sides'.

        Call this once the tests on `stencils_beyond` have vouched for the two sides. An error in
        an entry is not looked for once it is known to be `negligible`.
        """
        for columns in self._suspects():
            if fault := self._judge_together(judge, columns, negligible):
                return fault
        return None

    def _suspects(self) -> Iterator[Array]:
        """Give the worst single inputs, and then the worst group of equal ones."""
        columns, starts, group_of = _group_equal(self._function.x, self.near_kink, self._closeness)
        here, size = self._here[columns], self._size[columns]
        sides = np.nan_to_num([side[columns] for side in self._sides], posinf=0, neginf=0)
        drift = self._half_width * size  # what a smooth gradient may change by, from x to a side

        # Any of several equal inputs may get the gradient, so each has the range of them all.
        low = np.minimum.reduceat(sides.min(axis=0), starts)[group_of]
        high = np.maximum.reduceat(sides.max(axis=0), starts)[group_of]
        excess = (np.maximum(low - here, here - high) - drift) / size
        for k in np.argsort(-excess)[:_INPUTS_JUDGED]:
            if excess[k] > 0:
                yield columns[[k]]

        # From here on, these are the sums over each group.
        here, right, left, drift = np.add.reduceat([here, *sides, drift], starts, axis=1)
        outside = np.maximum(np.minimum(right, left) - here, here - np.maximum(right, left))
        excess = np.where(np.bincount(group_of) > 1, outside / drift - 1, 0)
        worst = int(np.argmax(np.nan_to_num(excess)))
        if excess[worst] > 0:
            yield columns[group_of == worst]

    def _judge_together(self, judge: Judge, columns: Array, negligible: float) -> Fault | None:
        """Perturb these inputs together, and judge the output that disagrees most."""
        scale = judge.differences.scale[columns].min()
        direction = only(np.full(len(self._here), scale), columns)
        steep = _STEEP * (np.abs(self._here[columns]).sum() * scale or 1)
        test = self._test_on_kink(judge, direction, steep)
        if test is None or (test.excess() <= 1 and 2 * test.error_bound <= negligible * scale):
            return None
        narrowed = narrow_to_one_output(self._function, test)
        if narrowed is None or narrowed.excess() <= 1:
            return None
        row = first_nonzero(narrowed.top_diff)
        if len(columns) == 1:
            return confirm_entry(judge, row, int(columns[0]), test)
        computed = judge.gradients.rows(OneHot(np.array([row]), 1)).computed[0]
        return judge.ties.check_along(row, computed, columns, direction)

    def _test_on_kink(self, judge: Judge, direction: Array, steep: float) -> DotProductTest | None:
        """Make a test whose J u spans both one-sided derivatives. None if no output has any.

        An infinite derivative becomes +-`steep`, since it still says which way the gradient points.
        """
        intervals = judge.differences.along(direction)
        low, high = (
            np.nan_to_num(end, nan=np.nan, posinf=steep, neginf=-steep)
            for end in (intervals.low, intervals.high)
        )
        known = np.isfinite(high - low)
        jvp = Estimate(np.where(known, low + high, 0) / 2, np.where(known, high - low, np.inf) / 2)
        top_diff = self._top_diff * known
        gradient = self._here if known.all() else gradient_of(self._function, top_diff)
        if not known.any():
            return None
        return DotProductTest(direction, jvp, top_diff, gradient, judge.floor, worst_case=True)


def _group_equal(x: Array, marked: Array, closeness: float) -> tuple[Array, Array, Array]:
    """Sort the `marked` inputs by value, and group neighbours within a relative `closeness`.

    Gives their positions in that order, where each group starts among them, and each one's group.
    """
    columns = np.flatnonzero(marked)
    columns = columns[np.argsort(x[columns], kind="stable")]
    is_apart = ~(np.diff(x[columns]) <= closeness * np.abs(x[columns[1:]]))
    return columns, np.r_[0, 1 + np.flatnonzero(is_apart)], np.r_[0, np.cumsum(is_apart)]


def _is_among(x: Array, values: Array, closeness: float) -> Array:
    """Mark the elements of x that are within a relative `closeness` of one of the values."""
    values, room = np.sort(values), closeness * np.abs(x)
    return np.asarray(values.searchsorted(x - room) < values.searchsorted(x + room, "right"))


def _gradient_sizes(gradient: Array, inputs: FlatLayout) -> Array:
    """Give each element's magnitude plus the mean of its blob, so that no size is zero."""
    size: Array = np.abs(np.nan_to_num(gradient, posinf=0, neginf=0))
    for blob in inputs:
        if blob.count:
            size[blob.span] += size[blob.span].mean() or np.finfo(float).tiny
    return size
