"""The numeric Jacobian: measured once, and refined where a backward calls for it."""

from functools import cached_property

import numpy as np

from ..flat import Array, chunks
from ..slopes import Slopes
from .differences import Differences

_NOISE_GAIN = 4  # about six standard deviations of a central difference, in noise / step
_BENT = 2**-10  # two sides whose slopes differ by more, for the largest, may hide a kink


class Jacobian:
    def __init__(self, differences: Differences) -> None:
        self.differences = differences
        self._refined = np.zeros(len(differences.x), bool)
        self.bent = np.zeros(len(differences.x), bool)
        self.widest = np.zeros(len(differences.x))  # each column's largest error bar

    @cached_property
    def slopes(self) -> Slopes:
        """Arrays of shape (inputs, outputs), from one central difference for each input."""
        differences, noise = self.differences, self.differences.noise.level
        shape = len(differences.x), len(differences.y)
        slopes = Slopes(np.empty(shape), np.empty(shape), np.zeros(shape, bool))
        for columns in chunks(np.arange(shape[0]), shape[1]):
            steps = 2 * differences.precision.first_step * differences.scale[columns]
            steps = np.minimum(steps, differences.reach[columns])
            (up, above), (down, below) = (differences.moved(columns, s) for s in (steps, -steps))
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
        return slopes

    def refine(self, columns: Array, wanted: float) -> None:
        """Search for the best steps for these columns, until their bars are as `wanted`."""
        for chunk in chunks(columns[~self._refined[columns]], len(self.differences.y)):
            better = self.differences.columns(chunk, np.full(len(chunk), wanted))
            self.slopes.low[chunk], self.slopes.high[chunk] = better.low, better.high
            self.slopes.kink[chunk], self._refined[chunk] = better.kink, True
            self.widest[chunk] = better.bar.max(axis=1)
