"""One-sided slopes with error bars, from a search among steps that are a factor of 4 apart."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..flat import Array
from ..intervals import Intervals
from ..precision import FLOAT64
from .noise import Noise

# From the numbers of some lines and a step for each, to the steps as stored and rows of outputs.
Sampler = Callable[[Array, Array], tuple[Array, Array]]
_Sample = tuple[Array, Array]

_NOISE_GAIN = 11  # about six standard deviations of an extrapolated slope, in noise / step
_LOPSIDED = 64  # sides whose bars differ by more have not seen the same smooth function
_CONVERGING = 0.9  # a drift that shrinks more slowly than by this factor bounds nothing


class _Walk(NamedTuple):
    """One side of some lines. The search improves `slope` and `bar` in place."""

    lines: Array
    steps: Array
    samples: list[_Sample]
    origin: Array | None
    slope: Array
    bar: Array


@dataclass(frozen=True)
class StepSearch:
    """Measures each output's slope along several lines at once. Arrays are (lines, outputs)."""

    sample: Sampler
    origin: Array
    noise: Noise
    start: Array  # for each line: the step to try first, and the least and greatest allowed
    smallest: Array
    largest: Array
    wanted: Array  # an error bar so small that a larger step is not worth its calls

    def measure(self) -> Intervals:
        (right, right_bar, right_ends), (left, left_bar, left_ends) = self._side(1), self._side(-1)
        low, high = np.fmin(right_ends[0], left_ends[0]), np.fmax(right_ends[1], left_ends[1])
        # A kink nearby shows as one side that is far less sure than the other.
        kink = ~(high - low <= _LOPSIDED * np.fmin(right_bar, left_bar)) | np.isinf(high - low)
        kink |= np.abs(right - left) > right_bar + left_bar
        slopes = Intervals(low, high, kink)
        if self.noise.precision is not FLOAT64:
            self._narrow(slopes)
        return slopes

    def _narrow(self, slopes: Intervals) -> None:
        """Use both sides at once. That bears longer steps, as coarse noise calls for."""
        rising = ~slopes.kink & (slopes.radius > self.wanted)
        # Shorter steps than these could not do better, for their noise alone.
        least = np.where(rising, _NOISE_GAIN * self.noise.level / slopes.radius, 0).max(axis=1)
        steps = 2.0 ** np.ceil(np.log2(np.maximum(1.5 * least, self.smallest)))
        lines = np.arange(len(steps))
        samples: list[_Sample] = []
        while True:
            go = rising[lines].any(axis=1)
            go &= steps[lines] * 4 <= self.largest[lines]
            if not go.any():
                return
            lines, samples = lines[go], [(right[go], left[go]) for right, left in samples[1:]]
            for power in range(len(samples), 3):
                right, left = (self.sample(lines, s * 2**power * steps[lines]) for s in (1, -1))
                samples.append(
                    ((right[1] - self.origin) / right[0], (left[1] - self.origin) / left[0])
                )
            slope, bar = _central(samples)
            bar += _NOISE_GAIN * (
                self.noise.level / steps[lines, None] + self.noise.eps * np.abs(slope)
            )
            old = slopes[lines]
            rising[lines] = better = rising[lines] & (bar < old.radius) & (old.distance(slope) == 0)
            slopes.low[lines] = np.where(better, slope - bar, old.low)
            slopes.high[lines] = np.where(better, slope + bar, old.high)
            rising[lines] &= bar > self.wanted[lines]
            steps *= 2

    def _side(self, sign: int) -> tuple[Array, Array, tuple[Array, Array]]:
        """Give one side's slopes, their bars, and the low and high ends of their intervals."""
        lines = np.arange(len(self.start))
        slope, bar, _ = self._walk(lines, sign, self.origin)
        lines, grows = lines[np.isinf(bar).any(axis=1)], np.zeros(bar.shape, bool)
        if len(lines):
            # Right at a jump the slope never settles, but it does if the origin is left out.
            beside, beside_bar, beside_grows = self._walk(lines, sign, None)
            jumps = np.isinf(bar[lines])
            slope[lines] = np.where(jumps, beside, slope[lines])
            bar[lines] = np.where(jumps, beside_bar, bar[lines])
            grows[lines] = jumps & beside_grows
        # A slope that grows without end, as a root's does at 0, still has its sign.
        low, high = slope - bar, slope + bar
        low[grows & (slope > 0)] = high[grows & (slope < 0)] = 0
        return slope, bar, (low, high)

    def _walk(self, lines: Array, sign: int, origin: Array | None) -> tuple[Array, Array, Array]:
        steps = sign * self.start[lines]
        powers = range(3 if origin is None else 2, -1, -1)
        samples = [self.sample(lines, steps * 4**power) for power in powers]
        slope, drift, rounding = self._estimate(samples, origin)
        walk = _Walk(lines, steps, samples, origin, slope, drift / 2 + rounding)
        settled = drift <= rounding
        self._climb(walk, settled.copy())
        grows = self._descend(walk, ~settled, drift)
        return walk.slope, walk.bar, grows

    def _descend(self, walk: _Walk, pending: Array, last_drift: Array) -> Array:
        """Shrink the step until neighbouring estimates differ by no more than the noise.

        Marks the slopes that instead grew at every step.
        """
        lines, steps, samples, origin, slope, bar = walk
        bar[pending & np.isfinite(bar)] = np.inf
        rows, grows = np.arange(len(lines)), pending.copy()
        while True:
            steps = steps / 4
            go = pending[rows].any(axis=1)
            go &= np.abs(steps) >= self.smallest[lines[rows]]
            if not go.any():
                return np.asarray(grows & pending)
            rows, steps, last_drift = rows[go], steps[go], last_drift[go]
            samples = [*((h[go], y[go]) for h, y in samples[1:]), self.sample(lines[rows], steps)]
            new, drift, rounding = self._estimate(samples, origin)
            settled, shrink = drift <= rounding, drift / last_drift
            # Unsettled, the rest of the way is a geometric series at best.
            rest = np.where(shrink < _CONVERGING, 2 * drift / (1 - shrink), drift + np.inf)
            new_bar = np.where(settled, drift / 2, rest) + rounding
            grows[rows] &= new / slope[rows] > 1
            slope[rows] = np.where(pending[rows], new, slope[rows])
            bar[rows] = np.where(pending[rows], new_bar, bar[rows])
            pending[rows] &= ~settled
            last_drift = drift

    def _climb(self, walk: _Walk, rising: Array) -> None:
        """Grow the step while that narrows the bar, and agrees with the smaller steps."""
        lines, steps, samples, origin, slope, bar = walk
        rows, steps = np.arange(len(lines)), steps * 4 ** (len(samples) - 1)
        while True:
            steps = steps * 4
            rising[rows] &= bar[rows] > self.wanted[lines[rows]]
            go = rising[rows].any(axis=1)
            go &= np.abs(steps) <= self.largest[lines[rows]]
            if not go.any():
                return
            rows, steps = rows[go], steps[go]
            samples = [self.sample(lines[rows], steps), *((h[go], y[go]) for h, y in samples[:-1])]
            new, drift, rounding = self._estimate(samples, origin)
            new_bar = drift / 2 + rounding
            agrees = np.abs(new - slope[rows]) <= new_bar + bar[rows]
            better = rising[rows] & agrees & (new_bar < bar[rows])
            slope[rows] = np.where(better, new, slope[rows])
            bar[rows] = np.where(better, new_bar, bar[rows])
            rising[rows] = better & (drift <= rounding)

    def _estimate(self, samples: list[_Sample], origin: Array | None) -> tuple[Array, Array, Array]:
        """Extrapolate to step 0. Gives the slope, its drift from longer steps, and its rounding."""
        if origin is None:
            secants = [(g + h, (u - v) / (g - h)) for (g, u), (h, v) in pairwise(samples)]
        else:
            secants = [(h, (y - origin) / h) for h, y in samples]
        coarse, fine = (t + (t - s) * (h / (g - h)) for (g, s), (h, t) in pairwise(secants))
        step, outputs = samples[-1]
        noise = np.maximum(self.noise.level, self.noise.eps / 2 * np.abs(outputs))
        rounding = _NOISE_GAIN * (noise / np.abs(step) + self.noise.eps * np.abs(fine))
        unusable = 0 * (coarse + fine)  # NaN where a step overflowed or left the domain
        return fine + unusable, np.abs(fine - coarse) + unusable, rounding


def _central(secants: list[_Sample]) -> tuple[Array, Array]:
    """Estimate the slope and its error from both sides' secants over steps of h, 2h and 4h.

    The error includes the gap between the sides at step 0, so it covers a kink that noise hid.
    """
    means = [(right + left) / 2 for right, left in secants]
    gaps = [(right - left) / 2 for right, left in secants]
    fine, coarse = ((4 * short - long) / 3 for short, long in pairwise(means))
    return fine, np.abs(fine - coarse) + np.abs(2 * gaps[0] - gaps[1])
