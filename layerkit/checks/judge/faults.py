"""The ways in which a gradient's values are found to be wrong. explain/ names their causes.

A cause is named only if undoing it makes the gradient right. So a fault with wrong entries can test
a correction, such as a transposition or the removal of a factor, with no new call of the layer:
against every entry in exhaustive mode, and against the failed dot-product test in projected mode.

Invariant. A correction that changes nothing never fits.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..flat import Array, FlatBlob, FlatLayout, largest
from ..measure.dot_product import DotProductTest
from .entries import Entries
from .ties import BadTie

_CANCELLED = 2**-40  # of the true entry: a value below this counts as zero
_CORRECTION_ERROR = 2**-20  # the relative error that a correction may itself bring in
_IMPROVEMENT = 16  # a correction must shrink the error by this factor
_SAME_NORM = 2  # rearranged values keep their norm, and noisy estimates of it are within this
_SURE_AT_A_KINK = 64  # a derivative this many times its interval's radius is usable there too
_BEST_FIT = 2**-30  # no entry is taken to be known better, so that none takes all the weight
_SAME_FACTOR = 1 / 8  # of a factor's distance from 1: two estimates of it must agree this well
SLIGHT = 2**-8  # a larger relative error is no solver's, and no reason to advise an rtol


class Factor(NamedTuple):
    """A constant by which a gradient is too large."""

    value: float  # computed over true
    error: float  # relative
    support: int  # how many numbers agree on it
    top: str = ""  # the only top whose share has it, if others have shares too


@dataclass(frozen=True)
class NonFinite:
    """The gradient is NaN or infinite at these offsets in the blob, though forward is finite."""

    blob: FlatBlob
    offsets: Array


@dataclass(frozen=True)
class NotAdditive:
    """The gradient for a dense top diff is not the sum of those for its parts."""

    blob: FlatBlob


@dataclass(frozen=True)
class WrongInSum:
    """Two dot-product tests of a whole blob fail, though no one entry does."""

    blob: FlatBlob
    factor: Factor
    is_repeatable: bool  # both give the same factor


@dataclass(frozen=True)
class WrongEntries:
    """Wrong entries in a blob's whole Jacobian, and a way to test a corrected gradient."""

    entries: Entries
    outputs: FlatLayout
    wrong: Array  # the entries that this fault is about
    judged: Array  # the entries that a correction must get right

    @property
    def blob(self) -> FlatBlob:
        return self.entries.blob

    @property
    def gradients(self) -> Array:
        """What a correction acts on: a row of the blob's gradient for each top diff."""
        return self.entries.computed

    @cached_property
    def zero(self) -> Array:
        """Marks the entries for which backward gives zero, or as good as zero."""
        entries = self.entries
        return np.asarray(np.abs(entries.computed) <= _CANCELLED * np.abs(entries.estimated))

    @property
    def could_be_rearranged(self) -> bool:
        """False if the norms differ too much for the right values to be there in another order."""
        ours, true = (np.nan_to_num(x) for x in (self.entries.computed, self.entries.estimated))
        return bool(1 / _SAME_NORM < np.linalg.norm(ours) / np.linalg.norm(true) < _SAME_NORM)

    def gradients_of(self, other: "WrongEntries") -> Array:
        """Give another blob's gradients, for this fault's top diffs."""
        return other.gradients

    def without(self, explained: Array) -> "WrongEntries":
        """Give the fault that is left once some entries are explained."""
        return replace(self, wrong=self.wrong & ~explained, judged=self.judged & ~explained)

    def fits(self, gradients: Array) -> bool:
        """True if these values, in place of backward's, would be right."""
        entries = self.entries
        before, after = (entries.numerical.distance(x) for x in (entries.computed, gradients))
        # The slack stays below the error, or a correction that changes nothing could fit.
        most_slack = largest(before[self.wrong]) / _IMPROVEMENT
        slack = np.minimum(_CORRECTION_ERROR * np.abs(gradients), most_slack)
        off = after > entries.tolerance + slack
        # An entry that was cleared by a second chance may stay outside its interval.
        excused = ~entries.wrong & (before > entries.tolerance)
        off &= self.judged & (self.wrong | ~excused)
        return not off.any() and bool(np.isfinite(gradients[self.judged]).all())

    def fits_top_diff(self, top: FlatBlob, order: Array) -> bool:
        """True if backward would be right, had it read one top's diff in another order."""
        gradients = self.gradients.copy()
        gradients[top.span] = self.gradients[top.span][order]
        return self.fits(gradients)

    def factor(self) -> Factor | None:
        """Find the one factor whose removal, from the tops with wrong entries, makes them right."""
        tops = [top for top in self.outputs if self.wrong[top.span].any()]
        rows = self.outputs.per_element(top in tops for top in self.outputs)[:, None] > 0
        factor = self._fit_factor(rows)
        if factor is None or not self._fits_without(factor, rows):
            return None
        others = [top for top in self.outputs if top not in tops]
        if any(self.entries.computed[top.span].any() for top in others):
            return factor._replace(top=tops[0].name)
        return factor

    @property
    def _telling(self) -> Array:
        """Marks the judged entries, less the right ones on a kink: many a factor fits those."""
        return np.asarray(self.judged & (self.wrong | ~self.entries.numerical.kink))

    def _fit_factor(self, rows: Array) -> Factor | None:
        """Fit computed = factor * true in some rows, by least squares weighted by the errors."""
        entries, numerical = self.entries, self.entries.numerical
        middle, radius = numerical.middle, numerical.radius
        is_nonzero = np.abs(middle) > radius * np.where(numerical.kink, _SURE_AT_A_KINK, 1)
        used = self._telling & rows & is_nonzero
        if not used.any():
            return None
        true = middle[used]
        ratios = entries.computed[used] / true
        weights = (true / (radius[used] + entries.tolerance[used] + _BEST_FIT * abs(true))) ** 2
        value, error = float(weights @ ratios / weights.sum()), 1 / math.sqrt(weights.max())
        if _rest_has_no_factor(ratios, weights, self.wrong[used]):
            return None
        return Factor(value, error, int(used.sum()))

    def _fits_without(self, factor: Factor, rows: Array) -> bool:
        """True if dividing some rows by the factor, give or take its error, makes them right."""
        if not factor.value:
            return False
        computed = self.entries.computed
        corrected = np.where(rows, computed / factor.value, computed)
        low, high = np.sort([corrected * (1 - factor.error), corrected * (1 + factor.error)], 0)
        nearest = np.clip(self.entries.numerical.middle, low, high)
        nearest = np.where(np.isnan(nearest), corrected, nearest)
        return replace(self, judged=self._telling).fits(nearest)


def _rest_has_no_factor(ratios: Array, weights: Array, wrong: Array) -> bool:
    """True if the entries that are not wrong show, together, a ratio far nearer 1 than the others.

    Each alone may be too noisy to contradict a factor that a few wrong entries suggest.
    """
    if wrong.all() or not wrong.any():
        return False
    of_rest = np.average(ratios[~wrong], weights=weights[~wrong])
    of_wrong = np.average(ratios[wrong], weights=weights[wrong])
    uncertainty = weights[~wrong].sum() ** -0.5
    return bool(abs(of_rest - 1) + uncertainty < abs(of_wrong - 1) / 2)


@dataclass(frozen=True)
class LocatedEntry(WrongEntries):
    """One wrong entry that bisection found. Corrections are tried on the test that led to it."""

    test: DotProductTest

    @property
    def gradients(self) -> Array:
        return self.gradients_of(self)

    @property
    def could_be_rearranged(self) -> bool:
        return True

    def gradients_of(self, other: WrongEntries) -> Array:
        return self.test.gradient[None, other.blob.span]

    def fits(self, gradients: Array) -> bool:
        whole = self.test.gradient.copy()
        whole[self.blob.span] = gradients[0]
        return self._passes(replace(self.test, gradient=whole))

    def fits_top_diff(self, top: FlatBlob, order: Array) -> bool:
        top_diff = self.test.top_diff.copy()
        top_diff[top.span] = top_diff[top.span][order]
        return self._passes(replace(self.test, top_diff=top_diff))

    def factor(self) -> Factor | None:
        """Give the ratio of the test's two sides, if the one entry is off by the same."""
        test, true = self.test, float(self.entries.estimated[0, 0])
        if self.zero.all() or not (true and test.computed and test.estimated):
            return None
        value = test.computed / test.estimated
        # Each of the four numbers in the two ratios may have an error of its own.
        error = float(self.entries.numerical.radius[0, 0] / abs(true)) + 4 * _CORRECTION_ERROR
        error += test.factor_bound
        mismatch = abs(self.entries.computed[0, 0] / true / value - 1)
        if mismatch > min(error, _SAME_FACTOR * abs(value - 1)):
            return None
        return Factor(value, error, int(np.count_nonzero(self.gradients)))

    def _passes(self, corrected: DotProductTest) -> bool:
        """True if a corrected test passes, and allows far less than the error that was seen."""
        allowed = corrected.allowed(_CORRECTION_ERROR)
        return corrected.error <= allowed < self.test.error / _IMPROVEMENT


Fault = NonFinite | NotAdditive | WrongInSum | WrongEntries | BadTie


def is_slight(fault: Fault) -> bool:
    """True if every wrong entry is only slightly wrong, measured against itself."""
    if not isinstance(fault, WrongEntries):
        return False
    computed = fault.entries.computed
    error = fault.entries.numerical.distance(computed)
    return bool((error <= SLIGHT * np.abs(computed))[fault.wrong].all())


def is_small(fault: Fault) -> bool:
    """True if a fault is slight beside its blob's largest entry, as a solver's would be."""
    if isinstance(fault, WrongEntries):
        entries = fault.entries
        error = largest(entries.numerical.distance(entries.computed)[fault.wrong])
        return error <= SLIGHT * max(largest(entries.computed), entries.elsewhere)
    return isinstance(fault, WrongInSum) and abs(fault.factor.value - 1) <= SLIGHT
