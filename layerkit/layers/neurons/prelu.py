"""The rectifier with a learnt slope."""

import numpy as np

from ...blob import Array
from ...cuda import DeviceArray
from ...fillers import Constant, Filler
from ...layer import Blobs, Flags
from ..support import gpu
from ..support.base import BuiltinLayer
from ..support.loops import compiled, threaded

_kernels = gpu.kernels_beside(__file__)


class PReLU(BuiltinLayer):
    """y = x if x > 0, else a[c] * x.

    Bottom and top: (N, C, ...). Parameter: a (C,), or () with `channel_shared`.
    """

    filler: Filler = Constant(0.25)
    channel_shared: bool = False
    _works_in_place = True

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        _, channels, _ = self._around(bottom[0], 1)
        self._add_parameters((() if self.channel_shared else (channels,), self.filler))

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._check_parameters()
        outer, channels, inner = self._around(bottom[0], 1)
        if self.blobs[0].shape not in ((), (channels,)):
            raise self._shape_error(bottom, 0, f"its slopes are for {self.blobs[0].count} channels")
        self._shape = (
            (outer, channels, inner) if self.blobs[0].shape else (outer, 1, channels * inner)
        )
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._x = self._kept_input(bottom, top).reshape(self._shape)
        _rectify(self._x, self._x, (self.blobs[0].data.ravel(),), top[0].data.reshape(self._shape))

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        dy = top[0].diff.reshape(self._shape)
        if self.param_propagate_down[0]:
            _add_slope_gradient(self._x, dy, self.blobs[0].diff.ravel())
        if propagate_down[0]:
            _rectify(
                self._x, dy, (self.blobs[0].data.ravel(),), bottom[0].diff.reshape(self._shape)
            )

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        self._gpu_x = self._kept_gpu_input(bottom, top)
        self._rectify_on_gpu(self._gpu_x, top[0].gpu_data)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        x, dy = self._gpu_x, top[0].gpu_diff
        if self.param_propagate_down[0]:
            terms = gpu.scratch(x, x.size)
            _kernels.launch("slope_terms", x.size, x, dy, terms, threads=x.size)
            gpu.add_channel_sums(terms, self._shape[2], self.blobs[0].gpu_diff)
        if propagate_down[0]:
            self._rectify_on_gpu(dy, bottom[0].gpu_diff)

    def _rectify_on_gpu(self, values: DeviceArray, result: DeviceArray) -> None:
        arrays = self._gpu_x, values, self.blobs[0].gpu_data, result
        _kernels.launch("rectify", result.size, *self._shape[1:], *arrays, threads=result.size)


@threaded
def _rectify(x: Array, values: Array, whole: tuple[Array], result: Array) -> None:
    (slopes,) = whole
    for n, c in np.ndindex(x.shape[:2]):
        for i in range(x.shape[2]):
            result[n, c, i] = values[n, c, i] if x[n, c, i] > 0 else slopes[c] * values[n, c, i]


@compiled
def _add_slope_gradient(x: Array, dy: Array, diff: Array) -> None:
    for c in range(len(diff)):
        total = 0.0
        for n, i in np.ndindex(len(x), x.shape[2]):
            total += 0 if x[n, c, i] > 0 else dy[n, c, i] * x[n, c, i]
        diff[c] += total
