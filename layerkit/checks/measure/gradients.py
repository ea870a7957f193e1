"""The analytic side of a check: what backward gives, with its format's rounding set aside.

Differences in float32 have three or four digits. So a function in a narrow format is run in float64
too, where it can be, and the differences are taken of that float64 reference. Its backward tells
whether the formula is right. What remains is to tell whether the narrow backward is the same.

Rule. An entry of the narrow backward is replaced by the reference's, unless their gap

1. exceeds own_fault * (|entry| + the blob's largest entry / 8),
2. is too large to come from the noise of the tops, which a backward may read, and
3. stays the same, to within a quarter, at eight inputs nearby.

Rounding changes from one input to the next, and a fault does not. The rule is a heuristic, so the
judge adds the gaps that it sets aside to the bound that a pass states.

Invariant. A value that is not finite is never replaced, and never replaces one.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ...support.streams import Stream, signed
from ..flat import Array, largest
from ..precision import BFLOAT16, FLOAT32, Precision, coarsest, precision_for_noise
from ..run.function import Function, OneHot, TopDiffs, gradient_of
from .differences import Differences

SMALL_ENTRY = 1 / 8  # of a blob's largest: smaller entries have the rounding of one of this size
_NEARBY_INPUTS = 8  # rounding is unlikely to give the same gap at so many
_SAME_GAP = 1 / 4  # a fault changes by less than this share of itself, at inputs nearby
_SUM_ERROR = FLOAT32.eps / 8  # what each term may add to the relative error of a float32 sum
_OTHER_FUNCTION = 2**-4  # of a top's largest value: no length of sum excuses a larger gap
_ODD_SCALE = 1.37  # no power of two, so that even the coarsest format rounds a top diff anew


class Gradients:
    """Pulls top diffs back through a function.

    Attributes:
        own: the differences of the function under test, in its own format.
        function: that function.
        reference: the same in float64, if it is narrower and has one.
        widest: the reference if there is one, or else the function.
        user_rtol: the relative error that the user accepts in an entry, or 0.
        rtol: the same, and at least the format's own.
    """

    def __init__(self, own: Differences, reference: Function | None, rtol: float | None) -> None:
        self.own, self.function, self.reference = own, own.function, reference
        self.widest = reference or self.function
        self.user_rtol = rtol or 0.0
        self.rtol = max(self.user_rtol, self.function.precision.rtol)

    def of(self, top_diff: Array) -> Array:
        """Give the gradient for one top diff, without its format's rounding."""
        return np.asarray(self.rows([top_diff])[1][0])

    def rows(self, top_diffs: TopDiffs) -> tuple[Array, Array]:
        """Give the gradient for each top diff: as backward gave it, and with the rule applied.

        With no reference, the two are one array.
        """
        given = self.function.pull_back(top_diffs)
        if not self.reference:
            return given, given
        wide, precision = self.reference.pull_back(top_diffs), self.function.precision
        gap = given - wide
        slack = precision.own_fault * (np.abs(wide) + self.own.inputs.largest(wide) * SMALL_ENTRY)
        faults = ~(np.abs(gap) <= slack + precision.tiny) & np.isfinite(given)
        for k in np.flatnonzero(faults.any(axis=1)).tolist():
            size = self.own.outputs.size
            top_diff = top_diffs.dense(k, size) if isinstance(top_diffs, OneHot) else top_diffs[k]
            suspects = self.beyond_noise(top_diff, gap[k], faults[k])
            faults[k] = self.persistent(top_diff, gap[k], suspects)
        return given, np.where(faults | ~np.isfinite(given + wide), given, wide)

    def beyond_noise(self, top_diff: Array, gap: Array, suspects: Array) -> Array:
        """Keep the `suspects` whose gaps the noise of the tops cannot explain (part 2 of the rule).

        A gap times its input's size is a change in <v, y>. That is held against the noise of the
        terms of <v, y>: each gap against the noisiest, and their sum against the sum.
        """
        noise = self.function.precision.roundings * np.abs(top_diff) * self.own.rounding.level
        effect = np.where(suspects, np.abs(gap), 0) * np.maximum(self.own.scale, self.own.typical)
        return np.asarray(suspects & ~((effect <= noise.max()) & (effect.sum() <= noise.sum())))

    def persistent(self, top_diff: Array, gap: Array, suspects: Array) -> Array:
        """Keep the `suspects` whose gap is the same at inputs nearby (part 3 of the rule).

        A fault's is. That of rounding, or of a branch that rounding flips, is not.
        """
        assert self.reference
        suspects = suspects.copy()
        for factor, x in self.nearby():
            if not suspects.any():
                break
            gap_there = gradient_of(self.function, factor * top_diff, x)
            gap_there -= gradient_of(self.reference, factor * top_diff, x)
            suspects &= ~(np.abs(gap_there - gap) > np.abs(gap) * _SAME_GAP)
        return np.asarray(suspects)

    def nearby(self) -> Iterator[tuple[float, Array]]:
        """Draw factors near 1 for a top diff, each with inputs near x, that round differently."""
        rng, precision = self.own.rng(Stream.NEARBY_INPUTS), self.function.precision
        size = coarsest(precision, FLOAT32).tie_nudge
        for _ in range(_NEARBY_INPUTS):
            x = self.own.x + size * self.own.scale * signed(rng, len(self.own.x))
            yield 1 + size * rng.uniform(1, 2), precision.rounded(x)

    @cached_property
    def rounding(self) -> Precision:
        """The precision that backward really has, whatever its format.

        Its noise is measured as forward's is, on a line along which x and the top diff both change.
        A top diff that is rounded too coarsely for that line shows as backward(c v) / c differing
        from backward(v).
        """
        top_diff = signed(self.own.rng(Stream.BACKWARD_NOISE), self.own.outputs.size)
        origin = np.nan_to_num(gradient_of(self.widest, top_diff), posinf=0, neginf=0)
        noise = Differences(self.widest).noise_of(
            lambda t, x: gradient_of(self.widest, (1 + t) * top_diff, x), origin, self.widest.inputs
        )
        jitter = largest(gradient_of(self.widest, _ODD_SCALE * top_diff) / _ODD_SCALE - origin)
        # More than a half format's would be a misuse of the top diff, and no rounding.
        if FLOAT32.agreement < jitter / (largest(origin) or 1) < BFLOAT16.agreement:
            return coarsest(noise.precision, precision_for_noise(2 * jitter / largest(origin)))
        return noise.precision


def is_reference(own: Differences, tops: Array, other: Function) -> bool:
    """True if `other` is the same function as `own`, whose outputs are `tops`, but for rounding.

    Each gap must be a small share of its top's largest value, plus at most the measured noise.
    """
    if other.y.shape != tops.shape:
        return False
    precision = own.function.precision
    share = max(precision.reference_gap, min(_SUM_ERROR * own.inputs.size, _OTHER_FUNCTION))
    gap = np.abs(other.y - tops)
    for top in own.outputs:
        gap[top.span] -= share * largest(tops[top.span])
    return bool((gap <= 0).all() or (gap <= precision.roundings * own.rounding.level).all())
