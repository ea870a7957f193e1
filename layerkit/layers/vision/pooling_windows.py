"""The windows of a pooling, and the loops over them."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from ...blob import Array, Shape
from ...cuda import DeviceArray
from ..support import gpu
from ..support.counter_rng import uniform
from ..support.loops import compiled, threaded

_kernels = gpu.kernels_beside(__file__)

Method = Literal["MAX", "AVE", "STOCHASTIC"]
Spans = tuple[Array, Array]  # for rows and for columns: each window's start, stop and padded length


class Pooler:
    """Pools stacks of planes of one size. `error` makes the exception for impossible windows."""

    def __init__(
        self,
        method: Method,
        plane: Shape,
        window: tuple[Shape, Shape, Shape],
        error: Callable[[str], ValueError],
        round_up: bool = True,
    ) -> None:
        kernel, stride, pad = window
        if any(pad) and method == "STOCHASTIC":
            raise error("STOCHASTIC pooling takes no pad")
        spans = []
        for size, k, s, p in zip(plane, kernel, stride, pad, strict=True):
            if p >= k:
                raise error(f"the pad {pad} must be smaller than the kernel {kernel}")
            count = (size + 2 * p - k + (s - 1) * round_up) // s + 1
            if any(pad) and (count - 1) * s >= size + p:
                count -= 1
            if count < 1 or size < 1:
                raise error(f"the kernel {kernel} is larger than the input")
            if (count - 1) * s >= size + p:
                raise error(f"at stride {stride} the last window is empty; use round_mode FLOOR")
            start = np.arange(count) * s - p
            stop = np.minimum(start + k, size + p)
            columns = [np.maximum(start, 0), np.minimum(stop, size), stop - start]
            spans.append(np.column_stack(columns).astype(np.int32))
        self.method, self.plane, self.window = method, plane, window
        self.spans: Spans = (spans[0], spans[1])
        self.pooled = len(spans[0]), len(spans[1])
        self.chosen: Array = np.empty(
            0, np.int32
        )  # for each output, its position in the input plane

    def forward(self, x: Array, y: Array, seed: int | None) -> None:
        """From (planes, height, width) to (planes, *pooled). Testing has no seed."""
        self._picks = self.method == "MAX" or (self.method == "STOCHASTIC" and seed is not None)
        if self._picks and self.chosen.shape != y.shape:
            self.chosen = np.empty(y.shape, np.int32)
        if self.method == "MAX":
            _maximum(x, self.spans, y, self.chosen)
        elif self._picks:
            _sample(x, self.spans, y, self.chosen, seed or 0)
        else:
            _average(x, self.spans, y, self.method == "STOCHASTIC")

    def add_gradient(self, x: Array, dy: Array, dx: Array) -> None:
        if self._picks:
            _route(dx.reshape(len(dx), self.plane[0] * self.plane[1]), dy, self.chosen)
        else:
            _spread(x, self.spans, dy, dx, self.method == "STOCHASTIC")

    def forward_on_gpu(
        self, x: DeviceArray, y: DeviceArray, mask: DeviceArray | None, seed: int | None
    ) -> None:
        # Its position in this tuple is the method's number in pooling_windows.cu.
        sampling = self.method == "STOCHASTIC" and seed is not None
        method = (self.method == "MAX", self.method == "AVE", sampling, True).index(True)
        geometry = gpu.integers(x, np.array([self.plane, self.pooled, *self.window]).T)
        chosen = gpu.scratch(y, y.size * (method in (0, 2)), np.int32)
        totals = gpu.scratch(y, 2 * y.size * (method == 3), np.float64)
        self._on_gpu = method, geometry, chosen, totals
        _kernels.launch(
            "pool", y.size, method, geometry, seed or 0, x, y, chosen, totals, threads=y.size
        )
        if mask is not None:
            _kernels.launch("as_floats", y.size, chosen, mask, threads=y.size)

    def backward_on_gpu(self, x: DeviceArray, dy: DeviceArray, dx: DeviceArray) -> None:
        method, geometry, *kept = self._on_gpu
        _kernels.launch("unpool", dx.size, method, geometry, x, dy, *kept, dx, threads=dx.size)


@threaded
def _maximum(x: Array, spans: Spans, y: Array, chosen: Array) -> None:
    rows, columns = spans
    width = np.uint32(x.shape[2])  # unsigned, or numba would test every index for being negative
    for n in range(len(x)):
        plane = x[n].reshape(-1)
        for p in range(y.shape[1]):
            for q in range(y.shape[2]):
                start, length = np.uint32(columns[q, 0]), np.uint32(columns[q, 1] - columns[q, 0])
                place = np.uint32(rows[p, 0]) * width + start
                best = total = plane[place]
                for i in range(np.uint32(rows[p, 0]), np.uint32(rows[p, 1])):
                    for j in range(length):
                        at = i * width + start + j
                        place = at if plane[at] > best else place
                        best = plane[at] if plane[at] > best else best
                        total += plane[at]
                y[n, p, q], chosen[n, p, q] = best, place
                if total != total:  # apart from the loop, which then needs no branch
                    _take_a_nan(x[n], rows[p], columns[q], y[n, p, q:], chosen[n, p, q:])


@compiled
def _take_a_nan(plane: Array, rows: Array, columns: Array, y: Array, chosen: Array) -> None:
    for i in range(rows[0], rows[1]):
        for j in range(columns[0], columns[1]):
            if np.isnan(plane[i, j]):
                y[0], chosen[0] = np.nan, i * plane.shape[1] + j


@compiled
def _sample(x: Array, spans: Spans, y: Array, chosen: Array, seed: int) -> None:
    """Pick an element with a probability in proportion to its value."""
    rows, columns = spans
    for position, (n, p, q) in enumerate(np.ndindex(y.shape)):
        window = x[n, rows[p, 0] : rows[p, 1], columns[q, 0] : columns[q, 1]]
        remaining = uniform(seed, position) * _sums(window)[0]
        for i, j in np.ndindex(window.shape):
            y[n, p, q] = window[i, j]
            chosen[n, p, q] = (rows[p, 0] + i) * x.shape[2] + columns[q, 0] + j
            remaining -= float(window[i, j])
            if remaining <= 0:
                break


@compiled
def _sums(window: Array) -> tuple[float, float]:
    total = squares = 0.0
    for i, j in np.ndindex(window.shape):
        value: Any = np.float64(window[i, j])
        total += value
        squares += value * value
    return total, squares


@threaded
def _average(x: Array, spans: Spans, y: Array, by_value: bool) -> None:
    """The plain mean, or `by_value` what `_sample` gives on average."""
    rows, columns = spans
    for n, p, q in np.ndindex(y.shape):
        total, squares = _sums(x[n, rows[p, 0] : rows[p, 1], columns[q, 0] : columns[q, 1]])
        if by_value:
            y[n, p, q] = 0 if total <= 0 else squares / total
        else:
            y[n, p, q] = total / rows[p, 2] / columns[q, 2]


@threaded
def _spread(x: Array, spans: Spans, dy: Array, dx: Array, by_value: bool) -> None:
    rows, columns = spans
    for n, p, q in np.ndindex(dy.shape):
        level, tilt = dy[n, p, q] / rows[p, 2] / columns[q, 2], 0.0
        if by_value:
            total, squares = _sums(x[n, rows[p, 0] : rows[p, 1], columns[q, 0] : columns[q, 1]])
            if total <= 0:
                continue
            level, tilt = -dy[n, p, q] * squares / total**2, 2 * dy[n, p, q] / total
        for i in range(rows[p, 0], rows[p, 1]):
            for j in range(columns[q, 0], columns[q, 1]):
                dx[n, i, j] += level + tilt * x[n, i, j] if by_value else level


@threaded
def _route(dx: Array, dy: Array, chosen: Array) -> None:
    for n, p, q in np.ndindex(dy.shape):
        dx[n, chosen[n, p, q]] += dy[n, p, q]
