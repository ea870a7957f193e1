"""Layers that run over time."""

import numpy as np

from ..blob import Array, Blob, Shape
from ..fillers import Constant, Filler
from ..layer import BlobCount, Blobs, Flags
from ..options import Positive
from .base import BuiltinLayer
from .lstm_unit import lstm_step, lstm_step_gradient


class _Recurrent(BuiltinLayer):
    """At each step, a cell takes a = W_x x + b + W_static x_static + W_h (cont * h)."""

    num_bottoms: BlobCount = (2, None)
    num_tops: BlobCount = (1, None)
    num_output: Positive
    weight_filler: Filler = Constant()
    bias_filler: Filler = Constant()
    expose_hidden: bool = False
    debug_info: bool = False  # Caffe's logging, which changes no result

    _gates: int  # the size of a, in units of num_output
    _memories: int  # how many blobs the state has: h, then any others
    _carried: list[Blob] | None = None

    def _implied_tops(self, bottoms: int) -> int:
        return 1 + self._memories * self.expose_hidden

    def _index_limits(self, bottom: Blobs) -> dict[int, int]:
        return {1: 2}

    def _output_parameters(self) -> list[tuple[Shape, Filler]]:
        return []

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        exposed = self._memories * self.expose_hidden
        self._static = len(bottom) > 2 + exposed
        self._first_hidden, self._recurrence = 2 + self._static, 2 + self._static
        self._check_counts(bottom, top)
        hidden = [f"bottom[{i}]" for i in range(self._first_hidden, len(bottom))]
        self.no_gradient = ("bottom[1]", *hidden, *(f"top[{i}]" for i in range(1, len(top))))
        size = self._gates * self.num_output
        static = [((size, bottom[2].count_axes(1)), self.weight_filler)] if self._static else []
        self._add_parameters(
            ((size, bottom[0].count_axes(2)), self.weight_filler),
            ((size,), self.bias_filler),
            *static,
            ((size, self.num_output), self.weight_filler),
            *self._output_parameters(),
        )
        self.reset()

    def _check_counts(self, bottom: Blobs, top: Blobs) -> None:
        exposed = self._memories * self.expose_hidden
        if (len(bottom), len(top)) != (self._first_hidden + exposed, 1 + exposed):
            raise self._error(
                f"with expose_hidden {self.expose_hidden} it takes {2 + exposed} or {3 + exposed} "
                f"bottoms and {1 + exposed} tops, not {len(bottom)} and {len(top)}"
            )
        if bottom[0].num_axes < 2 or not bottom[0].count:
            raise self._shape_error(bottom, 0, "it needs the shape (T, N, ...), with no empty axis")
        if self._static and bottom[2].shape[:1] != bottom[0].shape[1:2]:
            raise self._shape_error(bottom, 2, "the static input needs the shape (N, ...)")

    def reset(self) -> None:
        self._carried = None

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._check_parameters()
        self._check_counts(bottom, top)
        steps, batch = bottom[0].shape[:2]
        state = (1, batch, self.num_output)
        needed = {1: (steps, batch)} | dict.fromkeys(range(self._first_hidden, len(bottom)), state)
        for i, shape in needed.items():
            if bottom[i].shape != shape:
                raise self._shape_error(bottom, i, f"it needs the shape {shape}")
        for i, axis in [(0, 2), (2, 1)][: 1 + self._static]:
            if bottom[i].count_axes(axis) != self.blobs[i].shape[1]:
                raise self._shape_error(bottom, i, f"it does not fit weights {self.blobs[i].shape}")
        if self._carried and self._carried[0].shape != state:
            self.reset()
        self._shape = steps, batch, self.num_output
        top[0].reshape(self._shape)
        for blob in top[1:]:
            blob.reshape(state)

    def _state_blobs(self, bottom: Blobs, top: Blobs) -> tuple[Blobs, Blobs]:
        """Where the state comes from, and where it goes."""
        if self.expose_hidden:
            return bottom[self._first_hidden :], top[1:]
        self._carried = self._carried or [
            Blob(1, *self._shape[1:], dtype=top[0].dtype, device=top[0].device)
            for _ in range(self._memories)
        ]
        return self._carried, self._carried

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        steps, batch, _ = self._shape
        weights, cont = [blob.data for blob in self.blobs], bottom[1].data
        first, last = self._state_blobs(bottom, top)
        self._state = np.empty((self._memories, steps + 1, *self._shape[1:]), top[0].dtype)
        self._state[:, 0] = [blob.data[0] for blob in first]
        self._a = bottom[0].data.reshape(steps, batch, -1) @ weights[0].T + weights[1]
        if self._static:
            self._a += bottom[2].data.reshape(batch, -1) @ weights[2].T
        for t in range(steps):
            self._a[t] += (cont[t, :, None] * self._state[0, t]) @ weights[self._recurrence].T
            self._step(t, cont[t])
        top[0].data = self._outputs()
        for blob, memory in zip(last, self._state, strict=True):
            blob.data = memory[-1]

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, 1, *range(self._first_hidden, len(bottom)))
        weights, cont = [blob.data for blob in self.blobs], bottom[1].data
        dh, da = self._outputs_gradient(top[0].diff), np.empty_like(self._a)
        later = np.zeros_like(self._state[:, 0])  # the state's gradient from the steps after t
        for t in reversed(range(len(da))):
            later[0] += dh[t]
            self._step_gradient(t, cont[t], later, da[t])
            later[0] = cont[t, :, None] * (da[t] @ weights[self._recurrence])
        self._learn(0, da, bottom[0].data, with_bias=True)
        self._learn(self._recurrence, da, cont[..., None] * self._state[0, :-1])
        if self._static:
            self._learn(2, da.sum(axis=0), bottom[2].data)
            if propagate_down[2]:
                bottom[2].diff = (da.sum(axis=0) @ weights[2]).reshape(bottom[2].shape)
        if propagate_down[0]:
            bottom[0].diff = (da @ weights[0]).reshape(bottom[0].shape)

    def _learn(self, i: int, d_out: Array, inputs: Array, with_bias: bool = False) -> None:
        """Add to the diffs of the weights blobs[i], and of the bias that follows them."""
        d_out = d_out.reshape(-1, d_out.shape[-1])
        if self.param_propagate_down[i]:
            self.blobs[i].diff += d_out.T @ inputs.reshape(len(d_out), -1)
        if with_bias and self.param_propagate_down[i + 1]:
            self.blobs[i + 1].diff += d_out.sum(axis=0)

    def _step(self, t: int, cont: Array) -> None:
        raise NotImplementedError

    def _step_gradient(self, t: int, cont: Array, d_state: Array, da: Array) -> None:
        """Write `da`, and move the gradients in `d_state[1:]` one step back."""
        raise NotImplementedError

    def _outputs(self) -> Array:
        return np.asarray(self._state[0, 1:])

    def _outputs_gradient(self, dy: Array) -> Array:
        return dy


class RNN(_Recurrent):
    """h = tanh(W_x x + b + W_static x_static + W_h (cont * h)), and y = tanh(W_y h + b_y).

    Bottoms: x (T, N, ...); cont (T, N), 0 where a sequence starts; optionally x_static (N, ...).
    Top: (T, N, num_output). Parameters: W_x, b, optionally W_static, W_h, W_y, b_y.
    h is carried from one forward to the next, until `reset`. With `expose_hidden` it is a last
    bottom and top instead, each (1, N, num_output), and no gradient passes through them.
    """

    _gates = _memories = 1

    def _output_parameters(self) -> list[tuple[Shape, Filler]]:
        size = self.num_output
        return [((size, size), self.weight_filler), ((size,), self.bias_filler)]

    def _step(self, t: int, cont: Array) -> None:
        np.tanh(self._a[t], out=self._state[0, t + 1])

    def _step_gradient(self, t: int, cont: Array, d_state: Array, da: Array) -> None:
        da[:] = d_state[0] * (1 - self._state[0, t + 1] ** 2)

    def _outputs(self) -> Array:
        self._y: Array = np.tanh(self._state[0, 1:] @ self.blobs[-2].data.T + self.blobs[-1].data)
        return np.asarray(self._y)

    def _outputs_gradient(self, dy: Array) -> Array:
        d_out = dy * (1 - self._y**2)
        self._learn(len(self.blobs) - 2, d_out, self._state[0, 1:], with_bias=True)
        return np.asarray(d_out @ self.blobs[-2].data)


class LSTM(_Recurrent):
    """(c, h) = LSTMUnit(c, W_x x + b + W_static x_static + W_h (cont * h), cont), and y = h.

    Bottoms: x (T, N, ...); cont (T, N), 0 where a sequence starts; optionally x_static (N, ...).
    Top: (T, N, num_output). Parameters, with 4 num_output rows: W_x, b, optionally W_static, W_h.
    h and c are carried from one forward to the next, until `reset`. With `expose_hidden` they are
    the last bottoms and tops instead, each (1, N, num_output), and no gradient passes through them.
    """

    _gates, _memories = 4, 2

    def _step(self, t: int, cont: Array) -> None:
        h, c = self._state
        lstm_step(c[t], self._a[t], cont, c[t + 1], h[t + 1])

    def _step_gradient(self, t: int, cont: Array, d_state: Array, da: Array) -> None:
        dh, dc = d_state
        lstm_step_gradient(self._state[1, t], self._a[t], cont, dc, dh, dc, da)
