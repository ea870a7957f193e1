"""Running a layer as a function of one flat vector, the same way every time."""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from ...blob import Blob, discard_device_data
from ...layer import Blobs, Layer
from ...layer_rules import placement
from ...recorder import Calls, recorders
from ...state import with_inner_layers
from ...traits import traits_of
from ...wording import add_context
from ..flat import Array, FlatBlob, FlatLayout, Slot, flatten
from ..precision import precision_of
from .function import Moves, OneHot, Refusal, Singles, TopDiffs, attempt
from .randomness import Randomness

MAX_JACOBIAN = 2**27  # entries: several gigabytes, with their intervals


class NothingToCheck(ValueError):
    """Every input or every output is left out."""


class Harness:
    """A layer that is set up, as a `Function`. `forward` and `backward` also lay bare its diffs.

    Every forward starts from the same inputs, parameters, random state and `reset`. The inputs
    are the parameters and then the `bottoms`, less the names in `skip`.
    """

    # One layer object serves all the harnesses of a check. This hook sets it up for this one.
    resume: Callable[["Harness"], None] | None = None
    refusal: Refusal | None = None
    as_caffe = False  # as Caffe's checker does: never clear a bottom diff, and never catch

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
        self.layer, self.traits, self.bottom, self.top = layer, traits_of(layer), bottom, top
        self.seed, self.calls = seed, calls
        self.dtype, self.device = placement(bottom, top)
        self.precision = precision_of(self.dtype)
        self.slots = slots_of(layer, bottom, top)
        sources = [*self.slots["param"], *self.slots["bottom"]]
        self.values = {slot.name: self.blob(slot).data.copy() for slot in sources}
        numbered = enumerate([*self.slots["param"], *(self.slots["bottom"][i] for i in bottoms)])
        self.inputs = FlatLayout(
            (slot, k, self.blob(slot).shape) for k, slot in numbered if slot.name not in skip
        )
        self.x = flatten([self.values[blob.name] for blob in self.inputs])
        checked = {blob.name for blob in self.inputs}
        self._propagate_down = [slot.name in checked for slot in self.slots["bottom"]]

        # Backward has its own seed, or one that draws its mask anew would seem to reuse it.
        self._forward_draws, self._backward_draws = Randomness(seed), Randomness(seed + 1)

        # Some layers shape their tops in forward, so the outputs are known only after one.
        self.outputs = FlatLayout()
        self.bind()
        self.forward()
        self.outputs = FlatLayout(
            (slot, slot.number, self.blob(slot).shape)
            for slot in self.slots["top"]
            if slot.name not in skip
        )
        self._output_blobs = [(self.blob(flat), flat) for flat in self.outputs]
        self.y, self.top_shapes = self._read_tops(), [blob.shape for blob in top]

    def blob(self, slot: Slot | FlatBlob) -> Blob:
        others = self.bottom if slot.role == "bottom" else self.layer.blobs
        return (self.top if slot.role == "top" else others)[slot.number]

    def values_of(self, role: str) -> list[Array]:
        return [self.values[slot.name] for slot in self.slots[role]]

    def bind(self) -> None:
        """Take up the parameter blobs and random streams of a layer that was just set up."""
        sources = zip((*self.layer.blobs, *self.bottom), self.values.values(), strict=True)
        pairs = [(blob, values) for blob, values in sources if values.size]
        # Raw views copy several times faster than small arrays do, but tell a device nothing.
        self._start = [(_raw(blob.data), _raw(values)) for blob, values in pairs]
        self._mirrored = [blob for blob, _ in pairs if self.device != "cpu"]
        self._input_blobs = [(self.blob(flat), flat) for flat in self.inputs]
        self._input_values: list[Any] = [b.data.reshape(-1).data for b, _ in self._input_blobs]
        self._output_blobs = [(self.blob(flat), flat) for flat in self.outputs]
        layers = with_inner_layers(self.layer)
        self._forward_draws.bind(layers)
        self._backward_draws.bind(layers)

    def require_something_to_check(self) -> None:
        reason = "" if self.top else "a check needs at least one top"
        for role, layout in (("top", self.outputs), ("bottom and parameter", self.inputs)):
            if not (layout.size or reason):
                reason = (
                    f"every {role} is skipped, empty, in no_gradient, "
                    "or given as integers, which count as labels"
                )
        if reason:
            raise NothingToCheck(f"{self.traits.name}: nothing to check: {reason}")

    def require_small_jacobian(self) -> None:
        rows, columns = self.outputs.size, self.inputs.size
        if rows * columns > MAX_JACOBIAN:
            raise self.traits.refusal(
                f"the Jacobian has {rows:,} x {columns:,} entries, over the limit of 2^27 for an "
                'exhaustive check; use smaller blobs, or layerkit.check with mode="projected"'
            )

    def evaluate(self, moves: Moves) -> Array:
        if not isinstance(moves, Singles):
            return np.array([self._or_nan(self.outputs, self.forward, x) for x in moves])
        tops = np.empty((len(moves.columns), self.outputs.size))
        targets = _by_blob(tops, self.outputs)
        places = self.inputs.locate_all(moves.columns)
        for k, (place, value) in enumerate(zip(places, moves.values.tolist(), strict=True)):
            if refusal := attempt(self._run_forward, place, value):
                column = moves.columns[k]
                moved = f"moved from {self.x[column]:.9g} to {value:.9g}"
                self._explain(refusal.error, "forward", f"{self.inputs.element(column)} {moved}")
                if self.as_caffe:
                    raise refusal.error
                self.refusal, tops[k] = refusal, np.nan
            else:
                for target, number in targets:
                    target[k] = self._output_blobs[number][0].data
        return tops

    def pull_back(self, top_diffs: TopDiffs, at: Array | None = None) -> Array:
        """Each backward gets its own forward, since it may consume what forward left behind."""
        if not isinstance(top_diffs, OneHot):
            if at is None:
                return np.array([self.gradient(top_diff) for top_diff in top_diffs])
            return np.array([self._or_nan(self.inputs, self.gradient, v, at) for v in top_diffs])
        gradients = np.empty((len(top_diffs.rows), self.inputs.size))
        targets = _by_blob(gradients, self.inputs)
        for k, (number, offset) in enumerate(self.outputs.locate_all(top_diffs.rows)):
            self._start_and_forward(at, None)
            for blob in self.top:
                blob.diff.fill(0)
            self._output_blobs[number][0].diff.ravel()[offset] = top_diffs.weight
            self._run_backward(self._propagate_down[:], [True] * len(self.layer.blobs))
            for target, number in targets:
                target[k] = self._input_blobs[number][0].diff
        return gradients

    def forward(self, x: Array | None = None, stale: Array | None = None) -> Array:
        """Give the tops. The input diffs start at `stale`, or else at zero."""
        with _around_pass(x is None):
            self._start_and_forward(x, stale)
        return self._read_tops()

    def backward(self, top_diff: Array, without: FlatBlob | None = None) -> Array:
        """Give the input diffs, after a forward. The gradient of `without` is not asked for."""
        for blob in self.top:
            blob.diff.fill(0)
        for blob, flat in self._output_blobs:
            blob.diff.ravel()[:] = top_diff[flat.span]
        wanted, learning = list(self._propagate_down), [True] * len(self.layer.blobs)
        if without:
            (learning if without.role == "param" else wanted)[without.number] = False
        with _around_pass(self._is_unmoved):
            self._run_backward(wanted, learning)
        return flatten([blob.diff for blob, _ in self._input_blobs])

    def gradient(self, top_diff: Array, x: Array | None = None) -> Array:
        self.forward(x)
        return self.backward(top_diff)

    def _or_nan(self, layout: FlatLayout, run: Callable[..., Array], *arguments: Array) -> Array:
        result = attempt(run, *arguments)
        if not isinstance(result, Refusal):
            return result
        self.refusal = result
        return np.full(layout.size, np.nan)

    def _read_tops(self) -> Array:
        return flatten([blob.data for blob, _ in self._output_blobs])

    def _start_and_forward(self, x: Array | None, stale: Array | None) -> None:
        if self.resume:  # first, or its setup would undo the diffs
            self.resume(self)
        for blob in self.layer.blobs:
            blob.diff.fill(0)
        for blob, flat in () if self.as_caffe else self._input_blobs:
            if stale is None:
                blob.diff.fill(0)
            else:
                blob.diff.ravel()[:] = stale[flat.span]
        self._is_unmoved = x is None
        if refusal := attempt(self._run_forward, None, x):
            inputs = "the given inputs" if x is None else "moved inputs"
            raise self._explain(refusal.error, "forward", inputs)

    def _run_forward(self, place: tuple[int, int] | None, moved: Any) -> None:
        """`moved` is the value of the one input at `place`, or else all of x, or None.

        This is the inner loop of every check, so it makes no calls that it can do without.
        """
        if place and self.resume:
            self.resume(self)
        for blob in self._mirrored:
            discard_device_data(blob)
        for view, values in self._start:
            view[:] = values
        if place:
            self._input_values[place[0]][place[1]] = moved
        elif moved is not None:
            for blob, flat in self._input_blobs:
                blob.data.ravel()[:] = moved[flat.span]
        layer, draws = self.layer, self._forward_draws
        for rewind in draws.rewinds:
            rewind()
        layer.reset()
        self.calls.forward += 1
        layer.forward(self.bottom, self.top)
        if draws.watching:
            draws.notice_use()
        for blob, flat in self._output_blobs:
            if blob.shape != flat.shape:
                raise ValueError(
                    f"{flat.name} changed shape from {flat.shape} to {blob.shape}, "
                    "so it has no derivative here"
                )

    def _run_backward(self, wanted: list[bool], learning: list[bool]) -> None:
        draws = self._backward_draws
        for rewind in draws.rewinds:
            rewind()
        self.layer.param_propagate_down = learning
        self.calls.backward += 1
        if refusal := attempt(self.layer.backward, self.top, wanted, self.bottom):
            inputs = f"the given inputs, with propagate_down {wanted}"
            raise self._explain(refusal.error, "backward", inputs)
        if draws.watching:
            draws.notice_use()

    def _explain(self, error: Exception, stage: str, inputs: str) -> Exception:
        add_context(error, f"This happened in {self.traits.name}'s {stage}, on {inputs}.")
        vars(error)["layerkit_pass"] = stage
        return error


def failed_pass(error: BaseException) -> str | None:
    """Say whether an exception came from a check's "forward" or "backward"."""
    return vars(error).get("layerkit_pass")


def slots_of(layer: Layer, bottom: Blobs, top: Blobs) -> dict[str, list[Slot]]:
    name = traits_of(layer).blob_name
    roles = {"param": layer.blobs, "bottom": bottom, "top": top}
    return {r: [Slot(name(r, i), r, i) for i in range(len(blobs))] for r, blobs in roles.items()}


def _around_pass(is_unmoved: bool) -> ExitStack:
    stack = ExitStack()
    for recorder in recorders() if is_unmoved else ():
        if recorder.around_pass:
            stack.enter_context(recorder.around_pass())
    return stack


def _raw(array: Array) -> memoryview:
    return array.reshape(-1).data.cast("B")


def _by_blob(rows: Array, layout: FlatLayout) -> list[tuple[Array, int]]:
    """For each blob, a view of its part of the rows in its own shape, and its place."""
    return [(rows[:, b.span].reshape(len(rows), *b.shape), i) for i, b in enumerate(layout)]
