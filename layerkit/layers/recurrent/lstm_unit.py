"""One step of an LSTM."""

import math
from typing import Any

import numpy as np

from ...blob import Array
from ...layer import BlobCount, Blobs, Flags
from ..neurons.sigmoids import sigmoid, sigmoid_slope
from ..support import gpu
from ..support.base import BuiltinLayer
from ..support.loops import compiled

_kernels = gpu.kernels_beside(__file__)


class LSTMUnit(BuiltinLayer):
    """c = cont * sigmoid(f) * c_prev + sigmoid(i) * tanh(g), and h = sigmoid(o) * tanh(c).

    Bottoms: c_prev (1, N, D); the gates i, f, o, g side by side (1, N, 4 D); cont (1, N).
    Tops: c and h, both (1, N, D).
    """

    num_bottoms: BlobCount = 3
    num_tops: BlobCount = 2
    no_gradient = ("bottom[2]",)

    def _index_limits(self, bottom: Blobs) -> dict[int, int]:
        return {2: 2}

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        if bottom[0].num_axes != 3 or bottom[0].shape[0] != 1:
            raise self._shape_error(bottom, 0, "it needs the shape (1, N, D)")
        _, batch, size = bottom[0].shape
        for i, shape in ((1, (1, batch, 4 * size)), (2, (1, batch))):
            if bottom[i].shape != shape:
                raise self._shape_error(bottom, i, f"it needs the shape {shape}")
        for blob in top:
            blob.reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        lstm_step(*(blob.data[0] for blob in (*bottom, *top)))

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, 2)
        diffs = [
            b.diff if flag else b.diff.copy()
            for b, flag in zip(bottom, propagate_down, strict=True)
        ]
        arrays = (*(blob.data for blob in bottom), *(blob.diff for blob in top), *diffs[:2])
        lstm_step_gradient(*(array[0] for array in arrays))

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        lstm_on_gpu("step", *(blob.gpu_data for blob in (*bottom, *top)))

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, 2)
        results = (bottom[i].gpu_diff if propagate_down[i] else None for i in (0, 1))
        inputs = *(blob.gpu_data for blob in bottom), *(blob.gpu_diff for blob in top)
        lstm_on_gpu("step_gradient", *inputs, *results)


def lstm_on_gpu(kernel: str, *arrays: Any) -> None:
    """The arrays are those of `lstm_step` or `lstm_step_gradient`."""
    c_prev, _, cont = arrays[:3]
    if c_prev.size:
        _kernels.launch(kernel, c_prev.size, c_prev.size // cont.size, *arrays, threads=c_prev.size)


@compiled
def _cell(c_prev: Any, i: float, f: float, g: float, cont: Any) -> Any:
    # A new sequence forgets even a cell that is not finite.
    return (cont * sigmoid(f) * c_prev if cont else 0) + sigmoid(i) * math.tanh(g)


@compiled
def lstm_step(c_prev: Array, gates: Array, cont: Array, c: Array, h: Array) -> None:
    size = c.shape[1]
    for n, d in np.ndindex(c.shape):
        i, f, o, g = gates[n, d::size]
        cell = _cell(c_prev[n, d], i, f, g, cont[n])
        c[n, d], h[n, d] = cell, sigmoid(o) * math.tanh(cell)


@compiled
def lstm_step_gradient(
    c_prev: Array, gates: Array, cont: Array, dc: Array, dh: Array, dc_prev: Array, d_gates: Array
) -> None:
    size = dc.shape[1]
    for n, d in np.ndindex(dc.shape):
        i, f, o, g = gates[n, d::size]
        cell = _cell(c_prev[n, d], i, f, g, cont[n])
        d_cell = dc[n, d] + dh[n, d] * sigmoid(o) * 4 * sigmoid_slope(2 * cell)
        d_gates[n, d] = d_cell * math.tanh(g) * sigmoid_slope(i)
        d_gates[n, d + size] = d_cell * cont[n] * c_prev[n, d] * sigmoid_slope(f) if cont[n] else 0
        d_gates[n, d + 2 * size] = dh[n, d] * math.tanh(cell) * sigmoid_slope(o)
        d_gates[n, d + 3 * size] = d_cell * sigmoid(i) * 4 * sigmoid_slope(2 * g)
        dc_prev[n, d] = d_cell * cont[n] * sigmoid(f)
