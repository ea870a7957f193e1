"""The analytic side of a check: what backward gives, with float32's rounding set aside."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..flat import Array
from ..precision import FLOAT32, FLOAT32_FAULT, FLOAT64
from ..run.function import Function, OneHot, TopDiffs, gradient_of
from ..streams import Stream, signed
from .differences import Differences
from .noise import NOISE_MARGIN

_NEARBY_INPUTS = 8  # rounding is unlikely to give the same gap at so many
_SMALL_ENTRY = 1 / 8  # of a blob's largest: smaller entries have that one's rounding
_TWIN_GAP = 2**-10, 2**-4  # the least and most by which a twin's outputs are allowed to differ


class Gradients:
    """Pulls top diffs back through a function.

    In float32, an entry that differs from the float64 twin's by rounding alone is replaced by the
    twin's. So the formula is judged at float64's precision, and faults of float32 alone remain.
    """

    def __init__(self, own: Differences, twin: Function | None, rtol: float | None) -> None:
        self.own, self.function, self.twin = own, own.function, twin
        self.user_rtol = rtol or 0.0
        self.precision = FLOAT64 if twin else self.function.precision  # of what `of` gives
        self.rtol = max(self.user_rtol, self.function.precision.rtol)

    def of(self, top_diff: Array) -> Array:
        return np.asarray(self.rows([top_diff])[1][0])

    def rows(self, top_diffs: TopDiffs) -> tuple[Array, Array]:
        """Give a row for each top diff: as backward gave it, and without float32's rounding."""
        given = self.function.pull_back(top_diffs)
        if not self.twin:
            return given, given
        exact = self.twin.pull_back(top_diffs)
        gap = given - exact
        slack = FLOAT32_FAULT * (np.abs(exact) + self.own.inputs.largest(exact) * _SMALL_ENTRY)
        faults = ~(np.abs(gap) <= slack + FLOAT32.tiny) & np.isfinite(given)
        for k in np.flatnonzero(faults.any(axis=1)).tolist():
            size = len(self.own.y)
            top_diff = top_diffs.dense(k, size) if isinstance(top_diffs, OneHot) else top_diffs[k]
            faults[k] &= self._persists(top_diff, gap[k], faults[k])
        return given, np.where(faults | ~np.isfinite(given + exact), given, exact)

    def nearby(self) -> Iterator[tuple[float, Array]]:
        """Draw factors for a top diff, and inputs, that are close by but round differently."""
        rng, size = self.own.rng(Stream.NEARBY_INPUTS), FLOAT32.tie_nudge
        for _ in range(_NEARBY_INPUTS):
            x = self.own.x + size * self.own.scale * signed(rng, len(self.own.x))
            yield 1 + size * rng.uniform(1, 2), self.function.precision.rounded(x)

    def _persists(self, top_diff: Array, gap: Array, suspects: Array) -> Array:
        """A fault is the same at inputs nearby. Rounding, or a branch that it flips, is not."""
        assert self.twin
        # What would not move the float32 tops beyond their noise is rounding too.
        noise = NOISE_MARGIN * np.max(np.abs(top_diff) * self.own.noise.level)
        suspects = suspects & ~(np.abs(gap) * np.maximum(self.own.scale, self.own.typical) <= noise)
        for factor, x in self.nearby():
            if not suspects.any():
                break
            near = gradient_of(self.function, factor * top_diff, x)
            near -= gradient_of(self.twin, factor * top_diff, x)
            suspects &= ~(np.abs(near - gap) > np.abs(gap) / 4)
        return np.asarray(suspects)

    @cached_property
    def rounds_to_float32(self) -> bool:
        """Whether backward's noise is float32's, in a float64 run."""
        top_diff = signed(self.own.rng(Stream.BACKWARD_NOISE), len(self.own.y))
        function = self.twin or self.function
        origin = np.nan_to_num(gradient_of(function, top_diff), posinf=0, neginf=0)
        noise = Differences(function).noise_of(
            lambda t, x: gradient_of(function, (1 + t) * top_diff, x), origin, function.inputs
        )
        return noise.precision is not function.precision


def is_twin(own: Differences, other: Function) -> bool:
    """Decide whether `other` is the same function as `own`, but for float32's rounding."""
    if other.y.shape != own.y.shape:
        return False
    # The error of a plain float32 sum grows with its length.
    share = np.clip(FLOAT32.eps * len(own.x) / 8, *_TWIN_GAP)
    gap = np.abs(other.y - own.y) - share * own.outputs.largest(own.y)
    return bool((gap <= 0).all() or (gap <= NOISE_MARGIN * own.noise.level).all())
