"""Projected mode's way round kinks, for outputs that no step along a sketch's move gets clear of.

The inputs whose gradient jumps within the move are held still while the others are tested. Then
they are tested just beyond the kink, on each side. At the given inputs their gradient must lie
between that of the two sides.
"""

from collections.abc import Iterator

import numpy as np

from ..flat import Array, FlatLayout
from ..measure.dot_product import DotProductTest
from ..measure.stencil import REACH, Estimate, Stencil
from ..run.function import OneHot, Shifted, gradient_of
from .bisect import confirm, one_output, only
from .entries import Judge
from .faults import Fault

_JUMP = 1 / 16  # of a gradient and its blob's mean: no short move changes a smooth one so much
_BEND = 256  # times the move's square: a smooth gradient bends less
_BEYOND = 2.25  # times the radius: a stencil that is centred there lies beyond every held kink
_SAME_VALUE = 4  # inputs that are within this many tie nudges count as equal
_FAR_OFF = 16  # times the gradient: that stands in for an infinite slope
_VISITS = 2  # single inputs; each costs as much as the rest of the check


class Surroundings:
    """The gradient at the given inputs, and a stencil's reach to either side of them."""

    def __init__(self, stencil: Stencil, direction: Array, top_diff: Array) -> None:
        function, move = stencil.function, REACH * stencil.step * direction
        self._stencil, self.function, self.move, self.top_diff = stencil, function, move, top_diff
        self._closeness = _SAME_VALUE * stencil.precision.tie_nudge
        self.here = gradient_of(function, top_diff)
        self.sides = [gradient_of(function, top_diff, function.x + s * move) for s in (1, -1)]
        self._size = _usual_size(self.here, function.inputs)
        steady = [np.abs(side - self.here) <= _JUMP * self._size for side in self.sides]
        # A smooth gradient changes by opposite amounts on the two sides, so small jumps show too.
        bend = np.abs(self.sides[0] + self.sides[1] - 2 * self.here)
        is_straight = bend <= _BEND * (REACH * stencil.step) ** 2 * self._size
        jumps = ~(steady[0] & steady[1] & is_straight) & (move != 0)
        # The middle one of three tied inputs may keep its gradient on both sides.
        self.held = jumps | (
            _is_among(function.x, function.x[jumps], self._closeness) & (move != 0)
        )

    def beside(self, held: Array) -> Iterator[Stencil]:
        """Give a stencil beyond the kinks of the `held` inputs, for each side in the domain."""
        for sign, side in zip((1, -1), self.sides, strict=True):
            x = self.function.x + sign * _BEYOND * self.move * held
            shifted = Shifted(self.function, self.function.precision.rounded(x))
            if not np.isfinite(shifted.y).all():
                side[:] = 0  # outside its domain, a function is as good as flat
            if np.isfinite(shifted.y).any():
                yield Stencil(shifted, self._stencil.noise)

    def fault_at_the_kinks(self, judge: Judge) -> Fault | None:
        """Visit the inputs, and the ties, whose gradient lies furthest outside both sides'.

        Call this after `beside`, which vouches for the two sides.
        """
        x = self.function.x
        columns = np.flatnonzero(self.held)
        columns = columns[np.argsort(x[columns], kind="stable")]
        closeness = self._closeness * np.abs(x[columns[1:]])
        starts = np.r_[0, 1 + np.flatnonzero(~(np.diff(x[columns]) <= closeness))]
        groups = np.searchsorted(starts, np.arange(len(columns)), "right") - 1
        here, slack = self.here[columns], REACH * self._stencil.step * self._size[columns]
        sides = np.nan_to_num([side[columns] for side in self.sides], posinf=0, neginf=0)

        # Any of several equal inputs may get the gradient, so each has the range of them all.
        low = np.minimum.reduceat(sides.min(axis=0), starts)[groups]
        high = np.maximum.reduceat(sides.max(axis=0), starts)[groups]
        outside = (np.maximum(low - here, here - high) - slack) / self._size[columns]
        for k in np.argsort(-outside)[:_VISITS]:
            if outside[k] > 0 and (fault := self._visit(judge, columns[[k]])):
                return fault
        sums = np.add.reduceat([here, *sides, slack], starts, axis=1)
        outside = np.maximum(sums[1:3].min(axis=0) - sums[0], sums[0] - sums[1:3].max(axis=0))
        outside = (outside / sums[3] - 1) * (np.bincount(groups) > 1)
        worst = int(np.argmax(np.nan_to_num(outside)))
        return self._visit(judge, columns[groups == worst]) if outside[worst] > 0 else None

    def _visit(self, judge: Judge, columns: Array) -> Fault | None:
        """Move these inputs together, and judge the output that disagrees most."""
        scale = judge.differences.scale[columns].min()
        direction = only(np.full(len(self.here), scale), columns)
        slopes = judge.differences.along(direction)
        # An infinite slope still says which way the gradient must point.
        far = _FAR_OFF * (np.abs(self.here[columns]).sum() * scale or 1)
        low, high = (
            np.nan_to_num(end, nan=np.nan, posinf=far, neginf=-far)
            for end in (slopes.low, slopes.high)
        )
        known = np.isfinite(high - low)
        hull = Estimate(np.where(known, low + high, 0) / 2, np.where(known, high - low, np.inf) / 2)
        top_diff = self.top_diff * known
        gradient = self.here if known.all() else gradient_of(self.function, top_diff)
        whole = DotProductTest(direction, hull, top_diff, gradient, judge.floor, is_additive=True)
        narrowed = one_output(self.function, whole) if known.any() else None
        if narrowed is None or narrowed.excess() <= 1:
            return None
        row = int(np.argmax(narrowed.top_diff != 0))
        if len(columns) == 1:
            return confirm(judge, row, int(columns[0]), whole)
        computed = judge.gradients.rows(OneHot(np.array([row]), 1))[1][0]
        return judge.ties.check_move(row, computed, columns, direction)


def _is_among(x: Array, values: Array, closeness: float) -> Array:
    values, room = np.sort(values), closeness * np.abs(x)
    return np.asarray(values.searchsorted(x - room) < values.searchsorted(x + room, "right"))


def _usual_size(gradient: Array, inputs: FlatLayout) -> Array:
    size: Array = np.abs(np.nan_to_num(gradient, posinf=0, neginf=0))
    for blob in (blob for blob in inputs if blob.count):
        size[blob.span] += size[blob.span].mean() or np.finfo(float).tiny
    return size
