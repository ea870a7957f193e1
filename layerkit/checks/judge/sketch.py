"""A sketch: one dot-product test with random u and v, which bounds the error of every entry.

It has two users: `clear_by_sketch`, a shortcut before exhaustive mode, and projected.py.

Formula. Suppose that backward is linear in v, and that its matrix differs from J in one entry
(i, j), by delta. That adds v_i delta u_j to <backward(v), u>. If the test passes with the error
bound e, the two sides differ by at most e, and their own errors make up at most another e. So

    |delta| <= 2 e / (|v_i| |u_j|) <= 2 e / (min|v| min|u|).

Dividing by max|J| over the blob makes the bound relative. Each element of u and v starts as
+-(1 to 2), so that none is small by chance. Then u_j is scaled by its input's size, and v_i by the
reciprocal of its output's error bound.

Assumptions.
1. e really bounds the numerical error. It is an estimate: see stencil.py and dot_product.py.
2. One entry is wrong. Several add up with random signs and sizes, and cancel only by chance.
3. Backward is linear in v. contract/top_diff.py tests that, and one row is tested here alone.
4. Forward is not quantised so coarsely that the stencil sees only a local slope. One long step
   looks for that.

max|J| is not known, so a lower bound from backward stands in for it, which can only loosen the
result: the largest entry of one row, or max|backward(v)| / sum|v| if that is more.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...support.streams import signed
from ..flat import Array, FlatBlob, largest
from ..measure.dot_product import DotProductTest, norm, weighted
from ..measure.gradients import SMALL_ENTRY
from ..measure.stencil import Estimate, Stencil
from ..precision import FLOAT64
from ..run.function import OneHot, gradient_of
from .entries import Judge
from .outcome import Coverage

_SMALLEST_TERM = 2**-16  # to clear a blob, e must be below this share of each term of the test
_LONG_STEP = 2**-7  # crosses at least one of bfloat16's jumps
# A central difference with that step may differ from the stencil's derivative, with no jumps:
_CURVATURE = 1 / 64  # by this share of the derivative,
_LEAST_GAP = _CURVATURE**2  # by this share of a typical derivative,
_KINKS = 1 / 8  # and in a rough output, however many its kinks, by this share of a typical one
_FEW_OUTPUTS = 1 / 8  # the share of outputs that may differ by more, for a kink within the step


@dataclass(frozen=True)
class Sketch:
    """The tests along one direction u, which perturbs `blobs`.

    Attributes:
        dense: the test with a random v. It holds u, and the numerical J u.
        wrong_row: the output with the largest derivative, if it fails a test of its own.
        is_rough: marks the outputs that the usual step did not find smooth.
        is_refused: the usual step gave no derivative at all.
        wanted: the error bound on an output's derivative that would meet the sketch's target.
        largest_entry: for each blob, the lower bound on max|J|.
        least_perturbation: for each blob, min|u|.
    """

    stencil: Stencil
    blobs: Sequence[FlatBlob]
    dense: DotProductTest
    wrong_row: int | None
    is_rough: Array
    is_refused: bool
    wanted: float
    largest_entry: dict[str, float]
    least_perturbation: dict[str, float]

    @property
    def agrees(self) -> bool:
        return self.wrong_row is None and self.dense.excess() <= 1

    def unit(self, blob: FlatBlob) -> float:
        """Give max|J| min|u|: the least change in J u from an entry that is off by max|J|.

        Dividing a bound on an element of J u by it gives a relative bound on the entries.
        """
        return self.largest_entry[blob.name] * self.least_perturbation[blob.name]

    def may_be_quantised(self) -> bool:
        """True if a long step gives another slope than the stencil did, for many outputs."""
        dense = self.dense
        typical_derivative = dense.size / (norm(dense.top_diff) or 1)
        gap = self.stencil.central_difference(dense.direction, _LONG_STEP)
        gap -= dense.jvp.value
        np.abs(gap, out=gap)
        gap -= _CURVATURE * np.abs(dense.jvp.value)
        gap -= dense.jvp.error_bound
        gap[self.is_rough] -= _KINKS * typical_derivative
        differing = np.count_nonzero(gap > _LEAST_GAP * typical_derivative)
        return bool(differing > _FEW_OUTPUTS * len(gap))


def take_sketch(
    judge: Judge, stencil: Stencil, blobs: Sequence[FlatBlob], direction: Array, target: float
) -> Sketch:
    """Measure J u, and test backward against it with a one-hot and with a random top diff.

    The stencil's other steps are tried, aiming at the relative bound `target` for the blob whose
    unit is largest.
    """
    jvp = stencil.at(direction, stencil.step)
    is_rough, is_refused = stencil.is_rough(jvp), not jvp.error_bound.min() < np.inf

    row = int(np.abs(jvp.value).argmax())
    row_gradient = stencil.function.pull_back(OneHot(np.array([row]), 1.0))[0]
    largest_entry = {blob.name: largest(row_gradient[blob.span]) for blob in blobs}
    least = {blob.name: float(np.abs(direction[blob.span]).min()) for blob in blobs}

    # M outputs with the error bound b and 1 <= |v| <= 2 give 2 e / min|v| <= 4 b sqrt(M).
    unit = max(largest_entry[name] * least[name] for name in least)
    wanted = target * unit / (4 * len(jvp.value) ** 0.5)
    stencil.improve(direction, jvp, wanted)
    wrong_row = row if _row_fails(judge, direction, jvp, row, row_gradient) else None
    del row_gradient

    dense = random_test(judge, stencil, direction, jvp)
    total_weight = float(np.abs(dense.top_diff).sum())
    if total_weight:  # that row may have missed a blob
        for blob in blobs:
            at_least = largest(dense.gradient[blob.span]) / total_weight
            largest_entry[blob.name] = max(largest_entry[blob.name], at_least)
    return Sketch(
        stencil, blobs, dense, wrong_row, is_rough, is_refused, wanted, largest_entry, least
    )


def random_test(judge: Judge, stencil: Stencil, direction: Array, jvp: Estimate) -> DotProductTest:
    """Test `jvp` with a random top diff, in which each output counts by how well it is known."""
    top_diff = signed(judge.rng, len(jvp.value))
    top_diff = weighted(top_diff, jvp.error_bound, judge.outputs, stencil.function.precision)
    gradient = gradient_of(stencil.function, top_diff)
    return DotProductTest(direction, jvp, top_diff, gradient, judge.floor)


def _row_fails(judge: Judge, direction: Array, jvp: Estimate, row: int, gradient: Array) -> bool:
    """True if backward's `gradient` for one output disagrees with its measured derivative."""
    if not jvp.error_bound[row] < np.inf:
        return False
    one = Estimate(jvp.value[row : row + 1], jvp.error_bound[row : row + 1])
    return DotProductTest(direction, one, np.ones(1), gradient, judge.floor).excess() > 1


def clear_by_sketch(judge: Judge) -> dict[str, Coverage]:
    """Clear the blobs whose entries a sketch bounds by rtol max|J|, to save visiting them.

    All blobs are tried together, and then each that is left alone. It takes float64 differences.
    """
    if judge.gradients.widest.precision is not FLOAT64:
        return {}
    blobs = [blob for blob in judge.inputs if blob.count]
    cleared = _clear(judge, blobs)
    if len(blobs) > 1:
        for blob in blobs:
            if blob.name not in cleared:
                cleared |= _clear(judge, [blob])
    return cleared


def _clear(judge: Judge, blobs: list[FlatBlob]) -> dict[str, Coverage]:
    """Take one sketch, and give the coverage of the blobs that it clears.

    Exhaustive mode holds each entry to a share of itself, however small. So it is not enough that
    the bound is below rtol. The test's error bound must also be far below each of its nonzero
    terms, which are the sums over a row or a column. A tiny entry in a large row and a large
    column is still held only to rtol max|J|.
    """
    direction = judge.differences.random_direction(judge.rng, blobs)
    stencil = Stencil(judge.gradients.widest, None)
    sketch = take_sketch(judge, stencil, blobs, direction, FLOAT64.rtol)
    dense, derivatives = sketch.dense, np.abs(sketch.dense.jvp.value)
    weights = np.abs(dense.top_diff)
    if not (sketch.agrees and weights.all()) or sketch.may_be_quantised():
        return {}
    if not _all_stand_out((weights * derivatives)[derivatives > 0], dense):
        return {}
    jvp_bound = 2 * dense.error_bound / weights.min()
    terms = np.abs(dense.gradient * direction)
    cleared = {}
    for blob in blobs:
        own, unit = terms[blob.span], sketch.unit(blob)
        if jvp_bound < FLOAT64.rtol * unit and _all_stand_out(own[own > 0], dense):
            if _matches_reference(judge, blob, sketch.largest_entry[blob.name]):
                cleared[blob.name] = Coverage(FLOAT64.rtol, noise_bound=jvp_bound / unit)
    return cleared


def _all_stand_out(terms: Array, test: DotProductTest) -> bool:
    return bool(terms.min(initial=np.inf) * _SMALLEST_TERM >= test.error_bound)


def _matches_reference(judge: Judge, blob: FlatBlob, largest_entry: float) -> bool:
    """True unless the narrow backward is off its float64 reference, which alone was sketched."""
    if judge.reference_gap is None:
        return True
    allowed = judge.gradients.function.precision.own_fault * SMALL_ENTRY * largest_entry
    return bool(np.abs(judge.reference_gap.gap[blob.span]).max() <= allowed)
