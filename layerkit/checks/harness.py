"""Running a layer as a function of one flat vector, the same way every time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..blob import Array, Blob
from ..blob_rules import placement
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
        self.dtype, self.device = placement(bottom, top)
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

        # Backward has its own seed, or one that draws its mask anew would seem to reuse it.
        self._forward_draws, self._backward_draws = Randomness(seed), Randomness(seed + 1)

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
        pairs = [(self.blobs[name], values) for name, values in self.values.items() if values.size]
        # Raw views copy several times faster than small arrays do, but tell a device nothing.
        self._start = [(_raw(blob.data), _raw(values)) for blob, values in pairs]
        self._mirrored = [blob for blob, _ in pairs if self.device != "cpu"]
        self._input_blobs = [(self.blobs[port.name], port) for port in self.inputs]
        self._input_values: list[Any] = [b.data.reshape(-1).data for b, _ in self._input_blobs]
        self._output_blobs = [(self.top[port.id], port) for port in self.outputs]
        layers = with_inner_layers(self.layer)
        self._forward_draws.bind(layers)
        self._backward_draws.bind(layers)

    def rounded(self, x: Array) -> Array:
        """`x` as the blobs would store it."""
        return x.astype(self.dtype, copy=False).astype(np.float64, copy=False)

    def forward(
        self, x: Array | None = None, stale: Array | None = None, bottom_diffs: bool = True
    ) -> Array:
        """The tops. The input diffs start at `stale` or zero; the bottoms' may be left alone."""
        self._forward_or_explain(x, stale, bottom_diffs)
        return self._read_tops()

    def forward_each(
        self, positions: Array, values: Array, errors: list[Exception] | None = None
    ) -> Array:
        """One row of tops for each input moved to its value. With `errors`, a failure is NaN."""
        tops = np.empty((len(positions), self.outputs.size))
        targets = _by_blob(tops, self.outputs)
        places = self.inputs.locate_all(positions)
        for k, (place, value) in enumerate(zip(places, values.tolist(), strict=True)):
            try:
                self._run_forward(place, value)
            except Exception as error:
                start = self.x[positions[k]]
                moved = f"{self.inputs.element(positions[k])} moved from {start:.9g} to {value:.9g}"
                self._explain(error, "forward", moved)
                if errors is None:
                    raise
                errors[:] = [error]
                tops[k] = np.nan
            else:
                for target, number in targets:
                    target[k] = self._output_blobs[number][0].data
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
        self._run_backward(wanted, learning)
        return self.read_diffs()

    def jacobian(self, rows: Array, weight: float, bottom_diffs: bool = True) -> Array:
        """The gradient for each top diff that is `weight` at one of `rows`, and 0 elsewhere.

        Each backward gets its own forward, since it may consume what forward left behind.
        """
        gradients = np.empty((len(rows), self.inputs.size))
        targets = _by_blob(gradients, self.inputs)
        for k, (number, offset) in enumerate(self.outputs.locate_all(rows)):
            self._forward_or_explain(None, None, bottom_diffs)
            for blob in self.top:
                blob.diff.fill(0)
            self._output_blobs[number][0].diff.ravel()[offset] = weight
            self._run_backward(self._propagate_down[:], [True] * len(self.layer.blobs))
            for target, number in targets:
                target[k] = self._input_blobs[number][0].diff
        return gradients

    def gradient(self, top_diff: Array, x: Array | None = None) -> Array:
        """A backward with its own forward, since it may consume what forward left behind."""
        self.forward(x)
        return self.backward(top_diff)

    def read_diffs(self) -> Array:
        return flatten([blob.diff for blob, _ in self._input_blobs])

    def _read_tops(self) -> Array:
        return flatten([blob.data for blob, _ in self._output_blobs])

    def _forward_or_explain(self, x: Array | None, stale: Array | None, bottom_diffs: bool) -> None:
        if self.resume:  # first, or its setup would undo the diffs
            self.resume(self)
        for blob in self.layer.blobs:
            blob.diff.fill(0)
        for blob, port in self._input_blobs if bottom_diffs else ():
            if stale is None:
                blob.diff.fill(0)
            else:
                blob.diff.ravel()[:] = stale[port.span]
        try:
            self._run_forward(None, x)
        except Exception as error:
            self._explain(error, "forward", "the given inputs" if x is None else "moved inputs")
            raise

    def _run_forward(self, place: tuple[int, int] | None, moved: Any) -> None:
        """`moved` is the value of the one input at `place`, or else all of x, or None.

        This is the inner loop of every check, so it makes no calls that it can do without.
        """
        if place and self.resume:
            self.resume(self)
        for blob in self._mirrored:
            blob._data_memory.forget_device()
        for view, values in self._start:
            view[:] = values
        if place:
            self._input_values[place[0]][place[1]] = moved
        elif moved is not None:
            for blob, port in self._input_blobs:
                blob.data.ravel()[:] = moved[port.span]
        layer, draws = self.layer, self._forward_draws
        for rewind in draws.rewinds:
            rewind()
        layer.reset()
        self.calls.forward += 1
        layer.forward(self.bottom, self.top)
        if draws.watching:
            draws.notice_use()
        for blob, port in self._output_blobs:
            if blob._shape != port.shape:
                raise ValueError(
                    f"{port.name} changed shape from {port.shape} to {blob.shape}, "
                    "so it has no derivative here"
                )

    def _run_backward(self, wanted: list[bool], learning: list[bool]) -> None:
        draws = self._backward_draws
        for rewind in draws.rewinds:
            rewind()
        self.layer.param_propagate_down = learning
        self.calls.backward += 1
        try:
            self.layer.backward(self.top, wanted, self.bottom)
        except Exception as error:
            self._explain(error, "backward", f"the given inputs, with propagate_down {wanted}")
            raise
        if draws.watching:
            draws.notice_use()

    def _explain(self, error: Exception, stage: str, inputs: str) -> None:
        add_context(error, f"This happened in {self.layer._name}'s {stage}, on {inputs}.")


def named_blobs(layer: Layer, bottom: Blobs, top: Blobs) -> dict[str, Blob]:
    roles = {"param": layer.blobs, "bottom": bottom, "top": top}
    return {f"{role}[{i}]": blob for role, blobs in roles.items() for i, blob in enumerate(blobs)}


def _raw(array: Array) -> memoryview:
    return array.reshape(-1).data.cast("B")


def _by_blob(rows: Array, ports: Ports) -> list[tuple[Array, int]]:
    """For each blob, a view of its part of the rows in its own shape, and its place."""
    return [(rows[:, p.span].reshape(len(rows), *p.shape), i) for i, p in enumerate(ports)]


def flatten(arrays: list[Array]) -> Array:
    """A float64 copy of the arrays, end to end."""
    return np.concatenate(arrays or [np.empty(0)], axis=None, dtype=np.float64)
