"""Running one pass of a layer that is set up, the same way every time.

x is the checked parameters and bottoms laid end to end, and y is the checked tops. Before each
forward the runner copies x into the blobs, seeds the generators that the layer uses, and calls
`reset`. So equal calls give equal results, unless the layer keeps state of its own.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ...blob import Blob, discard_device_data
from ...layer import Blobs, Layer
from ...layer_rules import placement
from ...running.layer_call import Pass, mark_failed_pass
from ...running.seeding import Randomness
from ...running.state import with_inner_layers
from ...support.recorder import Calls, watched
from ...traits import Passes, traits_of
from ..flat import Array, FlatBlob, FlatLayout, Slot, flatten
from ..precision import precision_of
from .ports import NO_PORTS, Place, Ports

_Pass = Callable[..., object]


class Handling(NamedTuple):
    """How a harness departs from the plain call."""

    frozen: Collection[str] = ()  # blobs whose gradient is not asked for, as in a net
    runs_backward: bool = True  # if not, every gradient is 0
    hides_infinities: bool = False  # an infinite output counts as a constant 0, with no top diff


class Runner:
    """A layer on its blobs. `forward` and `backward` lay bare its diffs, for the contract's probes.

    slots: the names of its blobs, from `slots_of`.
    values: those of all parameters and then all bottoms. They are never written.
    bottoms: the numbers of the bottoms to check.
    skip: the names of the blobs to leave out of x and y.
    """

    # While the layer is not set up for these blobs: what sets it up, before the next forward.
    pending_setup: Callable[[Any], None] | None = None
    as_caffe = False  # as Caffe's checker does: never clear a bottom diff, and never catch
    is_reference = False  # it runs in a wider dtype than the check was asked for
    outputs = FlatLayout()
    infinite: Array = np.empty(0, int)  # the positions in y of the outputs that are hidden
    _is_at_x = False  # whether the last forward was on the given inputs
    _quick: Passes | None = None  # the layer's quick passes, once it has them

    def __init__(
        self,
        layer: Layer,
        bottom: Blobs,
        top: Blobs,
        slots: dict[str, list[Slot]],
        values: Sequence[Array],
        bottoms: Sequence[int],
        skip: Collection[str],
        seed: int,
        randomness: Randomness,
        calls: Calls,
        handling: Handling = Handling(),  # noqa: B008, as it cannot change
    ) -> None:
        self.layer, self.traits, self.slots = layer, traits_of(layer), slots
        self.seed, self.calls, self.handling = seed, calls, handling
        self._skip = skip = {*skip, *handling.frozen}
        self._forward_draws, self._backward_draws = randomness.forward, randomness.backward
        self.dtype, self.device = placement(bottom, top)
        self.precision = precision_of(self.traits.format_of(self.dtype))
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
        self._learning = [slot.name not in handling.frozen for slot in slots["param"]]
        self.bind(bottom, top)

    def start(self, stale: Array | None = None, junk: float | None = None) -> Self:
        """Run the first forward. Some layers shape their tops only there."""
        self._forward(watched(self.layer.forward), None, stale, junk)
        self.top_shapes = [blob.shape for blob in self.top]
        tops = zip(self.slots["top"], self.top_shapes, strict=True)
        self.outputs = FlatLayout(
            [(slot, slot.number, shape) for slot, shape in tops if slot.name not in self._skip]
        )
        self._ports.take_outputs(self.top, self.outputs)
        self.tops = self._read_tops()  # y, in the layer's dtype
        if self.handling.hides_infinities:
            self.infinite = np.flatnonzero(np.isinf(self.tops))
            self._infinities = self.tops[self.infinite]
            self.tops[self.infinite] = 0
        return self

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
        layer, self.bottom, self.top = self.layer, bottom, top
        self._ports = Ports(layer.blobs, bottom, self.values.values(), self.inputs)
        self._ports.take_outputs(top, self.outputs)
        self._mirrored = () if self.device == "cpu" else (*layer.blobs, *bottom)
        self._is_at_x, self._quick = False, None
        layers = with_inner_layers(layer)
        self._forward_draws.bind(layers)
        self._backward_draws.bind(layers)

    def release(self) -> None:
        """Let go of the blobs, while another harness has the layer."""
        self.bottom = self.top = self._mirrored = ()
        self._ports = NO_PORTS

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

    def _read_diffs(self) -> Array:
        return flatten([blob.diff for blob, _ in self._ports.inputs], self.dtype)

    def _read_tops(self) -> Array:
        tops = flatten([blob.data for blob, _ in self._ports.outputs], self.dtype)
        if self.infinite.size:
            tops[self.infinite[tops[self.infinite] == self._infinities]] = 0
        return tops

    def _before_backward(self, forward: _Pass, at: Array | None) -> None:
        """Run a forward, since a backward may consume what the last one left behind."""
        if (
            at is None
            and self._is_at_x
            and not self.pending_setup
            and self.traits.can_repeat_backward()
        ):
            for blob, _ in self._ports.inputs:
                blob.diff.fill(0)
        else:
            self._forward(forward, at)

    def _passes(self) -> Passes:
        """Give forward and backward: the layer's quick ones, if its blobs are there to stay."""
        if not self.pending_setup:
            self._quick = self._quick or self.traits.quick_passes(self.bottom, self.top)
            if self._quick:
                return self._quick
        return self.layer.forward, self.layer.backward

    def _forward(
        self, run: _Pass, x: Array | None, stale: Array | None = None, junk: float | None = None
    ) -> None:
        """Prepare the diffs and the tops as `forward` describes, and run one pass."""
        if self.pending_setup:  # first, or its setup would undo the diffs
            self.pending_setup(self)
        ports = self._ports
        for blob in self.layer.blobs:
            blob.diff.fill(0)
        if stale is not None:
            for blob, flat in ports.inputs:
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

    def _run_forward(self, run: _Pass, place: Place | None, point: Any) -> None:
        """Restore the inputs, perturb them, and run one forward.

        `point` is the new value of the one input at `place`, or else all of x, or None for x.
        """
        ports, draws = self._ports, self._forward_draws
        for mirrored in self._mirrored:
            discard_device_data(mirrored)
        for view, values in ports.start if place or point is None else ports.start_beside_x:
            view[:] = values
        if place:
            ports.elements[place[0]][place[1]] = point
        elif point is not None:
            for blob, flat in ports.inputs:
                blob.data.ravel()[...] = point[flat.span]
        for rewind in draws.rewinds:
            rewind()
        self.layer.reset()
        self.calls.forward += 1
        self._is_at_x = False  # in case it raises
        run(self.bottom, self.top)
        self._is_at_x = point is None
        if draws.watching:
            draws.notice_use()
        for blob, flat in ports.outputs:
            if blob.shape != flat.shape:
                raise ValueError(
                    f"{flat.name} changed shape from {flat.shape} to {blob.shape}, "
                    "so it has no derivative here"
                )

    def _backward(
        self, run: _Pass, place: Place | None, top_diff: Any, without: Sequence[FlatBlob] = ()
    ) -> None:
        """Run one backward. `top_diff` is that of the one output at `place`, or else of all."""
        ports = self._ports
        if not self.handling.runs_backward:
            for blob, _ in ports.inputs:
                blob.diff.fill(0)
            return
        for blob in self.top:
            blob.diff.fill(0)
        if place:
            ports.outputs[place[0]][0].diff.ravel()[place[1]] = top_diff
        else:
            for blob, flat in ports.outputs:
                blob.diff.ravel()[...] = top_diff[flat.span]
        if self.infinite.size:
            for blob, flat in ports.outputs:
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
