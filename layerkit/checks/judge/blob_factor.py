"""Tests of a whole blob, for what no single entry can settle."""

from collections.abc import Sequence

import numpy as np

from ...support.streams import Stream, signed
from ..flat import FlatBlob, typical
from ..measure.dot_product import DotProductTest
from ..measure.stencil import Stencil
from ..observation import Observation
from ..run.function import gradient_of
from .entries import Judge
from .faults import Factor, WrongInSum
from .kinks import Surroundings
from .outcome import LEAST_RESOLUTION, Outcome

_WORTH_A_SUM = 1e-4  # entries that show a smaller factor on their blob need no more help
_SAME_FACTOR = 1e-3  # two projections that agree this well have found a real one
_LEAST_SPREAD = 2e-3  # a pass promises to see a factor this close to 1 on a blob
_OUTLIER = 16  # an output whose bar is this many times the usual one would drown the others


def settle_blobs(judge: Judge, outcome: Outcome) -> None:
    """Look harder at the blobs that were seen dimly or not at all, and record what is left."""
    accepted = judge.gradients.user_rtol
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
                spread = min(spread, _look_for_a_factor(blob, judge, outcome))
            is_dim = seen.sharpness > LEAST_RESOLUTION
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
    stencil, ones = _stencil(judge), np.ones(judge.outputs.size)
    # With several outputs, equal diffs hide a backward that mixes them up.
    kind = "right-at-one" if len(ones) == 1 else "right-at-ones"
    for name in names:
        moves = (judge.differences.random_move(judge.rng, [judge.inputs[name]]) for _ in range(2))
        gradient = judge.gradients.of(ones)
        tests = [
            DotProductTest(u, stencil.search(u, 0), ones, gradient, judge.floor, True)
            for u in moves
        ]
        if any(test.excess(judge.gradients.rtol) > 1 for test in tests):
            first, second = (np.divide(test.computed, test.estimated) for test in tests)
            is_scaled = abs(first - second) < _SAME_FACTOR * abs(first)
            return Observation("scaled-at-one" if is_scaled else "wrong-at-one", name, factor=first)
        if not all(test.bar < LEAST_RESOLUTION * test.size for test in tests):
            kind = "unknown-at-one"
    return Observation(kind)


def _stencil(judge: Judge) -> Stencil:
    return Stencil(judge.gradients.exact, judge.differences.noise)


def _look_for_a_factor(blob: FlatBlob, judge: Judge, outcome: Outcome) -> float:
    """Sum over the whole blob. Gives the smallest factor that would have shown, less 1."""
    rtol, first, avoids_kinks = judge.gradients.rtol, _matched(blob, judge, False), False
    if outcome.kinks and (first.spread > _LEAST_SPREAD or first.excess(rtol) > 1):
        first = _matched(blob, judge, avoids_kinks := True)
    if first.estimated and first.excess(rtol) > 1:
        second = _matched(blob, judge, avoids_kinks)
        if second.excess(rtol) > 1 and second.estimated:
            one, other = first.computed / first.estimated, second.computed / second.estimated
            is_repeatable = abs(one - other) <= first.spread + second.spread
            outcome.faults.append(WrongInSum(blob, Factor(one, first.spread, 2), is_repeatable))
    return first.spread


def _matched(blob: FlatBlob, judge: Judge, avoids_kinks: bool) -> DotProductTest:
    """Move each input the way its gradient points: the signal adds up, and noise does not."""
    stencil, top_diff = _stencil(judge), signed(judge.rng, judge.outputs.size)
    gradient = judge.gradients.of(top_diff)
    move = np.abs(judge.differences.random_move(judge.rng, [blob], is_proportional=True))
    move *= np.sign(np.nan_to_num(gradient))
    if avoids_kinks:  # the inputs near one stay still, as do their equals
        move *= ~Surroundings(stencil, move, top_diff).held
    is_rough = stencil.is_rough(slopes := stencil.at(move, stencil.step))
    stencil.improve(move, slopes, 0)
    # With this move, errors at kinks add up as the signal does: smooth outputs serve, if any do.
    all_rough, unsure = bool(is_rough.all()), slopes.bar > _OUTLIER * typical(slopes.bar)
    if (unsure := unsure if all_rough else unsure | is_rough).any():
        gradient = judge.gradients.of(top_diff := top_diff * ~unsure)
    return DotProductTest(move, slopes, top_diff, gradient, judge.floor, is_additive=all_rough)


def _is_rounding_alone(blob: FlatBlob, judge: Judge) -> bool:
    """Decide whether backward gives zero, or values that any nudge of the inputs scrambles."""
    function = judge.gradients.exact
    top_diff = signed(judge.differences.rng(Stream.ZERO_GRADIENTS), judge.outputs.size)
    here = gradient_of(function, top_diff)[blob.span]
    nearby = (
        gradient_of(function, k * top_diff, x)[blob.span] for k, x in judge.gradients.nearby()
    )
    size = np.abs(here).sum()
    return not size or any(np.abs(there - here).sum() > size / 4 for there in nearby)
