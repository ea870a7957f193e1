"""The JVP J u from six calls of forward, with an error bound for every output.

Formula. Let f hold one output's values at x + t h u, for t = 0 and the six `_NODES`. With w the
weights that differentiate the polynomial through those seven points, and q_5 and q_6 the
orthonormal polynomials of degree 5 and 6 on them,

    derivative  = <w, f> / h                                          (truncation error O(h^6))
    misfit      = 3 |w| (|<q_5, f>| + |<q_6, f>|) / h
    rounding    = 3 |w| s / h
    error bound = rounding + misfit, or rounding + 6 misfit if misfit > 16 rounding.

s is the output's noise level: the measured one if there is one, and at least
eps / 2 * (|f(x)| + |derivative|).

Why that holds. The misfit is what a quartic does not explain, as in an embedded pair of
Runge-Kutta formulas. On a smooth function it is O(h^4), and so above the truncation error. With
independent errors of deviation s, the derivative has the deviation |w| s / h, and the misfit is
on average 4.8 times that, whether or not s is known. A kink among the nodes shows in it too. The
bound is an estimate with a wide margin, and no proof.

Invariant. An output that could not be measured has the derivative 0 and an infinite bound.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..flat import ENTRIES_AT_ONCE, Array
from ..run.function import Function
from .noise import Noise

# In steps. Uneven, so that they cannot line up with quantisation or an oscillation.
_NODES = np.array([-2.93, -1.87, -1, 1, 1.87, 2.93])
HALF_WIDTH = 3  # in steps: no node lies further out
_MARGIN = 3  # makes the misfit about five standard deviations of the derivative
_ROUGH = 16  # a misfit above this many times the rounding term comes from something else
_KINK_MARGIN = 6  # a kink's error is up to 0.8 of the misfit, so this keeps the margin there
_BETWEEN = 16  # times a step: about halfway, in ratio, to float64's next longer one
_WITHIN_REACH = _BETWEEN**2  # times the wanted bound, which the loosest few outputs may well miss
_WORTH_A_STEP = 2  # another step is tried only if its rounding leaves room for this gain


def _weights() -> tuple[Array, float]:
    """Give the rows w, 3 |w| q_5 and 3 |w| q_6, and the factor 3 |w|.

    The column of t = 0 is dropped: each row sums to zero, and is applied to f - f(x).
    """
    powers = np.vander(np.r_[0, _NODES], increasing=True)
    derivative, unexplained = np.linalg.inv(powers)[1], np.linalg.qr(powers)[0].T[5:]
    gain = _MARGIN * float(np.linalg.norm(derivative))
    return np.vstack([derivative, gain * unexplained])[:, 1:], gain


_WEIGHTS, _NOISE_GAIN = _weights()


class Estimate(NamedTuple):
    """Each output's derivative along one direction."""

    value: Array
    error_bound: Array


class Stencil:
    """Differentiates the outputs `rows` of a function along any direction.

    Without a measured `noise`, it assumes the least that the function's format allows. Arrays are
    updated in place where they can be, since a function may have millions of outputs.
    """

    def __init__(self, function: Function, noise: Noise | None, rows: Array | slice = slice(None)):
        self.function, self.noise, self._rows = function, noise, rows
        self.precision = noise.precision if noise else function.precision
        self.step = self.precision.stencil_steps[0]  # the usual one
        self._y = function.y[rows]

    def of_row(self, row: int) -> "Stencil":
        """Make the same stencil for one output."""
        return Stencil(self.function, self.noise, np.array([row]))

    def at(self, direction: Array, step: float) -> Estimate:
        """Apply the formula with one step."""
        value, bound, scratch = self._weighted_sums(direction, step * _NODES, _WEIGHTS / step)
        np.abs(bound, out=bound)
        bound += np.abs(scratch, out=scratch)  # now the misfit
        rounding = self._rounding(value, step, out=scratch)
        np.multiply(bound, _KINK_MARGIN, out=bound, where=bound > _ROUGH * rounding)
        bound += rounding
        if not np.isfinite(bound.sum()):
            unusable = ~np.isfinite(bound)
            value[unusable], bound[unusable] = 0, np.inf
        return Estimate(value, bound)

    def central_difference(self, direction: Array, step: float) -> Array:
        """Give (f(x + h u) - f(x - h u)) / 2h, with no error bound."""
        nodes = np.array([-step, step])
        return self._weighted_sums(direction, nodes, nodes[None] / (2 * step**2))[0]

    def is_rough(self, first: Estimate) -> Array:
        """Mark the outputs whose bound at the usual step is far more than rounding explains."""
        return np.asarray(first.error_bound > _ROUGH * self._rounding(first.value, self.step))

    def search(self, direction: Array, wanted: Array | float) -> Estimate:
        """Apply the usual step, and then others where the bound is looser than `wanted`."""
        return self.improve(direction, self.at(direction, self.step), wanted)

    def improve(self, direction: Array, best: Estimate, wanted: Array | float) -> Estimate:
        """Try the other steps for outputs whose bound is looser than `wanted`. Updates `best`.

        A rough output calls for shorter steps, which get clear of kinks and curvature. A smooth one
        calls for a longer step, which stands out of the noise. So does one that a shorter step has
        made far worse, since it is only noisier than was assumed. Each keeps its tightest estimate.
        """
        value, bound = best
        loose = bound > wanted
        if not loose.any():
            return best
        is_rough = self.is_rough(best)
        is_noisy = ~is_rough
        for step in self._other_steps(bound, wanted):
            suits = is_noisy if step > self.step else is_rough
            could_gain = bound > _WORTH_A_STEP * self._rounding(value, step)
            if (loose & suits & could_gain).any():
                new = self.at(direction, step)
                is_noisy |= new.error_bound > _ROUGH * bound
                better = loose & (new.error_bound < bound)
                value[better], bound[better] = new.value[better], new.error_bound[better]
                loose &= bound > wanted
                del new
        return best

    def _other_steps(self, bound: Array, wanted: Array | float) -> Iterator[float]:
        """Give the format's steps, and then those between, if `bound` has come near to `wanted`.

        Such a step may be as clear of kinks as the next shorter one, and has far less rounding.
        """
        steps = self.precision.stencil_steps
        yield from steps[1:]
        if (bound <= _WITHIN_REACH * wanted).all():
            pairs = reversed(list(pairwise(steps)))
            yield from (_BETWEEN * short for long, short in pairs if _BETWEEN * short < long)

    def _weighted_sums(self, direction: Array, offsets: Array, weights: Array) -> list[Array]:
        """Give the rows of weights @ (f(x + offsets * direction) - f(x)).

        For a large function they are added up one call at a time, to save memory.
        """
        x, y = self.function.x, self._y
        if len(offsets) * (len(x) + len(self.function.y)) <= ENTRIES_AT_ONCE:
            values = self.function.evaluate(x + offsets[:, None] * direction)[:, self._rows]
            return list(weights @ (values - y))
        sums = [np.zeros(len(y)) for _ in weights]
        for offset, column in zip(offsets, weights.T, strict=True):
            point = offset * direction
            point += x
            change = self.function.evaluate([point])[0, self._rows]
            del point
            change -= y
            for total, weight in zip(sums, column, strict=True):
                total += weight * change
        return sums

    def _rounding(self, derivative: Array, step: float, out: Array | None = None) -> Array:
        """Give the formula's rounding term. The derivative in it carries the inputs' rounding."""
        level = np.abs(derivative, out=out)
        level += np.abs(self._y)
        level *= self.function.precision.eps / 2
        if self.noise:
            np.maximum(level, self.noise.level[self._rows], out=level)
        level *= _NOISE_GAIN / step
        return level
