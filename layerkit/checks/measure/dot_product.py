"""The dot-product test: <backward(v), u> must equal <v, J u>, for any u and v.

This is the usual test of an adjoint. With random u and v it is also Freivalds' check of a matrix
identity: one number tests every entry, and errors cancel in it only by chance.

Formula. Let d be the numerical J u, b its error bounds and g = backward(v). With products taken
element by element, the two sides may differ by

    e = |v b|_2 + |sum(v b sign(d))| / 8 + floor * |g u|_2.

The first term adds the outputs' errors as independent ones. The second is a heuristic allowance for
a bias that they share, such as a relative error of one sign. The third is backward's own rounding.
Where the errors cannot be taken as independent, |v b|_1 replaces the first two.

Invariant. v is 0 wherever b is infinite, so an output that could not be measured adds nothing.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from ..flat import Array, FlatLayout, largest, typical
from ..precision import FLOAT64, Precision
from .stencil import Estimate

OUTLIER = 16  # an error bound this many times another has a cause of its own, such as a kink
_BIAS = 1 / 8  # the share of an error bound that may be systematic
_THREADED = 10_000  # elements, from which BLAS uses threads
_MOST_WEIGHT = 2**16  # the most by which a top diff favours an output with a tight bound


@dataclass
class DotProductTest:
    """Both sides of one test, and how far they may differ. It calls nothing."""

    direction: Array  # u
    jvp: Estimate  # d and b
    top_diff: Array  # v
    gradient: Array  # g
    floor: float  # the format's constant for backward's rounding, here a share of |g u|_2
    worst_case: bool = False  # whether the outputs' errors may add up in full

    computed: float = field(init=False)  # <g, u>
    estimated: float = field(init=False)  # <v, d>
    size: float = field(init=False)  # |g u|_2: the typical size of `computed`, over random signs
    error_bound: float = field(init=False)  # e

    def __post_init__(self) -> None:
        self.computed, self.size = self._backward_side()
        self.estimated = dot(self.top_diff, self.jvp.value)
        self.error_bound = self._forward_error() + self.floor * self.size

    @property
    def error(self) -> float:
        return abs(self.computed - self.estimated)

    @property
    def factor_bound(self) -> float:
        """The |c - 1| of a factor c whose error equals e. It is sure to fail beyond twice that."""
        return self.error_bound / abs(self.estimated) if self.estimated else math.inf

    def allowed(self, rtol: float = 0) -> float:
        """Give e, plus what a relative error of `rtol` in every entry would add.

        That is rtol times the sum if the errors share a sign, and two deviations if they do not.
        """
        whole = max(abs(self.computed), abs(self.estimated))
        return self.error_bound + rtol * (whole + 2 * self.size)

    def excess(self, rtol: float = 0) -> float:
        """Give the error in units of what is allowed. Above 1 the test fails, as it does on NaN."""
        error, allowed = self.error, self.allowed(rtol)
        if allowed > 0 and error >= 0:
            return error / allowed
        return 0.0 if error == 0 else math.inf

    def _backward_side(self) -> tuple[float, float]:
        terms = self.gradient * self.direction
        total = float(terms.sum())
        if not math.isfinite(total):  # an input that u leaves alone does not count, even as NaN
            terms[self.direction == 0] = 0
            total = float(terms.sum())
        return total, norm(terms)

    def _forward_error(self) -> float:
        errors = self.top_diff * self.jvp.error_bound
        if not math.isfinite(errors.sum()):
            errors[self.top_diff == 0] = 0
        if self.worst_case:
            return float(np.abs(errors).sum())
        return norm(errors) + _BIAS * abs(dot(errors, np.sign(self.jvp.value)))


def weighted(top_diff: Array, bounds: Array, outputs: FlatLayout, precision: Precision) -> Array:
    """Divide a top diff by each output's error bound, so that noisy outputs do not drown the rest.

    The weights are near 1 for a typical output of the first top. Within a top they are capped,
    since backward's rounding is that of its largest terms. `top_diff` is overwritten.
    """
    cap, first_usual = min(_MOST_WEIGHT, precision.eps**-0.5), None
    for top in outputs:
        own = bounds[top.span]
        usual = typical(own) or first_usual or 1.0
        first_usual = first_usual or usual
        divisors = np.where(own == 0, usual, own)
        top_diff[top.span] *= first_usual / np.maximum(divisors, usual / cap, out=divisors)
    return precision.rounded(top_diff)


def dot(a: Array, b: Array) -> float:
    """Give <a, b> on one thread. On a busy machine, waking BLAS's threads takes far longer."""
    return float(a @ b if len(a) < _THREADED else np.einsum("i,i", a, b))


def norm(values: Array) -> float:
    """Give the 2-norm, even where the squares leave float64's range."""
    square = dot(values, values)
    if FLOAT64.tiny < square < math.inf:  # a square that underflowed is then off by one rounding
        return math.sqrt(square)
    scale = largest(values)
    return scale * float(np.linalg.norm(values / scale)) if scale else 0.0
