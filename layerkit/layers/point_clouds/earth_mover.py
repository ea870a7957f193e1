"""The approximate earth mover's distance between point clouds."""

import math
from collections.abc import Sequence

import numpy as np

from ...blob import Array
from ...cuda import DeviceArray
from ...layer import BlobCount, Blobs, Flags
from ..support import gpu
from ..support.base import BuiltinLayer
from ..support.loops import compiled, threaded
from .shapes import check_clouds, points

_kernels = gpu.kernels_beside(__file__)

_LEVELS = (*(-(4.0**power) for power in range(7, -2, -1)), 0.0)
_TINY = 1e-9
_STORED = 4  # vectors that each round keeps for backward, for each cloud


class EarthMoverDistance(BuiltinLayer):
    """y[n] = sum_ij match_ij |a_i - b_j|^2, with mass matched in ten rounds from near to far.

    Each point of a starts with the mass L = max(N, M) / N, and each of b with R = max(N, M) / M.
    With d the squared distances, a round at each level -4^7, -4^6, ..., -4^-1, 0 does:

        K = exp(level d);  l = L / (1e-9 + K R);  s = (K^T l) R;  r = min(R / (s + 1e-9), 1) R
        W = diag(l) K diag(r);  match += W;  R = max(0, R - s);  L = max(0, L - W 1)

    Bottoms: a (B, N, 3) and b (B, M, 3), with or without a trailing axis of 1. Top: (B,).
    Backward goes through the matching. With `fixed_match` it treats the match as a constant, as
    the usual implementations do, which is not the gradient of y.
    """

    num_bottoms: BlobCount = 2
    fixed_match: bool = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        check_clouds(self, bottom)
        top[0].reshape(bottom[0].shape[0])
        self._work = 30 * bottom[0].count * bottom[1].shape[1]

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        # The masses left over are differences of near equals, so both dtypes match in float64.
        self._clouds = [points(blob.data).astype(np.float64) for blob in bottom]
        self._rounds = [np.empty((len(x), len(_LEVELS), _STORED, x.shape[1])) for x in self._clouds]
        cost = np.empty(top[0].shape)
        _match(*self._clouds, *self._rounds, cost, work=self._work)
        top[0].data = cost

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        gradients = [np.zeros_like(cloud) for cloud in self._clouds]
        _unmatch(*self._clouds, *self._rounds, self.fixed_match, *gradients, work=self._work)
        for blob, wanted, gradient in zip(bottom, propagate_down, gradients, strict=True):
            if wanted:
                points(blob.diff)[...] = top[0].diff[:, None, None] * gradient

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        a, b = (blob.gpu_data for blob in bottom)
        self._sizes = batch, n, m = *bottom[0].shape[:2], bottom[1].shape[1]
        costs, self._gpu_rounds = gpu.zeros(a, batch * n), []
        before: Sequence[DeviceArray | None] = None, None
        for level in _LEVELS:
            tables = [gpu.scratch(a, _STORED * batch * size, np.float64) for size in (n, m)]
            shared = *self._sizes, level, a, b
            _kernels.launch("offer", *shared, tables[0], *before, threads=batch * n, block=64)
            _kernels.launch("take", *shared, *tables, before[1], threads=batch * m, block=64)
            _kernels.launch("send", *shared, *tables, costs, threads=batch * n, block=64)
            self._gpu_rounds.append(before := tables)
        top[0].gpu_data.fill(0)
        gpu.add_channel_sums(costs, n, top[0].gpu_data)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        a, b = (blob.gpu_data for blob in bottom)
        diffs = [
            x.gpu_diff if flag else None for x, flag in zip(bottom, propagate_down, strict=True)
        ]
        for diff in filter(None, diffs):
            diff.fill(0)
        gradients = [gpu.zeros(table, table.size) for table in self._gpu_rounds[0]]
        for level, tables in zip(_LEVELS[::-1], self._gpu_rounds[::-1], strict=True):
            shared = (
                *self._sizes,
                level,
                a,
                b,
                *tables,
                *gradients,
                self.fixed_match,
                top[0].gpu_diff,
            )
            for step, side in enumerate((1, 0, 1)):
                threads = bottom[side].count // 3
                _kernels.launch("reverse", step, *shared, diffs[side], threads=threads, block=64)


@compiled
def _distance(a: Array, i: int, b: Array, j: int) -> float:
    x, y, z = a[i, 0] - b[j, 0], a[i, 1] - b[j, 1], a[i, 2] - b[j, 2]
    return float(x * x + y * y + z * z)


@threaded
def _match(clouds_a: Array, clouds_b: Array, rounds_a: Array, rounds_b: Array, cost: Array) -> None:
    for n in range(len(cost)):
        a, b = clouds_a[n], clouds_b[n]
        mass = max(len(a), len(b))
        left, right = np.full(len(a), mass / len(a)), np.full(len(b), mass / len(b))
        kernel = np.empty(len(b))
        cost[n] = 0
        for k, level in enumerate(_LEVELS):
            had_a, reach, offer, sent = _rows(rounds_a[n, k])  # L, 1e-9 + K R, l, W 1
            had_b, pull, taken, _ = _rows(rounds_b[n, k])  # R, K^T l, r
            had_a[:], had_b[:], reach[:], pull[:], sent[:] = left, right, _TINY, 0.0, 0.0
            for i in range(len(a)):
                for j in range(len(b)):
                    kernel[j] = math.exp(level * _distance(a, i, b, j))
                    reach[i] += kernel[j] * right[j]
                offer[i] = left[i] / reach[i]
                for j in range(len(b)):
                    pull[j] += kernel[j] * offer[i]
            for j in range(len(b)):
                taken[j] = min(right[j] / (pull[j] * right[j] + _TINY), 1.0) * right[j]
                right[j] = max(0.0, right[j] - pull[j] * right[j])
            for i in range(len(a)):
                for j in range(len(b)):
                    distance = _distance(a, i, b, j)
                    moved = offer[i] * math.exp(level * distance) * taken[j]
                    sent[i] += moved
                    cost[n] += moved * distance
                left[i] = max(0.0, left[i] - sent[i])


@threaded
def _unmatch(
    clouds_a: Array,
    clouds_b: Array,
    rounds_a: Array,
    rounds_b: Array,
    fixed: bool,
    diffs_a: Array,
    diffs_b: Array,
) -> None:
    """The rounds in reverse. A name that starts with d_ is the cost's gradient by that value."""
    for n in range(len(clouds_a)):
        a, b = clouds_a[n], clouds_b[n]
        d_left, d_right = np.zeros(len(a)), np.zeros(len(b))
        kernel, d_taken, d_pull = np.empty(len(b)), np.empty(len(b)), np.empty(len(b))
        for k in range(len(_LEVELS) - 1, -1, -1):
            level = _LEVELS[k]
            left, reach, offer, sent = _rows(rounds_a[n, k])
            right, pull, taken, _ = _rows(rounds_b[n, k])
            d_taken[:] = 0
            for i in range(len(a)):
                d_left[i] *= left[i] > sent[i]
                for j in range(len(b)):
                    distance = _distance(a, i, b, j)
                    d_taken[j] += (distance - d_left[i]) * offer[i] * math.exp(level * distance)
            for j in range(len(b)):
                share = right[j] / (pull[j] * right[j] + _TINY)
                d_right[j] *= right[j] > pull[j] * right[j]
                d_asked = -d_right[j] - (d_taken[j] * share * share if share < 1 else 0.0)
                d_right[j] += d_taken[j] * (2 * share if share < 1 else 1.0) + d_asked * pull[j]
                d_pull[j] = d_asked * right[j]
            for i in range(len(a)):
                d_offer = 0.0
                for j in range(len(b)):
                    distance = _distance(a, i, b, j)
                    kernel[j] = math.exp(level * distance)
                    d_offer += kernel[j] * ((distance - d_left[i]) * taken[j] + d_pull[j])
                d_reach = -d_offer * offer[i] / reach[i]
                for j in range(len(b)):
                    d_moved = _distance(a, i, b, j) - d_left[i]
                    d_kernel = offer[i] * (d_moved * taken[j] + d_pull[j]) + d_reach * right[j]
                    d_distance = kernel[j] * (
                        offer[i] * taken[j] + (0.0 if fixed else level * d_kernel)
                    )
                    d_right[j] += d_reach * kernel[j]
                    for axis in range(3):
                        push = 2 * d_distance * (a[i, axis] - b[j, axis])
                        diffs_a[n, i, axis] += push
                        diffs_b[n, j, axis] -= push
                d_left[i] += d_offer / reach[i]


@compiled
def _rows(table: Array) -> tuple[Array, Array, Array, Array]:
    return table[0], table[1], table[2], table[3]
