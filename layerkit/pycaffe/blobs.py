"""Blobs and lists of them, as pycaffe shows them to a layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..blob import Array, Blob
from .errors import refused_by_pycaffe


class BlobView:
    """A Blob whose shape is a list, since layers edit it to make the shape of a top.

    Each `data` and `diff` is a new view, whose own shape a layer may set.
    """

    def __init__(self, blob: Blob) -> None:
        self._blob = blob

    @property
    def data(self) -> Array:
        return self._blob.data.view()

    @data.setter
    def data(self, values: Array) -> None:
        refused_by_pycaffe("Assigning to data", "Assign to data[...].")
        self._blob.data = values

    @property
    def diff(self) -> Array:
        return self._blob.diff.view()

    @diff.setter
    def diff(self, values: Array) -> None:
        refused_by_pycaffe("Assigning to diff", "Assign to diff[...].")
        self._blob.diff = values

    @property
    def shape(self) -> list[int]:
        return list(self._blob.shape)

    count = property(lambda self: self._blob.count)
    num = property(lambda self: self._blob.num)
    channels = property(lambda self: self._blob.channels)
    height = property(lambda self: self._blob.height)
    width = property(lambda self: self._blob.width)

    def reshape(self, *shape: Any) -> None:
        self._blob.reshape(_dims(shape))

    def __repr__(self) -> str:
        return repr(self._blob)


class BlobVec(list[BlobView]):
    """A layer's `self.blobs`."""

    placement: tuple[np.dtype[Any], str] = (np.dtype(np.float64), "cpu")
    kept: Sequence[Blob] = ()  # the parameters from before this setup

    def add_blob(self, *shape: Any) -> None:
        # The blob gets its final storage now, because setup may hold on to its arrays.
        dtype, device = self.placement
        blob = Blob(_dims(shape), dtype=dtype, device=device)
        if len(self) < len(self.kept) and (old := self.kept[len(self)]).shape == blob.shape:
            old._convert(dtype, device)
            blob._share(old)
        self.append(BlobView(blob))


def views(blobs: Sequence[Blob]) -> list[BlobView]:
    return [BlobView(blob) for blob in blobs]


def _dims(shape: Any) -> list[Any]:
    if len(shape) == 1 and np.iterable(shape[0]):
        refused_by_pycaffe("A shape as one argument", "Unpack it, as in reshape(*shape).")
        shape = shape[0]
    floats = [isinstance(dim, float | np.floating) and float(dim).is_integer() for dim in shape]
    if any(floats):
        refused_by_pycaffe("A float in a blob's shape", "Convert it with int.")
    return [int(dim) if is_float else dim for dim, is_float in zip(shape, floats, strict=True)]
