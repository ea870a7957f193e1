"""The analytic side of a check: what backward gives, with float32's rounding set aside."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..blob import Array
from .harness import Harness
from .noise import EPS32, EPS64
from .numeric import Numeric, signed
from .subject import Subject

# Caffe keeps options in float32, so a constant may differ by that much between two passes.
_RTOL = {EPS64: 2 * EPS32, EPS32: 16 * EPS32}
FLOAT32_DOUBT = 2**-12  # an error that only float32 has must be this large to count


class Analytic:
    """A harness's gradients.

    In float32, an entry that differs from the float64 twin's by rounding alone is replaced by the
    twin's. So the formula is judged at float64's precision, and faults of float32 alone remain.
    """

    def __init__(self, own: Numeric, twin: Harness | None, rtol: float | None) -> None:
        self.own, self.harness, self.twin = own, own.harness, twin
        self.user_rtol = rtol or 0.0
        self.eps = EPS64 if twin else own.eps  # of the values that `gradients` returns

    @property
    def rtol(self) -> float:
        return max(self.user_rtol, _RTOL[max(self.eps, self.own.eps)])

    def gradient(self, top_diff: Array) -> Array:
        return np.asarray(self.gradients(top_diff[None])[1][0])

    def gradients(self, top_diffs: "TopDiffs") -> tuple[Array, Array]:
        """A row for each top diff: as backward gave it, and without float32's rounding."""
        given = _rows(self.harness, top_diffs)
        if not self.twin:
            return given, given
        exact = _rows(self.twin, top_diffs)
        gap = given - exact
        slack = FLOAT32_DOUBT * (np.abs(exact) + self.harness.inputs.largest(exact) / 8)
        faults = ~(np.abs(gap) <= slack + np.finfo(np.float32).tiny) & np.isfinite(given)
        for row in np.flatnonzero(faults.any(axis=1)).tolist():
            faults[row] &= self._persists(top_diffs[row], gap[row], faults[row])
        return given, np.where(faults | ~np.isfinite(given + exact), given, exact)

    def nudges(self, count: int, size: float = 2**-18) -> Iterator[tuple[float, Array]]:
        """Factors for a top diff, and inputs, that are close by but round differently."""
        rng = self.own.rng(1)
        for _ in range(count):
            x = self.own.x + size * self.own.scale * signed(rng, len(self.own.x))
            yield 1 + size * rng.uniform(1, 2), self.harness.rounded(x)

    def _persists(self, top_diff: Array, gap: Array, suspects: Array) -> Array:
        """A fault is the same at inputs nearby. Rounding, or a branch that it flips, is not."""
        assert self.twin
        # What would not move the float32 tops beyond their noise is rounding too.
        noise = np.max(np.abs(top_diff) * self.own.noise.level)
        suspects = suspects & ~(
            np.abs(gap) * np.maximum(self.own.scale, self.own.typical) <= 32 * noise
        )
        for factor, x in self.nudges(8):
            if not suspects.any():
                break
            try:
                near = self.harness.gradient(factor * top_diff, x)
                near -= self.twin.gradient(factor * top_diff, x)
            except Exception:
                continue  # outside the layer's domain, which says nothing either way
            suspects &= ~(np.abs(near - gap) > np.abs(gap) / 4)
        return np.asarray(suspects)

    @cached_property
    def rounds_to_float32(self) -> bool:
        """Whether backward's noise is float32's."""
        top_diff = signed(self.own.rng(2), len(self.own.y))
        harness = self.twin or self.harness

        def gradient(t: float, x: Array) -> Array:
            try:
                return harness.gradient((1 + t) * top_diff, x)
            except Exception:
                return np.full(len(x), np.nan)

        origin = np.nan_to_num(harness.gradient(top_diff), posinf=0, neginf=0)
        return bool(Numeric(harness).noise_of(gradient, origin, harness.inputs).rounds_to_float32)


class OneHot:
    """The top diffs that pick out rows of the Jacobian, made one at a time."""

    def __init__(self, size: int, weight: float) -> None:
        self._size, self.weight = size, weight

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, row: int) -> Array:
        top_diff = np.zeros(self._size)
        top_diff[row] = self.weight
        return top_diff


TopDiffs = Array | OneHot


def _rows(harness: Harness, top_diffs: TopDiffs) -> Array:
    if isinstance(top_diffs, OneHot):
        return harness.jacobian(np.arange(len(top_diffs)), top_diffs.weight)
    return np.array([harness.gradient(top_diff) for top_diff in top_diffs])


def float64_twin(subject: Subject, own: Numeric) -> tuple[Harness | None, str]:
    """The same layer in float64, if there is one that computes the same function, or why not."""
    if not subject.repeatable:
        return None, "each setup makes it a different function"
    try:
        twin = subject.harness(np.dtype(np.float64), own.harness.device)
        twin.backward(np.ones(twin.outputs.size))
    except Exception as error:
        return None, f"it raises {type(error).__name__} there"
    if twin.y.shape == own.y.shape:
        # The error of a plain float32 sum grows with its length.
        share = min(max(2**-10, EPS32 * len(own.x) / 8), 2**-4)
        gap = np.abs(twin.y - own.y) - share * own.harness.outputs.largest(own.y)
        if (gap <= 0).all() or (gap <= 32 * own.noise.level).all():
            return twin, ""
    return None, "its tops are different there"
