"""Every output's slope along one direction, from six calls, with an error bar of its own."""

from typing import NamedTuple

import numpy as np

from ..flat import ENTRIES_AT_ONCE, Array
from ..run.function import Function
from .noise import Noise

# In steps. Uneven, so that they cannot line up with stairs or ripples.
_NODES = np.array([-2.93, -1.87, -1, 1, 1.87, 2.93])
REACH = 3  # no node lies further out
_GAIN = 3  # makes a bar about five standard deviations of noise
_KINK_GAIN = 6  # and five times a kink's error, which is up to 0.8 of a plain bar
_ROUGH = 16  # a bar this many times what rounding explains comes from something else


def _weights() -> tuple[Array, float]:
    """The sixth-order slope, and the two parts of the values that a quartic does not explain."""
    powers = np.vander(np.r_[0, _NODES], increasing=True)
    slope, unexplained = np.linalg.inv(powers)[1], np.linalg.qr(powers)[0].T[5:]
    gain = _GAIN * float(np.linalg.norm(slope))
    return np.vstack([slope, gain * unexplained])[:, 1:], gain


_WEIGHTS, _NOISE_GAIN = _weights()


class Estimate(NamedTuple):
    """Intervals. One that could not be measured is 0, with an infinite bar."""

    value: Array
    bar: Array


class Stencil:
    """Without a measured `noise`, it takes the least that the function's precision allows."""

    def __init__(self, function: Function, noise: Noise | None, rows: Array | slice = slice(None)):
        self.function, self.noise, self._rows = function, noise, rows
        self.precision = noise.precision if noise else function.precision
        self.step = self.precision.stencil_steps[0]
        self._y = function.y[rows]

    def of_row(self, row: int) -> "Stencil":
        return Stencil(self.function, self.noise, np.array([row]))

    def at(self, direction: Array, step: float) -> Estimate:
        value, bar, other = self._sums(direction, step * _NODES, _WEIGHTS / step)
        np.abs(bar, out=bar)
        bar += np.abs(other, out=other)
        rounding = self._rounding(value, step, other)
        np.multiply(bar, _KINK_GAIN, out=bar, where=bar > _ROUGH * rounding)
        bar += rounding
        if not np.isfinite(bar.sum()):
            unusable = ~np.isfinite(bar)
            value[unusable], bar[unusable] = 0, np.inf
        return Estimate(value, bar)

    def secants(self, direction: Array, step: float) -> Array:
        nodes = np.array([-step, step])
        return self._sums(direction, nodes, nodes[None] / (2 * step**2))[0]

    def is_rough(self, first: Estimate) -> Array:
        """Mark the outputs that the first step found anything but smooth."""
        return np.asarray(first.bar > _ROUGH * self._rounding(first.value, self.step))

    def search(self, direction: Array, wanted: Array | float) -> Estimate:
        return self.improve(direction, self.at(direction, self.step), wanted)

    def improve(self, direction: Array, best: Estimate, wanted: Array | float) -> Estimate:
        """Try other steps for outputs whose bar is wider than `wanted`, in place.

        Shorter steps get away from kinks and curvature, and a longer one stands out of noise.
        """
        dim = best.bar > wanted
        if not dim.any():
            return best
        is_smooth = ~self.is_rough(best)
        for step in self.precision.stencil_steps[1:]:
            has_room = best.bar > 2 * self._rounding(best.value, step)
            if (dim & has_room & (is_smooth if step > self.step else ~is_smooth)).any():
                new = self.at(direction, step)
                better = dim & (new.bar < best.bar)
                best.value[better], best.bar[better] = new.value[better], new.bar[better]
                dim &= best.bar > wanted
                del new
        return best

    def _sums(self, direction: Array, moves: Array, weights: Array) -> list[Array]:
        """Weigh the outputs' changes. A large function's are added up one call at a time."""
        x, y = self.function.x, self._y
        if len(moves) * (len(x) + len(self.function.y)) <= ENTRIES_AT_ONCE:
            rows = self.function.evaluate(x + moves[:, None] * direction)[:, self._rows]
            return list(weights @ (rows - y))
        sums = [np.zeros(len(y)) for _ in weights]
        for move, column in zip(moves, weights.T, strict=True):
            point = move * direction
            point += x
            change = self.function.evaluate([point])[0, self._rows]
            del point
            change -= y
            for total, weight in zip(sums, column, strict=True):
                total += weight * change
        return sums

    def _rounding(self, slopes: Array, step: float, out: Array | None = None) -> Array:
        """The part of a bar that is there for sure. An output inherits its inputs' rounding too."""
        level = np.abs(slopes, out=out)
        level += np.abs(self._y)
        level *= self.function.precision.eps / 2
        if self.noise:
            np.maximum(level, self.noise.level[self._rows], out=level)
        level *= _NOISE_GAIN / step
        return level
