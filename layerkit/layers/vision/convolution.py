"""Convolution and its transpose, as matrix products with unfolded windows."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...blob import Array
from ...cuda import DeviceArray
from ...layer import BlobCount, Blobs, Flags
from ...support.options import Positive
from ..support import gpu
from ..support.loops import compiled, reduction, threaded
from .convolution_windows import Windowed

_COLUMNS_AT_ONCE = 2**20  # elements; small images share one product, and large ones stay in cache
_GPU_COLUMNS_AT_ONCE = 2**26


class _Convolving(Windowed):
    """Three products link an image, the weights, and a grid with one value for each window."""

    num_bottoms: BlobCount = (1, None)
    num_tops: BlobCount = (1, None)
    num_output: Positive
    _columns_are_fresh = False  # whether they still hold what forward unfolded
    _reverse: bool  # whether the bottom is the grid

    def _check_options(self) -> None:
        if self.num_output % self.group:
            raise self._refusal(f"group ({self.group}) must divide num_output ({self.num_output})")

    def _implied_tops(self, bottom: Blobs) -> int:
        return len(bottom)

    def _weight_shape(self, bottom: Blobs) -> tuple[int, ...]:
        channels = self._around(bottom[0], self.axis)[1]
        if channels % self.group or not channels:
            raise self._shape_error(bottom, 0, f"group ({self.group}) must divide its channels")
        self._patches = self._find_patches(bottom, self._reverse)
        grid, image = (channels, self.num_output) if self._reverse else (self.num_output, channels)
        return grid, image // self.group, *self._patches.kernel

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        weight = (self._weight_shape(bottom), self.weight_filler)
        self._add_parameters(weight, *[((self.num_output,), self.bias_filler)] * self.bias_term)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._check_parameters()
        if len(top) != len(bottom):
            raise self._refusal(
                f"it needs one top for each bottom, not {len(top)} for {len(bottom)}"
            )
        for i, blob in enumerate(bottom):
            if blob.shape != bottom[0].shape:
                raise self._shape_error(bottom, i, "all bottoms need the same shape")
        shape = self._weight_shape(bottom)
        if shape != self.blobs[0].shape:
            raise self._shape_error(
                bottom, 0, f"it does not fit weights of shape {self.blobs[0].shape}"
            )
        patches, axis = self._patches, self._axis(bottom[0], self.axis)
        spatial = patches.image if self._reverse else patches.grid
        for blob in top:
            blob.reshape(*bottom[0].shape[:axis], self.num_output, *spatial)

        image, kernel, windows = patches.sizes
        batch, groups, depth = bottom[0].count_axes(0, axis), self.group, shape[1] * kernel
        channels = groups * shape[1]
        self._plane_shape = batch * channels, image
        self._grid_shape = batch, groups, shape[0] // groups, windows
        self._matrix_shape = groups, shape[0] // groups, depth
        self._top_shape = batch, self.num_output, image if self._reverse else windows
        self._unfolded, self._by_plane = groups * depth * windows, (-1, kernel * windows)
        at_once = max(1, min(batch, _COLUMNS_AT_ONCE // max(self._unfolded, math.prod(shape))))
        self._chunks = []  # planes, samples, and room for their columns
        room = np.empty((at_once, groups, depth, windows), bottom[0].dtype)
        for start in range(0, batch, at_once):
            columns, stop = room[: batch - start], start + at_once
            self._chunks.append(
                (slice(start * channels, stop * channels), slice(start, stop), columns)
            )

    def _to_grid(self, images: Array, grids: Array) -> None:
        weights = self.blobs[0].data.reshape(self._matrix_shape)
        images, grids = images.reshape(self._plane_shape), grids.reshape(self._grid_shape)
        for planes, samples, columns in self._chunks:
            self._patches.unfold(images[planes], columns.reshape(self._by_plane))
            np.matmul(weights, columns, out=grids[samples])

    def _to_image(self, grids: Array, images: Array) -> None:
        weights = self.blobs[0].data.reshape(self._matrix_shape).mT
        images, grids = images.reshape(self._plane_shape), grids.reshape(self._grid_shape)
        for planes, samples, columns in self._chunks:
            np.matmul(weights, grids[samples], out=columns)
            self._patches.fold(columns.reshape(self._by_plane), images[planes])

    def _add_weight_gradient(self, images: Array, grids: Array) -> None:
        diff = self.blobs[0].diff.reshape(self._matrix_shape)
        images, grids = images.reshape(self._plane_shape), grids.reshape(self._grid_shape)
        for planes, samples, columns in self._chunks:
            if not self._columns_are_fresh:
                self._patches.unfold(images[planes], columns.reshape(self._by_plane))
            _add_all(np.ascontiguousarray(grids[samples] @ columns.mT), diff)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        for x, y in zip(bottom, top, strict=True):
            (self._to_image if self._reverse else self._to_grid)(x.data, y.data)
            if self.bias_term:
                _add_bias(y.data.reshape(self._top_shape), (self.blobs[1].data,))
        self._columns_are_fresh = len(bottom) == len(self._chunks) == 1 and not self._reverse

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        for x, y, wanted in zip(bottom, top, propagate_down, strict=True):
            if self.bias_term and self.param_propagate_down[1]:
                _add_bias_gradient(y.diff.reshape(self._top_shape), self.blobs[1].diff)
            if self.param_propagate_down[0]:
                self._add_weight_gradient(
                    *((y.diff, x.data) if self._reverse else (x.data, y.diff))
                )
            if wanted:
                (self._to_grid if self._reverse else self._to_image)(y.diff, x.diff)
        self._columns_are_fresh = False

    def _gpu_chunks(
        self, images: DeviceArray, grids: DeviceArray
    ) -> Iterator[tuple[DeviceArray, DeviceArray, DeviceArray, dict[str, Any]]]:
        """A few samples at a time: their images, columns and grids, and a product's batch."""
        batch, unfolded = self._grid_shape[0], self._unfolded
        step = max(1, _GPU_COLUMNS_AT_ONCE // unfolded)
        for start in range(0, batch, step):
            samples = min(step, batch - start)
            image, grid = (
                array[start * array.size // batch : (start + samples) * array.size // batch]
                for array in (images, grids)
            )
            columns = gpu.scratch(images, samples * unfolded)
            yield image, columns, grid, {"samples": samples, "groups": self.group}

    def _to_grid_on_gpu(self, images: DeviceArray, grids: DeviceArray) -> None:
        (_, rows, depth), weights = self._matrix_shape, self.blobs[0].gpu_data
        for image, columns, grid, batch in self._gpu_chunks(images, grids):
            self._patches.unfold_on_gpu(image, columns)
            gpu.multiply(
                weights, columns, grid, (rows, self._grid_shape[3], depth), shared="a", **batch
            )

    def _to_image_on_gpu(self, grids: DeviceArray, images: DeviceArray) -> None:
        (_, rows, depth), weights = self._matrix_shape, self.blobs[0].gpu_data
        for image, columns, grid, batch in self._gpu_chunks(images, grids):
            gpu.multiply(
                weights, grid, columns, (depth, self._grid_shape[3], rows), "a", shared="a", **batch
            )
            self._patches.fold_on_gpu(columns, image)

    def _add_weight_gradient_on_gpu(self, images: DeviceArray, grids: DeviceArray) -> None:
        (_, rows, depth), diff = self._matrix_shape, self.blobs[0].gpu_diff
        for image, columns, grid, batch in self._gpu_chunks(images, grids):
            self._patches.unfold_on_gpu(image, columns)
            gpu.multiply(
                grid,
                columns,
                diff,
                (rows, depth, self._grid_shape[3]),
                "b",
                True,
                shared="c",
                **batch,
            )

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        for x, y in zip(bottom, top, strict=True):
            (self._to_image_on_gpu if self._reverse else self._to_grid_on_gpu)(
                x.gpu_data, y.gpu_data
            )
            if self.bias_term:
                gpu.scale_channels(
                    y.gpu_data, self._top_shape[2], y.gpu_data, bias=self.blobs[1].gpu_data
                )

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        for x, y, wanted in zip(bottom, top, propagate_down, strict=True):
            if self.bias_term and self.param_propagate_down[1]:
                gpu.add_channel_sums(y.gpu_diff, self._top_shape[2], self.blobs[1].gpu_diff)
            if self.param_propagate_down[0]:
                pair = (y.gpu_diff, x.gpu_data) if self._reverse else (x.gpu_data, y.gpu_diff)
                self._add_weight_gradient_on_gpu(*pair)
            if wanted:
                (self._to_grid_on_gpu if self._reverse else self._to_image_on_gpu)(
                    y.gpu_diff, x.gpu_diff
                )


class Convolution(_Convolving):
    """y[o, p] = b[o] + sum_ck W[o, c, k] * x[c, p * stride + k * dilation - pad], in each group.

    Bottoms: (..., C, spatial...), any number of one shape. Tops: one for each, (..., num_output,
    (size + 2 pad - dilation (kernel - 1) - 1) // stride + 1 ...).
    Parameters: W (num_output, C / group, kernel...) and b (num_output,).
    """

    _reverse = False


class Deconvolution(_Convolving):
    """y[o, p * stride + k * dilation - pad] += x[c, p] * W[c, o, k], on top of b[o].

    Bottoms: (..., C, spatial...), any number of one shape. Tops: one for each, (..., num_output,
    stride (size - 1) + dilation (kernel - 1) + 1 - 2 pad ...).
    Parameters: W (C, num_output / group, kernel...) and b (num_output,).
    """

    _reverse = True


@threaded
def _add_bias(y: Array, whole: tuple[Array]) -> None:
    for n in range(len(y)):
        for c, bias in enumerate(whole[0]):
            for i in range(y.shape[2]):
                y[n, c, i] += bias


@reduction
def _add_bias_gradient(dy: Array, diff: Array) -> None:
    for c in range(len(diff)):
        total = 0.0
        for n in range(len(dy)):
            for i in range(dy.shape[2]):
                total += dy[n, c, i]
        diff[c] += total


@compiled
def _add_all(terms: Array, total: Array) -> None:
    flat = total.reshape(-1)
    for term in terms.reshape(len(terms), -1):
        for i in range(len(flat)):
            flat[i] += term[i]
