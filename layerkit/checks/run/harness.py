"""Running a layer as a function of one flat vector, the same way every time.

x is the checked parameters and bottoms laid end to end, and y is the checked tops. Before each
forward the harness copies x into the blobs, seeds the generators that the layer uses, and calls
`reset`. So equal calls give equal results, unless the layer keeps state of its own.

`evaluate` and `pull_back` are the inner loop of every check. They avoid calls and copies that
plainer code would make, since for a small layer those would cost more than the layer does.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...blob import Blob, discard_device_data
from ...layer import Blobs, Layer
from ...layer_rules import placement
from ...running.layer_call import Pass, mark_failed_pass
from ...running.seeding import Randomness
from ...running.state import with_inner_layers
from ...support.attempt import Refusal, attempt
from ...support.recorder import Calls, is_far, watched
from ...traits import traits_of
from ..flat import ENTRIES_AT_ONCE, Array, FlatBlob, FlatLayout, Slot, flatten, typical
from ..precision import precision_of
from .function import OneAtATime, OneHot, Points, TopDiffs

_NEAR = 2  # first steps, so that one which was rounded up is still near

T = TypeVar("T")
_Pass = Callable[..., object]
_Place = tuple[int, int] | None  # a blob among the inputs or the outputs, and an offset in it


class Handling(NamedTuple):
    """How a harness departs from the plain call."""

    frozen: Collection[str] = ()  # blobs whose gradient is not asked for, as in a net
    runs_backward: bool = True  # if not, every gradient is 0
    hides_infinities: bool = False  # an infinite output counts as a constant 0, with no top diff


class Harness:
    """A layer that is set up, as a `Function`. `forward` and `backward` also lay bare its diffs.

    values: those of all parameters and then all bottoms. They are never written.
    bottoms: the numbers of the bottoms to check.
    skip: the names of the blobs to leave out of x and y.

    The harnesses of one check share one layer object. subject.py describes how they take turns.
    """

    # While the layer is not set up for this harness: what sets it up, before the next forward.
    pending_setup: Callable[["Harness"], None] | None = None
    refusal: Refusal | None = None
    as_caffe = False  # as Caffe's checker does: never clear a bottom diff, and never catch
    is_reference = False  # it runs in a wider dtype than the check was asked for
    outputs = FlatLayout()
    infinite: Array = np.empty(0, int)  # the positions in y of the outputs that are hidden
    _is_at_x = False  # whether the last forward was on the given inputs

    def __init__(
        self,
        layer: Layer,
        bottom: Blobs,
        top: Blobs,
        values: Sequence[Array],
        bottoms: Sequence[int],
        skip: Collection[str],
        seed: int,
        randomness: Randomness,
        calls: Calls,
        handling: Handling = Handling(),  # noqa: B008, as it cannot change
    ) -> None:
        self.layer, self.traits, self.bottom, self.top = layer, traits_of(layer), bottom, top
        self.seed, self.calls, self.handling = seed, calls, handling
        self._skip = skip = {*skip, *handling.frozen}
        self._forward_draws, self._backward_draws = randomness.forward, randomness.backward
        self.dtype, self.device = placement(bottom, top)
        self.precision = precision_of(self.traits.format_of(self.dtype))
        self.slots = slots = slots_of(layer, bottom, top)
        self.values = {
            slot.name: np.asarray(array, self.dtype, "C")
            for slot, array in zip((*slots["param"], *slots["bottom"]), values, strict=True)
        }
        numbered = enumerate([*slots["param"], *(slots["bottom"][i] for i in bottoms)])
        self.inputs = FlatLayout(
            (slot, k, self.values[slot.name].shape) for k, slot in numbered if slot.name not in skip
        )
        checked = [blob.number for blob in self.inputs if blob.role == "bottom"]
        self._propagate_down = [i in checked for i in range(len(bottom))]
        self.bind(bottom, top)

    def start(self, stale: Array | None = None, junk: float | None = None) -> "Harness":
        """Run the first forward. Some layers shape their tops only there."""
        self._forward(watched(self.layer.forward), None, stale, junk)
        self.top_shapes = [blob.shape for blob in self.top]
        tops = zip(self.slots["top"], self.top_shapes, strict=True)
        self.outputs = FlatLayout(
            (slot, slot.number, shape) for slot, shape in tops if slot.name not in self._skip
        )
        self._output_blobs = [(self.top[flat.number], flat) for flat in self.outputs]
        self.tops = self._read_tops()  # y, in the layer's dtype
        if self.handling.hides_infinities:
            self.infinite = np.flatnonzero(np.isinf(self.tops))
            self._infinities = self.tops[self.infinite]
            self.tops[self.infinite] = 0
        return self

    @cached_property
    def x(self) -> Array:
        x = flatten([self.values[blob.name] for blob in self.inputs])
        if self.dtype == x.dtype and x.size > ENTRIES_AT_ONCE:  # keep one copy, not two
            self.values |= {blob.name: x[blob.span].reshape(blob.shape) for blob in self.inputs}
            if self.top:
                self.bind(self.bottom, self.top)
        return x

    @cached_property
    def y(self) -> Array:
        return self.tops.astype(np.float64, copy=False)

    def blob(self, slot: Slot | FlatBlob) -> Blob:
        """Give the Blob that now stands in a slot."""
        if slot.role == "param":
            return self.layer.blobs[slot.number]
        return (self.top if slot.role == "top" else self.bottom)[slot.number]

    def values_of(self, role: str) -> list[Array]:
        """Give the unperturbed values of each "bottom" or each "param"."""
        return [self.values[slot.name] for slot in self.slots[role]]

    def bind(self, bottom: Blobs, top: Blobs) -> None:
        """Take up the blobs and random generators of a layer that was just set up."""
        self.bottom, self.top = bottom, top
        sources = zip((*self.layer.blobs, *bottom), self.values.values(), strict=True)
        # Raw views copy several times faster than small arrays do, but tell a device nothing.
        start = {blob: (_raw(blob.data), _raw(values)) for blob, values in sources if values.size}
        self._start = list(start.values())
        self._mirrored = [] if self.device == "cpu" else list(start)
        self._input_blobs = [(self.blob(flat), flat) for flat in self.inputs]
        for blob, _ in self._input_blobs:
            start.pop(blob, None)
        self._start_beside_x = list(start.values())
        self._input_values: list[Any] = [blob.data.ravel().data for blob, _ in self._input_blobs]
        self._output_blobs = [(top[flat.number], flat) for flat in self.outputs]
        self._learning = [slot.name not in self.handling.frozen for slot in self.slots["param"]]
        self._is_at_x = False
        layers = with_inner_layers(self.layer)
        self._forward_draws.bind(layers)
        self._backward_draws.bind(layers)

    def release(self) -> None:
        """Let go of the blobs, while another harness has the layer."""
        self.bottom = self.top = ()
        self._start, self._mirrored, self._input_values = [], [], []
        self._input_blobs, self._output_blobs, self._start_beside_x = [], [], []

    def evaluate(self, points: Points) -> Array:
        """Give a row of outputs for each point, which is NaN if the layer raises there."""
        tops = np.empty((len(points), self.outputs.size))
        todo = iter(range(len(points)))
        # After a refusal, the loop goes on from the next point.
        while refusal := self.attempt_elsewhere(self._evaluate, points, todo, tops):
            if self.as_caffe:
                raise refusal.error
            self.refusal = refusal
        if self.infinite.size:  # one that has become finite has jumped, and has no derivative
            tops[:, self.infinite] = np.where(tops[:, self.infinite] == self._infinities, 0, np.nan)
        return tops

    def pull_back(self, top_diffs: TopDiffs, at: Array | None = None) -> Array:
        """Give a row of gradients for each top diff, at x or else `at` another point."""
        gradients = np.empty((len(top_diffs), self.inputs.size))
        if at is None:
            self._pull_back(top_diffs, at, gradients)
        elif refusal := self.attempt_elsewhere(self._pull_back, top_diffs, at, gradients):
            self.refusal, gradients[:] = refusal, np.nan
        return gradients

    def forward(self, stale: Array | None = None, junk: float | None = None) -> Array:
        """Give the tops. The input diffs start at `stale` or zero, and the tops at any `junk`."""
        self._forward(watched(self._passes()[0]), None, stale, junk)
        return self._read_tops()

    def backward(self, top_diff: Array, without: Sequence[FlatBlob] = ()) -> Array:
        """Give the input diffs, after a forward. The gradients of `without` are not asked for."""
        self._backward(watched(self._passes()[1]), None, top_diff, without)
        return self._read_diffs()

    def first_backward(self, top_diff: Array) -> Array:
        """Do as `backward` by the layer's public method, which shows what it does to its inputs."""
        self._backward(watched(self.layer.backward), None, top_diff)
        return self._read_diffs()

    def gradient(self, top_diff: Array, at: Array | None = None) -> Array:
        """Run forward and backward for one top diff. The result is in the layer's dtype."""
        forward, backward = self._passes()
        self._before_backward(forward, at)
        self._backward(backward, None, top_diff)
        return self._read_diffs()

    def attempt_elsewhere(self, run: Callable[..., T], *arguments: object) -> T | Refusal:
        """Attempt passes on perturbed inputs. A kernel that overruns on far ones refuses them."""
        token = is_far.set(None if self.as_caffe else self._is_far)
        try:
            return attempt(run, *arguments)
        finally:
            is_far.reset(token)

    def _is_far(self) -> bool:
        """Say whether an input is now further from x than the first step of a difference."""
        now = flatten([blob.data for blob, _ in self._input_blobs])
        size = np.fmax(np.abs(self.x), typical(self.x) or 1)
        return bool((np.abs(now - self.x) > _NEAR * self.precision.first_step * size).any())

    def _read_diffs(self) -> Array:
        return flatten([blob.diff for blob, _ in self._input_blobs], self.dtype)

    def _read_tops(self) -> Array:
        tops = flatten([blob.data for blob, _ in self._output_blobs], self.dtype)
        if self.infinite.size:
            tops[self.infinite[tops[self.infinite] == self._infinities]] = 0
        return tops

    def _evaluate(self, points: Points, todo: Iterator[int], tops: Array) -> None:
        singles = points if isinstance(points, OneAtATime) else None
        places = self.inputs.locate_all(singles.columns) if singles else [None] * len(points)
        values: Any = singles.values.tolist() if singles else points
        targets, forward, k = _by_blob(tops, self.outputs), self._passes()[0], 0
        try:
            for k in todo:
                if self.pending_setup:
                    self.pending_setup(self)
                self._run_forward(forward, places[k], values[k])
                for target, number in targets:
                    target[k] = self._output_blobs[number][0].data
        except Exception as error:
            tops[k], moved = np.nan, "perturbed inputs"
            if singles:
                start, element = self.x[singles.columns[k]], self.inputs.element(singles.columns[k])
                moved = f"{element} moved from {start:.9g} to {values[k]:.9g}"
            self._explain(error, "forward", moved)
            raise

    def _pull_back(self, top_diffs: TopDiffs, at: Array | None, gradients: Array) -> None:
        one_hot = top_diffs if isinstance(top_diffs, OneHot) else None
        places = self.outputs.locate_all(one_hot.rows) if one_hot else [None] * len(top_diffs)
        values: Any = [one_hot.weight] * len(one_hot) if one_hot else top_diffs
        targets, (forward, backward) = _by_blob(gradients, self.inputs), self._passes()
        for k, place in enumerate(places):
            self._before_backward(forward, at)
            self._backward(backward, place, values[k])
            for target, number in targets:
                target[k] = self._input_blobs[number][0].diff

    def _before_backward(self, forward: _Pass, at: Array | None) -> None:
        """Run a forward, since a backward may consume what the last one left behind."""
        if (
            at is None
            and self._is_at_x
            and not self.pending_setup
            and self.traits.can_repeat_backward()
        ):
            for blob, _ in self._input_blobs:
                blob.diff.fill(0)
        else:
            self._forward(forward, at)

    def _passes(self) -> tuple[_Pass, _Pass]:
        """Give forward and backward: the layer's quick ones, if its blobs are there to stay."""
        if self.pending_setup:
            return self.layer.forward, self.layer.backward
        return self.traits.passes(self.bottom, self.top)

    def _forward(
        self, run: _Pass, x: Array | None, stale: Array | None = None, junk: float | None = None
    ) -> None:
        """Prepare the diffs and the tops as `forward` describes, and run one pass."""
        if self.pending_setup:  # first, or its setup would undo the diffs
            self.pending_setup(self)
        for blob in self.layer.blobs:
            blob.diff.fill(0)
        if stale is not None:
            for blob, flat in self._input_blobs:
                blob.diff.ravel()[:] = stale[flat.span]
        elif not self.as_caffe:
            for blob in self.bottom:
                blob.diff.fill(0)
        if junk is not None:
            for blob in self.top:
                blob.data.fill(junk)
        try:
            self._run_forward(run, None, x)
        except Exception as error:
            self._explain(error, "forward", "the given inputs" if x is None else "perturbed inputs")
            raise

    def _run_forward(self, run: _Pass, place: _Place, point: Any) -> None:
        """Restore the inputs, perturb them, and run one forward.

        `point` is the new value of the one input at `place`, or else all of x, or None for x.
        """
        for blob in self._mirrored:
            discard_device_data(blob)
        for view, values in self._start if place or point is None else self._start_beside_x:
            view[:] = values
        if place:
            self._input_values[place[0]][place[1]] = point
        elif point is not None:
            for blob, flat in self._input_blobs:
                blob.data.ravel()[...] = point[flat.span]
        draws = self._forward_draws
        for rewind in draws.rewinds:
            rewind()
        self.layer.reset()
        self.calls.forward += 1
        self._is_at_x = False  # in case it raises
        run(self.bottom, self.top)
        self._is_at_x = point is None
        if draws.watching:
            draws.notice_use()
        for blob, flat in self._output_blobs:
            if blob.shape != flat.shape:
                raise ValueError(
                    f"{flat.name} changed shape from {flat.shape} to {blob.shape}, "
                    "so it has no derivative here"
                )

    def _backward(
        self, run: _Pass, place: _Place, top_diff: Any, without: Sequence[FlatBlob] = ()
    ) -> None:
        """Run one backward. `top_diff` is that of the one output at `place`, or else of all."""
        if not self.handling.runs_backward:
            for blob, _ in self._input_blobs:
                blob.diff.fill(0)
            return
        for blob in self.top:
            blob.diff.fill(0)
        if place:
            self._output_blobs[place[0]][0].diff.ravel()[place[1]] = top_diff
        else:
            for blob, flat in self._output_blobs:
                blob.diff.ravel()[...] = top_diff[flat.span]
        if self.infinite.size:
            for blob, flat in self._output_blobs:
                within = (flat.span.start <= self.infinite) & (self.infinite < flat.span.stop)
                blob.diff.ravel()[self.infinite[within] - flat.span.start] = 0
        layer, draws = self.layer, self._backward_draws
        wanted, layer.param_propagate_down = self._propagate_down[:], self._learning[:]
        for flat in without:
            flags = layer.param_propagate_down if flat.role == "param" else wanted
            flags[flat.number] = False
        for rewind in draws.rewinds:
            rewind()
        self.calls.backward += 1
        try:
            run(self.top, wanted, self.bottom)
        except Exception as error:
            flagged = f", with propagate_down {wanted}" if self.traits.handles_blobs else ""
            self._explain(error, "backward", f"the given inputs{flagged}")
            raise
        if draws.watching:
            draws.notice_use()

    def _explain(self, error: Exception, stage: Pass, inputs: str) -> None:
        if self.is_reference:
            inputs += f", in the {self.precision.name} run that is its reference"
        mark_failed_pass(error, self.layer, stage, f"on {inputs}")


def slots_of(layer: Layer, bottom: Blobs, top: Blobs) -> dict[str, list[Slot]]:
    """Name a layer's blobs, by role."""
    name = traits_of(layer).blob_name
    roles = {"param": layer.blobs, "bottom": bottom, "top": top}
    return {r: [Slot(name(r, i), r, i) for i in range(len(blobs))] for r, blobs in roles.items()}


def _raw(array: Array) -> memoryview:
    return array.ravel().data.cast("B")


def _by_blob(rows: Array, layout: FlatLayout) -> list[tuple[Array, int]]:
    """Give for each blob a view of its part of the rows, in its own shape, and its place."""
    return [(rows[:, b.span].reshape(len(rows), *b.shape), i) for i, b in enumerate(layout)]
