"""Judging a gradient's values: which mode does it, and a second look where forward has stairs."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..measure.jacobian import Jacobian
from ..measure.noise import NOISE_MARGIN
from ..observation import Observation
from .blob_factor import settle_blobs
from .entries import Judge
from .exhaustive import check_exhaustively
from .faults import NonFinite, is_slight
from .outcome import LEAST_RESOLUTION, Outcome
from .projected import check_projected
from .sketch import clear_by_sketch


@dataclass(frozen=True)
class Plan:
    sketches: bool  # first clear what a sketch can
    visits: bool  # visit every entry of the rest, and else project them
    loss_weight: float
    settled: Sequence[str]  # blobs whose values a misused top diff has already spoilt


def check_values(judge: Judge, jacobian: Jacobian, plan: Plan) -> tuple[Outcome, Judge]:
    """Also gives the judge whose view of the noise the outcome rests on.

    Stairs have two slopes: that of their rise, and that of each tread. A gradient is judged by the
    rise. One that fits the treads alone may be meant so, or may have forgotten a term.
    """
    outcome, differences = _check(judge, jacobian, plan), judge.differences
    is_unlocated = any(seen.is_unlocated for seen in outcome.coverage.values())
    if not (outcome.faults or is_unlocated):
        return outcome, judge
    if _may_be_backwards_noise(outcome, judge):
        return _undecided(outcome, "noisy-backward"), judge
    on_stairs = differences.noise.due_to == "quantisation"
    if not (on_stairs or all(map(is_slight, outcome.faults))):
        return outcome, judge
    other = differences.on_the_treads() if on_stairs else differences.with_far_stairs()
    if other is None:
        return outcome, judge
    second_judge = Judge(other, judge.gradients, judge.reference_gap)
    second = _check(second_judge, Jacobian(other), plan)
    if not on_stairs:
        return second, second_judge
    if second.faults or not outcome.faults:
        return outcome, judge
    return _undecided(outcome, "fits-the-treads"), judge


def _may_be_backwards_noise(outcome: Outcome, judge: Judge) -> bool:
    """Noise that is no format's is known only by its typical size, which some entries exceed."""
    noise = judge.backward_precision
    share = min(NOISE_MARGIN * noise.floor, LEAST_RESOLUTION)
    is_measured = bool(outcome.faults) and not noise.name
    return is_measured and all(is_slight(fault, share) for fault in outcome.faults)


def _undecided(outcome: Outcome, doubt: str) -> Outcome:
    names = dict.fromkeys(fault.blob.name for fault in outcome.faults)
    return Outcome(doubts=[Observation(doubt, *names)])


def _check(judge: Judge, jacobian: Jacobian, plan: Plan) -> Outcome:
    cleared = clear_by_sketch(judge) if plan.sketches and not plan.settled else {}
    blobs = [blob for blob in judge.inputs if blob.count and blob.name not in cleared]
    if not plan.visits:
        outcome = check_projected(judge, [b for b in blobs if b.name not in plan.settled])
    elif blobs:
        outcome = check_exhaustively(judge, jacobian, plan.loss_weight, blobs)
    else:
        outcome = Outcome()
    outcome.coverage.update(cleared)
    # What a misused top diff does to the values is no second cause.
    outcome.faults = [
        f for f in outcome.faults if f.blob.name not in plan.settled or isinstance(f, NonFinite)
    ]
    for name in plan.settled:
        outcome.coverage[name].resolution, outcome.coverage[name].is_invisible = None, False
    settle_blobs(judge, outcome)
    own = judge.gradients.function.precision
    least = max(judge.gradients.rtol, own.own_fault if judge.gradients.reference else 0)
    for seen in outcome.coverage.values():
        seen.resolution = None if seen.resolution is None else max(seen.resolution, least)
    return outcome
