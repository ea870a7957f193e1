"""The fully connected layer."""

import math

import numpy as np

from ...blob import Array, Shape
from ...fillers import Constant, Filler
from ...layer import Blobs, Flags
from ...support.options import Positive
from ..support import gpu
from ..support.base import BuiltinLayer


class InnerProduct(BuiltinLayer):
    """y = x W^T + b, with the axes of x from `axis` on flattened to K values.

    Bottom: (..., K values). Top: (..., num_output).
    Parameters: W (num_output, K), or (K, num_output) with `transpose`; b (num_output,).
    """

    num_output: Positive
    bias_term: bool = True
    weight_filler: Filler = Constant()
    bias_filler: Filler = Constant()
    axis: int = 1
    transpose: bool = False

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        self.inputs = bottom[0].count_axes(self._axis(bottom[0], self.axis))
        shape: Shape = (self.num_output, self.inputs)
        weight = (shape[::-1] if self.transpose else shape, self.weight_filler)
        self._add_parameters(weight, *[((self.num_output,), self.bias_filler)] * self.bias_term)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._check_parameters()
        axis = self._axis(bottom[0], self.axis)
        if bottom[0].count_axes(axis) != self.inputs:
            rule = f"the weights need {self.inputs} values from axis {axis} on"
            raise self._shape_error(bottom, 0, rule)
        self._rows = math.prod(bottom[0].shape[:axis])
        self._x_shape, self._y_shape = (self._rows, self.inputs), (self._rows, self.num_output)
        top[0].reshape(*bottom[0].shape[:axis], self.num_output)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].data.reshape(self._x_shape)
        y = top[0].data.reshape(self._y_shape)
        np.dot(x, self._by_output(self.blobs[0].data).T, out=y)
        if self.bias_term:
            y += self.blobs[1].data

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        x = bottom[0].data.reshape(self._x_shape)
        dy = top[0].diff.reshape(self._y_shape)
        if self.param_propagate_down[0]:
            self._by_output(self.blobs[0].diff)[...] += dy.T @ x
        if self.bias_term and self.param_propagate_down[1]:
            self.blobs[1].diff[...] += dy.sum(axis=0)
        if propagate_down[0]:
            np.dot(dy, self._by_output(self.blobs[0].data), out=bottom[0].diff.reshape(x.shape))

    def _by_output(self, weight: Array) -> Array:
        return weight.T if self.transpose else weight

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        y, sizes = top[0].gpu_data, (self._rows, self.num_output, self.inputs)
        gpu.multiply(
            bottom[0].gpu_data, self.blobs[0].gpu_data, y, sizes, "" if self.transpose else "b"
        )
        if self.bias_term:
            gpu.scale_channels(y, 1, y, bias=self.blobs[1].gpu_data)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        x, dy, weight = bottom[0].gpu_data, top[0].gpu_diff, self.blobs[0]
        if self.param_propagate_down[0]:
            first, second = (x, dy) if self.transpose else (dy, x)
            sizes = weight.shape[0], weight.shape[1], self._rows
            gpu.multiply(first, second, weight.gpu_diff, sizes, "a", add=True)
        if self.bias_term and self.param_propagate_down[1]:
            gpu.add_channel_sums(dy, 1, self.blobs[1].gpu_diff)
        if propagate_down[0]:
            sizes = self._rows, self.inputs, self.num_output
            gpu.multiply(
                dy, weight.gpu_data, bottom[0].gpu_diff, sizes, "b" if self.transpose else ""
            )
