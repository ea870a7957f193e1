"""The numerical Jacobian: a cheap first pass over every column, refined only where it must be.

The first pass is one central difference for each input, with s the output's noise level:

    (f(x + h) - f(x - h)) / 2h  +-  4 s / h

That interval covers noise alone, and not truncation. So it is good enough to agree with backward,
and never to contradict it: the judge sends each column that disagrees to `refine`, which runs the
step search. It does the same with a column whose second difference hints at a kink, where the
central difference is only the mean of two derivatives.

Invariant. No column is measured twice or refined twice, so several devices can share a Jacobian.
"""

from functools import cached_property

import numpy as np

from ..flat import Array, FlatBlob, chunks
from ..intervals import Intervals
from .differences import Differences

NOISE_GAIN = 4  # about six standard deviations of a central difference, which has 0.71 s / h
_SECOND_NOISE_GAIN = 16  # and of a second difference, which has 2.45 s
NARROW_KINK = 2**-10  # of the largest entry: a kink between closer derivatives is negligible


class Jacobian:
    """Holds J transposed: arrays are (inputs, outputs). Only measured blobs are filled in.

    Nothing is allocated before it is used, since a projected check has no room for J.
    """

    def __init__(self, differences: Differences) -> None:
        self.differences = differences
        self._measured: set[str] = set()

    @cached_property
    def intervals(self) -> Intervals:
        shape = self.differences.inputs.size, self.differences.outputs.size
        return Intervals(np.zeros(shape), np.zeros(shape), np.zeros(shape, bool))

    @cached_property
    def loosest(self) -> Array:
        """For each input, the largest error bound among its entries."""
        return np.zeros(self.differences.inputs.size)

    @cached_property
    def may_have_kink(self) -> Array:
        """For each input, whether the first pass found its left and right secants apart."""
        return np.zeros(self.differences.inputs.size, bool)

    @cached_property
    def _is_refined(self) -> Array:
        return np.zeros(self.differences.inputs.size, bool)

    def measure(self, blob: FlatBlob) -> None:
        """Make the first pass over a blob's inputs."""
        if blob.name in self._measured:
            return
        self._measured.add(blob.name)
        noise = self.differences.noise.level
        for columns in chunks(np.arange(blob.span.start, blob.span.stop), len(noise)):
            self._first_pass(columns, noise)

    def refine(self, columns: Array, wanted: float) -> None:
        """Replace these columns by a step search, for which the error bound `wanted` is enough."""
        for chunk in chunks(columns[~self._is_refined[columns]], len(self.differences.y)):
            better = self.differences.columns(chunk, np.full(len(chunk), wanted))
            self.intervals.low[chunk], self.intervals.high[chunk] = better.low, better.high
            self.intervals.kink[chunk] = better.kink
            self.loosest[chunk] = better.radius.max(axis=1)
            self._is_refined[chunk] = True

    def _first_pass(self, columns: Array, noise: Array) -> None:
        """Fill in a run of neighbouring columns. This is the hot loop, so it reuses its arrays."""
        differences, run = self.differences, slice(columns[0], columns[-1] + 1)
        steps = 2 * differences.precision.first_step * differences.scale[columns]
        steps = np.minimum(steps, differences.max_step[columns])
        up, above = differences.perturb_each(columns, steps)
        down, below = differences.perturb_each(columns, -steps)
        second = above + below
        second -= 2 * differences.y
        central = np.subtract(above, below, out=above)
        central /= up - down
        bound = np.multiply(noise, NOISE_GAIN / up, out=below)
        np.subtract(central, bound, out=self.intervals.low[run])
        np.add(central, bound, out=self.intervals.high[run])
        self.loosest[run] = noise.max() * NOISE_GAIN / up[:, 0]
        # The right secant less the left one, beyond what noise explains.
        gap = (np.abs(second, out=second) - _SECOND_NOISE_GAIN * noise).max(axis=1) / up[:, 0]
        self.may_have_kink[run] = ~(gap <= NARROW_KINK * np.abs(central).max(axis=1))
