"""The recurrent layers."""

import numpy as np

from ...blob import Array, Shape
from ...cuda import DeviceArray
from ...fillers import Filler
from ..neurons.sigmoids import TanH
from ..support import gpu
from .base import Recurrent
from .lstm_unit import lstm_on_gpu, lstm_step, lstm_step_gradient


class RNN(Recurrent):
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

    def _step_on_gpu(self, t: int, cont: DeviceArray) -> None:
        size = self.num_output
        _tanh("forward", self._at(self._gpu_a, t, size), self._at(self._gpu_state[0], t + 1, size))

    def _step_gradient_on_gpu(
        self, t: int, cont: DeviceArray, d_state: list[DeviceArray], da: DeviceArray
    ) -> None:
        _tanh("backward", self._at(self._gpu_a, t, self.num_output), d_state[0], da)

    def _outputs_on_gpu(self, h: DeviceArray, y: DeviceArray) -> None:
        self._gpu_h, self._gpu_out = h, gpu.scratch(y, y.size)
        self._project(-2, h, self._gpu_out, add=False)
        gpu.scale_channels(self._gpu_out, 1, self._gpu_out, bias=self.blobs[-1].gpu_data)
        _tanh("forward", self._gpu_out, y)

    def _outputs_gradient_on_gpu(self, dy: DeviceArray) -> DeviceArray:
        d_out, dh = gpu.scratch(dy, dy.size), gpu.scratch(dy, dy.size)
        _tanh("backward", self._gpu_out, dy, d_out)
        self._learn_on_gpu(-2, d_out, self._gpu_h, with_bias=True)
        self._project_back(-2, d_out, dh)
        return dh


def _tanh(stage: str, x: DeviceArray, *arrays: DeviceArray) -> None:
    TanH._kernels.launch(f"tanh_{stage}", x.size, x, *arrays, threads=x.size)


class LSTM(Recurrent):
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

    def _unit_inputs(self, t: int, cont: DeviceArray) -> tuple[DeviceArray, ...]:
        size = self.num_output
        return self._at(self._gpu_state[1], t, size), self._at(self._gpu_a, t, 4 * size), cont

    def _step_on_gpu(self, t: int, cont: DeviceArray) -> None:
        h, c = (self._at(memory, t + 1, self.num_output) for memory in self._gpu_state)
        lstm_on_gpu("step", *self._unit_inputs(t, cont), c, h)

    def _step_gradient_on_gpu(
        self, t: int, cont: DeviceArray, d_state: list[DeviceArray], da: DeviceArray
    ) -> None:
        dh, dc = d_state
        lstm_on_gpu("step_gradient", *self._unit_inputs(t, cont), dc, dh, dc, da)
