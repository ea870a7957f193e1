"""From the spread of a blob's errors to what a picture shows: a map of the blob, and some dots."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..flat import Array
from .evidence import Spread

_CELLS = 48  # along a side of the map
_DOTS = 300  # of the wrong entries, and of the others


class BlobMap(NamedTuple):
    """A blob seen along one or two of its axes.

    `errors` has the mean size in each cell: 0 if all are right there, and NaN if none is known.
    """

    axes: tuple[int, ...]
    sizes: tuple[int, int]  # of the rows' axis and the columns', in elements
    errors: Array


def blob_map(spread: Spread) -> BlobMap:
    """Map the blob along the axes on which its wrong entries fill the fewest cells."""
    axes = [axis for axis, size in enumerate(spread.blob.shape) if size > 1]
    maps = [_along(spread, pair) for pair in combinations(axes, min(2, len(axes)))]
    return min(maps[::-1], key=lambda each: (each.errors > 0).sum() / (each.errors >= 0).sum())


def _along(spread: Spread, axes: tuple[int, ...]) -> BlobMap:
    shape = spread.blob.shape or (1,)
    index, zeros = np.unravel_index(spread.offsets, shape), np.zeros(len(spread.offsets), int)
    rows, columns = [zeros, zeros, *(index[axis] for axis in axes)][-2:]
    height, width = [1, 1, *(shape[axis] for axis in axes)][-2:]
    total, count = np.zeros((2, min(height, _CELLS), min(width, _CELLS)))
    cells = rows * total.shape[0] // height, columns * total.shape[1] // width
    sizes = np.abs(spread.errors) * spread.wrong
    np.add.at(total, cells, np.nan_to_num(sizes))
    np.add.at(count, cells, ~np.isnan(sizes))
    return BlobMap(axes, (height, width), total / np.where(count, count, np.nan))


def dots(spread: Spread, wrong: bool) -> tuple[Array, Array]:
    """Give the values and the errors of the wrong entries, or of the others, thinned evenly."""
    chosen = np.flatnonzero((spread.wrong == wrong) & np.isfinite(spread.values))
    chosen = chosen[:: len(chosen) // _DOTS + 1]
    return spread.values[chosen].astype(float), spread.errors[chosen]


def map_title(spread: Spread) -> str:
    return f"where in {spread.blob.name} the wrong entries lie"


def dots_title(spread: Spread) -> str:
    return f"error against {spread.name}"
