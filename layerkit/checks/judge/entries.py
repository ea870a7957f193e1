"""Deciding whether entries of the Jacobian are wrong."""

from dataclasses import dataclass, field

import numpy as np

from ..flat import Array, FlatBlob, largest
from ..measure.differences import Differences
from ..measure.gradients import Gradients
from ..measure.projection import Projector
from ..precision import FLOAT32, FLOAT64, Precision, coarsest
from ..slopes import Slopes
from .ties import Ties


@dataclass
class Entries:
    """Part of one input blob's Jacobian, for a top diff of 1. Arrays are (rows, columns)."""

    blob: FlatBlob
    rows: Array  # positions in the flat tops
    columns: Array  # positions in the flat inputs
    given: Array  # what backward gave
    computed: Array  # the same without float32's rounding
    slopes: Slopes
    elsewhere: float = 0  # the largest gradient in the rest of the blob
    tolerance: Array = field(default_factory=lambda: np.zeros((1, 1)))
    wrong: Array = field(init=False)

    def __post_init__(self) -> None:
        self.wrong = np.zeros(self.computed.shape, bool)

    @property
    def estimated(self) -> Array:
        return self.slopes.nearest(self.computed)


class Judge:
    """Holds a function's gradients against its differences."""

    def __init__(self, differences: Differences, gradients: Gradients) -> None:
        self.differences, self.gradients = differences, gradients
        self.inputs, self.outputs = differences.inputs, differences.outputs
        self.ties = Ties(differences, gradients)
        self.backward_rounds = False  # to float32, in a float64 run

    @property
    def precision(self) -> Precision:
        """The format whose rounding the gradients may show."""
        backward = FLOAT32 if self.backward_rounds else self.gradients.precision
        return coarsest(backward, self.differences.precision)

    def projector(self) -> Projector:
        return Projector(self.differences, self.gradients, self.precision)

    def judge(self, entries: Entries) -> Entries:
        """Mark the wrong entries. Those outside their slopes first get each second chance."""
        self._compare(entries)
        for second_chance in (self._allow_for_rounding_in_backward, self._allow_for_ties):
            if entries.wrong.any():
                second_chance(entries)
        entries.wrong |= ~np.isfinite(entries.computed)
        return entries

    def _compare(self, entries: Entries) -> None:
        size, distance = np.abs(entries.computed), entries.slopes.distance(entries.computed)
        tolerance = self.gradients.rtol * size
        if self.gradients.user_rtol:
            tolerance = np.fmax(tolerance, self.gradients.user_rtol * np.abs(entries.estimated))
        for top in self.outputs:
            rows = slice(*np.searchsorted(entries.rows, [top.span.start, top.span.stop]))
            tolerance[rows] += self.precision.floor * max(largest(size[rows]), entries.elsewhere)
        entries.tolerance, entries.wrong = tolerance, distance > tolerance
        if entries.given is not entries.computed and entries.wrong.any():
            # The verdict is on float32, so a fault of the twin alone does not count.
            off = entries.slopes.distance(entries.given)
            entries.wrong &= off > np.maximum(tolerance, distance / 2)

    def _allow_for_rounding_in_backward(self, entries: Entries) -> None:
        """A backward that cancels in float32 leaves its small entries more than their rtol."""
        errors = entries.slopes.distance(entries.computed)[entries.wrong]
        slight = errors <= FLOAT32.floor * max(largest(entries.computed), entries.elsewhere)
        if slight.any() and self.precision is FLOAT64:
            self.backward_rounds = self.gradients.rounds_to_float32
            self._compare(entries)

    def _allow_for_ties(self, entries: Entries) -> None:
        """At a tie, the gradient of any way to break it is right."""
        suspects = np.flatnonzero(entries.wrong.any(axis=0))
        for k in suspects[self.ties.tied[entries.columns[suspects]]]:
            direction = np.zeros(self.inputs.size)
            scale = direction[entries.columns[k]] = self.differences.scale[entries.columns[k]]
            rows = np.flatnonzero(entries.wrong[:, k])
            values, slack = entries.computed[rows, k] * scale, entries.tolerance[rows, k] * scale
            here = entries.slopes[rows, k].times(scale)
            cleared = rows[
                self.ties.slope_occurs_nearby(direction, entries.rows[rows], values, slack, here)
            ]
            entries.wrong[cleared, k] = False
            entries.slopes.kink[cleared, k] = True
            entries.slopes.low[cleared, k] = entries.computed[cleared, k]
            entries.slopes.high[cleared, k] = entries.computed[cleared, k]
