"""The analytic side of a check: what backward gives, with its format's rounding set aside.

Differences in float32 have three or four digits. So a function in a narrow format is run in float64
too, where it can be, and the differences are taken of that float64 reference. Its backward tells
whether the formula is right. What remains is to tell whether the narrow backward is the same.

Formula. Let w be the reference's gradient for a top diff v. The narrow backward's gap from it is
rounding as far as the largest of

    own_fault * (|w| + the blob's largest |w| / 8),
    the allowance of backward_noise.py, and
    roundings * k s / |w x|_2 * the blob's largest |w| for this v.

The last is for saturation, where 1 - y * y magnifies the rounding s of a top y. The tops cannot
tell inputs apart that differ by a share s / |w x|_2, and w changes by k times that share. Only the
first term is free, and the others are measured once it has failed.

A gap of any size is no fault where w itself jumps by as much at inputs a few roundings away. There
the two formats have taken different branches, which is a kink.

Invariants. What is put down to rounding is returned, so that it goes into the bound that a pass
states. A value that is not finite is never replaced, and never replaces one.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...support.streams import Stream, signed
from ..flat import Array, largest, typical
from ..precision import FLOAT16, FLOAT32
from ..run.function import Function, OneHot, TopDiffs, gradient_of
from .backward_noise import BackwardNoise
from .differences import Differences
from .dot_product import norm

SMALL_ENTRY = 1 / 8  # of a blob's largest: smaller entries have the rounding of one of this size
_NUDGES = 8  # each crosses a kink that rounding crossed, unless it runs nearly along it
_SUM_ERROR = FLOAT32.eps / 8  # what each term may add to the relative error of a float32 sum
_OTHER_FUNCTION = 2**-4  # of a top's largest value: no length of sum excuses a larger gap


class Rows(NamedTuple):
    """A gradient for each of some top diffs. Arrays are (top diffs, inputs)."""

    given: Array  # what backward gave
    computed: Array  # the reference's, where the gap is no fault. With none, this is `given`.
    rounding: Array  # as much of the gap as is no fault
    other_branch: Array  # marks the gaps that are due to a kink

    def of(self, columns: Array | slice) -> "Rows":
        return Rows._make(part[:, columns] for part in self)


class Gradients:
    """Pulls top diffs back through a function.

    Attributes:
        own: the differences of the function under test, in its own format.
        function: that function.
        reference: the same in float64, if it is narrower and has one.
        widest: the reference if there is one, or else the function.
        own_noise, noise: that of the function's backward, and that of the widest's.
        user_rtol: the relative error that the user accepts in an entry, or 0.
        rtol: the same, and at least the format's own.
    """

    def __init__(self, own: Differences, reference: Function | None, rtol: float | None) -> None:
        self.own, self.function, self.reference = own, own.function, reference
        self.widest = reference or self.function
        self.own_noise = BackwardNoise(self.function)
        self.noise = BackwardNoise(reference) if reference else self.own_noise
        self.user_rtol = rtol or 0.0
        self.rtol = max(self.user_rtol, self.function.precision.rtol)

    def rows(self, top_diffs: TopDiffs) -> Rows:
        """Give the gradient for each top diff, and apply the formula."""
        given = self.function.pull_back(top_diffs)
        if not self.reference:
            return Rows(given, given, *(np.broadcast_to(x, given.shape) for x in (0.0, False)))
        wide, precision = self.reference.pull_back(top_diffs), self.function.precision
        gap = np.nan_to_num(np.abs(given - wide), posinf=0)
        allowed = precision.own_fault * (np.abs(wide) + self.own.inputs.largest(wide) * SMALL_ENTRY)
        allowed += precision.tiny
        other_branch = np.zeros(gap.shape, bool)
        for k in np.flatnonzero((gap > allowed).any(axis=1)).tolist():
            size = self.own.outputs.size
            top_diff = top_diffs.dense(k, size) if isinstance(top_diffs, OneHot) else top_diffs[k]
            np.fmax(allowed[k], self._measured(top_diff, given[k], wide[k]), out=allowed[k])
            other_branch[k] = self.other_branch(top_diff, wide[k], gap[k] * (gap[k] > allowed[k]))
        rounding = np.where(other_branch, gap, np.fmin(gap, allowed))
        is_kept = (gap > rounding) | ~np.isfinite(given + wide)
        return Rows(given, np.where(is_kept, given, wide), rounding, other_branch)

    def other_branch(self, top_diff: Array, wide: Array, gap: Array) -> Array:
        """Mark the nonzero gaps that the reference's gradient, `wide`, jumps by at inputs nearby.

        A second difference shows a jump, and not a slope.
        """
        pending = gap > 0
        for nudge in self._nudges():
            if not pending.any():
                break
            right, left = (
                gradient_of(self.widest, top_diff, self.own.x + p) for p in (nudge, -nudge)
            )
            pending &= ~(np.abs(right + left - 2 * wide) > gap / 2)
        return np.asarray((gap > 0) & ~pending)

    def _measured(self, top_diff: Array, given: Array, wide: Array) -> Array:
        """Give the larger of the formula's two measured terms, for one top diff."""
        own, allowed = self.own, np.zeros(len(wide))
        self.own_noise.measure()
        top_noise = self.function.precision.roundings * typical(top_diff * own.rounding.level)
        for blob in own.inputs:
            span, size = blob.span, largest(wide[blob.span])
            noise = self.own_noise.allowance(
                span, max(size, largest(given[span])), largest(top_diff)
            )
            effect = norm(wide[span] * np.maximum(own.scale[span], own.typical[span]))
            share = self._sensitivity[blob.name] * top_noise / effect if effect else 0
            allowed[span] = np.fmax(noise, share * size)
        return allowed

    @cached_property
    def _sensitivity(self) -> dict[str, float]:
        """Each blob's k: the relative change in its gradient, over that in the inputs."""
        top_diff = signed(self.own.rng(Stream.BACKWARD_NOISE), self.own.outputs.size)
        here = gradient_of(self.widest, top_diff)
        changes: dict[str, list[float]] = {blob.name: [] for blob in self.own.inputs}
        for nudge in self._nudges():
            change = gradient_of(self.widest, top_diff, self.own.x + nudge) - here
            for blob in self.own.inputs:  # a median, which a few kinks do not move
                changes[blob.name].append(typical(change[blob.span] / here[blob.span]))
        size = self.function.precision.tie_nudge
        return {name: float(np.median(each)) / size for name, each in changes.items()}

    def _nudges(self) -> Iterator[Array]:
        """Draw perturbations of a few roundings in every input."""
        own, rng = self.own, self.own.rng(Stream.NEARBY_INPUTS)
        size = self.function.precision.tie_nudge * np.minimum(own.scale, own.max_step)
        for _ in range(_NUDGES):
            yield size * signed(rng, len(size))


def is_reference(own: Differences, tops: Array, other: Function) -> bool:
    """True if `other` is the same function as `own`, whose outputs are `tops`, but for rounding.

    Each gap must be a small share of its top's largest value, plus at most the measured noise.
    """
    if other.y.shape != tops.shape:
        return False
    precision = own.function.precision
    of_sums = min(_SUM_ERROR * own.inputs.size, _OTHER_FUNCTION)
    share = max(precision.agreement, FLOAT16.eps, of_sums)  # float32 matmuls may round to 11 bits
    gap = np.abs(other.y - tops)
    for top in own.outputs:
        gap[top.span] -= share * largest(tops[top.span])
    return bool((gap <= 0).all() or (gap <= precision.roundings * own.rounding.level).all())
