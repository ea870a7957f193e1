"""Running a layer as a function of one flat vector, the same way every time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from ..blob import Array, Blob
from ..errors import add_context
from ..layer import Blobs, Layer
from .ports import Ports
from .preserve import with_inner_layers
from .randomness import Randomness


@dataclass
class Calls:
    forward: int = 0
    backward: int = 0

    def __post_init__(self) -> None:
        if (watched := counters.get()) is not None:
            watched.append(self)


counters: ContextVar[list[Calls] | None] = ContextVar("counters", default=None)  # to show progress


class Harness:
    """A layer that is set up, with its checked inputs as the vector x and its tops as y.

    Every forward starts from the same inputs, parameters, random state and `reset`. The inputs
    are the parameters and then the `bottoms`, less those in `skip`.
    """

    # One layer object serves all the harnesses of a check. This hook sets it up for this one.
    resume: Callable[[Harness], None] | None = None

    def __init__(
        self,
        layer: Layer,
        bottom: Blobs,
        top: Blobs,
        bottoms: Sequence[int],
        skip: Collection[str],
        seed: int,
        calls: Calls,
    ) -> None:
        self.layer, self.bottom, self.top = layer, bottom, top
        self.seed, self.calls = seed, calls
        self.dtype, self.device = (*bottom, *top)[0].dtype, (*bottom, *top)[0].device
        self.blobs = named_blobs(layer, bottom, top)
        self.values = {
            name: blob.data.copy() for name, blob in self.blobs.items() if name[:3] != "top"
        }
        names = [f"param[{i}]" for i in range(len(layer.blobs))]
        names += [f"bottom[{i}]" for i in bottoms]
        self.inputs = Ports(
            (name, number, self.blobs[name].shape)
            for number, name in enumerate(names)
            if name not in skip
        )
        self.x = flatten([self.values[port.name] for port in self.inputs])
        checked = {port.name for port in self.inputs}
        self._propagate_down = [f"bottom[{i}]" in checked for i in range(len(bottom))]

        # Some layers shape their tops in forward, so the outputs are known only after one.
        self.outputs = Ports(())
        self.bind()
        self.forward()
        self.outputs = Ports(
            (f"top[{i}]", i, blob.shape) for i, blob in enumerate(top) if f"top[{i}]" not in skip
        )
        self._output_blobs = [(top[port.id], port) for port in self.outputs]
        self.y, self.top_shapes = self._read_tops(), [blob.shape for blob in top]

    def bind(self) -> None:
        """Take up the parameter blobs and random streams of a layer that was just set up."""
        self.blobs = named_blobs(self.layer, self.bottom, self.top)
        self._start = [(self.blobs[name], values) for name, values in self.values.items()]
        self._input_blobs = [(self.blobs[port.name], port) for port in self.inputs]
        self._output_blobs = [(self.top[port.id], port) for port in self.outputs]
        self._randomness = Randomness(with_inner_layers(self.layer), self.seed)
        self._unwatched = {"forward", "backward"}

    def rounded(self, x: Array) -> Array:
        """`x` as the blobs would store it."""
        return x.astype(self.dtype, copy=False).astype(np.float64, copy=False)

    def forward(
        self, x: Array | None = None, stale: Array | None = None, bottom_diffs: bool = True
    ) -> Array:
        """The tops. The input diffs start at `stale` or zero; the bottoms' may be left alone."""
        self._restart()
        for blob in self.layer.blobs:
            blob.diff.fill(0)
        for blob, port in self._input_blobs:
            if x is not None:
                blob.data.ravel()[:] = x[port.span]
            if stale is not None:
                blob.diff.ravel()[:] = stale[port.span]
            elif bottom_diffs:
                blob.diff.fill(0)
        try:
            self._run_forward()
        except Exception as error:
            self._explain(error, "forward", "the given inputs" if x is None else "moved inputs")
            raise
        return self._read_tops()

    def forward_each(
        self, positions: Array, values: Array, errors: list[Exception] | None = None
    ) -> Array:
        """One row of tops for each input moved to its value. With `errors`, a failure is NaN."""
        tops = np.empty((len(positions), self.outputs.size))
        for row, position, value in zip(tops, positions.tolist(), values.tolist(), strict=True):
            port, offset = self.inputs.locate(position)
            self._restart()
            self.blobs[port.name].data.flat[offset] = value
            try:
                self._run_forward()
            except Exception as error:
                moved = f"{port.element(offset)} moved from {self.x[position]:.9g} to {value:.9g}"
                self._explain(error, "forward", moved)
                if errors is None:
                    raise
                errors[:] = [error]
                row[:] = np.nan
            else:
                for blob, port in self._output_blobs:
                    row[port.span] = blob.data.ravel()
        return tops

    def backward(self, top_diff: Array, without: str | None = None) -> Array:
        """The input diffs, after a forward. The gradient of `without` is not asked for."""
        for blob in self.top:
            blob.diff.fill(0)
        for blob, port in self._output_blobs:
            blob.diff.ravel()[:] = top_diff[port.span]
        wanted, learning = list(self._propagate_down), [True] * len(self.layer.blobs)
        if without:
            role, _, number = without[:-1].partition("[")
            (learning if role == "param" else wanted)[int(number)] = False
        self.layer.param_propagate_down = learning
        self.calls.backward += 1
        try:
            self.layer.backward(self.top, wanted, self.bottom)
        except Exception as error:
            self._explain(error, "backward", f"the given inputs, with propagate_down {wanted}")
            raise
        if self._unwatched:
            self._watch_randomness("backward")
        return self.read_diffs()

    def gradient(self, top_diff: Array, x: Array | None = None) -> Array:
        """A backward with its own forward, since it may consume what forward left behind."""
        self.forward(x)
        return self.backward(top_diff)

    def read_diffs(self) -> Array:
        return flatten([blob.diff for blob, _ in self._input_blobs])

    def _read_tops(self) -> Array:
        return flatten([blob.data for blob, _ in self._output_blobs])

    def _restart(self) -> None:
        if self.resume:
            self.resume(self)
        for blob, values in self._start:
            blob.data[...] = values
        for rewind in self._randomness.rewinds:
            rewind()
        self.layer.reset()

    def _run_forward(self) -> None:
        self.calls.forward += 1
        try:
            self.layer.forward(self.bottom, self.top)
        finally:
            if self._unwatched:
                self._watch_randomness("forward")
        for blob, port in self._output_blobs:
            if blob.shape != port.shape:
                raise ValueError(
                    f"{port.name} changed shape from {port.shape} to {blob.shape}, "
                    "so it has no derivative here"
                )

    def _watch_randomness(self, stage: str) -> None:
        if stage in self._unwatched:
            self._unwatched.remove(stage)
            self._randomness.notice_use()

    def _explain(self, error: Exception, stage: str, inputs: str) -> None:
        add_context(error, f"This happened in {self.layer._name}'s {stage}, on {inputs}.")


def named_blobs(layer: Layer, bottom: Blobs, top: Blobs) -> dict[str, Blob]:
    roles = {"param": layer.blobs, "bottom": bottom, "top": top}
    return {f"{role}[{i}]": blob for role, blobs in roles.items() for i, blob in enumerate(blobs)}


def flatten(arrays: list[Array]) -> Array:
    """A float64 copy of the arrays, end to end."""
    return np.concatenate(arrays or [np.empty(0)], axis=None, dtype=np.float64)
