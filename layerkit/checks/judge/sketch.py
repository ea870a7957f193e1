"""A sketch: one random move and one random top diff, which bound the error of every entry."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...support.streams import signed
from ..flat import Array, FlatBlob, largest
from ..measure.dot_product import DotProductTest, levelled, norm
from ..measure.gradients import SMALL_ENTRY
from ..measure.stencil import Estimate, Stencil
from ..precision import FLOAT64
from ..run.function import OneHot, gradient_of
from .entries import Judge
from .outcome import Coverage

_SMALL_GRADIENTS = 2**-16  # what a sketch leaves open must be this far below each of them
_FAR = 2**-7  # a step that climbs at least one of bfloat16's stairs
_BENT_FAR = 1 / 64  # of a slope: a smooth function's secant at that step is nearer
_KINKS_FAR = 1 / 8  # of a typical slope: kinks, however many, move the secant less
_MANY = 1 / 8  # the share of outputs that may meet a kink within that step


class Sketch:
    """Holds backward against the slopes along `direction`, for a dense and a one-hot top diff.

    The slopes are sought until they would show an error of `target` times the largest entry.
    """

    def __init__(
        self,
        judge: Judge,
        stencil: Stencil,
        blobs: Sequence[FlatBlob],
        direction: Array,
        target: float,
    ) -> None:
        self.judge, self.stencil, self.blobs, self.direction = judge, stencil, blobs, direction
        function = stencil.function
        slopes = stencil.at(direction, stencil.step)
        self.is_rough = stencil.is_rough(slopes)
        self.is_refused = not slopes.bar.min() < np.inf

        # The loudest output's row is tested, and also tells how large the entries are.
        row = np.abs(slopes.value).argmax(0, keepdims=True)
        gradient = function.pull_back(OneHot(row, 1.0))[0]
        self.largest = {blob.name: largest(gradient[blob.span]) for blob in blobs}
        self._least_move = {blob.name: float(np.abs(direction[blob.span]).min()) for blob in blobs}
        effect = max(self.largest[name] * move for name, move in self._least_move.items())
        self.wanted = target * effect / (4 * len(slopes.bar) ** 0.5)
        stencil.improve(direction, slopes, self.wanted)
        one = Estimate(slopes.value[row], slopes.bar[row])
        sparse = DotProductTest(direction, one, 1.0 * np.isfinite(one.bar), gradient, judge.floor)
        self.wrong_row = int(row[0]) if one.bar[0] < np.inf and sparse.excess() > 1 else None
        del sparse, gradient

        self.dense = project(judge, stencil, direction, slopes)
        total = float(np.abs(self.dense.top_diff).sum())
        for blob in blobs if total else ():  # in case that row missed the blob
            at_least = largest(self.dense.gradient[blob.span]) / total
            self.largest[blob.name] = max(self.largest[blob.name], at_least)

    @cached_property
    def agrees(self) -> bool:
        return self.wrong_row is None and self.dense.excess() <= 1

    def unit(self, blob: FlatBlob) -> float:
        """The least by which an error as large as the blob's largest entry moves a slope."""
        return self.largest[blob.name] * self._least_move[blob.name]

    def may_have_stairs(self) -> bool:
        """Test a long step. On wide stairs, short ones measure a tread and not the rise."""
        dense = self.dense
        usual = dense.size / (norm(dense.top_diff) or 1)
        gap = self.stencil.secants(self.direction, _FAR)
        gap -= dense.slopes.value
        np.abs(gap, out=gap)
        gap -= _BENT_FAR * np.abs(dense.slopes.value)
        gap -= dense.slopes.bar
        gap[self.is_rough] -= _KINKS_FAR * usual
        return bool(np.count_nonzero(gap > _BENT_FAR**2 * usual) > _MANY * len(gap))


def project(judge: Judge, stencil: Stencil, direction: Array, slopes: Estimate) -> DotProductTest:
    """Pull back a random top diff in which each output counts by how well its slope is known."""
    top_diff = signed(judge.rng, len(slopes.bar))
    top_diff = levelled(top_diff, slopes.bar, judge.outputs, stencil.function.precision)
    gradient = gradient_of(stencil.function, top_diff)
    return DotProductTest(direction, slopes, top_diff, gradient, judge.floor)


def clear_by_sketch(judge: Judge) -> dict[str, Coverage]:
    """Clear the blobs for which a sketch is as strict as a visit to every entry would be."""
    if judge.gradients.exact.precision is not FLOAT64:
        return {}
    blobs = [blob for blob in judge.inputs if blob.count]
    cleared = _clear(judge, blobs)
    for blob in blobs if len(blobs) > 1 else ():
        if blob.name not in cleared:
            cleared |= _clear(judge, [blob])
    return cleared


def _clear(judge: Judge, blobs: list[FlatBlob]) -> dict[str, Coverage]:
    stencil, rtol = Stencil(judge.gradients.exact, None), FLOAT64.rtol
    direction = judge.differences.random_move(judge.rng, blobs)
    sketch = Sketch(judge, stencil, blobs, direction, rtol)
    dense, slopes = sketch.dense, np.abs(sketch.dense.slopes.value)
    weights = np.abs(dense.top_diff)
    if not (sketch.agrees and weights.all()) or sketch.may_have_stairs():
        return {}
    if (weights * slopes)[slopes > 0].min(initial=np.inf) * _SMALL_GRADIENTS < dense.bar:
        return {}
    terms, margin, cleared = np.abs(dense.gradient * direction), 2 * dense.bar / weights.min(), {}
    for blob in blobs:
        own = terms[blob.span]
        is_sharp = margin < rtol * sketch.unit(blob)
        if is_sharp and own[own > 0].min(initial=np.inf) * _SMALL_GRADIENTS >= dense.bar:
            if _twin_agrees(judge, blob, sketch.largest[blob.name]):
                cleared[blob.name] = Coverage(judge.gradients.rtol, margin / sketch.unit(blob))
    return cleared


def _twin_agrees(judge: Judge, blob: FlatBlob, size: float) -> bool:
    if judge.reference_gap is None:
        return True
    allowed = judge.gradients.function.precision.own_fault * SMALL_ENTRY * size
    return bool(np.abs(judge.reference_gap.gap[blob.span]).max() <= allowed)
