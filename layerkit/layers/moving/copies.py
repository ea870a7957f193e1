"""Layers that make any number of copies of a blob: several, or none."""

from ...layer import BlobCount, Blobs, Flags
from ...support.options import Positive
from ..support import gpu
from ..support.base import BuiltinLayer, grouped

_kernels = gpu.kernels_beside(__file__)


class Split(BuiltinLayer):
    """y_i = x, so that each consumer has a diff of its own. Bottom and tops have any one shape."""

    num_tops: BlobCount = (1, None)
    _copies_values = True

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        for blob in top:
            blob.reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        for blob in top:
            blob.data[...] = bottom[0].data

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            bottom[0].diff = sum(blob.diff for blob in top)

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        for blob in top:
            blob.gpu_data.set(bottom[0].gpu_data)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        for i, blob in enumerate(top if propagate_down[0] else ()):
            gpu.axpby(1, blob.gpu_diff, min(i, 1), bottom[0].gpu_diff)


class Tile(BuiltinLayer):
    """y = x, `tiles` times over along `axis`. Bottom: any shape. Top: that axis times `tiles`."""

    tiles: Positive
    axis: int = 1
    _copies_values = True

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        axis, shape = self._axis(bottom[0], self.axis), bottom[0].shape
        outer, _, inner = grouped(shape, axis, axis)
        top[0].reshape(*shape[:axis], shape[axis] * self.tiles, *shape[axis + 1 :])
        self._one, self._all = (outer, 1, inner), (outer, self.tiles, inner)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        top[0].data.reshape(self._all)[:] = bottom[0].data.reshape(self._one)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            dx = bottom[0].diff.reshape(self._one)
            top[0].diff.reshape(self._all).sum(axis=1, keepdims=True, out=dx)

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        y = top[0].gpu_data
        _kernels.launch("repeat", y.size, *self._all[1:], bottom[0].gpu_data, y, threads=y.size)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            dx = bottom[0].gpu_diff
            _kernels.launch(
                "sum_repeats", dx.size, *self._all[1:], top[0].gpu_diff, dx, threads=dx.size
            )


class Silence(BuiltinLayer):
    """Takes bottoms of any shapes, has no top, and gives them a gradient of 0."""

    num_bottoms: BlobCount = (1, None)
    num_tops: BlobCount = 0

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        """There is no top to shape."""

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        """There is no top to write."""

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        for blob, wanted in zip(bottom, propagate_down, strict=True):
            if wanted:
                blob.diff = 0

    forward_gpu = forward_cpu

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        for blob, wanted in zip(bottom, propagate_down, strict=True):
            if wanted:
                blob.gpu_diff.fill(0)
