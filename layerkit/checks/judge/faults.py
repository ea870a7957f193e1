"""The ways in which a gradient's values are found to be wrong. explain/ names their causes."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..flat import Array, FlatBlob, FlatLayout, largest
from ..measure.dot_product import DotProductTest
from .entries import Entries
from .ties import BadTie

_CANCELLED = 2**-40  # of the true entry: a product that should not be there may leave this
_MENDED = 2**-20  # the relative error that mending may itself bring in
_SURE_AT_A_KINK = 64  # a slope this many times its interval is usable there too
_BEST_FIT = 2**-30  # no entry is known better, so that none takes all the weight
_IMPROVEMENT = 16  # a mend must shrink the error by this factor
_SLIGHT = 2**-8  # of a blob's largest entry: a looser solver calls for an rtol
_SPARSE = 0.25  # a gradient with more zeros than this has them by nature


class Factor(NamedTuple):
    value: float  # computed over true
    error: float  # relative
    support: int  # how many numbers agree on it
    top: str = ""  # the only top whose share has it, if others have shares too


@dataclass(frozen=True)
class NonFinite:
    blob: FlatBlob
    offsets: Array


@dataclass(frozen=True)
class NotAdditive:
    """The gradient for a dense top diff is not the sum of those for its parts."""

    blob: FlatBlob


@dataclass(frozen=True)
class WrongInSum:
    """Two projections of a whole blob disagree with forward, though no one entry does."""

    blob: FlatBlob
    factor: Factor
    is_repeatable: bool  # both give the same factor


@dataclass(frozen=True)
class WrongEntries:
    """Wrong entries in a blob's whole Jacobian, and a way to test a mended gradient."""

    entries: Entries
    outputs: FlatLayout
    wrong: Array
    judged: Array  # the entries that a mend must get right

    @property
    def blob(self) -> FlatBlob:
        return self.entries.blob

    @property
    def gradients(self) -> Array:
        """What a mend acts on: a row of the blob's gradient for each top diff."""
        return self.entries.computed

    @cached_property
    def zero(self) -> Array:
        return np.asarray(
            np.abs(self.entries.computed) <= _CANCELLED * np.abs(self.entries.estimated)
        )

    @property
    def could_be_rearranged(self) -> bool:
        """Moving values about keeps their sum of squares, which cheaply rules out most."""
        ours, true = (np.nan_to_num(x) for x in (self.entries.computed, self.entries.estimated))
        return bool(0.5 < np.linalg.norm(ours) / np.linalg.norm(true) < 2)

    def gradients_of(self, other: "WrongEntries") -> Array:
        """Another blob's gradients, for this fault's top diffs."""
        return other.gradients

    def without(self, explained: Array) -> "WrongEntries":
        return replace(self, wrong=self.wrong & ~explained, judged=self.judged & ~explained)

    def pattern(self, marked: Array) -> tuple[Array, Array] | None:
        """Tables like `gradients` of the marked entries and of those that have a gradient."""
        slopes = self.entries.numerical
        return marked, marked | (np.abs(slopes.middle) > slopes.radius)

    def fits(self, gradients: Array) -> bool:
        """Test whether these values, in place of backward's, would be right."""
        entries = self.entries
        before, after = (entries.numerical.distance(x) for x in (entries.computed, gradients))
        # Or a mend that changes nothing would fit an error that is as small as its own.
        slack = np.minimum(_MENDED * np.abs(gradients), largest(before[self.wrong]) / _IMPROVEMENT)
        off = after > entries.tolerance + slack
        # An entry that had a second chance may stay as far out as it was.
        excused = ~entries.wrong & (before > entries.tolerance)
        off &= self.judged & (self.wrong | ~excused)
        return not off.any() and bool(np.isfinite(gradients[self.judged]).all())

    def fits_top_diff(self, top: FlatBlob, order: Array) -> bool:
        """Test whether backward would be right, had it read a top diff in another order."""
        gradients = self.gradients.copy()
        gradients[top.span] = self.gradients[top.span][order]
        return self.fits(gradients)

    def factor(self) -> Factor | None:
        """Find the one factor whose removal makes the gradient right."""
        entries, slopes, wrong = self.entries, self.entries.numerical, self.wrong
        tops = [top for top in self.outputs if wrong[top.span].any()]
        rows = self.outputs.per_element(top in tops for top in self.outputs)[:, None] > 0
        sure = np.abs(slopes.middle) > slopes.radius * np.where(slopes.kink, _SURE_AT_A_KINK, 1)
        used = self.judged & rows & sure & (wrong | ~slopes.kink)
        if not used.any():
            return None
        true, ratios = slopes.middle[used], entries.computed[used] / slopes.middle[used]
        weights = (
            true / (slopes.radius[used] + entries.tolerance[used] + _BEST_FIT * abs(true))
        ) ** 2
        value, error = float(weights @ ratios / weights.sum()), 1 / math.sqrt(weights.max())
        # A few wrong entries drag the fit along. The rest may show, together, that they are right.
        if (rest := ~wrong[used]).any() and not rest.all():
            theirs, ours = (np.average(ratios[k], weights=weights[k]) for k in (rest, ~rest))
            if abs(theirs - 1) + weights[rest].sum() ** -0.5 < abs(ours - 1) / 2:
                return None
        mended = np.where(rows, entries.computed / value, entries.computed)
        nearest = np.clip(slopes.middle, *np.sort([mended * (1 - error), mended * (1 + error)], 0))
        smooth = replace(self, judged=self.judged & (wrong | ~slopes.kink))
        if not (value and smooth.fits(np.where(np.isnan(nearest), mended, nearest))):
            return None
        alone = all(top in tops or not entries.computed[top.span].any() for top in self.outputs)
        return Factor(value, error, int(used.sum()), "" if alone else tops[0].name)


@dataclass(frozen=True)
class LocatedEntry(WrongEntries):
    """One wrong entry that bisection found. Mends are tested on the projection that led to it."""

    projection: DotProductTest

    @property
    def gradients(self) -> Array:
        return self.gradients_of(self)

    @property
    def could_be_rearranged(self) -> bool:
        return True

    def gradients_of(self, other: WrongEntries) -> Array:
        return self.projection.gradient[None, other.blob.span]

    def pattern(self, marked: Array) -> tuple[Array, Array] | None:
        silent, offset = self.gradients == 0, self.entries.columns[0] - self.blob.span.start
        if self.zero.all() and silent[0, offset] and (silent.all() or silent.mean() < _SPARSE):
            return silent, np.ones_like(silent)
        return None

    def fits(self, gradients: Array) -> bool:
        whole = self.projection.gradient.copy()
        whole[self.blob.span] = gradients[0]
        return self._is_mended(replace(self.projection, gradient=whole))

    def fits_top_diff(self, top: FlatBlob, order: Array) -> bool:
        top_diff = self.projection.top_diff.copy()
        top_diff[top.span] = top_diff[top.span][order]
        return self._is_mended(replace(self.projection, top_diff=top_diff))

    def factor(self) -> Factor | None:
        projection, true = self.projection, float(self.entries.estimated[0, 0])
        if self.zero.all() or not (true and projection.computed and projection.estimated):
            return None
        value = projection.computed / projection.estimated
        error = float(self.entries.numerical.radius[0, 0] / abs(true)) + 4 * _MENDED
        error += projection.bar / abs(projection.estimated)
        if abs(self.entries.computed[0, 0] / true / value - 1) > min(error, abs(value - 1) / 8):
            return None
        return Factor(value, error, int(np.count_nonzero(self.gradients)))

    def _is_mended(self, mended: DotProductTest) -> bool:
        allowed = mended.allowed(_MENDED)
        return mended.error <= allowed < self.projection.error / _IMPROVEMENT


Fault = NonFinite | NotAdditive | WrongInSum | WrongEntries | BadTie


def is_slight(fault: Fault, share: float = _SLIGHT) -> bool:
    """Decide whether a fault is so small that noise, by default a solver's, could be behind it."""
    if isinstance(fault, WrongEntries):
        entries = fault.entries
        error = largest(entries.numerical.distance(entries.computed)[fault.wrong])
        return error <= share * max(largest(entries.computed), entries.elsewhere)
    return isinstance(fault, WrongInSum) and abs(fault.factor.value - 1) <= share
