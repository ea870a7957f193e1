"""Tests of a whole blob, for what no single entry can settle.

Noise may hide an error of 1 % in every entry, and yet a factor of 1.01 on the whole gradient can be
seen. Take a dot-product test in which each u_j has the sign of backward's g_j. The N terms of
<g, u> then add up to N times one of them, where random signs give sqrt(N), and the noise stays the
same. This is a matched filter. A failure counts only if a second, independent test fails too.

Invariant. A blob passes only if its bound, with every allowance counted in, is at most a quarter of
its largest entry. Nor may forward's noise hide a factor of 1.002 on it, or of 1 + the user's rtol
if that is more.
"""

from collections.abc import Sequence

import numpy as np

from ...support.streams import Stream, signed
from ..flat import Array, FlatBlob, largest, typical
from ..measure.dot_product import OUTLIER, DotProductTest
from ..measure.stencil import Stencil
from ..observation import Observation
from ..precision import FLOAT64
from ..run.function import gradient_of
from .entries import Judge
from .faults import Factor, WrongInSum
from .kinks import KinkProbe
from .outcome import LOOSEST_BOUND, Coverage, Limit, Outcome

_TIGHT_FACTOR = 1e-4  # entries that would show a factor this close to 1 need no more help
_LOOSEST_FACTOR = 2e-3  # a pass promises to see a factor this close to 1
_SAME_FACTOR = 1e-3  # two tests whose ratios agree this well have found a real factor
_DOUBTS: dict[Limit, str] = {
    "differences": "too-noisy",
    "backward": "noisy-backward",
    "rtol": "rtol-hides",
    "format": "format-hides",
}


def settle_blobs(judge: Judge, so_far: Outcome) -> Outcome:
    """Decide for each blob with no fault whether it was tested well enough, after a last test.

    Gives only what is new: faults, doubts, and the blobs whose gradient is zero.
    """
    outcome = Outcome()
    for blob in judge.inputs:
        coverage = so_far.coverage[blob.name]
        if so_far.is_faulty(blob):
            continue
        if coverage.is_invisible and _is_zero_but_for_rounding(judge, blob):
            outcome.zero.append(blob.name)
        elif coverage.is_invisible:
            outcome.doubts.append(_too_loose(judge, blob, "differences"))
        elif coverage.resolution is not None:
            outcome.extend(_settle_visible(judge, blob, coverage, bool(so_far.kinks)))
    if len(outcome.zero) == sum(blob.count > 0 for blob in judge.inputs):
        outcome.doubts.append(Observation("all-zero"))
    return outcome


def at_a_top_diff_of_one(judge: Judge, names: Sequence[str]) -> Observation:
    """Find whether a backward that misuses its top diff is right when that is all ones.

    Each of the named blobs gets two dot-product tests, so that a common factor can be told.
    """
    stencil, ones = _stencil(judge), np.ones(judge.outputs.size)

    def test_along_a_random_direction(blob: FlatBlob, gradient: Array) -> DotProductTest:
        u = judge.differences.random_direction(judge.rng, [blob])
        jvp = stencil.search(u, wanted=0)
        return DotProductTest(u, jvp, ones, gradient, judge.floor, worst_case=True)

    # With several outputs, equal diffs hide a backward that mixes them up.
    kind = "right-at-one" if len(ones) == 1 else "right-at-ones"
    for name in names:
        gradient = judge.gradients.rows([ones]).computed[0]
        tests = [test_along_a_random_direction(judge.inputs[name], gradient) for _ in range(2)]
        if any(test.excess(judge.gradients.rtol) > 1 for test in tests):
            first, second = (np.divide(test.computed, test.estimated) for test in tests)
            is_scaled = abs(first - second) < _SAME_FACTOR * abs(first)
            return Observation("scaled-at-one" if is_scaled else "wrong-at-one", name, factor=first)
        if not all(test.error_bound < LOOSEST_BOUND * test.size for test in tests):
            kind = "unknown-at-one"
    return Observation(kind)


def _stencil(judge: Judge) -> Stencil:
    return Stencil(judge.gradients.widest, judge.differences.noise)


def _settle_visible(judge: Judge, blob: FlatBlob, coverage: Coverage, has_kinks: bool) -> Outcome:
    """Give the fault or the doubt of a blob whose derivatives stand out of the noise, if any."""
    user_rtol, factor_bound = judge.gradients.user_rtol, coverage.factor_bound
    if factor_bound > _TIGHT_FACTOR or coverage.is_unlocated:
        fault, matched_bound = _look_for_a_factor(judge, blob, has_kinks)
        if fault:
            return Outcome(faults=[fault])
        factor_bound = min(factor_bound, matched_bound)
    if coverage.is_unlocated:
        return Outcome(doubts=[Observation("unlocated", blob.name)])
    if max(coverage.resolution or 0, coverage.noise_bound) > LOOSEST_BOUND:
        return Outcome(doubts=[_too_loose(judge, blob, coverage.limit)])
    if factor_bound > max(_LOOSEST_FACTOR, user_rtol):
        return Outcome(doubts=[_too_loose(judge, blob, "differences")])
    return Outcome()


def _too_loose(judge: Judge, blob: FlatBlob, limit: Limit) -> Observation:
    """Give the doubt about a blob that was not tested tightly enough, with the advice that fits."""
    if limit == "differences" and judge.gradients.widest.precision is not FLOAT64:
        return Observation("too-noisy-without-float64", blob.name)
    return Observation(_DOUBTS[limit], blob.name, format=judge.gradients.function.precision.name)


def _look_for_a_factor(
    judge: Judge, blob: FlatBlob, has_kinks: bool
) -> tuple[WrongInSum | None, float]:
    """Run matched tests. Gives the fault if two fail, and the least |c - 1| that would show."""
    rtol = judge.gradients.rtol

    def fails(test: DotProductTest) -> bool:
        if not test.estimated or test.excess(rtol) <= 1:
            return False
        return judge.with_noise(test).excess(rtol) > 1

    first = _matched_test(judge, blob, freeze_kinks=False)
    freeze_kinks = has_kinks and (first.factor_bound > _LOOSEST_FACTOR or first.excess(rtol) > 1)
    if freeze_kinks:
        first = _matched_test(judge, blob, freeze_kinks)
    if not fails(first):
        return None, first.factor_bound
    second = _matched_test(judge, blob, freeze_kinks)
    if not fails(second):
        return None, first.factor_bound
    one, other = first.computed / first.estimated, second.computed / second.estimated
    is_repeatable = abs(one - other) <= first.factor_bound + second.factor_bound
    factor = Factor(one, first.factor_bound, support=2)
    return WrongInSum(blob, factor, is_repeatable), first.factor_bound


def _matched_test(judge: Judge, blob: FlatBlob, freeze_kinks: bool) -> DotProductTest:
    """Make a dot-product test that perturbs each input the way its gradient points."""
    stencil, top_diff = _stencil(judge), signed(judge.rng, judge.outputs.size)
    gradient = gradient_of(stencil.function, top_diff)
    direction = np.abs(judge.differences.random_direction(judge.rng, [blob], proportional=True))
    direction *= np.sign(np.nan_to_num(gradient))
    if freeze_kinks:
        direction *= ~KinkProbe(stencil, direction, top_diff).near_kink
    jvp = stencil.at(direction, stencil.step)
    is_rough = stencil.is_rough(jvp)
    stencil.improve(direction, jvp, wanted=0)

    # Along this direction, errors at kinks add up as the signal does. So rough outputs are dropped,
    # or, if there are no others, their errors are added in full. Constant outputs have no say.
    moves = jvp.value != 0
    all_rough = bool(is_rough[moves].all())
    dropped = jvp.error_bound > OUTLIER * typical(jvp.error_bound[moves])
    if not all_rough:
        dropped |= is_rough
    if dropped.any():
        top_diff = top_diff * ~dropped
        gradient = gradient_of(stencil.function, top_diff)
    return DotProductTest(direction, jvp, top_diff, gradient, judge.floor, worst_case=all_rough)


def _is_zero_but_for_rounding(judge: Judge, blob: FlatBlob) -> bool:
    """True if backward gives zero, or nothing above its own noise."""
    top_diff = signed(judge.differences.rng(Stream.ZERO_GRADIENTS), judge.outputs.size)
    gradient = np.abs(gradient_of(judge.gradients.widest, top_diff)[blob.span])
    if not gradient.any():
        return True
    judge.gradients.noise.measure()
    return largest(gradient) <= largest(judge.gradients.noise.allowance(blob.span, np.inf))
