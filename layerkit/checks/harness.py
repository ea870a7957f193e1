"""Running a layer as a function of one flat vector, the same way every time."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from ..blob import Array, Blob
from ..errors import add_context
from ..layer import Blobs, Layer
from .ports import Ports
from .randomness import Randomness


class Harness:
    """A layer that is set up, with its checked inputs as the vector x and its tops as y.

    Every forward starts from the same inputs, parameters, random state and `reset`.
    """

    def __init__(
        self,
        layer: Layer,
        bottom: Blobs,
        top: Blobs,
        randomness: Randomness,
        blob_ids: Mapping[str, int],
        skip: Collection[str],
    ) -> None:
        self.layer, self.bottom, self.top = layer, bottom, top
        self._randomness = randomness
        self.blobs = named_blobs(layer, bottom, top)
        self.inputs = Ports(
            (name, number, self.blobs[name].shape)
            for name, number in blob_ids.items()
            if name not in skip
        )
        self._start = [(blob, blob.data.copy()) for blob in (*layer.blobs, *bottom)]
        self._input_blobs = [self.blobs[port.name] for port in self.inputs]
        self.x = flatten([blob.data for blob in self._input_blobs])
        checked = {port.name for port in self.inputs}
        self.propagate_down = [f"bottom[{i}]" in checked for i in range(len(bottom))]
        layer.param_propagate_down = [True] * len(layer.blobs)
        self.forward_calls = self.backward_calls = 0

        # Some layers shape their tops in forward, so the outputs are known only after one.
        self._top_shapes = None
        randomness.notice_use()
        self._restart()
        self._run_forward(lambda: "the given inputs")
        randomness.notice_use()
        self._top_shapes = [blob.shape for blob in top]
        self.outputs = Ports(
            (f"top[{i}]", i, blob.shape) for i, blob in enumerate(top) if f"top[{i}]" not in skip
        )
        self._output_blobs = [top[port.id] for port in self.outputs]
        self.y = self.read_tops()
        self.dtype = (*bottom, *top)[0].dtype

    def forward(self) -> Array:
        self._restart()
        self._run_forward(lambda: "the given inputs")
        return self.read_tops()

    def forward_moved(self, position: int, value: float) -> Array:
        """The tops with one input set to `value`."""
        port, offset = self.inputs.locate(position)
        self._restart()
        self.blobs[port.name].data.flat[offset] = value
        self._run_forward(
            lambda: f"{port.element(offset)} moved from {self.x[position]:.9g} to {value:.9g}"
        )
        return self.read_tops()

    def backward(self, top_diff: Array) -> Array:
        """The input diffs, after a forward. Parameter diffs start at zero; bottom diffs stay."""
        for blob in self.layer.blobs:
            blob.diff.fill(0)
        for blob in self.top:
            blob.diff.fill(0)
        for port, blob in zip(self.outputs, self._output_blobs, strict=True):
            blob.diff.ravel()[:] = top_diff[port.span]
        self.backward_calls += 1
        try:
            self.layer.backward(self.top, list(self.propagate_down), self.bottom)
        except Exception as error:
            self._explain(error, "backward", "the given inputs")
            raise
        return flatten([blob.diff for blob in self._input_blobs])

    def read_tops(self) -> Array:
        return flatten([blob.data for blob in self._output_blobs])

    def _restart(self) -> None:
        for blob, values in self._start:
            blob.data[...] = values
        for rewind in self._randomness.rewinds:
            rewind()
        self.layer.reset()

    def _run_forward(self, inputs: Callable[[], str]) -> None:
        self.forward_calls += 1
        try:
            self.layer.forward(self.bottom, self.top)
            for i, shape in enumerate(self._top_shapes or ()):
                if self.top[i].shape != shape:
                    raise ValueError(
                        f"top[{i}] changed shape from {shape} to {self.top[i].shape}, "
                        "so it has no derivative here"
                    )
        except Exception as error:
            self._explain(error, "forward", inputs())
            raise

    def _explain(self, error: Exception, stage: str, inputs: str) -> None:
        add_context(error, f"This happened in {type(self.layer).__name__}'s {stage}, on {inputs}.")


def named_blobs(layer: Layer, bottom: Blobs, top: Blobs) -> dict[str, Blob]:
    roles = {"param": layer.blobs, "bottom": bottom, "top": top}
    return {f"{role}[{i}]": blob for role, blobs in roles.items() for i, blob in enumerate(blobs)}


def flatten(arrays: list[Array]) -> Array:
    """A float64 copy of the arrays, end to end."""
    return np.concatenate(arrays or [np.empty(0)], axis=None, dtype=np.float64)
