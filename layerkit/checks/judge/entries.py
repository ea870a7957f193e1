"""The rule that decides whether an entry of the Jacobian is wrong.

Backward's value a is right if its distance from the numerical interval is at most

    tolerance = rtol * |a| + noise + rounding.

The interval already holds the error of the differences. At a tie it spans every way to break the
tie. `noise` is that of measure/backward_noise.py, with G the largest entry between the blob and the
top. `rounding` is the part of a's gap from its float64 reference that measure/gradients.py puts
down to the narrower format. A dot-product test is allowed the same noise, summed along its
direction.

Measuring the noise and breaking ties cost calls, so each waits until an entry fails without it.

Invariants. An entry that is not finite is always wrong. Nothing else excuses one.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...support.streams import Stream
from ..flat import Array, FlatBlob, largest
from ..intervals import Intervals
from ..measure.differences import Differences
from ..measure.dot_product import DotProductTest
from ..measure.gradients import Gradients, Rows
from ..run.function import Function
from .ties import Ties


@dataclass
class Entries:
    """Part of one input blob's Jacobian, for a top diff of 1. Arrays are (rows, columns)."""

    blob: FlatBlob
    rows: Array  # positions in the flat tops
    columns: Array  # positions in the flat inputs
    backward: Rows  # what backward gave
    numerical: Intervals  # what differences gave
    elsewhere: float = 0  # the largest gradient in the rest of the blob
    # `Judge.mark_wrong` fills in these two.
    tolerance: Array = field(default_factory=lambda: np.zeros((1, 1)))
    wrong: Array = field(init=False)

    def __post_init__(self) -> None:
        self.wrong = np.zeros(self.computed.shape, bool)

    @property
    def given(self) -> Array:
        return self.backward.given

    @property
    def computed(self) -> Array:
        """Backward's values without their format's rounding."""
        return self.backward.computed

    @property
    def estimated(self) -> Array:
        """The numerical derivatives as numbers. On a kink, the one nearest to backward's."""
        return self.numerical.nearest(self.computed)


class ReferenceGap(NamedTuple):
    """How a function's gradient differs from its float64 reference's, for one dense top diff."""

    top_diff: Array
    given: Array  # the function's gradient
    gap: Array  # that less the reference's


class Judge:
    """Both sides of one check, and the rule that compares them. Every stage is handed one.

    Attributes:
        differences: the numerical side, taken of the float64 reference if there is one.
        gradients: the analytic side.
        reference_gap: given if there is a reference.
    """

    def __init__(
        self,
        differences: Differences,
        gradients: Gradients,
        reference_gap: ReferenceGap | None = None,
    ) -> None:
        self.differences, self.gradients, self.reference_gap = differences, gradients, reference_gap
        self.inputs, self.outputs = differences.inputs, differences.outputs
        self.ties = Ties(differences, gradients)

    @cached_property
    def rng(self) -> np.random.Generator:
        """The one stream from which all stages draw their directions and top diffs."""
        return self.differences.rng(Stream.PROJECTIONS)

    @property
    def floor(self) -> float:
        """The noise that is allowed unmeasured. Backward may be as coarse as forward is."""
        noise = self.differences.known_noise
        return max(self.gradients.noise.floor, noise.precision.floor if noise else 0)

    def around(self, function: Function) -> "Judge":
        """Make a judge of the same function at other inputs, with the noise measured here."""
        differences = Differences(function, self.differences.noise)
        return Judge(differences, Gradients(differences, None, self.gradients.rtol))

    def with_noise(self, test: DotProductTest) -> DotProductTest:
        """Give a test that fails the allowance for backward's measured noise."""
        if test.excess() <= 1:
            return test
        noise = self.gradients.noise
        noise.measure()
        test = replace(test, floor=max(test.floor, noise.share_along(test.direction)))
        if test.excess() <= 1:
            return test
        return replace(test, floor=max(test.floor, noise.share_for(test.top_diff, test.direction)))

    def mark_wrong(self, entries: Entries) -> None:
        """Apply the rule, and fill in the entries' `tolerance` and `wrong`."""
        self._compare(entries)
        if entries.wrong.any() and self.gradients.noise.measure():
            self._compare(entries)
        if entries.wrong.any():
            self._widen_at_ties(entries)
        entries.wrong |= ~np.isfinite(entries.computed)

    def _compare(self, entries: Entries) -> None:
        size = np.abs(entries.computed)
        tolerance = self.gradients.rtol * size
        if self.gradients.user_rtol:  # which is relative to the larger of the two values
            tolerance = np.fmax(tolerance, self.gradients.user_rtol * np.abs(entries.estimated))
        for top in self.outputs:
            rows = slice(*np.searchsorted(entries.rows, [top.span.start, top.span.stop]))
            greatest = max(largest(size[rows]), entries.elsewhere)
            measured = self.gradients.noise.allowance(entries.columns, greatest)
            tolerance[rows] += np.fmax(self.floor * greatest, measured)
        tolerance += entries.backward.rounding
        entries.tolerance = tolerance
        entries.wrong = entries.numerical.distance(entries.given) > tolerance

    def _widen_at_ties(self, entries: Entries) -> None:
        """Clear the wrong entries of tied inputs whose values occur once the tie is broken.

        A cleared entry is marked as a kink, and its interval becomes backward's value.
        """
        numerical, computed = entries.numerical, entries.computed
        suspects = np.flatnonzero(entries.wrong.any(axis=0))
        for k in suspects[self.ties.tied[entries.columns[suspects]]]:
            column, rows = entries.columns[k], np.flatnonzero(entries.wrong[:, k])
            direction = np.zeros(self.inputs.size)
            scale = direction[column] = self.differences.scale[column]
            occurs = self.ties.occurs_nearby(
                direction,
                entries.rows[rows],
                values=computed[rows, k] * scale,
                tolerance=entries.tolerance[rows, k] * scale,
                at_tie=numerical[rows, k].times(scale),
            )
            cleared = rows[occurs], k
            entries.wrong[cleared], numerical.kink[cleared] = False, True
            numerical.low[cleared] = numerical.high[cleared] = computed[cleared]
