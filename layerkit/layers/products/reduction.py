"""Summing over the last axes."""

from typing import Literal

import numpy as np

from ...layer import Blobs, Flags
from ..support import gpu
from ..support.base import BuiltinLayer, grouped

_kernels = gpu.kernels_beside(__file__)


class Reduction(BuiltinLayer):
    """y = coeff * the sum of x, |x| or x^2, or the mean of x, over the axes from `axis` on.

    Bottom: any shape. Top: its axes before `axis`.
    """

    operation: Literal["SUM", "ASUM", "SUMSQ", "MEAN"] = "SUM"
    axis: int = 0
    coeff: float = 1.0

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        axis = self._axis(bottom[0], self.axis)
        rows, _, length = grouped(bottom[0].shape, axis, axis)
        if self.operation == "MEAN" and not length:
            raise self._shape_error(bottom, 0, "there is no mean of nothing")
        self._shape = rows, length
        self._coeff = self.coeff / length if self.operation == "MEAN" else self.coeff
        top[0].reshape(bottom[0].shape[:axis])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].data.reshape(self._shape)
        terms = np.abs(x) if self.operation == "ASUM" else x * x if self.operation == "SUMSQ" else x
        top[0].data.ravel()[:] = self._coeff * terms.sum(axis=1)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            x = bottom[0].data.reshape(self._shape)
            slope = (
                np.sign(x)
                if self.operation == "ASUM"
                else 2 * x
                if self.operation == "SUMSQ"
                else 1
            )
            bottom[0].diff.reshape(self._shape)[:] = (
                self._coeff * top[0].diff.reshape(-1, 1) * slope
            )

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        x, y = bottom[0].gpu_data, top[0].gpu_data
        self._factor = x if self.operation == "SUMSQ" else None
        if self.operation == "ASUM":
            self._factor = gpu.scratch(x, x.size)
            _kernels.launch("signs", x.size, x, self._factor, threads=x.size)
        y.fill(0)
        gpu.add_channel_sums(x, self._shape[1], y, self._factor, self._coeff)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            weight = self._coeff * (2 if self.operation == "SUMSQ" else 1)
            count, arrays = bottom[0].count, (self._factor, top[0].gpu_diff, bottom[0].gpu_diff)
            _kernels.launch("spread", count, self._shape[1], weight, *arrays, threads=count)
