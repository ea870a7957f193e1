"""The Chamfer distance between point clouds."""

import numpy as np

from ..blob import Array
from ..layer import Blobs, Flags
from . import gpu
from .base import BuiltinLoss
from .loops import compiled, threaded
from .point_clouds import check_clouds, points

_kernels = gpu.kernels_beside(__file__)

_TILE = 256  # queries whose coordinates and best distances stay in the first-level cache


class ChamferDistanceLoss(BuiltinLoss):
    """loss = mean_i min_j |a_i - b_j|^2 + mean_j min_i |a_i - b_j|^2, the means over all clouds.

    Bottoms: a (B, N, 3) and b (B, M, 3), with or without a trailing axis of 1. Top: ().
    Of equally near neighbours, the first gets the gradient.
    """

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        check_clouds(self, bottom)
        top[0].reshape()

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        a, b = points(bottom[0].data), points(bottom[1].data)
        (to_b, self._nearest_in_b), (to_a, self._nearest_in_a) = _nearest(a, b), _nearest(b, a)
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


def _nearest(queries: Array, targets: Array) -> tuple[float, Array]:
    """The mean squared distance to the nearest target, and each query's nearest target."""
    distance = np.empty(queries.shape[:2], queries.dtype)
    index = np.empty(queries.shape[:2], np.int32)
    pairs = queries.shape[1] * targets.shape[1]
    for n in range(len(queries)):
        _search(queries[n], (targets[n],), distance[n], index[n], work=pairs // 4)
    return float(distance.sum(dtype=np.float64)) / distance.size, index


@threaded
def _search(queries: Array, whole: tuple[Array], distance: Array, index: Array) -> None:
    (targets,) = whole
    for start in range(0, len(queries), _TILE):
        tile = queries[start : start + _TILE]
        x, y, z = tile[:, 0].copy(), tile[:, 1].copy(), tile[:, 2].copy()
        best, nearest = distance[start : start + _TILE], index[start : start + _TILE]
        for j in range(len(targets)):
            u, v, w = targets[j, 0], targets[j, 1], targets[j, 2]
            # The queries are innermost, so that the loop vectorises.
            for i in range(len(x)):
                squared = (x[i] - u) ** 2 + (y[i] - v) ** 2 + (z[i] - w) ** 2
                nearer = (j == 0) | (squared < best[i])
                best[i] = squared if nearer else best[i]
                nearest[i] = j if nearer else nearest[i]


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
