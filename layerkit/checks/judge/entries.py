"""Deciding whether entries of the Jacobian are wrong."""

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
    numerical: Intervals
    elsewhere: float = 0  # the largest gradient in the rest of the blob
    tolerance: Array = field(default_factory=lambda: np.zeros((1, 1)))
    wrong: Array = field(init=False)

    def __post_init__(self) -> None:
        self.wrong = np.zeros(self.computed.shape, bool)

    @property
    def estimated(self) -> Array:
        return self.numerical.nearest(self.computed)


class ReferenceGap(NamedTuple):
    """How a function's gradient differs from its float64 twin's, for one dense top diff."""

    top_diff: Array
    gap: Array
    sizes: dict[str, float]  # each blob's largest gradient


class Judge:
    """Holds a function's gradients against its differences."""

    def __init__(
        self,
        differences: Differences,
        gradients: Gradients,
        reference_gap: ReferenceGap | None = None,
    ) -> None:
        self.differences, self.gradients, self.reference_gap = differences, gradients, reference_gap
        self.inputs, self.outputs = differences.inputs, differences.outputs
        self.ties = Ties(differences, gradients)
        self.backward_precision = gradients.exact.precision  # until its noise shows a coarser one

    @cached_property
    def rng(self) -> np.random.Generator:
        return self.differences.rng(Stream.PROJECTIONS)

    @property
    def floor(self) -> float:
        """What rounding may leave in any gradient, as a share of its blob's largest."""
        noise = self.differences.known_noise
        return max(self.backward_precision.floor, noise.precision.floor if noise else 0)

    def around(self, function: Function) -> "Judge":
        """Make a judge of the same function at other inputs."""
        differences = Differences(function, self.differences.noise)
        return Judge(differences, Gradients(differences, None, self.gradients.rtol))

    def backward_explains(self, error: float, size: float) -> bool:
        """Decide whether backward's own noise is as large as an error, and allow for it if so."""
        if self.floor * size < error <= BFLOAT16.floor * size:
            self.backward_precision = self.gradients.rounding
        return error <= self.floor * size

    def judge(self, entries: Entries) -> Entries:
        """Mark the wrong entries. Those outside their slopes first get each second chance."""
        self._compare(entries)
        for second_chance in (self._allow_for_rounding_in_backward, self._allow_for_ties):
            if entries.wrong.any():
                second_chance(entries)
        entries.wrong |= ~np.isfinite(entries.computed)
        return entries

    def _compare(self, entries: Entries) -> None:
        size, distance = np.abs(entries.computed), entries.numerical.distance(entries.computed)
        tolerance = self.gradients.rtol * size
        if self.gradients.user_rtol:
            tolerance = np.fmax(tolerance, self.gradients.user_rtol * np.abs(entries.estimated))
        for top in self.outputs:
            rows = slice(*np.searchsorted(entries.rows, [top.span.start, top.span.stop]))
            tolerance[rows] += self.floor * max(largest(size[rows]), entries.elsewhere)
        entries.tolerance, entries.wrong = tolerance, distance > tolerance
        if entries.given is not entries.computed and entries.wrong.any():
            # The verdict is on the narrower format, so a fault of the twin alone does not count.
            off = entries.numerical.distance(entries.given)
            entries.wrong &= off > np.maximum(tolerance, distance / 2)

    def _allow_for_rounding_in_backward(self, entries: Entries) -> None:
        """A backward that rounds to a narrower format leaves entries more than their rtol."""
        errors = entries.numerical.distance(entries.computed)[entries.wrong]
        floor = self.floor
        self.backward_explains(errors.min(), max(largest(entries.computed), entries.elsewhere))
        if self.floor > floor:
            self._compare(entries)

    def _allow_for_ties(self, entries: Entries) -> None:
        """At a tie, the gradient of any way to break it is right."""
        suspects = np.flatnonzero(entries.wrong.any(axis=0))
        for k in suspects[self.ties.tied[entries.columns[suspects]]]:
            direction = np.zeros(self.inputs.size)
            scale = direction[entries.columns[k]] = self.differences.scale[entries.columns[k]]
            rows = np.flatnonzero(entries.wrong[:, k])
            values, slack = entries.computed[rows, k] * scale, entries.tolerance[rows, k] * scale
            here = entries.numerical[rows, k].times(scale)
            cleared = rows[
                self.ties.slope_occurs_nearby(direction, entries.rows[rows], values, slack, here)
            ]
            entries.wrong[cleared, k] = False
            entries.numerical.kink[cleared, k] = True
            entries.numerical.low[cleared, k] = entries.computed[cleared, k]
            entries.numerical.high[cleared, k] = entries.computed[cleared, k]
