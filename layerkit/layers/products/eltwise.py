"""Combining blobs of one shape, element by element."""

import math
from typing import Literal

import numpy as np

from ...blob import Array
from ...cuda import DeviceArray
from ...layer import BlobCount, Blobs, Flags
from ..support import gpu
from ..support.base import BuiltinLayer
from ..support.loops import threaded

_kernels = gpu.kernels_beside(__file__)


class Eltwise(BuiltinLayer):
    """y = sum_i coeff[i] * x_i, the product of the x_i, or their maximum.

    Two or more bottoms and the top have one shape. At a tie, the second bottom wins over the first,
    and an earlier one over the others, as in Caffe. The product's gradient never divides.
    """

    num_bottoms: BlobCount = (2, None)
    operation: Literal["PROD", "SUM", "MAX"] = "SUM"
    coeff: tuple[float, ...] = ()
    stable_prod_grad: bool = True

    def _check_options(self) -> None:
        if self.coeff and self.operation == "PROD":
            raise self._refusal("only the operation SUM takes coeff")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        if len(self.coeff) not in (0, len(bottom)):
            raise self._refusal(f"coeff has {len(self.coeff)} values for {len(bottom)} bottoms")
        for i, blob in enumerate(bottom):
            if blob.shape != bottom[0].shape:
                raise self._shape_error(bottom, i, "all bottoms need the same shape")
        self._coeff = self.coeff or (1.0,) * len(bottom)
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        if self.operation == "SUM":
            top[0].data = sum(c * blob.data for c, blob in zip(self._coeff, bottom, strict=True))
        elif self.operation == "PROD":
            top[0].data = math.prod(blob.data for blob in bottom)
        else:
            top[0].data, self._winner = bottom[1].data, np.ones(top[0].count, np.int32)
            for i in (0, *range(2, len(bottom))):
                _challenge(bottom[i].data.ravel(), top[0].data.ravel(), self._winner, i)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        dy = top[0].diff
        for i in np.flatnonzero(propagate_down).tolist():
            if self.operation == "SUM":
                bottom[i].diff = self._coeff[i] * dy
            elif self.operation == "PROD":
                bottom[i].diff = math.prod(
                    (b.data for k, b in enumerate(bottom) if k != i), start=dy
                )
            else:
                bottom[i].diff = np.where(self._winner.reshape(dy.shape) == i, dy, 0)

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        y = top[0].gpu_data
        if self.operation == "SUM":
            for i, blob in enumerate(bottom):
                gpu.axpby(self._coeff[i], blob.gpu_data, min(i, 1), y)
        elif self.operation == "PROD":
            _product_on_gpu([blob.gpu_data for blob in bottom], y)
        else:
            self._gpu_winner = winner = gpu.scratch(y, y.size, np.int32)
            for i in (1, 0, *range(2, len(bottom))):
                _kernels.launch(
                    "challenge", y.size, bottom[i].gpu_data, i, y, winner, threads=y.size
                )

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        dy = top[0].gpu_diff
        for i in np.flatnonzero(propagate_down).tolist():
            dx = bottom[i].gpu_diff
            if self.operation == "SUM":
                gpu.axpby(self._coeff[i], dy, 0, dx)
            elif self.operation == "PROD":
                _product_on_gpu([dy, *(b.gpu_data for k, b in enumerate(bottom) if k != i)], dx)
            else:
                _kernels.launch("to_winner", dy.size, dy, self._gpu_winner, i, dx, threads=dy.size)


def _product_on_gpu(factors: list[DeviceArray], product: DeviceArray) -> None:
    for i, factor in enumerate(factors[1:]):
        gpu.scale_channels(product if i else factors[0], 1, product, factor)


@threaded
def _challenge(x: Array, best: Array, winner: Array, number: int) -> None:
    for i in range(len(x)):
        if x[i] > best[i] or x[i] != x[i]:
            best[i], winner[i] = x[i], number
