"""Cutting a blob to the size of another."""

import numpy as np

from ...cuda import DeviceArray
from ...layer import BlobCount, Blobs, Flags
from ...support.options import NonNegative
from ..support import gpu
from ..support.base import BuiltinLayer

_kernels = gpu.kernels_beside(__file__)


class Crop(BuiltinLayer):
    """y = the part of x that starts at `offset`, on the axes from `axis` on.

    Bottoms: x, and a reference with as many axes, whose values play no part.
    Top: the shape of x before `axis`, and of the reference from there on.
    """

    num_bottoms: BlobCount = 2
    no_gradient = ("bottom[1]",)
    axis: int = 2
    offset: tuple[NonNegative, ...] = ()
    _copies_values = True

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        axis, whole = self._axis(bottom[0], self.axis), bottom[0].shape
        if bottom[1].num_axes != len(whole):
            raise self._shape_error(bottom, 1, "both need the same number of axes")
        cropped = len(whole) - axis
        offsets = self.offset if len(self.offset) > 1 else (self.offset or (0,)) * cropped
        if len(offsets) != cropped:
            raise self._refusal(f"offset has {len(offsets)} values for {cropped} cropped axes")
        shape, starts = whole[:axis] + bottom[1].shape[axis:], (0,) * axis + offsets
        self._window = tuple(slice(a, a + size) for a, size in zip(starts, shape, strict=True))
        if any(part.stop > size for part, size in zip(self._window, whole, strict=True)):
            raise self._shape_error(bottom, 1, f"at offset {offsets}, the crop does not fit")
        top[0].reshape(shape)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        top[0].data = bottom[0].data[self._window]

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[1]:
            bottom[1].diff = 0
        if propagate_down[0]:
            bottom[0].diff = 0
            bottom[0].diff[self._window] = top[0].diff

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        self._copy_on_gpu(top[0].gpu_data, bottom[0].gpu_data, into_whole=False)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[1]:
            bottom[1].gpu_diff.fill(0)
        if propagate_down[0]:
            bottom[0].gpu_diff.fill(0)
            self._copy_on_gpu(top[0].gpu_diff, bottom[0].gpu_diff, into_whole=True)

    def _copy_on_gpu(self, part: DeviceArray, whole: DeviceArray, into_whole: bool) -> None:
        offsets = (axis.start for axis in self._window)
        window = gpu.integers(part, np.array([*zip(part.shape, offsets, whole.shape, strict=True)]))
        arguments = len(part.shape), window, into_whole, part, whole
        _kernels.launch("copy_window", part.size, *arguments, threads=part.size)
