"""Local response normalisation."""

from typing import Literal

import numpy as np

from ...blob import Array
from ...cuda import DeviceArray
from ...layer import Blobs, Flags
from ...support.options import Positive
from ..support import gpu
from ..support.base import BuiltinLayer, Engine
from ..support.loops import threaded

_kernels = gpu.kernels_beside(__file__)


class LRN(BuiltinLayer):
    """y = x * (k + alpha * the mean of x^2 over a window) ^ -beta.

    The window is `local_size` channels, or with WITHIN_CHANNEL that many rows and columns, where
    Caffe takes k as 1. Outside the blob it counts zeros. Bottom and top: (N, C, H, W).
    """

    local_size: Positive = 5
    alpha: float = 1.0
    beta: float = 0.75
    norm_region: Literal["ACROSS_CHANNELS", "WITHIN_CHANNEL"] = "ACROSS_CHANNELS"
    k: float = 1.0
    engine: Engine = "DEFAULT"

    def _check_options(self) -> None:
        if self.local_size % 2 == 0:
            raise self._refusal(f"local_size must be odd, not {self.local_size}")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        if bottom[0].num_axes != 4:
            raise self._shape_error(bottom, 0, "it needs 4 axes: (N, C, H, W)")
        n, c, h, w = bottom[0].shape
        # Either way, the blob is a stack of planes, with a window of rows and columns in each.
        radius = self.local_size // 2
        if self.norm_region == "ACROSS_CHANNELS":
            self._shape, self._radii = (n, c, h * w), (radius, 0)
            self._offset, self._weight = self.k, self.alpha / self.local_size
        else:
            self._shape, self._radii = (n * c, h, w), (radius, radius)
            self._offset, self._weight = 1.0, self.alpha / self.local_size**2
        self._base, self._gain = np.empty((2, *self._shape), bottom[0].dtype)
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].data.reshape(self._shape)
        _window_sums(x, x, self._base, *self._radii, self._offset, self._weight)
        np.power(self._base, -self.beta, out=self._gain)  # vectorised, which numba's is not
        np.multiply(x, self._gain, out=top[0].data.reshape(self._shape))

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            x, dx = bottom[0].data.reshape(self._shape), bottom[0].diff.reshape(self._shape)
            direct = top[0].diff.reshape(self._shape) * self._gain
            weight = -2 * self.beta * self._weight
            _window_sums(direct, x / self._base, dx, *self._radii, 0.0, weight)
            dx *= x
            dx += direct

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        self._kept = [gpu.scratch(top[0], top[0].count) for _ in ("gain", "ratio")]
        self._launch("forward", self._offset, bottom[0].gpu_data, *self._kept, top[0].gpu_data)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            diffs = top[0].gpu_diff, bottom[0].gpu_diff
            self._launch("backward", bottom[0].gpu_data, *self._kept, *diffs)

    def _launch(self, kernel: str, *arguments: float | DeviceArray) -> None:
        count, window = self._gain.size, (*self._shape[1:], *self._radii, self._weight, self.beta)
        _kernels.launch(kernel, count, *window, *arguments, threads=count)


@threaded
def _window_sums(
    a: Array, b: Array, sums: Array, rows: int, columns: int, offset: float, weight: float
) -> None:
    """sums = offset + weight * the sum of a * b within `rows` and `columns` of each place."""
    _, height, width = a.shape
    down = np.empty(width, a.dtype)
    for n, row in np.ndindex(len(a), height):
        down[:] = 0
        for other in range(max(0, row - rows), min(height, row + rows + 1)):
            for i in range(width):
                down[i] += a[n, other, i] * b[n, other, i]
        if columns:
            for i in range(width):
                sums[n, row, i] = (
                    offset + weight * down[max(0, i - columns) : i + columns + 1].sum()
                )
        else:
            for i in range(width):
                sums[n, row, i] = offset + weight * down[i]
