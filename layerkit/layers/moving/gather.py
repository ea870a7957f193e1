"""Layers that pick rows: of a batch, or of a table."""

import numpy as np

from ...blob import Array
from ...cuda import DeviceArray
from ...fillers import Constant, Filler
from ...layer import BlobCount, Blobs, Flags
from ...support.options import Positive
from ..support import gpu
from ..support.base import BuiltinLayer
from ..support.loops import compiled

_kernels = gpu.kernels_beside(__file__)


class BatchReindex(BuiltinLayer):
    """y[i] = x[index[i]]. Bottoms: x (N, ...) and index (M,). Top: (M, ...)."""

    num_bottoms: BlobCount = 2
    no_gradient = ("bottom[1]",)
    _copies_values = True

    def _index_limits(self, bottom: Blobs) -> dict[int, int]:
        return {1: bottom[0].shape[0]}

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        if bottom[1].num_axes != 1 or not bottom[0].num_axes:
            raise self._shape_error(bottom, 1, "they need shapes (N, ...) and (M,)")
        top[0].reshape(bottom[1].count, *bottom[0].shape[1:])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._picked = self._indices(bottom, 1, "index")
        top[0].data = bottom[0].data[self._picked]

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, 1)
        if propagate_down[0]:
            bottom[0].diff = 0
            _add_rows(
                top[0].diff.ravel(), self._picked, bottom[0].count_axes(1), bottom[0].diff.ravel()
            )

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        self._picked = self._indices(bottom, 1, "index")
        _move_rows("take_rows", self._picked, bottom[0].gpu_data, top[0].gpu_data)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, 1)
        if propagate_down[0]:
            bottom[0].gpu_diff.fill(0)
            _move_rows("add_rows", self._picked, bottom[0].gpu_diff, top[0].gpu_diff)


class Filter(BuiltinLayer):
    """y_k = the samples of x_k whose selector is not 0.

    Bottoms: any number of x_k (N, ...), then the selector (N,) or (N, 1, ...). Tops: y_k (S, ...).
    """

    num_bottoms: BlobCount = (2, None)
    num_tops: BlobCount = (1, None)
    _always_reshapes = _copies_values = True

    def _implied_tops(self, bottom: Blobs) -> int:
        return len(bottom) - 1

    def _index_limits(self, bottom: Blobs) -> dict[int, int]:
        return {len(bottom) - 1: 2}

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        self.no_gradient = (f"bottom[{len(bottom) - 1}]",)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        *sources, selector = bottom
        if len(top) != len(sources):
            raise self._refusal(f"it needs a top for each bottom but the selector: {len(sources)}")
        for i, blob in enumerate(bottom):
            if blob.shape[:1] != (selector.count,):
                raise self._shape_error(bottom, i, "the selector needs one value for each sample")
        # In setup the selector is not filled yet, and later layers must be ready for every sample.
        chosen = selector.data if self._weighted_tops is not None else np.ones(selector.count)
        self._picked = np.flatnonzero(chosen).astype(np.int32)
        for source, blob in zip(sources, top, strict=True):
            blob.reshape(len(self._picked), *source.shape[1:])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        for source, blob in zip(bottom[:-1], top, strict=True):
            blob.data = source.data[self._picked]

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, len(top))
        for i in np.flatnonzero(propagate_down).tolist():
            bottom[i].diff = 0
            bottom[i].diff[self._picked] = top[i].diff

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        for source, blob in zip(bottom[:-1], top, strict=True):
            _move_rows("take_rows", self._picked, source.gpu_data, blob.gpu_data)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, len(top))
        for i in np.flatnonzero(propagate_down).tolist():
            bottom[i].gpu_diff.fill(0)
            _move_rows("add_rows", self._picked, bottom[i].gpu_diff, top[i].gpu_diff)


class Embed(BuiltinLayer):
    """y[i] = W[index[i]] + b.

    Bottom: indices, any shape. Top: (..., num_output).
    Parameters: W (input_dim, num_output) and b (num_output,).
    """

    no_gradient = ("bottom[0]",)
    num_output: Positive
    input_dim: Positive
    bias_term: bool = True
    weight_filler: Filler = Constant()
    bias_filler: Filler = Constant()

    def _index_limits(self, bottom: Blobs) -> dict[int, int]:
        return {0: self.blobs[0].shape[0]}

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        weight = ((self.input_dim, self.num_output), self.weight_filler)
        self._add_parameters(weight, *[((self.num_output,), self.bias_filler)] * self.bias_term)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._check_parameters()
        self._width = self.blobs[0].shape[1]
        top[0].reshape(*bottom[0].shape, self._width)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._picked = self._indices(bottom, 0, "index")
        top[0].data = self.blobs[0].data[self._picked].reshape(top[0].shape)
        if self.bias_term:
            top[0].data += self.blobs[1].data

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, 0)
        if self.param_propagate_down[0]:
            _add_rows(top[0].diff.ravel(), self._picked, self._width, self.blobs[0].diff.ravel())
        if self.bias_term and self.param_propagate_down[1]:
            self.blobs[1].diff += top[0].diff.reshape(-1, self._width).sum(axis=0)

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        self._picked, y = self._indices(bottom, 0, "index"), top[0].gpu_data
        _move_rows("take_rows", self._picked, self.blobs[0].gpu_data, y)
        if self.bias_term:
            gpu.scale_channels(y, 1, y, bias=self.blobs[1].gpu_data)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, 0)
        if self.param_propagate_down[0]:
            _move_rows("add_rows", self._picked, self.blobs[0].gpu_diff, top[0].gpu_diff)
        if self.bias_term and self.param_propagate_down[1]:
            gpu.add_channel_sums(top[0].gpu_diff, 1, self.blobs[1].gpu_diff)


def _move_rows(kernel: str, picked: Array, table: DeviceArray, rows: DeviceArray) -> None:
    if rows.size:
        arrays = gpu.integers(rows, picked), table, rows
        _kernels.launch(kernel, rows.size, rows.size // len(picked), *arrays, threads=rows.size)


@compiled
def _add_rows(rows: Array, picked: Array, width: int, table: Array) -> None:
    for i, row in enumerate(picked):
        for k in range(width):
            table[row * width + k] += rows[i * width + k]
