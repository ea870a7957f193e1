"""The rule that decides whether an entry of the Jacobian is wrong.

Backward's value a is right if its distance from the numerical interval is at most

    tolerance = rtol * |a| + floor * (the largest |entry| between its blob and its top).

rtol and floor come from precision.py, and the interval already holds the error of the differences.
An entry that fails gets two second chances, which cost calls and so are tried only then: backward's
own noise may raise the floor, and at a tie the gradient of any way to break it is right.

Invariants. An entry that is not finite is always wrong. The floor only ever rises.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...support.streams import Stream
from ..flat import Array, FlatBlob, largest
from ..intervals import Intervals
from ..measure.differences import Differences
from ..measure.gradients import Gradients
from ..precision import BFLOAT16
from ..run.function import Function
from .ties import Ties


@dataclass
class Entries:
    """Part of one input blob's Jacobian, for a top diff of 1. Arrays are (rows, columns)."""

    blob: FlatBlob
    rows: Array  # positions in the flat tops
    columns: Array  # positions in the flat inputs
    given: Array  # what backward gave
    computed: Array  # the same without its format's rounding
    numerical: Intervals  # what differences gave
    elsewhere: float = 0  # the largest gradient in the rest of the blob
    # `Judge.mark_wrong` fills in these two.
    tolerance: Array = field(default_factory=lambda: np.zeros((1, 1)))
    wrong: Array = field(init=False)

    def __post_init__(self) -> None:
        self.wrong = np.zeros(self.computed.shape, bool)

    @property
    def estimated(self) -> Array:
        """The numerical derivatives as numbers. On a kink, the one nearest to backward's."""
        return self.numerical.nearest(self.computed)


class ReferenceGap(NamedTuple):
    """How a function's gradient differs from its float64 reference's, for one dense top diff."""

    top_diff: Array
    gap: Array  # the function's gradient less the reference's
    sizes: dict[str, float]  # each blob's largest gradient


class Judge:
    """Both sides of one check, and the rule that compares them. Every stage is handed one.

    Attributes:
        differences: the numerical side, taken of the float64 reference if there is one.
        gradients: the analytic side.
        reference_gap: given if there is a reference.
        backward_precision: that of backward's format, until its noise is measured to be coarser.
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
        self.backward_precision = gradients.widest.precision

    @cached_property
    def rng(self) -> np.random.Generator:
        """The one stream from which all stages draw their directions and top diffs."""
        return self.differences.rng(Stream.PROJECTIONS)

    @property
    def floor(self) -> float:
        """What rounding may leave in any gradient, as a share of its blob's largest."""
        noise = self.differences.known_noise
        return max(self.backward_precision.floor, noise.precision.floor if noise else 0)

    def around(self, function: Function) -> "Judge":
        """Make a judge of the same function at other inputs, with the noise measured here."""
        differences = Differences(function, self.differences.noise)
        return Judge(differences, Gradients(differences, None, self.gradients.rtol))

    def backward_explains(self, error: float, size: float) -> bool:
        """True if backward's rounding explains an `error` in a gradient of this `size`.

        If the floor does not, but that of the coarsest format would, backward's noise is measured
        first. That sets `backward_precision`, and so the floor, for the rest of the check.
        """
        if self.floor * size < error <= BFLOAT16.floor * size:
            self.backward_precision = self.gradients.rounding
        return error <= self.floor * size

    def mark_wrong(self, entries: Entries) -> None:
        """Apply the rule, and fill in the entries' `tolerance` and `wrong`."""
        self._compare(entries)
        if entries.wrong.any():
            self._allow_for_rounding_in_backward(entries)
        if entries.wrong.any():
            self._allow_for_ties(entries)
        entries.wrong |= ~np.isfinite(entries.computed)

    def _compare(self, entries: Entries) -> None:
        size, distance = np.abs(entries.computed), entries.numerical.distance(entries.computed)
        tolerance = self.gradients.rtol * size
        if self.gradients.user_rtol:  # which is relative to the larger of the two values
            tolerance = np.fmax(tolerance, self.gradients.user_rtol * np.abs(entries.estimated))
        for top in self.outputs:
            rows = slice(*np.searchsorted(entries.rows, [top.span.start, top.span.stop]))
            tolerance[rows] += self.floor * max(largest(size[rows]), entries.elsewhere)
        entries.tolerance, entries.wrong = tolerance, distance > tolerance
        if entries.given is not entries.computed and entries.wrong.any():
            # The verdict is on the narrower format, so a fault of the reference alone does not
            # count: what backward really gave must be off too, and by at least half as much.
            given_distance = entries.numerical.distance(entries.given)
            entries.wrong &= given_distance > np.maximum(tolerance, distance / 2)

    def _allow_for_rounding_in_backward(self, entries: Entries) -> None:
        """Compare again if backward turns out to be noisier than its format."""
        errors = entries.numerical.distance(entries.computed)[entries.wrong]
        floor = self.floor
        self.backward_explains(errors.min(), max(largest(entries.computed), entries.elsewhere))
        if self.floor > floor:
            self._compare(entries)

    def _allow_for_ties(self, entries: Entries) -> None:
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
