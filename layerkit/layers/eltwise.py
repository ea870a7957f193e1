"""Combining blobs of one shape, element by element."""

import math
from typing import Literal

import numpy as np

from ..blob import Array
from ..layer import BlobCount, Blobs, Flags
from .base import BuiltinLayer
from .loops import threaded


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
            raise self._error("only the operation SUM takes coeff")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        if len(self.coeff) not in (0, len(bottom)):
            raise self._error(f"coeff has {len(self.coeff)} values for {len(bottom)} bottoms")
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


@threaded
def _challenge(x: Array, best: Array, winner: Array, number: int) -> None:
    for i in range(len(x)):
        if x[i] > best[i] or x[i] != x[i]:
            best[i], winner[i] = x[i], number
