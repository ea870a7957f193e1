"""The softmax function."""

from functools import partial
from typing import Any

import numpy as np

from ...blob import Array
from ...cuda import DeviceArray
from ...layer import Blobs, Flags
from ..support import gpu
from ..support.base import BuiltinLayer, Engine
from ..support.loops import compiled, in_parts, reduction, threaded

_FEW = 512  # up to here, calls cost more than exponentials
_CACHED = 2**16

_kernels = gpu.kernels_beside(__file__)


class Softmax(BuiltinLayer):
    """y = exp(x) / sum(exp(x)), the sum along `axis`. Bottom and top have any one shape."""

    axis: int = 1
    engine: Engine = "DEFAULT"
    _works_in_place = True

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._shape = self._around(bottom[0], self.axis)
        self._prob = np.empty(self._shape, bottom[0].dtype)  # a later layer may overwrite the top
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        softmax(bottom[0].data.reshape(self._shape), self._prob, top[0].data.reshape(self._shape))

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            diffs = top[0].diff.reshape(self._shape), bottom[0].diff.reshape(self._shape)
            _gradient(self._prob, *diffs)

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        self._gpu_prob = softmax_on_gpu(bottom[0].gpu_data, self._shape)
        top[0].gpu_data.set(self._gpu_prob)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            diffs = top[0].gpu_diff, bottom[0].gpu_diff
            _launch("softmax_gradient", self._shape, self._gpu_prob, *diffs)


def softmax_on_gpu(x: DeviceArray, shape: tuple[int, int, int]) -> DeviceArray:
    prob = gpu.scratch(x, x.size)
    _launch("softmax", shape, x, prob)
    return prob


def _launch(kernel: str, shape: tuple[int, int, int], *arrays: DeviceArray) -> None:
    outer, classes, inner = shape
    positions = outer * inner * (classes > 0)
    by_block = inner < 32 <= classes
    block = gpu.block_for(classes if by_block else positions)
    grid = positions if by_block else -(-positions // block)
    _kernels.launch(kernel, by_block, positions, classes, inner, *arrays, grid=grid, block=block)


def softmax(x: Array, prob: Array, copy: Array) -> None:
    """Along the middle of three axes. `copy` gets the result too, and may be `x` or `prob`."""
    if x.size > _FEW:
        in_parts(_softmax_of_many, (x, prob, copy), x.size)
    elif x.size:
        _softmax_of_few(x, prob, copy)


def _softmax_of_many(x: Array, prob: Array, copy: Array) -> None:
    step = max(1, _CACHED // x[0].size)
    for part in (slice(start, start + step) for start in range(0, len(x), step)):
        _subtract_maximum(x[part], prob[part])
        np.exp(prob[part], out=prob[part])  # numpy's exp is vectorised, and numba's is not
        _normalise(prob[part], copy[part])


@compiled
def _softmax_of_few(x: Array, prob: Array, copy: Array) -> None:
    _, classes, inner = x.shape
    for n, i in np.ndindex(len(x), inner):
        largest, total = x[n, 0, i], 0.0
        for c in range(classes):
            largest = max(largest, x[n, c, i])
        for c in range(classes):
            prob[n, c, i] = np.exp(x[n, c, i] - largest)
            total += float(prob[n, c, i])
        for c in range(classes):
            prob[n, c, i] = copy[n, c, i] = prob[n, c, i] / total


@reduction
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@reduction
def _sum(a: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i]
    return total


@partial(compiled, fastmath={"nnan", "nsz", "reassoc"})
def _maximum(a: Array) -> Any:
    """It need not heed NaN: whatever it returns, the NaN goes on into the sum."""
    best = a[0]
    for i in range(len(a)):
        best = a[i] if a[i] > best else best
    return best


# Each loop has a second form for an inner size of 1, so that the long axis is the one to vectorise.


@compiled
def _subtract_maximum(x: Array, shifted: Array) -> None:
    _, classes, inner = x.shape
    best = np.empty(inner, x.dtype)
    for n in range(len(x)):
        if inner == 1:
            row, out = x[n].reshape(-1), shifted[n].reshape(-1)
            largest = _maximum(row)
            for c in range(classes):
                out[c] = row[c] - largest
            continue
        best[:] = -np.inf
        for c in range(classes):
            for i in range(inner):
                best[i] = x[n, c, i] if x[n, c, i] > best[i] else best[i]
        for c in range(classes):
            for i in range(inner):
                shifted[n, c, i] = x[n, c, i] - best[i]


@compiled
def _normalise(prob: Array, copy: Array) -> None:
    _, classes, inner = prob.shape
    totals = np.empty(inner)
    for n in range(len(prob)):
        if inner == 1:
            row, other = prob[n].reshape(-1), copy[n].reshape(-1)
            scale = prob.dtype.type(1 / _sum(row))
            for c in range(classes):
                row[c] = other[c] = row[c] * scale
            continue
        totals[:] = 0
        for c in range(classes):
            for i in range(inner):
                totals[i] += prob[n, c, i]
        for c in range(classes):
            for i in range(inner):
                prob[n, c, i] = copy[n, c, i] = prob[n, c, i] / totals[i]


@threaded
def _gradient(prob: Array, dy: Array, dx: Array) -> None:
    _, classes, inner = prob.shape
    means = np.empty(inner)
    for n in range(len(prob)):
        if inner == 1:
            p, d, out = prob[n].reshape(-1), dy[n].reshape(-1), dx[n].reshape(-1)
            mean = prob.dtype.type(_dot(p, d))
            for c in range(classes):
                out[c] = p[c] * (d[c] - mean)
            continue
        means[:] = 0
        for c in range(classes):
            for i in range(inner):
                means[i] += prob[n, c, i] * dy[n, c, i]
        for c in range(classes):
            for i in range(inner):
                dx[n, c, i] = prob[n, c, i] * (dy[n, c, i] - means[i])
