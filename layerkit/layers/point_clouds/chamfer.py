"""The Chamfer distance between point clouds."""

import numpy as np

from ...blob import Array
from ...layer import Blobs, Flags
from ..support import gpu
from ..support.base import BuiltinLoss
from ..support.loops import compiled
from .kd_tree import Trees
from .shapes import check_clouds, points

_kernels = gpu.kernels_beside(__file__)


class ChamferDistanceLoss(BuiltinLoss):
    """loss = mean_i min_j |a_i - b_j|^2 + mean_j min_i |a_i - b_j|^2, the means over all clouds.

    Bottoms: a (B, N, 3) and b (B, M, 3), with or without a trailing axis of 1. Top: ().
    Of equally near neighbours, the first gets the gradient.
    """

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        check_clouds(self, bottom)
        top[0].reshape()

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        a, b = Trees(points(bottom[0].data)), Trees(points(bottom[1].data))
        (to_b, self._nearest_in_b), (to_a, self._nearest_in_a) = b.nearest(a), a.nearest(b)
        top[0].data[...] = to_b + to_a

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        clouds = points(bottom[0].data), points(bottom[1].data)
        nearest = self._nearest_in_b, self._nearest_in_a
        weight = float(top[0].diff)
        for i in (0, 1):
            if propagate_down[i]:
                diff = points(bottom[i].diff)
                _gradient(clouds[i], clouds[1 - i], nearest[i], nearest[1 - i], weight, diff)

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        loss, self._gpu_nearest = top[0].gpu_data, []
        loss.fill(0)
        for queries, targets in (bottom, bottom[::-1]):
            batch, count = queries.shape[:2]
            distance, nearest = (gpu.scratch(loss, batch * count, t) for t in (None, np.int32))
            block = gpu.block_for(count)
            arguments = (
                count,
                targets.shape[1],
                queries.gpu_data,
                targets.gpu_data,
                distance,
                nearest,
            )
            _kernels.launch("search", *arguments, grid=batch * -(-count // block), block=block)
            gpu.add_channel_sums(distance, distance.size, loss, weight=1 / distance.size)
            self._gpu_nearest.append(nearest)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        diffs = [
            b.gpu_diff if flag else None for b, flag in zip(bottom, propagate_down, strict=True)
        ]
        for diff in filter(None, diffs):
            diff.fill(0)
        for i, nearest in enumerate(self._gpu_nearest):
            queries, targets = bottom[i], bottom[1 - i]
            sizes = queries.count, queries.shape[1], targets.shape[1]
            arrays = queries.gpu_data, targets.gpu_data, nearest, top[0].gpu_diff
            _kernels.launch(
                "add_gradient", *sizes, *arrays, diffs[i], diffs[1 - i], threads=sizes[0]
            )


@compiled
def _gradient(
    own: Array, other: Array, nearest_other: Array, nearest_own: Array, weight: float, diff: Array
) -> None:
    outward, inward = 2 * weight / nearest_other.size, 2 * weight / nearest_own.size
    for n in range(len(own)):
        for i, j in enumerate(nearest_other[n]):
            for k in range(3):
                diff[n, i, k] = outward * (own[n, i, k] - other[n, j, k])
        for j, i in enumerate(nearest_own[n]):
            for k in range(3):
                diff[n, i, k] += inward * (own[n, i, k] - other[n, j, k])
