"""Joining blobs along an axis, and cutting one apart."""

from itertools import pairwise

import numpy as np

from ...blob import Array, Blob
from ...cuda import DeviceArray
from ...layer import BlobCount, Blobs, Flags
from ...support.options import NonNegative, Positive
from ..support import gpu
from ..support.base import BuiltinLayer

_kernels = gpu.kernels_beside(__file__)


class _Pieces(BuiltinLayer):
    """A whole blob and its pieces, each seen as rows: a piece is a range of the whole's columns."""

    axis: int | None = None
    _copies_values = True

    def _chosen_axis(self, blob: Blob, legacy: int | None, name: str) -> int:
        if legacy is None:
            return self._axis(blob, 1 if self.axis is None else self.axis)
        if self.axis is not None:
            raise self._refusal(f"give axis or {name}, not both")
        return self._axis(blob, legacy, name)

    def _lay_out(self, whole: Blob, pieces: Blobs, axis: int) -> None:
        self._rows, self._width = whole.count_axes(0, axis), whole.count_axes(axis)
        ends = np.cumsum([0, *(piece.count_axes(axis) for piece in pieces)]).tolist()
        self._columns = [slice(start, stop) for start, stop in pairwise(ends)]

    def _piece(self, whole: Array, i: int) -> Array:
        return whole.reshape(self._rows, self._width)[:, self._columns[i]]

    def _insert(self, piece: Array, whole: Array, i: int) -> None:
        place = self._piece(whole, i)
        place[:] = piece.reshape(place.shape)

    def _extract(self, whole: Array, piece: Array, i: int) -> None:
        place = self._piece(whole, i)
        piece.reshape(place.shape)[:] = place

    def _copy_on_gpu(
        self, piece: DeviceArray, whole: DeviceArray, i: int, into_whole: bool
    ) -> None:
        start, stop = self._columns[i].start, self._columns[i].stop
        sizes = piece.size, stop - start, self._width, start
        _kernels.launch("copy_piece", *sizes, into_whole, piece, whole, threads=piece.size)


class Concat(_Pieces):
    """y = the bottoms, one after another along `axis` (by default 1).

    The bottoms have one shape but for that axis. On it, the top has the sum of their sizes.
    """

    num_bottoms: BlobCount = (1, None)
    concat_dim: NonNegative | None = None

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        axis = self._chosen_axis(bottom[0], self.concat_dim, "concat_dim")
        before, after = bottom[0].shape[:axis], bottom[0].shape[axis + 1 :]
        for i, blob in enumerate(bottom):
            if blob.num_axes <= axis or blob.shape != (*before, blob.shape[axis], *after):
                raise self._shape_error(bottom, i, f"they may differ on axis {axis} alone")
        top[0].reshape(*before, sum(blob.shape[axis] for blob in bottom), *after)
        self._lay_out(top[0], bottom, axis)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        for i, blob in enumerate(bottom):
            self._insert(blob.data, top[0].data, i)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        for i, blob in enumerate(bottom):
            if propagate_down[i]:
                self._extract(top[0].diff, blob.diff, i)

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        for i, blob in enumerate(bottom):
            self._copy_on_gpu(blob.gpu_data, top[0].gpu_data, i, into_whole=True)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        for i, blob in enumerate(bottom):
            if propagate_down[i]:
                self._copy_on_gpu(blob.gpu_diff, top[0].gpu_diff, i, into_whole=False)


class Slice(_Pieces):
    """The tops are x, cut along `axis` (by default 1) at each `slice_point`, or into equal parts.

    Bottom: any shape. The tops have the same but for that axis.
    """

    num_tops: BlobCount = (1, None)
    slice_point: tuple[Positive, ...] = ()
    slice_dim: NonNegative | None = None

    def _implied_tops(self, bottom: Blobs) -> int:
        return max(len(self.slice_point) + 1, super()._implied_tops(bottom))

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        axis = self._chosen_axis(bottom[0], self.slice_dim, "slice_dim")
        shape, points = bottom[0].shape, self.slice_point
        if points:
            sizes = np.diff([0, *points, shape[axis]]).tolist()
            if len(sizes) != len(top):
                raise self._refusal(f"slice_point {points} makes {len(sizes)} tops, not {len(top)}")
            if min(sizes) < 1:
                rule = f"slice_point {points} must rise, and stay below the size of axis {axis}"
                raise self._shape_error(bottom, 0, rule)
        elif shape[axis] % len(top):
            raise self._shape_error(bottom, 0, f"{len(top)} tops do not divide axis {axis}")
        else:
            sizes = [shape[axis] // len(top)] * len(top)
        for blob, size in zip(top, sizes, strict=True):
            blob.reshape(*shape[:axis], size, *shape[axis + 1 :])
        self._lay_out(bottom[0], top, axis)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        for i, blob in enumerate(top):
            self._extract(bottom[0].data, blob.data, i)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        for i, blob in enumerate(top if propagate_down[0] else ()):
            self._insert(blob.diff, bottom[0].diff, i)

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        for i, blob in enumerate(top):
            self._copy_on_gpu(blob.gpu_data, bottom[0].gpu_data, i, into_whole=False)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        for i, blob in enumerate(top if propagate_down[0] else ()):
            self._copy_on_gpu(blob.gpu_diff, bottom[0].gpu_diff, i, into_whole=True)
