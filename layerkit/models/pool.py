"""Looking for an array among a port's values, in any order of its axes.

The mean of |a| does not depend on the order of the elements, and differs between two arrays by no
more than max |a_i - b_i|. So the values are sorted by it, and a search reads only the few within
the tolerance. That keeps the cost of a comparison linear in the number of layers.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np

from ..blob import Array, Shape
from .values import Value, agree, distance

_SAMPLE = 16  # elements that rule out most orders of axes, before a whole array is read
_MOST_AXES = 5  # with more, there are too many orders to try
_MEAN_ROUNDING = 2**-36  # far above the relative error of a sum in float64


class Match(NamedTuple):
    """A value of the port that agrees with an array of ours."""

    value: Value
    shape: Shape  # ours
    axes: Shape | None  # the order in which it has our axes, unless that is our own
    gap: float

    @property
    def array(self) -> Array:
        """The port's values, in our order and shape."""
        return self.in_our_order(self.value.array)

    def in_our_order(self, theirs: Array) -> Array:
        """Rearrange an array that is laid out as the port's value is, such as its gradient."""
        return _in_our_order(theirs, self.shape, self.axes)


def layouts(value: Value, ours: Array) -> list[Array]:
    """Read a value that matches nothing as a top: in our order, and as if channels came last."""
    if value.array.size != ours.size:
        return [value.array]
    orders = [None, (0, *range(2, ours.ndim), 1)] if ours.ndim > 2 else [None]
    return [_in_our_order(value.array, ours.shape, axes) for axes in orders]


def _in_our_order(theirs: Array, shape: Shape, axes: Shape | None) -> Array:
    """Give `shape` to an array whose elements follow those axes in the order `axes`."""
    if axes is None:
        return theirs.reshape(shape)
    return theirs.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))


class _Entry(NamedTuple):
    mean: float
    number: int  # in the order of their making, which decides between equal matches
    values: list[Value]  # with identical elements, such as all the biases that are zero


class Pool:
    """Some values of a port, in which to look for an array."""

    def __init__(self, values: Iterable[Value]) -> None:
        self._by_size: dict[int, list[_Entry]] = {}
        latest: dict[tuple[int, float], _Entry] = {}
        for number, value in enumerate(values):
            size, mean = value.array.size, _mean_size(value.array)
            entry = latest.get((size, mean))
            if not (entry and agree(entry.values[0].array, value.array, 0)):
                entry = latest[size, mean] = _Entry(mean, number, [])
                self._by_size.setdefault(size, []).append(entry)
            entry.values.append(value)
        for entries in self._by_size.values():
            entries.sort()

    def equal_to(self, array: Array, allowed: float) -> list[Match]:
        """List the values that agree with `array`: first in its own order, then the nearest."""
        found = []
        for entry in self._within(array, allowed):
            theirs = entry.values[0].array
            for axes in _orders(array.shape):
                ours = array if axes is None else array.transpose(axes)
                # The stride is odd, so that it does not keep to one column of 2^k elements.
                sample = slice(None, None, max(1, array.size // _SAMPLE) | 1)
                if agree(ours.flat[sample], theirs.flat[sample], allowed):
                    gap = distance(ours, theirs)
                    if gap <= allowed:
                        matches = [Match(value, array.shape, axes, gap) for value in entry.values]
                        found.append(((axes is not None, gap, entry.number), matches))
                        break
        return [match for _, matches in sorted(found) for match in matches]

    def _within(self, array: Array, allowed: float) -> list[_Entry]:
        entries = self._by_size.get(array.size, [])
        mean = _mean_size(array) if entries else 0
        reach = allowed + _MEAN_ROUNDING * mean if math.isfinite(mean) else 0
        start = bisect_left(entries, mean - reach, key=lambda entry: entry.mean)
        return entries[start : bisect_right(entries, mean + reach, key=lambda entry: entry.mean)]


def _mean_size(array: Array) -> float:
    mean = float(np.abs(array).sum(dtype=np.float64)) / max(array.size, 1)
    return mean if math.isfinite(mean) else math.inf


def _orders(shape: Shape) -> Iterator[Shape | None]:
    """Give None for the array's own order, and then the others. Axes of 1 stay where they are."""
    yield None
    long = tuple(axis for axis, size in enumerate(shape) if size > 1)
    if len(long) <= _MOST_AXES:
        for order in permutations(long):
            if order != long:
                moved = dict(zip(long, order, strict=True))
                yield tuple(moved.get(axis, axis) for axis in range(len(shape)))
