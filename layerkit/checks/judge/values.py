"""Judging a gradient's values: the choice of mode, and a second look where noise may be at fault.

A forward that is quantised, or iterates to a tolerance, is a fine staircase with two slopes: the
average slope over many jumps, and the local slope between two. Backward is judged by the average.
A gradient that matches only the local slope may be meant so, or may have forgotten a rounded term,
and is inconclusive.

Invariant. A second look is taken only after the first has found something wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..measure.differences import Differences
from ..measure.jacobian import Jacobian
from ..observation import Observation
from .blob_factor import settle_blobs
from .entries import Judge
from .exhaustive import check_exhaustively
from .faults import NonFinite, is_small
from .outcome import LOOSEST_BOUND, Outcome
from .projected import check_projected
from .sketch import clear_by_sketch
from .swamped import doubts_of_swamped_outputs


@dataclass(frozen=True)
class Plan:
    """How the values are to be checked."""

    sketches: bool  # first clear the blobs that a sketch can
    visits: bool  # check the rest exhaustively, or else in projected mode
    loss_weight: float  # the size of exhaustive mode's one-hot top diffs
    spoilt: Sequence[str]  # blobs whose values a misused top diff has already spoilt


def check_values(judge: Judge, jacobian: Jacobian, plan: Plan) -> tuple[Outcome, Judge]:
    """Compare backward with finite differences.

    Args:
        judge: both sides of the check.
        jacobian: of the judge's differences. It may hold columns that an earlier check measured.
        plan: which modes to use.

    Returns:
        The outcome, and the judge on whose noise it rests. That is a new one if a second look
        found quantisation.
    """
    outcome, differences = _check_once(judge, jacobian, plan), judge.differences
    if not (outcome.faults or outcome.is_unlocated):
        return outcome, judge

    def check_again(other: Differences) -> tuple[Outcome, Judge]:
        other_judge = Judge(other, judge.gradients, judge.reference_gap)
        return _check_once(other_judge, Jacobian(other), plan), other_judge

    if differences.noise.due_to == "quantisation":
        by_local_slope, _ = check_again(differences.without_quantisation())
        if outcome.faults and not by_local_slope.faults:
            names = dict.fromkeys(fault.blob.name for fault in outcome.faults)
            return Outcome(doubts=[Observation("fits-the-local-slope", *names)]), judge
    elif all(map(is_small, outcome.faults)):
        # The error may be a solver's, whose jumps lie too far from x to have been met.
        if quantised := differences.with_distant_quantisation():
            return check_again(quantised)
    return outcome, judge


def _check_once(judge: Judge, jacobian: Jacobian, plan: Plan) -> Outcome:
    """Run the plan with one view of the noise."""
    cleared = clear_by_sketch(judge) if plan.sketches and not plan.spoilt else {}
    blobs = [blob for blob in judge.inputs if blob.count and blob.name not in cleared]
    if not plan.visits:
        outcome = check_projected(judge, [b for b in blobs if b.name not in plan.spoilt])
    elif blobs:
        outcome = check_exhaustively(judge, jacobian, plan.loss_weight, blobs)
    else:
        outcome = Outcome()
    coverage = outcome.coverage
    coverage.update(cleared)

    # What a misused top diff does to the values is no second fault, and leaves no bound.
    outcome.faults = [
        f for f in outcome.faults if f.blob.name not in plan.spoilt or isinstance(f, NonFinite)
    ]
    for name in plan.spoilt:
        coverage[name] = replace(coverage[name], resolution=None, is_invisible=False)

    outcome.extend(settle_blobs(judge, outcome))
    outcome.doubts += doubts_of_swamped_outputs(judge.gradients.widest, outcome)
    least = _least_resolution(judge)
    for name, each in coverage.items():
        if each.resolution is not None and each.resolution < least:
            coverage[name] = replace(each, resolution=least)
    return outcome


def _least_resolution(judge: Judge) -> float:
    """Give the relative error that is accepted in any entry. No pass may state a tighter bound.

    No rtol raises it above the loosest bound, since a larger error would have been no pass.
    """
    gradients = judge.gradients
    of_format = gradients.function.precision.own_fault if gradients.reference else 0
    return min(max(gradients.rtol, of_format), LOOSEST_BOUND)
