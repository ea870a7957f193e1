"""The loss of siamese networks."""

import numpy as np

from ...layer import BlobCount, Blobs, Flags
from ..support import gpu
from ..support.base import BuiltinLoss

_kernels = gpu.kernels_beside(__file__)


class ContrastiveLoss(BuiltinLoss):
    """loss = sum(d^2 if similar else max(margin - d, 0)^2) / (2 N), with d = |a - b|.

    With `legacy_version`, a dissimilar pair costs max(margin - d^2, 0).
    Bottoms: a and b, both (N, C) or (N, C, 1, 1), and N labels, 0 for dissimilar. Top: ().
    Caffe adds 1e-4 to d in backward. This gives the true gradient, and 0 where d is 0.
    """

    num_bottoms: BlobCount = 3
    no_gradient = ("bottom[2]",)
    margin: float = 1.0
    legacy_version: bool = False

    def _index_limits(self, bottom: Blobs) -> dict[int, int]:
        return {2: 2}

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._require_pair(bottom)
        self._shape = bottom[0].shape[0], bottom[0].count_axes(1)
        if bottom[2].count != self._shape[0]:
            raise self._shape_error(bottom, 2, f"it needs {self._shape[0]} labels")
        top[0].reshape()

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        difference = (bottom[0].data.ravel() - bottom[1].data.ravel()).reshape(self._shape)
        squared, similar = np.square(difference).sum(axis=1), np.trunc(bottom[2].data.ravel()) != 0
        if self.legacy_version:
            costs = np.maximum(self.margin - squared, 0)
            push = np.sign(costs)
        else:
            distance = np.sqrt(squared)
            shortfall = np.maximum(self.margin - distance, 0)
            costs, push = shortfall**2, shortfall / np.where(distance > 0, distance, 1)
        top[0].data[...] = np.where(similar, squared, costs).mean() / 2
        self._gradient = difference * np.where(similar, 1, -push)[:, None]

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, 2)
        for i, sign in enumerate((1, -1)):
            if propagate_down[i]:
                bottom[i].diff.ravel()[:] = (
                    sign * top[0].diff / self._shape[0] * self._gradient.ravel()
                )

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        batch, width = self._shape
        costs, self._gpu_gradient = gpu.scratch(top[0], batch), gpu.scratch(top[0], batch * width)
        inputs = (*(blob.gpu_data for blob in bottom), self.margin, self.legacy_version)
        results = costs, self._gpu_gradient
        _kernels.launch(
            "pair_costs", width, *inputs, *results, grid=batch, block=gpu.block_for(width)
        )
        gpu.total(costs, top[0].gpu_data, 0.5 / batch)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, 2)
        for i, sign in enumerate((1, -1)):
            if propagate_down[i]:
                gpu.scale_by_top_diff(self._gpu_gradient, sign / self._shape[0], top[0], bottom[i])
