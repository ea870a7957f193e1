"""Unfolding windows into columns, as a layer."""

from ...layer import Blobs, Flags
from .convolution_windows import Windowed


class Im2col(Windowed):
    """y[c * K + k, p] = x[c, p * stride + k * dilation - pad], for a kernel of K elements.

    Bottom: (..., C, spatial...). Top: (..., C * K, spatial as for Convolution...).
    """

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._patches, axis = self._find_patches(bottom), self._axis(bottom[0], self.axis)
        *batch, channels = bottom[0].shape[: axis + 1]
        image, kernel, windows = self._patches.sizes
        top[0].reshape(*batch, channels * kernel, *self._patches.grid)
        planes = bottom[0].count // image
        self._image_shape, self._column_shape = (planes, image), (planes, kernel * windows)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x, y = bottom[0].data.reshape(self._image_shape), top[0].data.reshape(self._column_shape)
        self._patches.unfold(x, y)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            dy, dx = (
                top[0].diff.reshape(self._column_shape),
                bottom[0].diff.reshape(self._image_shape),
            )
            self._patches.fold(dy, dx)

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        self._patches.unfold_on_gpu(bottom[0].gpu_data, top[0].gpu_data)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            self._patches.fold_on_gpu(top[0].gpu_diff, bottom[0].gpu_diff)
