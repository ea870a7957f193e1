"""Running a cell over time: what RNN and LSTM share."""

import numpy as np

from ...blob import Array, Blob, Shape
from ...cuda import DeviceArray
from ...fillers import Constant, Filler
from ...layer import BlobCount, Blobs, Flags
from ...support.options import Positive
from ..support import gpu
from ..support.base import BuiltinLayer


class Recurrent(BuiltinLayer):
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

    def _implied_tops(self, bottom: Blobs) -> int:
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
            raise self._refusal(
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

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        steps, batch, size = self._shape
        width, cont = self._gates * size, bottom[1].gpu_data
        first, last = self._state_blobs(bottom, top)
        self._gpu_state = [gpu.scratch(cont, (steps + 1) * batch * size) for _ in first]
        for memory, blob in zip(self._gpu_state, first, strict=True):
            memory[: blob.count].set(blob.gpu_data)
        self._gpu_a = a = gpu.scratch(cont, steps * batch * width)
        self._conted = gpu.scratch(cont, top[0].count)
        self._project(0, bottom[0].gpu_data, a, add=False)
        gpu.scale_channels(a, 1, a, bias=self.blobs[1].gpu_data)
        if self._static:
            static = gpu.scratch(cont, batch * width)
            self._project(2, bottom[2].gpu_data, static, add=False)
            gpu.scale_channels(a, 1, a, bias=static)
        for t in range(steps):
            conted = self._at(self._conted, t, size)
            gpu.scale_channels(
                self._at(self._gpu_state[0], t, size), size, conted, self._at(cont, t, 1)
            )
            self._project(self._recurrence, conted, self._at(a, t, width), add=True)
            self._step_on_gpu(t, self._at(cont, t, 1))
        self._outputs_on_gpu(self._gpu_state[0][batch * size :], top[0].gpu_data)
        for blob, memory in zip(last, self._gpu_state, strict=True):
            blob.gpu_data.set(self._at(memory, steps, size))

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, 1, *range(self._first_hidden, len(bottom)))
        steps, batch, size = self._shape
        width, cont = self._gates * size, bottom[1].gpu_data
        dh, da = self._outputs_gradient_on_gpu(top[0].gpu_diff), gpu.scratch(cont, self._gpu_a.size)
        later = [gpu.zeros(cont, batch * size) for _ in self._gpu_state]
        for t in reversed(range(steps)):
            gpu.axpby(1, self._at(dh, t, size), 1, later[0])
            self._step_gradient_on_gpu(t, self._at(cont, t, 1), later, self._at(da, t, width))
            self._project_back(self._recurrence, self._at(da, t, width), later[0])
            gpu.scale_channels(later[0], size, later[0], self._at(cont, t, 1))
        self._learn_on_gpu(0, da, bottom[0].gpu_data, with_bias=True)
        self._learn_on_gpu(self._recurrence, da, self._conted)
        if self._static:
            summed = gpu.zeros(cont, batch * width)
            gpu.add_channel_sums(da, 1, summed)
            self._learn_on_gpu(2, summed, bottom[2].gpu_data)
            if propagate_down[2]:
                self._project_back(2, summed, bottom[2].gpu_diff)
        if propagate_down[0]:
            self._project_back(0, da, bottom[0].gpu_diff)

    def _at(self, array: DeviceArray, t: int, width: int) -> DeviceArray:
        """Step t of an array of shape (T, N, width)."""
        size = self._shape[1] * width
        return array[t * size : (t + 1) * size]

    def _project(self, i: int, inputs: DeviceArray, out: DeviceArray, add: bool) -> None:
        width, depth = self.blobs[i].shape
        gpu.multiply(
            inputs, self.blobs[i].gpu_data, out, (out.size // width, width, depth), "b", add
        )

    def _project_back(self, i: int, d_out: DeviceArray, d_inputs: DeviceArray) -> None:
        width, depth = self.blobs[i].shape
        gpu.multiply(d_out, self.blobs[i].gpu_data, d_inputs, (d_out.size // width, depth, width))

    def _learn_on_gpu(
        self, i: int, d_out: DeviceArray, inputs: DeviceArray, with_bias: bool = False
    ) -> None:
        width, depth = self.blobs[i].shape
        if self.param_propagate_down[i]:
            sizes = width, depth, d_out.size // width
            gpu.multiply(d_out, inputs, self.blobs[i].gpu_diff, sizes, "a", add=True)
        if with_bias and self.param_propagate_down[i + 1]:
            gpu.add_channel_sums(d_out, 1, self.blobs[i + 1].gpu_diff)

    def _step_on_gpu(self, t: int, cont: DeviceArray) -> None:
        raise NotImplementedError

    def _step_gradient_on_gpu(
        self, t: int, cont: DeviceArray, d_state: list[DeviceArray], da: DeviceArray
    ) -> None:
        raise NotImplementedError

    def _outputs_on_gpu(self, h: DeviceArray, y: DeviceArray) -> None:
        y.set(h)

    def _outputs_gradient_on_gpu(self, dy: DeviceArray) -> DeviceArray:
        return dy
