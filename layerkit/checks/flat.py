"""Blobs laid end to end, so that a layer is a function from one flat vector to another."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

ENTRIES_AT_ONCE = 2**15  # temporaries of this size stay in the cache


class Slot(NamedTuple):
    """A blob's place in its layer."""

    name: str  # in reports: "bottom[0]"
    role: str  # "bottom", "param" or "top"
    number: int  # among those of its role


class FlatBlob:
    """One checked blob, and where its elements lie in the flat vector."""

    __slots__ = ("count", "id", "name", "number", "role", "shape", "span")

    def __init__(self, slot: Slot, caffe_id: int, shape: Shape, start: int) -> None:
        self.name, self.role, self.number = slot
        self.id, self.shape, self.count = caffe_id, shape, math.prod(shape)
        self.span = slice(start, start + self.count)

    def element(self, offset: int) -> str:
        """Name one element, as in "bottom[0][1, 2]"."""
        index = [int(i) for i in np.unravel_index(offset, self.shape)]
        return f"{self.name}{index}" if index else self.name


class FlatLayout:
    """Takes each blob's slot, its blob_id or top_id in Caffe, and its shape."""

    def __init__(self, blobs: Iterable[tuple[Slot, int, Shape]] = ()) -> None:
        self._blobs: list[FlatBlob] = []
        self.size = 0
        for slot, caffe_id, shape in blobs:
            self._blobs.append(FlatBlob(slot, caffe_id, shape, self.size))
            self.size += self._blobs[-1].count
        self._starts = [blob.span.start for blob in self._blobs]

    def __iter__(self) -> Iterator[FlatBlob]:
        return iter(self._blobs)

    def __len__(self) -> int:
        return len(self._blobs)

    def __getitem__(self, name: str) -> FlatBlob:
        return next(blob for blob in self._blobs if blob.name == name)

    def locate(self, position: int) -> tuple[FlatBlob, int]:
        """Find the blob that holds a position of the flat vector, and the offset in it."""
        blob = self._blobs[bisect_right(self._starts, position) - 1]
        return blob, int(position - blob.span.start)

    def locate_all(self, positions: Array) -> list[tuple[int, int]]:
        """Find each position's blob, by its place among these, and the offset in it."""
        if len(self._blobs) == 1:
            return [(0, position) for position in positions.tolist()]
        places = np.searchsorted(self._starts, positions, "right") - 1
        offsets = positions - np.take(self._starts, places)
        return list(zip(places.tolist(), offsets.tolist(), strict=True))

    def position(self, caffe_id: int, offset: int) -> int:
        return next(int(blob.span.start) for blob in self if blob.id == caffe_id) + offset

    def element(self, position: int) -> str:
        blob, offset = self.locate(position)
        return blob.element(offset)

    def names(self, marked: Array) -> list[str]:
        """Name the blobs that have a marked element."""
        return [blob.name for blob in self._blobs if marked[blob.span].any()]

    def per_element(self, values: Iterable[float]) -> Array:
        """Repeat one value for each blob, for each of its elements."""
        return np.array(list(values), float).repeat([blob.count for blob in self._blobs])

    def largest(self, values: Array) -> Array:
        """Give each element the largest finite magnitude in its blob. Blobs lie along axis -1."""
        return self.per_element(largest(values[..., blob.span]) for blob in self._blobs)


def largest(values: Array) -> float:
    """Give the largest finite magnitude, or 0."""
    if 0 < values.size <= ENTRIES_AT_ONCE:  # argmax starts several times faster than max does
        sizes = np.abs(values)
        size = float(sizes.item(sizes.argmax()))
    else:
        size = max(float(values.max(initial=0)), -float(values.min(initial=0)))  # with no temporary
    return size if math.isfinite(size) else largest(values[np.isfinite(values)])


def disagree(ours: Array, theirs: Array, allowed: Array | float) -> Array:
    """Mark the elements that differ by more than is `allowed`. NaN agrees with NaN."""
    is_near = (np.abs(ours - theirs) <= allowed) & np.isfinite(theirs)
    return np.asarray(~(is_near | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))))


def flatten(arrays: list[Array], dtype: DTypeLike = np.float64) -> Array:
    """Copy arrays end to end."""
    if len(arrays) == 1:  # several times faster
        return arrays[0].astype(dtype).ravel()
    return np.concatenate([array.ravel() for array in arrays] or [np.empty(0)], dtype=dtype)


def typical(values: Array) -> float:
    """Estimate the median magnitude of the values that are finite and not zero, or give 0."""
    if values.size > ENTRIES_AT_ONCE:
        values = values[values != 0] if np.count_nonzero(values) < ENTRIES_AT_ONCE else values
        values = values[
            np.linspace(0, len(values) - 1, min(len(values), ENTRIES_AT_ONCE), dtype=int)
        ]
    sizes = np.abs(values)
    sizes = sizes[(sizes > 0) & (sizes < np.inf)]
    if not len(sizes):
        return 0.0
    sizes.partition(len(sizes) // 2)
    return float(sizes[len(sizes) // 2])


def chunks(columns: Array, rows: int) -> list[Array]:
    """Cut the columns of a table into runs whose entries fit the cache."""
    size = max(1, ENTRIES_AT_ONCE // rows)
    return [columns[start : start + size] for start in range(0, len(columns), size)]


def looks_like_labels(values: Array) -> bool:
    """Decide whether values are all whole numbers that could count classes."""
    if not (values.size and float(values.flat[0]).is_integer()):  # which rules most out at once
        return False
    is_small = 0 <= values.min() <= float(values.max()) <= np.iinfo(np.uint16).max
    return bool(is_small and (values == np.floor(values)).all())
