"""Layers that take away a mean and divide by a deviation."""

from typing import Annotated

import numpy as np

from ..blob import Array
from ..cuda import DeviceArray
from ..fillers import Constant
from ..layer import Blobs, Flags
from . import gpu
from .base import BuiltinLayer
from .loops import reduction, threaded

_kernels = gpu.kernels_beside(__file__)


class _Standardise(BuiltinLayer):
    """y = (x - mean) * gain, with x seen as (outer, groups, inner) and statistics for each group.

    Backward is dx = gain * (dy - mean(dy) - bend * (x - mean) * mean(dy * (x - mean))).
    """

    _works_in_place = True
    _shape: tuple[int, int, int]
    _stats: DeviceArray  # for each group: the mean, variance, gain and bend

    def _measure(self, bottom: Blobs, top: Blobs) -> tuple[Array, Array]:
        """Keep x, and return each group's mean and variance."""
        self._x = self._kept_input(bottom, top).reshape(self._shape)
        mean, variance = np.empty((2, self._shape[1]))
        _moments(self._groups(), (self._x,), mean, variance, work=self._x.size)
        return mean, variance

    def _apply(self, mean: Array, gain: Array, top: Blobs) -> None:
        self._mean, self._gain = mean, gain
        y = top[0].data.reshape(self._shape)
        _shift_and_scale(self._x, (mean, gain), y)

    def _backward(self, bend: Array, top: Blobs, bottom: Blobs) -> None:
        whole = self._x, top[0].diff.reshape(self._shape), bottom[0].diff.reshape(self._shape)
        _gradient(self._groups(), whole, self._mean, self._gain, bend, work=self._x.size)

    def _groups(self) -> Array:
        return np.arange(self._shape[1])

    def _measure_on_gpu(self, bottom: Blobs, top: Blobs) -> None:
        self._gpu_x = self._kept_gpu_input(bottom, top)
        self._launch_by_group("moments", self._gpu_x, self._stats)

    def _apply_on_gpu(self, x: DeviceArray, y: DeviceArray, centre: bool = True) -> None:
        arguments = *self._shape[1:], centre, self._stats, x, y
        _kernels.launch("standardise", y.size, *arguments, threads=y.size)

    def _backward_on_gpu(self, top: Blobs, bottom: Blobs) -> None:
        self._launch_by_group(
            "gradient", self._stats, self._gpu_x, top[0].gpu_diff, bottom[0].gpu_diff
        )

    def _launch_by_group(self, kernel: str, *arrays: DeviceArray) -> None:
        outer, groups, inner = self._shape
        block = gpu.block_for(outer * inner)
        _kernels.launch(kernel, outer * inner, inner, *arrays, grid=groups, block=block)


class BatchNorm(_Standardise):
    """y = (x - mean) / sqrt(variance + eps), for each channel. Scale supplies the learnt part.

    Bottom and top: (N, C, ...). Parameters, which are statistics and have no gradient: the running
    sums of the mean (C,) and the variance (C,), and their weight (1,). They are used if
    `use_global_stats`, which by default holds in testing, and are otherwise updated.
    """

    no_gradient = ("param[0]", "param[1]", "param[2]")
    use_global_stats: bool | None = None
    moving_average_fraction: float = 0.999
    eps: Annotated[float, 0] = 1e-5

    def _by_channel(self, bottom: Blobs) -> tuple[int, int, int]:
        self._require_values(bottom)
        return self._around(bottom[0], 1) if bottom[0].num_axes > 1 else (bottom[0].count, 1, 1)

    def _uses_stored(self) -> bool:
        return self.phase == "TEST" if self.use_global_stats is None else self.use_global_stats

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        channels = self._by_channel(bottom)[1]
        self._add_parameters(*(((size,), Constant()) for size in (channels, channels, 1)))

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._check_parameters()
        self._shape = self._by_channel(bottom)
        if self._shape[1] != self.blobs[0].count:
            raise self._shape_error(
                bottom, 0, f"its statistics are of {self.blobs[0].count} channels"
            )
        samples = self._shape[0] * self._shape[2]
        self._unbias = samples / max(samples - 1, 1)
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        means, variances, weight = (blob.data for blob in self.blobs)
        if self._uses_stored():
            self._x = bottom[0].data.reshape(self._shape)
            share = np.float64(1 / float(weight[0]) if weight[0] else 0)
            mean, variance = means * share, variances * share
        else:
            mean, variance = self._measure(bottom, top)
            for sums, new in ((means, mean), (variances, self._unbias * variance), (weight, 1)):
                sums[:] = self.moving_average_fraction * sums + new
        self._apply(mean, (variance + self.eps) ** -0.5, top)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0] and self._uses_stored():
            dy, dx = top[0].diff.reshape(self._shape), bottom[0].diff.reshape(self._shape)
            _shift_and_scale(dy, (np.zeros_like(self._gain), self._gain), dx)
        elif propagate_down[0]:
            self._backward(self._gain**2, top, bottom)

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        groups, stored = self._shape[1], self._uses_stored()
        self._stats = gpu.scratch(top[0], 4 * groups, np.float64)
        if not stored:
            self._measure_on_gpu(bottom, top)
        options = stored, self.moving_average_fraction, self._unbias, self.eps
        arrays = *(blob.gpu_data for blob in self.blobs), self._stats
        _kernels.launch("batch_norm_gains", groups, *options, *arrays, threads=groups)
        self._apply_on_gpu(bottom[0].gpu_data, top[0].gpu_data)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0] and self._uses_stored():
            self._apply_on_gpu(top[0].gpu_diff, bottom[0].gpu_diff, centre=False)
        elif propagate_down[0]:
            self._backward_on_gpu(top, bottom)


class MVN(_Standardise):
    """y = (x - mean) / (deviation + eps), over each channel of a sample, or `across_channels`.

    Without `normalize_variance`, y = x - mean. Bottom: up to 4 axes. Top: (N, C, H, W).
    """

    normalize_variance: bool = True
    across_channels: bool = False
    eps: Annotated[float, 0] = 1e-9

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        if bottom[0].num_axes > 4 or not bottom[0].count:
            raise self._shape_error(bottom, 0, "it takes up to 4 axes, and no empty one")
        shape = (*bottom[0].shape, 1, 1, 1, 1)[:4]
        groups = shape[0] * (1 if self.across_channels else shape[1])
        self._shape = 1, groups, bottom[0].count // groups
        top[0].reshape(shape)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        mean, variance = self._measure(bottom, top)
        gain, self._bend = np.ones_like(mean), np.zeros_like(mean)
        if self.normalize_variance:
            deviation = np.sqrt(variance)
            gain = 1 / (deviation + self.eps)
            np.divide(gain, deviation, out=self._bend, where=deviation > 0)
        self._apply(mean, gain, top)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            self._backward(self._bend, top, bottom)

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        groups = self._shape[1]
        self._stats = gpu.scratch(top[0], 4 * groups, np.float64)
        self._measure_on_gpu(bottom, top)
        _kernels.launch(
            "mvn_gains", groups, self.normalize_variance, self.eps, self._stats, threads=groups
        )
        self._apply_on_gpu(bottom[0].gpu_data, top[0].gpu_data)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            self._backward_on_gpu(top, bottom)


@reduction
def _sums(values: Array, centred: Array, centre: float, group: int) -> tuple[float, float]:
    """Over one group: the sum of the values, and of the values times (centred - centre)."""
    total = product = 0.0
    for n in range(len(values)):
        for i in range(values.shape[2]):
            total += values[n, group, i]
            product += values[n, group, i] * (centred[n, group, i] - centre)
    return total, product


@threaded
def _moments(groups: Array, whole: tuple[Array], mean: Array, variance: Array) -> None:
    (x,) = whole
    size = len(x) * x.shape[2]
    for k, group in enumerate(groups):
        mean[k] = _sums(x, x, 0.0, group)[0] / size
        variance[k] = _squares(x, mean[k], group) / size


@reduction
def _squares(x: Array, mean: float, group: int) -> float:
    total = 0.0
    for n in range(len(x)):
        for i in range(x.shape[2]):
            total += (x[n, group, i] - mean) ** 2
    return total


@threaded
def _shift_and_scale(x: Array, whole: tuple[Array, Array], y: Array) -> None:
    mean, gain = whole
    for n, group in np.ndindex(x.shape[:2]):
        centre, factor = mean[group], gain[group]
        for i in range(x.shape[2]):
            y[n, group, i] = (x[n, group, i] - centre) * factor


@threaded
def _gradient(
    groups: Array, whole: tuple[Array, Array, Array], mean: Array, gain: Array, bend: Array
) -> None:
    x, dy, dx = whole
    size = len(x) * x.shape[2]
    for k, group in enumerate(groups):
        centre, factor = mean[k], gain[k]
        total, product = _sums(dy, x, centre, group)
        level, tilt = total / size, bend[k] * product / size
        for n in range(len(x)):
            for i in range(x.shape[2]):
                dx[n, group, i] = factor * (
                    dy[n, group, i] - level - tilt * (x[n, group, i] - centre)
                )
