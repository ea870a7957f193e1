"""Projected mode: sketches of a Jacobian that is too large to visit."""

from collections.abc import Sequence

import numpy as np

from ..flat import Array, FlatBlob, largest
from ..measure.dot_product import DotProductTest
from ..measure.noise import format_of
from ..measure.stencil import Stencil
from ..observation import Observation
from ..precision import REROUNDING
from ..run.function import Function, OneHot, gradient_of
from .bisect import confirm, non_finite, one_output_of, only
from .bound import SHARP, Survey
from .entries import Judge, ReferenceGap
from .outcome import Coverage, Outcome
from .sketch import Sketch

_FLIP = 64  # times what rounding is allowed: a gap that is larger, and comes and goes, is a kink's


def check_projected(judge: Judge, blobs: Sequence[FlatBlob]) -> Outcome:
    """Try all blobs in one move. Each that this leaves in doubt gets a move of its own."""
    outcome, function = Outcome(), judge.gradients.exact
    if _looks_rounded(function, function.y):  # as it also does if it passes such inputs on
        if _looks_rounded(function, function.evaluate([REROUNDING * function.x])[0]):
            judge.differences.measure_noise()
    if len(blobs) > 1:
        _examine(judge, blobs, outcome)
    for blob in blobs:
        if not (outcome.is_faulty(blob) or _is_sharp(outcome.coverage[blob.name])):
            _examine(judge, [blob], outcome)
        if judge.reference_gap and not outcome.is_faulty(blob):
            _compare_with_twin(judge, judge.reference_gap, blob, outcome)
    return outcome


def _looks_rounded(function: Function, outputs: Array) -> bool:
    return format_of([outputs], function.precision) is not function.precision


def _is_sharp(seen: Coverage) -> bool:
    return seen.resolution is not None and seen.sharpness <= SHARP


def _examine(judge: Judge, blobs: Sequence[FlatBlob], outcome: Outcome) -> None:
    """Noise costs more calls than a sketch, so it is measured only once something calls for it."""
    differences = judge.differences
    stencil = Stencil(judge.gradients.exact, differences.known_noise)
    for is_proportional in (False, True):  # the layer's domain may end at zero
        move = differences.random_move(judge.rng, blobs, is_proportional)
        sketch = Sketch(judge, stencil, blobs, move, SHARP)
        if not sketch.is_refused:
            break
    if stencil.noise is None and (not sketch.agrees or sketch.may_have_stairs()):
        if differences.measure_noise().due_to != "stored" or not sketch.agrees:
            del sketch, move
            return _examine(judge, blobs, outcome)
    if len(blobs) > 1 and sketch.dense.excess(judge.gradients.user_rtol) > 1:
        return None

    survey = Survey(sketch, outcome)
    seen = {blob.name: survey.coverage(blob) for blob in blobs}
    is_dim = sketch.is_rough.mean() > 0.5 and not any(map(_is_sharp, seen.values()))
    if stencil.noise is None and not any(map(outcome.is_faulty, blobs)):
        if survey.is_unlocated or (is_dim and differences.measure_noise().due_to != "stored"):
            differences.measure_noise()
            return _examine(judge, blobs, outcome)
    if len(blobs) == 1 and survey.is_blind and not outcome.is_faulty(blobs[0]):
        refusal = stencil.function.refusal
        outcome.doubts.append(Observation("no-usable-slope", blobs[0].name, failure=refusal))
        seen = {blobs[0].name: Coverage()}
    return outcome.coverage.update(seen)


def _compare_with_twin(judge: Judge, twin: ReferenceGap, blob: FlatBlob, outcome: Outcome) -> None:
    """Look for a fault that only the narrower format has, and bound what its rounding may hide."""
    seen, precision = outcome.coverage[blob.name], judge.gradients.function.precision
    rounding = precision.floor * twin.sizes[blob.name]
    if seen.largest and rounding > _FLIP * precision.own_fault * seen.largest:
        seen.largest = max(seen.largest, _large_entry(judge, twin.top_diff, blob))
    allowed = max(precision.own_fault * seen.largest, rounding)
    gap = np.abs(twin.gap[blob.span])
    fault = non_finite(blob, twin.gap)
    if fault:
        outcome.add(fault)
    elif (gap > allowed + precision.tiny).any():
        suspects = only(np.abs(twin.gap), blob.span) > allowed + precision.tiny
        suspects = judge.gradients.matters(twin.top_diff, twin.gap, suspects)
        faults = judge.gradients.persists(twin.top_diff, twin.gap, suspects)
        if faults.any():
            _visit_own_fault(
                judge, twin.top_diff, int(np.argmax(np.abs(twin.gap) * faults)), outcome
            )
        # Where rounding takes the other side of a kink, the gap says nothing of the rest.
        flips = (suspects & ~faults)[blob.span] & (gap > _FLIP * allowed)
        seen.uncovered += judge.outputs.size * int(np.count_nonzero(flips))
        gap[flips] = 0
    if seen.resolution is not None and seen.largest:
        seen.resolution = max(seen.resolution, 2 * max(allowed, largest(gap)) / seen.largest)


def _large_entry(judge: Judge, top_diff: Array, blob: FlatBlob) -> float:
    """Find an entry behind a blob's largest gradient, where a sketch met only small ones."""
    function = judge.gradients.exact
    column = blob.span.start + int(np.argmax(np.abs(gradient_of(function, top_diff)[blob.span])))
    row = one_output_of(lambda v: gradient_of(function, v)[column], top_diff)
    return largest(function.pull_back(OneHot(np.array([row]), 1))[0, blob.span])


def _visit_own_fault(judge: Judge, top_diff: Array, column: int, outcome: Outcome) -> None:
    own, stencil = judge.gradients.function, Stencil(judge.gradients.exact, None)
    row = one_output_of(
        lambda v: gradient_of(own, v)[column] - gradient_of(stencil.function, v)[column], top_diff
    )
    move = judge.differences.random_move(judge.rng, [judge.inputs.locate(column)[0]])
    slopes = stencil.at(move, stencil.step)
    top_diff = top_diff * np.isfinite(slopes.bar)
    projection = DotProductTest(
        move, slopes, top_diff, gradient_of(own, top_diff), own.precision.floor
    )
    if fault := confirm(judge, row, column, projection):
        outcome.add(fault)
