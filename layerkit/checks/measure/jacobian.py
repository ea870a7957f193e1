"""The numeric Jacobian: measured once, and refined where a backward calls for it."""

from functools import cached_property

import numpy as np

from ..flat import Array, FlatBlob, chunks
from ..intervals import Intervals
from .differences import Differences

_NOISE_GAIN = 4  # about six standard deviations of a central difference, in noise / step
_BENT = 2**-10  # two sides whose slopes differ by more, for the largest, may hide a kink


class Jacobian:
    """Arrays are (inputs, outputs). Only the columns of blobs that were `measure`d are filled."""

    def __init__(self, differences: Differences) -> None:
        self.differences, self._measured = differences, set[str]()

    @cached_property
    def slopes(self) -> Intervals:
        shape = self.differences.inputs.size, self.differences.outputs.size
        self._refined, self.bent = np.zeros((2, shape[0]), bool)
        self.widest = np.zeros(shape[0])  # each column's largest error bar
        return Intervals(np.zeros(shape), np.zeros(shape), np.zeros(shape, bool))

    def measure(self, blob: FlatBlob) -> None:
        """Take one central difference for each of a blob's inputs."""
        if blob.name in self._measured:
            return
        self._measured.add(blob.name)
        differences, noise, slopes = self.differences, self.differences.noise.level, self.slopes
        for columns in chunks(np.arange(blob.span.start, blob.span.stop), len(noise)):
            steps = 2 * differences.precision.first_step * differences.scale[columns]
            steps = np.minimum(steps, differences.reach[columns])
            (up, above), (down, below) = (
                differences.perturb_each(columns, s) for s in (steps, -steps)
            )
            bend = above + below
            bend -= 2 * differences.y
            middle = np.subtract(above, below, out=above)
            middle /= up - down
            bar = np.multiply(noise, _NOISE_GAIN / up, out=below)
            part = slice(columns[0], columns[-1] + 1)
            np.subtract(middle, bar, out=slopes.low[part])
            np.add(middle, bar, out=slopes.high[part])
            # The gap between the two sides' slopes, beyond what noise explains.
            gap = (np.abs(bend, out=bend) - 4 * _NOISE_GAIN * noise).max(axis=1) / up[:, 0]
            self.bent[part] = ~(gap <= _BENT * np.abs(middle).max(axis=1))
            self.widest[part] = noise.max() * _NOISE_GAIN / up[:, 0]

    def refine(self, columns: Array, wanted: float) -> None:
        """Search for the best steps for these columns, until their bars are as `wanted`."""
        for chunk in chunks(columns[~self._refined[columns]], len(self.differences.y)):
            better = self.differences.columns(chunk, np.full(len(chunk), wanted))
            self.slopes.low[chunk], self.slopes.high[chunk] = better.low, better.high
            self.slopes.kink[chunk], self._refined[chunk] = better.kink, True
            self.widest[chunk] = better.radius.max(axis=1)
