"""From a check's evidence to what a picture has room for."""

from dataclasses import dataclass

import numpy as np

from ...flat import Array
from ..evidence import Evidence

CELLS = 96  # along a side of a Jacobian, so that each is a few pixels wide
_DOTS = 400  # along a side of the scatter plot
_HUGE = 1e150  # matplotlib overflows on the way to pixels


@dataclass(frozen=True)
class Points:
    """Every entry that was kept, as flat arrays."""

    rows: Array
    columns: Array
    computed: Array
    estimated: Array
    wrong: Array

    @property
    def finite(self) -> Array:
        return np.asarray(np.isfinite(self.computed) & np.isfinite(self.estimated))


def points_of(evidence: Evidence) -> Points | None:
    tables = [
        np.broadcast_arrays(
            block.rows[:, None],
            block.columns,
            block.computed,
            block.estimates(),
            False if block.wrong is None else block.wrong,
        )
        for block in evidence.blocks
        if block.computed.size
    ]
    if not tables:
        return None
    rows, columns, computed, estimated, wrong = (
        np.concatenate(parts, axis=None) for parts in zip(*tables, strict=True)
    )
    computed, estimated = (bounded(evidence.weight * x) for x in (computed, estimated))
    return Points(rows, columns, computed, estimated, wrong)


def bounded(values: Array) -> Array:
    """In float64, with NaN for all that is not finite."""
    return np.where(np.isfinite(values), values.astype(float).clip(-_HUGE, _HUGE), np.nan)


def distinct(x: Array, y: Array, reach: float) -> tuple[Array, Array]:
    """One of the points from each spot, since millions would be drawn over each other."""
    spots = np.round(x / reach * _DOTS / 2) * 2 * _DOTS + np.round(y / reach * _DOTS / 2)
    kept = np.unique(spots, return_index=True)[1]
    return x[kept], y[kept]


def common_ratio(points: Points) -> float | None:
    """Estimated over computed, if most mismatches share it to within a hundredth."""
    usable = points.wrong & points.finite & (points.computed != 0)
    ratios = points.estimated[usable] / points.computed[usable]
    if not len(ratios) or (len(ratios) == 1 and len(usable) > 1):  # one among many is no trend
        return None
    ratio = float(np.median(ratios))
    shared = np.count_nonzero(np.abs(ratios - ratio) < 0.01 * min(abs(ratio), abs(ratio - 1)))
    return ratio if 2 * shared > points.wrong.sum() else None


def cells(points: Points, values: Array, shape: tuple[int, int]) -> Array:
    """A small image of a Jacobian. It is NaN where an entry is, and masked where none was kept.

    A cell shows its entry of largest magnitude, since a mean would hide a single wrong one.
    """
    height, width = (min(size, CELLS) for size in shape)
    index = points.rows * height // shape[0] * width + points.columns * width // shape[1]
    high, low = np.full(height * width, -np.inf), np.full(height * width, np.inf)
    np.maximum.at(high, index, values)
    np.minimum.at(low, index, values)
    image = np.ma.masked_array(np.where(high >= -low, high, low), high < low)
    return image.reshape(height, width)


def most_accepted(computed: Array, threshold: float) -> Array:
    """The largest estimate that Caffe's rule accepts, for a threshold below 1."""
    by_size = np.where(computed > 0, computed / (1 - threshold), computed * (1 - threshold))
    return np.asarray(np.maximum(computed + threshold, by_size))
