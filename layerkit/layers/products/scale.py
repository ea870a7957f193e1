"""Multiplying by, and adding, a blob that is broadcast along the other axes."""

from typing import Annotated

import numpy as np

from ...blob import Array, Blob, Shape
from ...cuda import DeviceArray
from ...fillers import Constant, Filler
from ...layer import BlobCount, Blobs, Flags
from ..support import gpu
from ..support.base import BuiltinLayer, grouped


class _Broadcast(BuiltinLayer):
    """The operand is bottom[1] if there is one, else the first parameter."""

    num_bottoms: BlobCount = (1, 2)
    axis: int = 1
    num_axes: Annotated[int, -1] = 1
    _works_in_place = True

    def _operand_shape(self, bottom: Blobs) -> Shape:
        if len(bottom) > 1:
            return bottom[1].shape
        if self.num_axes == 0:
            return ()
        shape = bottom[0].shape[self._axis(bottom[0], self.axis) :]
        if self.num_axes > len(shape):
            raise self._shape_error(bottom, 0, f"it needs {self.num_axes} axes from {self.axis} on")
        return shape if self.num_axes == -1 else shape[: self.num_axes]

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        self._bottoms = len(bottom)
        self._add_parameters(*((self._operand_shape(bottom), f) for f in self._fillers(bottom)))

    def _fillers(self, bottom: Blobs) -> list[Filler]:
        raise NotImplementedError

    def _operand(self, bottom: Blobs) -> Blob:
        return bottom[1] if len(bottom) > 1 else self.blobs[0]

    def _operand_is_wanted(self, propagate_down: Flags) -> bool:
        return propagate_down[1] if len(propagate_down) > 1 else self.param_propagate_down[0]

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._check_parameters()
        if len(bottom) != self._bottoms:
            raise self._refusal(f"it was set up with {self._bottoms} bottoms, not {len(bottom)}")
        shape = self._operand(bottom).shape
        start = self._axis(bottom[0], self.axis) if shape else 0
        stop = start + len(shape)
        if any(
            b.shape != bottom[0].shape[start:stop] for b in (self._operand(bottom), *self.blobs)
        ):
            needed = (self.blobs or bottom[1:])[0].shape
            rule = f"from axis {start} on, bottom[0] must go on as {needed}"
            raise self._shape_error(bottom, len(bottom) - 1, rule)
        self._shape = grouped(bottom[0].shape, start, stop)
        top[0].reshape_like(bottom[0])

    def _store(self, gradient: Array, blob: Blob) -> None:
        """Add to a parameter's diff, and overwrite a bottom's."""
        blob.diff.ravel()[:] = blob.diff.ravel() + gradient if blob in self.blobs else gradient

    def _store_gpu_sums(
        self, dy: DeviceArray, blob: Blob, times: DeviceArray | None = None
    ) -> None:
        if blob not in self.blobs:
            blob.gpu_diff.fill(0)
        gpu.add_channel_sums(dy, self._shape[2], blob.gpu_diff, times)


class Bias(_Broadcast):
    """y = x + b, where b has the shape of `num_axes` axes of x from `axis` on.

    Bottoms: x, and optionally b. Top: as x. Parameter: b, unless it is a bottom.
    """

    filler: Filler = Constant()

    def _fillers(self, bottom: Blobs) -> list[Filler]:
        return [self.filler] if len(bottom) == 1 else []

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x, y = bottom[0].data.reshape(self._shape), top[0].data.reshape(self._shape)
        np.add(x, self._operand(bottom).data.reshape(-1, 1), out=y)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if self._operand_is_wanted(propagate_down):
            self._store(top[0].diff.reshape(self._shape).sum((0, 2)), self._operand(bottom))
        if propagate_down[0]:
            bottom[0].diff = top[0].diff

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        bias = self._operand(bottom).gpu_data
        gpu.scale_channels(bottom[0].gpu_data, self._shape[2], top[0].gpu_data, bias=bias)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if self._operand_is_wanted(propagate_down):
            self._store_gpu_sums(top[0].gpu_diff, self._operand(bottom))
        if propagate_down[0]:
            bottom[0].gpu_diff.set(top[0].gpu_diff)


class Scale(_Broadcast):
    """y = x * s + b, where s and b have the shape of `num_axes` axes of x from `axis` on.

    Bottoms: x, and optionally s. Top: as x.
    Parameters: s, unless it is a bottom; b with `bias_term`.
    """

    filler: Filler = Constant(1)
    bias_term: bool = False
    bias_filler: Filler = Constant()

    def _fillers(self, bottom: Blobs) -> list[Filler]:
        scale = [self.filler] if len(bottom) == 1 else []
        return [*scale, self.bias_filler] if self.bias_term else scale

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._x, y = (
            self._kept_input(bottom, top).reshape(self._shape),
            top[0].data.reshape(self._shape),
        )
        np.multiply(self._x, self._operand(bottom).data.reshape(-1, 1), out=y)
        if self.bias_term:
            y += self.blobs[-1].data.reshape(-1, 1)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        dy, scale = top[0].diff.reshape(self._shape), self._operand(bottom)
        if self.bias_term and self.param_propagate_down[-1]:
            self._store(dy.sum((0, 2)), self.blobs[-1])
        if self._operand_is_wanted(propagate_down):
            self._store((dy * self._x).sum((0, 2)), scale)
        if propagate_down[0]:
            np.multiply(dy, scale.data.reshape(-1, 1), out=bottom[0].diff.reshape(self._shape))

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        self._gpu_x, scale = self._kept_gpu_input(bottom, top), self._operand(bottom).gpu_data
        bias = self.blobs[-1].gpu_data if self.bias_term else None
        gpu.scale_channels(self._gpu_x, self._shape[2], top[0].gpu_data, scale, bias)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        dy, scale = top[0].gpu_diff, self._operand(bottom)
        if self.bias_term and self.param_propagate_down[-1]:
            self._store_gpu_sums(dy, self.blobs[-1])
        if self._operand_is_wanted(propagate_down):
            self._store_gpu_sums(dy, scale, self._gpu_x)
        if propagate_down[0]:
            gpu.scale_channels(dy, self._shape[2], bottom[0].gpu_diff, scale.gpu_data)
