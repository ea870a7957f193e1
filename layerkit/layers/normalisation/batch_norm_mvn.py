"""Layers that take away a mean and divide by a deviation."""

from typing import Annotated

import numpy as np

from ...blob import Array
from ...cuda import DeviceArray
from ...fillers import Constant
from ...layer import Blobs, Flags
from ..support import gpu
from ..support.base import BuiltinLayer
from ..support.loops import compiled, reduction, threaded

_MEAN, _GAIN, _BEND = range(3)  # each group's statistics
_ZEROS = Constant()

_kernels = gpu.kernels_beside(__file__)


class _Standardise(BuiltinLayer):
    """y = (x - mean) * gain, with x seen as (outer, groups, inner) and statistics for each group.

    Backward is dx = gain * (dy - mean(dy) - bend * (x - mean) * mean(dy * (x - mean))).
    """

    _works_in_place = True
    _shape: tuple[int, int, int]
    _x: Array
    _stats: DeviceArray

    def _make_room(self) -> None:
        self._groups = np.arange(self._shape[1])
        self._host_stats = np.zeros((self._shape[1], 3))

    def _backward(self, top: Blobs, bottom: Blobs) -> None:
        whole = self._x, top[0].diff.reshape(self._shape), bottom[0].diff.reshape(self._shape)
        _gradient(self._groups, whole, self._host_stats, work=self._x.size)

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
        given = self.use_global_stats
        return self.phase == "TEST" if given is None else given

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        channels = self._by_channel(bottom)[1]
        self._add_parameters(*(((size,), _ZEROS) for size in (channels, channels, 1)))

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._check_parameters()
        self._shape = self._by_channel(bottom)
        if self._shape[1] != self.blobs[0].count:
            raise self._shape_error(
                bottom, 0, f"its statistics are of {self.blobs[0].count} channels"
            )
        samples = self._shape[0] * self._shape[2]
        self._options = self.moving_average_fraction, samples / max(samples - 1, 1), self.eps
        self._make_room()
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._x = x = self._kept_input(bottom, top).reshape(self._shape)
        means, variances, weight = self.blobs
        whole = x, top[0].data.reshape(self._shape), weight.data
        options = self._uses_stored(), *self._options
        _batch_norm(
            self._groups, whole, self._host_stats, means.data, variances.data, *options, work=x.size
        )

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0] and self._uses_stored():
            dy, dx = top[0].diff.reshape(self._shape), bottom[0].diff.reshape(self._shape)
            np.multiply(dy, self._host_stats[:, _GAIN, None], out=dx, casting="same_kind")
        elif propagate_down[0]:
            self._backward(top, bottom)

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        groups, stored = self._shape[1], self._uses_stored()
        self._stats = gpu.scratch(top[0], 4 * groups, np.float64)
        if not stored:
            self._measure_on_gpu(bottom, top)
        options = stored, *self._options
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
        self._make_room()
        top[0].reshape(shape)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._x = x = self._kept_input(bottom, top).reshape(self._shape)
        whole = x, top[0].data.reshape(self._shape)
        _mvn(self._groups, whole, self._host_stats, self.normalize_variance, self.eps, work=x.size)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            self._backward(top, bottom)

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
def _batch_norm(
    groups: Array,
    whole: tuple[Array, Array, Array],
    stats: Array,
    means: Array,
    variances: Array,
    stored: bool,
    fraction: float,
    unbias: float,
    eps: float,
) -> None:
    """Take the mean and variance from the running sums if `stored`, and otherwise add them in."""
    x, y, weight = whole
    for k, group in enumerate(groups):
        if stored:
            share = 1 / weight[0] if weight[0] else 0.0
            mean, variance = means[k] * share, variances[k] * share
        else:
            mean, variance = _moments(x, group)
            means[k] = fraction * means[k] + mean
            variances[k] = fraction * variances[k] + unbias * variance
            if group == 0:
                weight[0] = fraction * weight[0] + 1
        bend = 1 / (variance + eps)
        _standardise(x, y, group, stats[k], mean, np.sqrt(bend), bend)


@threaded
def _mvn(groups: Array, whole: tuple[Array, Array], stats: Array, divide: bool, eps: float) -> None:
    x, y = whole
    for k, group in enumerate(groups):
        mean, variance = _moments(x, group)
        deviation = np.sqrt(variance)
        gain = 1 / (deviation + eps) if divide else 1.0
        _standardise(
            x, y, group, stats[k], mean, gain, gain / deviation if divide and deviation else 0.0
        )


@compiled
def _moments(x: Array, group: int) -> tuple[float, float]:
    size = len(x) * x.shape[2]
    mean = _sums(x, x, 0.0, group)[0] / size
    return mean, _squares(x, mean, group) / size


@reduction
def _squares(x: Array, mean: float, group: int) -> float:
    total = 0.0
    for n in range(len(x)):
        for i in range(x.shape[2]):
            total += (x[n, group, i] - mean) ** 2
    return total


@compiled
def _standardise(
    x: Array, y: Array, group: int, stats: Array, mean: float, gain: float, bend: float
) -> None:
    stats[_MEAN], stats[_GAIN], stats[_BEND] = mean, gain, bend
    for n in range(len(x)):
        for i in range(x.shape[2]):
            y[n, group, i] = (x[n, group, i] - mean) * gain


@threaded
def _gradient(groups: Array, whole: tuple[Array, Array, Array], stats: Array) -> None:
    x, dy, dx = whole
    size = len(x) * x.shape[2]
    for k, group in enumerate(groups):
        centre, factor = stats[k, _MEAN], stats[k, _GAIN]
        total, product = _sums(dy, x, centre, group)
        level, tilt = total / size, stats[k, _BEND] * product / size
        for n in range(len(x)):
            for i in range(x.shape[2]):
                dx[n, group, i] = factor * (
                    dy[n, group, i] - level - tilt * (x[n, group, i] - centre)
                )
