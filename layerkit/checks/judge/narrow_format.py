"""Projected mode's test of a narrow backward against its float64 reference.

The sketches have judged the reference alone. Here the two gradients for a top diff v are compared
element by element. A wrong entry (i, j) that only the narrow format has changes element j by at
least its error, since |v_i| >= 1. Rounding may hide as much again as it is seen to do. So

    bound >= 2 max(the largest gap, eps / 2 * the largest gradient, own_fault max|J|) / max|J|.

A dense v comes first. While the bound is above 1/4, the outputs are tested in groups (groups.py).
In each round, a gap above the format's floor is followed to one entry, which entries.py judges.
Gaps at a kink, where the two formats take different branches, are counted and left out.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ..flat import Array, FlatBlob, largest
from ..measure.dot_product import DotProductTest
from ..measure.stencil import Stencil
from ..run.function import OneHot, gradient_of
from .bisect import confirm_entry, dominant_output, non_finite, only
from .entries import Judge, ReferenceGap
from .faults import Fault
from .groups import MOST_GROUPS, groups_needed, split
from .outcome import LOOSEST_BOUND, Coverage, Outcome


@dataclass
class _Round:
    """What top diffs that cover every output once have shown of one blob."""

    blob: FlatBlob
    size: float  # a lower bound on max|J|
    hidden: float = 0  # the largest error that one entry could have
    suspect: tuple[float, Array, int] | None = None  # the worst gap, its top diff and its column
    at_kinks: set[int] = field(default_factory=set)  # inputs
    left_out: int = 0  # entries

    @property
    def bound(self) -> float:
        return self.hidden / self.size if self.size else 0

    def take(self, judge: Judge, seen: ReferenceGap) -> None:
        """Add what one top diff shows."""
        precision, span = judge.gradients.function.precision, self.blob.span
        gap, greatest = np.nan_to_num(np.abs(seen.gap[span])), largest(seen.given[span])
        allowed = max(precision.own_fault * self.size, precision.floor * greatest) + precision.tiny
        if gap.max() > allowed:
            large = only(np.abs(seen.gap), span)
            large[span] *= gap > allowed
            wide = gradient_of(judge.gradients.widest, seen.top_diff)
            at_kinks = np.flatnonzero(
                judge.gradients.other_branch(seen.top_diff, wide, large)[span]
            )
            gap[at_kinks] = 0
            self.at_kinks.update(at_kinks.tolist())
            self.left_out += len(at_kinks) * int(np.count_nonzero(seen.top_diff))
        worst = float(gap.max())
        if worst > max(allowed, self.suspect[0] if self.suspect else 0):
            self.suspect = worst, seen.top_diff, span.start + int(gap.argmax())
        least = max(precision.eps / 2 * greatest, precision.own_fault * self.size)
        self.hidden = max(self.hidden, 2 * max(worst, least))


def compare_with_reference(
    judge: Judge, dense: ReferenceGap, coverage: dict[str, Coverage]
) -> Outcome:
    """Look for faults that only the narrow format has, and loosen each blob's `coverage`."""
    outcome, pending = Outcome(), []
    for name, known in coverage.items():
        blob = judge.inputs[name]
        if fault := non_finite(blob, dense.gap):
            outcome.add(fault)
        else:
            pending.append(_Round(blob, _largest_entry(judge, dense, blob, known.largest_entry)))

    groups, top_diffs = 1, iter([dense])
    while pending:
        _run(judge, pending, top_diffs, outcome)
        for each in pending:
            outcome.coverage[each.blob.name] = _loosened(coverage[each.blob.name], each)
        # More groups are of no use to a blob that is wrong, or too loose in float64 already.
        loose = [
            each
            for each in pending
            if each.bound > LOOSEST_BOUND >= (coverage[each.blob.name].resolution or np.inf)
            and not outcome.is_faulty(each.blob)
        ]
        most = min(judge.outputs.size, MOST_GROUPS)
        needed = [
            groups_needed(e.bound * math.sqrt(groups), most, LOOSEST_BOUND / math.sqrt(2))
            for e in loose
        ]
        pending = [_Round(e.blob, e.size) for e, n in zip(loose, needed, strict=True) if n > groups]
        groups = max(needed, default=0)
        top_diffs = _in_groups(judge, dense.top_diff, groups)
    return outcome


def _run(
    judge: Judge, rounds: list[_Round], top_diffs: Iterable[ReferenceGap], outcome: Outcome
) -> None:
    """Show every top diff to every blob's round, and judge the worst suspect of each."""
    for seen in top_diffs:
        for each in rounds:
            each.take(judge, seen)
        if all(each.bound > LOOSEST_BOUND for each in rounds):  # the rest cannot make it a pass
            break
    for each in rounds:
        if each.suspect and (fault := _confirm_in_column(judge, *each.suspect[1:])):
            outcome.add(fault)


def _in_groups(judge: Judge, dense: Array, count: int) -> Iterator[ReferenceGap]:
    """Pull back each of `count` parts of a dense top diff, in both formats."""
    for rows in split(np.arange(len(dense)), count, judge.rng):
        top_diff = only(dense, rows)
        given = gradient_of(judge.gradients.function, top_diff)
        yield ReferenceGap(top_diff, given, given - gradient_of(judge.gradients.widest, top_diff))


def _loosened(coverage: Coverage, seen: _Round) -> Coverage:
    """Raise the reference's bound to the narrow format's."""
    if coverage.resolution is None:
        return coverage
    return replace(
        coverage,
        resolution=max(coverage.resolution, seen.bound),
        uncovered=coverage.uncovered + seen.left_out,
        kinks=max(coverage.kinks, len(seen.at_kinks)),
        limit="format" if coverage.resolution < min(seen.bound, LOOSEST_BOUND) else coverage.limit,
    )


def _largest_entry(judge: Judge, dense: ReferenceGap, blob: FlatBlob, known: float) -> float:
    """Give a lower bound on max|J|. Where the `known` one loosens the result, seek a better."""
    precision = judge.gradients.function.precision
    rounding = max(largest(dense.gap[blob.span]), precision.eps * largest(dense.given[blob.span]))
    if known and rounding > precision.own_fault * known:
        return max(known, _large_entry(judge, dense.top_diff, blob))
    return known


def _large_entry(judge: Judge, top_diff: Array, blob: FlatBlob) -> float:
    """Find a better lower bound on max|J|, in a row that is behind the blob's largest gradient."""
    function = judge.gradients.widest
    column = blob.span.start + int(np.argmax(np.abs(gradient_of(function, top_diff)[blob.span])))
    row = dominant_output(lambda v: gradient_of(function, v)[column], top_diff)
    return largest(function.pull_back(OneHot(np.array([row]), 1))[0, blob.span])


def _confirm_in_column(judge: Judge, top_diff: Array, column: int) -> Fault | None:
    """Find the entry of a column in which the two backwards differ most, and judge it."""
    narrow, wide = judge.gradients.function, judge.gradients.widest
    row = dominant_output(
        lambda v: gradient_of(narrow, v)[column] - gradient_of(wide, v)[column], top_diff
    )
    # A test of the narrow backward, on which explanations of the fault can be tried.
    direction = judge.differences.random_direction(judge.rng, [judge.inputs.locate(column)[0]])
    stencil = Stencil(wide, None)
    jvp = stencil.at(direction, stencil.step)
    top_diff = top_diff * np.isfinite(jvp.error_bound)
    gradient = gradient_of(narrow, top_diff)
    test = DotProductTest(direction, jvp, top_diff, gradient, narrow.precision.floor)
    return confirm_entry(judge, row, column, test)
