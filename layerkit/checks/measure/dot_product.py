"""One number from the whole Jacobian, twice: <backward(v), u> against <v, J u>."""

import math
from dataclasses import dataclass, field

import numpy as np

from ..flat import Array, FlatLayout, largest, typical
from ..precision import Precision
from .stencil import Estimate

_BIAS = 1 / 8  # the share of a bar that may have the same sign in every output
_THREADED = 10_000  # elements
_SAFE_SQUARE = 1e-200  # a sum of squares between this and its inverse has lost no term
_LEVELLING = 2**16  # the most by which a top diff makes up for a quiet output


@dataclass
class DotProductTest:
    direction: Array  # u
    slopes: Estimate  # J u
    top_diff: Array  # v, which is 0 where a slope is unknown
    gradient: Array  # backward(v)
    floor: float  # backward's rounding, as a share of its terms
    is_additive: bool = False  # whether the slopes' errors may add up in full, and not at random

    computed: float = field(init=False)
    estimated: float = field(init=False)
    size: float = field(init=False)  # what `computed` would typically be, with no luck in its signs
    bar: float = field(init=False)

    def __post_init__(self) -> None:
        terms = self.gradient * self.direction
        if not math.isfinite(computed := float(terms.sum())):
            terms[self.direction == 0] = 0
            computed = float(terms.sum())
        self.computed, self.size = computed, norm(terms)
        del terms
        self.estimated = dot(self.top_diff, self.slopes.value)
        bars = self.top_diff * self.slopes.bar
        if not math.isfinite(bars.sum()):
            bars[self.top_diff == 0] = 0
        if self.is_additive:
            self.bar = float(np.abs(bars).sum())
        else:
            self.bar = norm(bars) + _BIAS * abs(dot(bars, np.sign(self.slopes.value)))
        self.bar += self.floor * self.size

    @property
    def error(self) -> float:
        return abs(self.computed - self.estimated)

    @property
    def spread(self) -> float:
        """The smallest factor on the whole gradient that would show, less 1."""
        return self.bar / abs(self.estimated) if self.estimated else math.inf

    def allowed(self, rtol: float = 0) -> float:
        return self.bar + rtol * (max(abs(self.computed), abs(self.estimated)) + 2 * self.size)

    def excess(self, rtol: float = 0) -> float:
        """Give the disagreement in units of what is allowed. Above 1, it is real."""
        error, allowed = self.error, self.allowed(rtol)
        return error / allowed if allowed > 0 and error >= 0 else math.inf if error else 0.0


def levelled(top_diff: Array, bars: Array, outputs: FlatLayout, precision: Precision) -> Array:
    """Divide a top diff by each output's bar, in place, so that loud ones do not drown the rest.

    The limit leaves room for backward, whose rounding is that of its largest terms.
    """
    limit, unit = min(_LEVELLING, precision.eps**-0.5), None
    for top in outputs:
        own = bars[top.span]
        usual = typical(own) or unit or 1.0
        unit = unit or usual
        own = np.maximum(own, usual / limit) if own.all() else np.where(own, own, usual)
        top_diff[top.span] *= unit / np.maximum(own, usual / limit, out=own)
    return precision.rounded(top_diff)


def dot(a: Array, b: Array) -> float:
    """BLAS would wake its threads for a long one, which on a busy machine takes far longer."""
    return float(a @ b if len(a) < _THREADED else np.einsum("i,i", a, b))


def norm(values: Array) -> float:
    if _SAFE_SQUARE < (square := dot(values, values)) < 1 / _SAFE_SQUARE:
        return math.sqrt(square)
    scale = largest(values)  # the squares have left float64's range
    return scale * float(np.linalg.norm(values / scale)) if scale else 0.0
