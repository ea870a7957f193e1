"""Derivatives as intervals, from one-sided differences and a search for the step.

Formula. On one side of x, the secant S(h) = (f(x + h) - f(x)) / h has an error of O(h). One round
of Richardson extrapolation removes that, and two such estimates show what is left:

    D(h)     = S(h) + (S(h) - S(4h)) / 3                     (truncation error O(h^2))
    drift    = |D(h) - D(4h)|                                (about 15 times that error)
    rounding = 11 (s / h + eps |D(h)|)                       (s is the output's noise level)

A step has settled when drift <= rounding, and the error bound is then drift / 2 + rounding.

Search. If the first step has not settled, divide it by 4 until it does, which also gets it clear of
a kink nearby. If it has, multiply it by 4 while that tightens the bound and the estimates agree. As
in Ridders' method, the estimates themselves say when to stop.

Invariants. The result spans the intervals of both sides, so at a kink it holds every value between
the two one-sided derivatives. A step that overflows or leaves the domain gives NaN, and the search
goes on with a shorter one. A side that never gives a number is left out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..flat import Array
from ..intervals import Intervals
from ..precision import FLOAT64
from .noise import Noise

STEP_RATIO = 4
_NOISE_GAIN = 11  # six standard deviations of D(h), which has 1.83 s / h
_LOPSIDED = 64  # an interval this much wider than its better side's bound has a kink nearby
_CONVERGING = 0.9  # a drift that shrinks more slowly than by this factor bounds nothing
_HEADROOM = 1.5  # two-sided steps begin this far above where noise alone would equal the bound

_Sample = tuple[Array, Array]  # the steps as they were really stored, and the outputs there
Sampler = Callable[[Array, Array], _Sample]  # takes the numbers of some lines, and a step for each


class _Side(NamedTuple):
    """One-sided derivatives, their error bounds, and the ends of their intervals."""

    derivative: Array
    bound: Array
    low: Array
    high: Array


class _Walk(NamedTuple):
    """The start of a search on one side. It improves `derivative` and `bound` in place."""

    lines: Array
    steps: Array  # the shortest of each line's samples, with the side's sign
    samples: list[_Sample]  # from the longest step to the shortest
    origin: Array | None  # f(x), or None to leave it out
    derivative: Array
    bound: Array


@dataclass(frozen=True)
class StepSearch:
    """Differentiates every output along several lines through x. Arrays are (lines, outputs).

    One call gives all outputs of a line, so they share its steps. Each keeps the estimate that is
    best for it, and a line is dropped once none of its outputs needs another step.
    """

    sample: Sampler
    origin: Array  # f(x)
    noise: Noise
    start: Array  # for each line: the step to try first, and the least and greatest allowed
    smallest: Array
    largest: Array
    wanted: Array  # an error bound so tight that a longer step is not worth its calls

    def measure(self) -> Intervals:
        """Search on both sides, and join their intervals."""
        right, left = self._one_side(1), self._one_side(-1)
        low, high = np.fmin(right.low, left.low), np.fmax(right.high, left.high)
        kink = np.abs(right.derivative - left.derivative) > right.bound + left.bound
        kink |= ~(high - low <= _LOPSIDED * np.fmin(right.bound, left.bound))
        kink |= np.isinf(high - low)
        intervals = Intervals(low, high, kink)
        if self.noise.precision is not FLOAT64:
            self._tighten_with_both_sides(intervals)
        return intervals

    def _one_side(self, sign: int) -> _Side:
        lines = np.arange(len(self.start))
        derivative, bound, _ = self._walk(lines, sign, self.origin)
        diverges = np.zeros(bound.shape, bool)
        # At a jump the secants from f(x) never settle, but those between the samples do.
        lines = lines[np.isinf(bound).any(axis=1)]
        if len(lines):
            beside, beside_bound, beside_diverges = self._walk(lines, sign, None)
            unsettled = np.isinf(bound[lines])
            derivative[lines] = np.where(unsettled, beside, derivative[lines])
            bound[lines] = np.where(unsettled, beside_bound, bound[lines])
            diverges[lines] = unsettled & beside_diverges
        # A derivative that grows without end, as that of sqrt at 0, still has a known sign.
        low, high = derivative - bound, derivative + bound
        low[diverges & (derivative > 0)] = 0
        high[diverges & (derivative < 0)] = 0
        return _Side(derivative, bound, low, high)

    def _walk(self, lines: Array, sign: int, origin: Array | None) -> tuple[Array, Array, Array]:
        """Search from the first step. Gives derivatives, their bounds, and which ones diverge."""
        steps = sign * self.start[lines]
        count = 4 if origin is None else 3  # for three secants
        samples = [self.sample(lines, steps * STEP_RATIO**k) for k in reversed(range(count))]
        derivative, drift, rounding = self._extrapolate(samples, origin)
        walk = _Walk(lines, steps, samples, origin, derivative, drift / 2 + rounding)
        settled = drift <= rounding
        self._lengthen(walk, settled.copy())
        diverges = self._shorten(walk, ~settled, drift)
        return walk.derivative, walk.bound, diverges

    def _shorten(self, walk: _Walk, pending: Array, last_drift: Array) -> Array:
        """Shorten the step until the `pending` estimates settle, or it reaches the smallest.

        Marks those that never settled, and grew in size at every step.
        """
        lines, steps, samples, origin, derivative, bound = walk
        bound[pending & np.isfinite(bound)] = np.inf
        active, grows = np.arange(len(lines)), pending.copy()
        while True:
            steps = steps / STEP_RATIO
            keep = pending[active].any(axis=1) & (np.abs(steps) >= self.smallest[lines[active]])
            if not keep.any():
                return np.asarray(grows & pending)
            active, steps, last_drift = active[keep], steps[keep], last_drift[keep]
            samples = [*_select(samples[1:], keep), self.sample(lines[active], steps)]
            new, drift, rounding = self._extrapolate(samples, origin)
            settled = drift <= rounding
            new_bound = np.where(settled, drift / 2, _drift_to_come(drift, last_drift)) + rounding
            grows[active] &= new / derivative[active] > 1
            derivative[active] = np.where(pending[active], new, derivative[active])
            bound[active] = np.where(pending[active], new_bound, bound[active])
            pending[active] &= ~settled
            last_drift = drift

    def _lengthen(self, walk: _Walk, pending: Array) -> None:
        """Lengthen the step while that tightens the `pending` bounds, and the estimates agree."""
        lines, steps, samples, origin, derivative, bound = walk
        active, steps = np.arange(len(lines)), steps * STEP_RATIO ** (len(samples) - 1)
        while True:
            steps = steps * STEP_RATIO
            pending[active] &= bound[active] > self.wanted[lines[active]]
            keep = pending[active].any(axis=1) & (np.abs(steps) <= self.largest[lines[active]])
            if not keep.any():
                return
            active, steps = active[keep], steps[keep]
            samples = [self.sample(lines[active], steps), *_select(samples[:-1], keep)]
            new, drift, rounding = self._extrapolate(samples, origin)
            new_bound = drift / 2 + rounding
            agrees = np.abs(new - derivative[active]) <= new_bound + bound[active]
            better = pending[active] & agrees & (new_bound < bound[active])
            derivative[active] = np.where(better, new, derivative[active])
            bound[active] = np.where(better, new_bound, bound[active])
            pending[active] = better & (drift <= rounding)

    def _extrapolate(
        self, samples: list[_Sample], origin: Array | None
    ) -> tuple[Array, Array, Array]:
        """Give the formula's D(h), drift and rounding, for the shortest of the samples' steps.

        The steps are used as they were stored, so their ratio is only near 4.
        """
        if origin is None:  # a secant from h to g has the leading error of one from 0 to g + h
            secants = [(g + h, (far - near) / (g - h)) for (g, far), (h, near) in pairwise(samples)]
        else:
            secants = [(h, (y - origin) / h) for h, y in samples]
        coarse, fine = (
            short + (short - long) * (h / (g - h)) for (g, long), (h, short) in pairwise(secants)
        )
        step, outputs = samples[-1]
        noise = np.maximum(self.noise.level, self.noise.eps / 2 * np.abs(outputs))
        rounding = _NOISE_GAIN * (noise / np.abs(step) + self.noise.eps * np.abs(fine))
        unusable = 0 * (coarse + fine)  # NaN where a step overflowed or left the domain, or else 0
        return fine + unusable, np.abs(fine - coarse) + unusable, rounding

    def _tighten_with_both_sides(self, intervals: Intervals) -> None:
        """Tighten smooth intervals in place, by central differences with steps that double.

        Their higher order bears the longer steps that coarse noise calls for. A new interval is
        taken only while it is narrower than the last, and its middle lies inside that.
        """
        pending = ~intervals.kink & (intervals.radius > self.wanted)
        break_even = np.where(pending, _NOISE_GAIN * self.noise.level / intervals.radius, 0)
        least = np.maximum(_HEADROOM * break_even.max(axis=1), self.smallest)
        steps = 2.0 ** np.ceil(np.log2(least))
        lines = np.arange(len(steps))
        secants: list[tuple[Array, Array]] = []  # right and left, over h, 2h and 4h
        while True:
            keep = pending[lines].any(axis=1) & (4 * steps[lines] <= self.largest[lines])
            if not keep.any():
                return
            lines, secants = lines[keep], _select(secants[1:], keep)
            for k in range(len(secants), 3):
                step = 2**k * steps[lines]
                secants.append((self._secant(lines, step), self._secant(lines, -step)))
            new, bound = _extrapolate_central(secants)
            noise = self.noise.level / steps[lines, None] + self.noise.eps * np.abs(new)
            bound += _NOISE_GAIN * noise
            old = intervals[lines]
            better = pending[lines] & (bound < old.radius) & (old.distance(new) == 0)
            intervals.low[lines] = np.where(better, new - bound, old.low)
            intervals.high[lines] = np.where(better, new + bound, old.high)
            pending[lines] = better & (bound > self.wanted[lines])
            steps *= 2

    def _secant(self, lines: Array, steps: Array) -> Array:
        stored_steps, outputs = self.sample(lines, steps)
        return np.asarray((outputs - self.origin) / stored_steps)


def _select(pairs: list[tuple[Array, Array]], keep: Array) -> list[tuple[Array, Array]]:
    """Keep some lines in each pair of arrays."""
    return [(first[keep], second[keep]) for first, second in pairs]


def _drift_to_come(drift: Array, last_drift: Array) -> Array:
    """Bound an unsettled estimate's error by twice the geometric series that its drifts begin.

    The bound is infinite if they hardly shrink, and NaN if the drift is.
    """
    ratio = drift / last_drift
    return np.where(ratio < _CONVERGING, 2 * drift / (1 - ratio), drift + np.inf)


def _extrapolate_central(secants: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Give the fourth-order derivative and its truncation error, from secants over h, 2h and 4h.

    The error includes half the gap between the two sides, extrapolated to step 0. So it covers a
    kink that noise hid from the one-sided search.
    """
    central = [(right + left) / 2 for right, left in secants]
    gaps = [(right - left) / 2 for right, left in secants]
    fine, coarse = ((4 * short - long) / 3 for short, long in pairwise(central))
    return fine, np.abs(fine - coarse) + np.abs(2 * gaps[0] - gaps[1])
