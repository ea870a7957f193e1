"""The sum of squares loss."""

import numpy as np

from ...layer import Blobs, Flags
from ..support import gpu
from ..support.base import BuiltinLoss


class EuclideanLoss(BuiltinLoss):
    """loss = sum((a - b)^2) / (2 N).

    Bottoms: a and b, both (N, ...) with the same count. Top: ().
    """

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._require_pair(bottom)
        top[0].reshape()

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._difference = bottom[0].data.ravel() - bottom[1].data.ravel()
        top[0].data[...] = np.square(self._difference).sum() / (2 * bottom[0].shape[0])

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        scale = float(top[0].diff) / bottom[0].shape[0]
        for blob, wanted, sign in zip(bottom, propagate_down, (1, -1), strict=True):
            if wanted:
                np.multiply(self._difference, sign * scale, out=blob.diff.ravel())

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        self._gpu_difference = difference = gpu.copy_of(bottom[0].gpu_data)
        gpu.axpby(-1, bottom[1].gpu_data, 1, difference)
        gpu.total(difference, top[0].gpu_data, 0.5 / bottom[0].shape[0], times=difference)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        for blob, wanted, sign in zip(bottom, propagate_down, (1, -1), strict=True):
            if wanted:
                gpu.scale_by_top_diff(self._gpu_difference, sign / blob.shape[0], top[0], blob)
