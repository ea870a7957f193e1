"""Pooling over windows, and over a pyramid of them."""

import math
from typing import Literal

import numpy as np

from ...blob import Array, Shape
from ...layer import BlobCount, Blobs, Flags
from ...support.options import NonNegative, Positive
from ..support.base import BuiltinLayer, Engine
from ..support.counter_rng import new_seed
from .pooling_windows import Method, Pooler


class _Pooling(BuiltinLayer):
    pool: Method = "MAX"
    engine: Engine = "DEFAULT"

    def _plane(self, bottom: Blobs) -> Shape:
        if bottom[0].num_axes != 4:
            raise self._shape_error(bottom, 0, "it needs 4 axes: (N, C, H, W)")
        self._planes = bottom[0].count_axes(0, 2), *bottom[0].shape[2:]
        return self._planes[1:]

    def _pooler(self, bottom: Blobs, *window: Shape, round_up: bool = True) -> Pooler:
        def error(rule: str) -> ValueError:
            return self._shape_error(bottom, 0, rule)

        return Pooler(
            self.pool, self._plane(bottom), (window[0], window[1], window[2]), error, round_up
        )

    def _pool(self, pooler: Pooler, bottom: Blobs, y: Array) -> None:
        x = bottom[0].data.reshape(self._planes)
        pooler.forward(x, y.reshape(len(x), *pooler.pooled), self._seed())

    def _seed(self) -> int | None:
        return new_seed(self.rng) if (self.pool, self.phase) == ("STOCHASTIC", "TRAIN") else None

    def _add_gradient(self, pooler: Pooler, dy: Array, bottom: Blobs) -> None:
        x, dx = bottom[0].data.reshape(self._planes), bottom[0].diff.reshape(self._planes)
        pooler.add_gradient(x, dy.reshape(len(x), *pooler.pooled), dx)


class Pooling(_Pooling):
    """y = each window's first maximum, its mean with the pad counted, or a random element.

    STOCHASTIC picks in proportion to the values, which must not be negative. In testing it gives
    the expected pick, sum(x^2) / sum(x).
    Bottom: (N, C, H, W). Top: (N, C, H', W'), with H' = ceil((H + 2 pad - kernel) / stride) + 1, or
    floor by `round_mode`, less a last window that would start in the pad. With MAX, a second top
    gives each maximum's position in its plane.
    """

    num_tops: BlobCount = (1, 2)
    no_gradient = ("top[1]",)
    kernel_size: Positive | None = None
    stride: Positive | None = None
    pad: NonNegative | None = None
    kernel_h: Positive | None = None
    kernel_w: Positive | None = None
    stride_h: Positive | None = None
    stride_w: Positive | None = None
    pad_h: NonNegative | None = None
    pad_w: NonNegative | None = None
    global_pooling: bool = False
    round_mode: Literal["CEIL", "FLOOR"] = "CEIL"
    ceil_mode: bool | None = None  # the name that forks gave to round_mode

    def _pair(self, name: str, default: int) -> Shape:
        stem = name.removesuffix("_size")
        both, height, width = (getattr(self, field) for field in (name, f"{stem}_h", f"{stem}_w"))
        if (height, width) == (None, None):
            return (default if both is None else both,) * 2
        if both is not None or None in (height, width):
            raise self._refusal(f"give {name}, or both {stem}_h and {stem}_w")
        return height, width

    def _window(self) -> tuple[Shape, Shape, Shape]:
        return self._pair("kernel_size", 0), self._pair("stride", 1), self._pair("pad", 0)

    def _check_options(self) -> None:
        if self.ceil_mode is not None:
            mode = "CEIL" if self.ceil_mode else "FLOOR"
            if vars(self).setdefault("round_mode", mode) != mode:
                raise self._refusal("ceil_mode and round_mode disagree; give only one")
        if self.global_pooling and self._window() != ((0, 0), (1, 1), (0, 0)):
            raise self._refusal("global_pooling takes no kernel, stride or pad")
        if not self.global_pooling and self._window()[0] == (0, 0):
            raise self._refusal("it needs kernel_size, kernel_h and kernel_w, or global_pooling")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        if len(top) > 1 and self.pool != "MAX":
            raise self._refusal("only MAX pooling has a second top")
        kernel, stride, pad = self._window()
        kernel = self._plane(bottom) if self.global_pooling else kernel
        self._windows = self._pooler(
            bottom, kernel, stride, pad, round_up=self.round_mode == "CEIL"
        )
        for blob in top:
            blob.reshape(*bottom[0].shape[:2], *self._windows.pooled)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._pool(self._windows, bottom, top[0].data)
        for blob in top[1:]:
            blob.data.ravel()[:] = self._windows.chosen.ravel()

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            bottom[0].diff.fill(0)
            self._add_gradient(self._windows, top[0].diff, bottom)

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        mask = top[1].gpu_data if len(top) > 1 else None
        self._windows.forward_on_gpu(bottom[0].gpu_data, top[0].gpu_data, mask, self._seed())

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            self._windows.backward_on_gpu(bottom[0].gpu_data, top[0].gpu_diff, bottom[0].gpu_diff)


class SPP(_Pooling):
    """Spatial pyramid pooling: level l pools each plane to 2^l by 2^l bins, and all are joined.

    Bottom: (N, C, H, W). Top: (N, C * (1 + 4 + 16 + ...)), or (N, C, 1, 1) for one level.
    """

    pyramid_height: Positive

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        plane, (batch, channels) = self._plane(bottom), bottom[0].shape[:2]
        self._levels = []
        for level in range(self.pyramid_height):
            kernel = tuple(-(-size // 2**level) for size in plane)
            pad = tuple(
                (k * 2**level - size + 1) // 2 for k, size in zip(kernel, plane, strict=True)
            )
            self._levels.append(self._pooler(bottom, kernel, kernel, pad))
        self._widths = [channels * math.prod(level.pooled) for level in self._levels]
        plane_axes = (1, 1) if self.pyramid_height == 1 else ()
        top[0].reshape(batch, sum(self._widths), *plane_axes)

    def _parts(self, array: Array) -> list[Array]:
        rows = array.reshape(len(array), sum(self._widths))
        return np.split(rows, np.cumsum(self._widths[:-1], dtype=int), axis=1)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        for level, part in zip(self._levels, self._parts(top[0].data), strict=True):
            self._pool(level, bottom, pooled := np.empty(part.shape, part.dtype))
            part[:] = pooled

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            bottom[0].diff.fill(0)
            for level, part in zip(self._levels, self._parts(top[0].diff), strict=True):
                self._add_gradient(level, np.ascontiguousarray(part), bottom)
