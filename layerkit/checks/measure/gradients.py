"""The analytic side of a check: what backward gives, with its format's rounding set aside."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ...support.streams import Stream, signed
from ..flat import Array, largest
from ..precision import BFLOAT16, FLOAT32, Precision, coarsest, precision_for_noise
from ..run.function import Function, OneHot, TopDiffs, gradient_of
from .differences import Differences

SMALL_ENTRY = 1 / 8  # of a blob's largest: smaller entries have that one's rounding
_NEARBY_INPUTS = 8  # rounding is unlikely to give the same gap at so many
_SAME_GAP = 1 / 4  # a fault changes by less than this share of itself, at inputs nearby
_TWIN_GAP = 2**-4  # of a top's largest: a twin that is further off is another function
_ODD_SCALE = 1.37  # no power of two, so that even the coarsest format rounds a top diff anew


class Gradients:
    """Pulls top diffs back through a function.

    An entry that differs from a float64 twin's by rounding alone is replaced by the twin's. So the
    formula is judged at float64's precision, and faults of the narrower format alone remain.
    """

    def __init__(self, own: Differences, twin: Function | None, rtol: float | None) -> None:
        self.own, self.function, self.reference = own, own.function, twin
        self.exact = twin or self.function
        self.user_rtol = rtol or 0.0
        self.rtol = max(self.user_rtol, self.function.precision.rtol)

    def of(self, top_diff: Array) -> Array:
        return np.asarray(self.rows([top_diff])[1][0])

    def rows(self, top_diffs: TopDiffs) -> tuple[Array, Array]:
        """Give a row for each top diff: as backward gave it, and without its format's rounding."""
        given = self.function.pull_back(top_diffs)
        if not self.reference:
            return given, given
        exact, precision = self.reference.pull_back(top_diffs), self.function.precision
        gap = given - exact
        slack = precision.own_fault * (np.abs(exact) + self.own.inputs.largest(exact) * SMALL_ENTRY)
        faults = ~(np.abs(gap) <= slack + precision.tiny) & np.isfinite(given)
        for k in np.flatnonzero(faults.any(axis=1)).tolist():
            size = self.own.outputs.size
            top_diff = top_diffs.dense(k, size) if isinstance(top_diffs, OneHot) else top_diffs[k]
            faults[k] = self.persists(top_diff, gap[k], self.matters(top_diff, gap[k], faults[k]))
        return given, np.where(faults | ~np.isfinite(given + exact), given, exact)

    def nearby(self) -> Iterator[tuple[float, Array]]:
        """Draw factors for a top diff, and inputs, that are close by but round differently."""
        rng, precision = self.own.rng(Stream.NEARBY_INPUTS), self.function.precision
        size = coarsest(precision, FLOAT32).tie_nudge
        for _ in range(_NEARBY_INPUTS):
            x = self.own.x + size * self.own.scale * signed(rng, len(self.own.x))
            yield 1 + size * rng.uniform(1, 2), precision.rounded(x)

    def matters(self, top_diff: Array, gap: Array, suspects: Array) -> Array:
        """Keep the suspects whose gaps would move the tops beyond their noise, alone or together.

        A smaller gap may be that noise, in a backward that reads the tops.
        """
        noise = self.function.precision.roundings * np.abs(top_diff) * self.own.rounding.level
        effect = np.where(suspects, np.abs(gap), 0) * np.maximum(self.own.scale, self.own.typical)
        return np.asarray(suspects & ~((effect <= noise.max()) & (effect.sum() <= noise.sum())))

    def persists(self, top_diff: Array, gap: Array, suspects: Array) -> Array:
        """Keep the suspects whose `gap` to the twin's gradient is the same at inputs nearby.

        A fault's is. That of rounding, or of a branch that rounding flips, is not.
        """
        assert self.reference
        suspects = suspects.copy()
        for factor, x in self.nearby():
            if not suspects.any():
                break
            near = gradient_of(self.function, factor * top_diff, x)
            near -= gradient_of(self.reference, factor * top_diff, x)
            suspects &= ~(np.abs(near - gap) > np.abs(gap) * _SAME_GAP)
        return np.asarray(suspects)

    @cached_property
    def rounding(self) -> Precision:
        """The precision that backward's own noise shows, as its inputs and its top diff change."""
        top_diff = signed(self.own.rng(Stream.BACKWARD_NOISE), self.own.outputs.size)
        origin = np.nan_to_num(gradient_of(self.exact, top_diff), posinf=0, neginf=0)
        noise = Differences(self.exact).noise_of(
            lambda t, x: gradient_of(self.exact, (1 + t) * top_diff, x), origin, self.exact.inputs
        )
        jitter = largest(gradient_of(self.exact, _ODD_SCALE * top_diff) / _ODD_SCALE - origin)
        # More than a half format's would be a misuse of the top diff, and no rounding.
        if FLOAT32.agreement < jitter / (largest(origin) or 1) < BFLOAT16.agreement:
            return coarsest(noise.precision, precision_for_noise(2 * jitter / largest(origin)))
        return noise.precision


def is_reference(own: Differences, tops: Array, other: Function) -> bool:
    """Decide whether `other` is the same function as `own`, which gave `tops`, but for rounding."""
    if other.y.shape != tops.shape:
        return False
    # The error of a plain float32 sum grows with its length.
    precision = own.function.precision
    share = max(precision.reference_gap, min(FLOAT32.eps * own.inputs.size / 8, _TWIN_GAP))
    gap = np.abs(other.y - tops)
    for top in own.outputs:
        gap[top.span] -= share * largest(tops[top.span])
    return bool((gap <= 0).all() or (gap <= precision.roundings * own.rounding.level).all())
