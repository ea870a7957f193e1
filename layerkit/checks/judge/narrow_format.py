"""Projected mode's test of a narrow backward against its float64 reference.

The sketches have judged the reference alone. Here the two gradients for one dense top diff v are
compared element by element. A wrong entry (i, j) that only the narrow format has changes element j
by at least its error, since |v_i| >= 1. So a gap that the rule of measure/gradients.py does not put
down to rounding leads to a fault, and the rest goes into the blob's bound:

    bound >= 2 max(the largest gap, the gap that rounding is allowed) / max|J|.
"""

from dataclasses import replace

import numpy as np

from ..flat import Array, FlatBlob, largest
from ..measure.dot_product import DotProductTest
from ..measure.stencil import Stencil
from ..run.function import OneHot, gradient_of
from .bisect import confirm_entry, dominant_output, non_finite, only
from .entries import Judge, ReferenceGap
from .faults import Fault
from .outcome import Coverage, Outcome

# A gap that comes and goes, and is this many times what rounding is allowed, is a kink's: the two
# formats have taken different branches.
_OTHER_BRANCH = 64
_UNDERESTIMATE = 64  # if the sum's rounding is this far above an entry's, a larger entry is sought


def compare_with_reference(
    judge: Judge, reference: ReferenceGap, blob: FlatBlob, coverage: Coverage
) -> Outcome:
    """Look for a fault that only the narrow format has, and loosen `coverage` by its rounding."""
    gradients, precision = judge.gradients, judge.gradients.function.precision
    size, rounding = coverage.largest_entry, precision.floor * reference.sizes[blob.name]
    if size and rounding > _UNDERESTIMATE * precision.own_fault * size:
        size = max(size, _large_entry(judge, reference.top_diff, blob))
    allowed = max(precision.own_fault * size, rounding)

    gap, uncovered = np.abs(reference.gap[blob.span]), coverage.uncovered
    fault: Fault | None = non_finite(blob, reference.gap)
    if fault is None and (gap > allowed + precision.tiny).any():
        suspects = only(np.abs(reference.gap), blob.span) > allowed + precision.tiny
        suspects = gradients.beyond_noise(reference.top_diff, reference.gap, suspects)
        persistent = gradients.persistent(reference.top_diff, reference.gap, suspects)
        if persistent.any():
            column = int(np.argmax(np.abs(reference.gap) * persistent))
            fault = _confirm_in_column(judge, reference.top_diff, column)
        other_branch = (suspects & ~persistent)[blob.span] & (gap > _OTHER_BRANCH * allowed)
        uncovered += judge.outputs.size * int(np.count_nonzero(other_branch))
        gap[other_branch] = 0

    resolution = coverage.resolution
    if resolution is not None and size:
        resolution = max(resolution, 2 * max(allowed, largest(gap)) / size)
    coverage = replace(coverage, resolution=resolution, largest_entry=size, uncovered=uncovered)
    outcome = Outcome(coverage={blob.name: coverage})
    if fault:
        outcome.add(fault)
    return outcome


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
