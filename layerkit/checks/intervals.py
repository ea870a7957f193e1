"""Numerical derivatives as intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .flat import Array


@dataclass(frozen=True)
class Intervals:
    """An array of intervals [low, high], each of which holds one derivative.

    Where the function is smooth, an interval is the estimate plus or minus its error bound. Where
    `kink` is set, it spans both one-sided derivatives. One that could not be measured is NaN.
    """

    low: Array
    high: Array
    kink: Array

    @property
    def middle(self) -> Array:
        return np.asarray((self.low + self.high) / 2)

    @property
    def radius(self) -> Array:
        """Half the width: the error bound of `middle`."""
        return np.asarray((self.high - self.low) / 2)

    def distance(self, values: Array) -> Array:
        """How far `values` lie outside. An interval that could not be measured holds anything."""
        return np.asarray(np.fmax(np.fmax(self.low - values, values - self.high), 0))

    def nearest(self, values: Array) -> Array:
        """Estimate the derivative. On a kink, take the acceptable one nearest to `values`."""
        return np.where(self.kink, np.clip(np.nan_to_num(values), self.low, self.high), self.middle)

    def times(self, factor: float) -> "Intervals":
        """Scale by a `factor` above zero."""
        return Intervals(self.low * factor, self.high * factor, self.kink)

    def transposed(self) -> "Intervals":
        return Intervals(self.low.T, self.high.T, self.kink.T)

    def __getitem__(self, index: Any) -> "Intervals":
        return Intervals(self.low[index], self.high[index], self.kink[index])
