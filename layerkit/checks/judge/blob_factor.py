"""Tests of a whole blob, for what no single entry can settle."""

from collections.abc import Sequence

import numpy as np

from ..flat import FlatBlob
from ..measure.projection import Projector
from ..observation import Observation
from ..run.function import gradient_of
from ..streams import Stream, signed
from .entries import Judge
from .faults import Factor, WrongInSum
from .outcome import Outcome

_WORTH_A_SUM = 1e-4  # entries that show a smaller factor on their blob need no more help
_CLEARANCE = 2**-5  # from kinks: room for steps that stand out of float32's noise
_SAME_FACTOR = 1e-3  # two projections that agree this well have found a real one
# A pass promises to see a factor this close to 1 on a blob, and one entry this far off.
_LEAST_SPREAD, _LEAST_RESOLUTION = 2e-3, 0.25


def settle_blobs(judge: Judge, outcome: Outcome) -> None:
    """Look harder at the blobs that were seen dimly or not at all, and record what is left."""
    projector, accepted = judge.projector(), judge.gradients.user_rtol
    for blob in judge.inputs:
        seen = outcome.coverage[blob.name]
        if outcome.is_faulty(blob):
            continue
        if seen.is_invisible and _is_rounding_alone(blob, judge):
            outcome.zero.append(blob.name)
        elif seen.is_invisible:
            outcome.doubts.append(Observation("too-noisy", blob.name))
        elif seen.resolution is not None:
            spread = seen.spread
            if spread > _WORTH_A_SUM or accepted or seen.is_unlocated:
                spread = min(spread, _look_for_a_factor(blob, judge, projector, outcome))
            is_dim = seen.resolution - accepted > _LEAST_RESOLUTION
            if outcome.is_faulty(blob):
                continue
            if seen.is_unlocated:
                outcome.doubts.append(Observation("unlocated", blob.name))
            elif spread > max(_LEAST_SPREAD, accepted) or is_dim:
                outcome.doubts.append(Observation("too-noisy", blob.name))
    if len(outcome.zero) == sum(blob.count > 0 for blob in judge.inputs):
        outcome.doubts.append(Observation("all-zero"))


def at_a_top_diff_of_one(judge: Judge, names: Sequence[str]) -> Observation:
    """Find whether a backward that misuses its top diff is right when that is all ones."""
    projector, ones = judge.projector(), np.ones(judge.outputs.size)
    kind = "right-at-one"
    for name in names:
        directions = [projector.random_direction(judge.inputs[name]) for _ in range(2)]
        tests = [projector.project(u, projector.slopes(u), ones) for u in directions]
        if not all(np.isfinite(test.bar) for test in tests):
            kind = "unknown-at-one"
        elif any(test.excess(judge.gradients.rtol) > 1 for test in tests):
            first, second = (np.divide(test.computed, test.estimated) for test in tests)
            is_scaled = abs(first - second) < _SAME_FACTOR * abs(first)
            return Observation("scaled-at-one" if is_scaled else "wrong-at-one", name, factor=first)
    return Observation(kind)


def _look_for_a_factor(
    blob: FlatBlob, judge: Judge, projector: Projector, outcome: Outcome
) -> float:
    """Sum over the whole blob. Gives the smallest factor that would have shown, less 1."""
    rtol, has_kinks = judge.gradients.rtol, outcome.kinks or outcome.kinked_outputs
    first, clearance = projector.matched(blob), 0.0
    if has_kinks and (first.spread > _LEAST_SPREAD or first.excess(rtol) > 1):
        first = projector.matched(blob, clearance := _CLEARANCE)
    if first.estimated and first.excess(rtol) > 1:
        second = projector.matched(blob, clearance)
        if second.excess(rtol) > 1 and second.estimated:
            one, other = first.computed / first.estimated, second.computed / second.estimated
            is_repeatable = abs(one - other) <= first.spread + second.spread
            outcome.faults.append(WrongInSum(blob, Factor(one, first.spread, 2), is_repeatable))
    return first.spread


def _is_rounding_alone(blob: FlatBlob, judge: Judge) -> bool:
    """Decide whether backward gives zero, or values that any nudge of the inputs scrambles."""
    function = judge.differences.function if judge.gradients.twin else judge.gradients.function
    top_diff = signed(judge.differences.rng(Stream.ZERO_GRADIENTS), judge.outputs.size)
    here = gradient_of(function, top_diff)[blob.span]
    nearby = (
        gradient_of(function, k * top_diff, x)[blob.span] for k, x in judge.gradients.nearby()
    )
    size = np.abs(here).sum()
    return not size or any(np.abs(there - here).sum() > size / 4 for there in nearby)
