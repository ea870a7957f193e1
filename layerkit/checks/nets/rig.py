"""Running a borrowed net on blobs of its own, the same way every time."""

import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...net import Net
from ...net.backward_plan import keep_what_is_reached, mark_wanted
from ...net.sharing import sharers
from ...net.wiring import Step, Top
from ...running.layer_call import LayerCall, PulledBack, diffs_of
from ...running.seeding import reseed
from ...running.state import borrowed, preserved_blobs, with_inner_layers
from ...support.recorder import Calls
from ...support.wording import add_context, listed
from ..case import Case, Options
from ..flat import Array
from ..run.in_place_only import works_only_in_place

Watch = Callable[[Step], object]
_BACKWARD = 1  # its seed is not forward's, or a mask that is drawn anew would seem to be kept


@dataclass
class Trace:
    """What each layer wrote, before a later one could work in place on it."""

    tops: dict[Top, Array] = field(default_factory=dict)
    diffs: dict[Top, Array] = field(default_factory=dict)  # as the top's reader gave them

    def note_tops(self, step: Step) -> None:
        self.tops |= {top: b.data.copy() for top, b in zip(step.tops, step.top, strict=True)}

    def note_diffs(self, step: Step) -> None:
        for top, blob, wanted in zip(step.sources, step.bottom, step.propagate_down, strict=True):
            if wanted:
                self.diffs[top] = blob.diff.copy()


class Rig:
    """The layers of a borrowed net, on new blobs. Runs start from `inputs`, and keep parameters."""

    def __init__(
        self,
        net: Net,
        steps: list[Step],
        inputs: dict[str, Array],
        dtype: np.dtype[Any],
        device: str,
        seed: int,
    ) -> None:
        self.inputs, self.dtype, self.device, self.seed = inputs, dtype, device, seed
        self.calls = Calls()
        shapes = {name: array.shape for name, array in inputs.items()}
        resized = [name for name, shape in shapes.items() if shape != net.blobs[name].shape]

        @contextmanager
        def setup(step: Step) -> Iterator[None]:
            self._seed(step)
            try:
                yield
            except ValueError as error:
                if resized and (held := [blob.shape for blob in step.layer.blobs]):
                    advice = f"For other shapes of {listed(resized)}, make the net with inputs=."
                    add_context(
                        error, f"The parameters of {step.name!r} have shapes {held}. {advice}"
                    )
                raise

        self.net = net.on_new_blobs(steps, dtype, device, shapes, setup)
        self.steps = self.net.steps

    def on(self, device: str) -> "Rig":
        """Set the layers up anew. That ends this rig's use."""
        return Rig(self.net, self.steps, self.inputs, self.dtype, device, self.seed)

    def plan(
        self, starts: Collection[Top], force: bool, stops: Callable[[Step, str], bool]
    ) -> None:
        """Choose the gradients that backward computes.

        starts: the tops that get a diff.
        force: begin from every gradient, and not only from those that the net itself needs.
        stops: says of a layer and one of its blobs' names that this gradient is left out.
        """
        if force:
            mark_wanted(self.steps, force)
        for step in self.steps:
            layer = step.layer
            step.propagate_down, layer.param_propagate_down = (
                [flag and not stops(step, f"{role}[{i}]") for i, flag in enumerate(flags)]
                for role, flags in _flags(step).items()
            )
            step.needs_backward &= any(step.propagate_down) or any(layer.param_propagate_down)
        keep_what_is_reached(self.steps, starts)

    @contextmanager
    def perturbable(self) -> Iterator[None]:
        """Undo afterwards what is done to the inputs and parameters."""
        kept, self.inputs = self.inputs, {name: x.copy() for name, x in self.inputs.items()}
        try:
            with preserved_blobs(group[0] for group in sharers(self.steps).values()):
                yield
        finally:
            self.inputs = kept

    def run(
        self,
        after_forward: Watch,
        seeds: Mapping[Top, Array] | None = None,
        after_backward: Watch = id,
    ) -> None:
        """Run forward and, given the diffs of some tops, backward. The hooks follow each layer."""

        @contextmanager
        def forward(step: Step) -> Iterator[None]:
            self._seed(step)
            step.layer.reset()
            yield
            after_forward(step)

        @contextmanager
        def backward(step: Step) -> Iterator[None]:
            for top, blob in zip(step.tops, step.top, strict=True):
                if seeds and top in seeds:
                    blob.diff = seeds[top]
            self._seed(step, _BACKWARD)
            yield
            after_backward(step)

        for name in self.inputs.keys() & self.net.blobs.keys():
            self.net.blobs[name].reshape(self.inputs[name].shape)
            self.net.blobs[name].data = self.inputs[name]
        # A forward may change them, as BatchNorm does its statistics.
        parameters = [(group[0], group[0].data.copy()) for group in sharers(self.steps).values()]
        try:
            self.calls.forward += 1
            self.net.around = forward
            self.net.forward()
            if seeds is not None:
                for blob, _ in parameters:
                    blob.diff.fill(0)
                self.calls.backward += 1
                self.net.around = backward
                self.net.backward()
        finally:
            for blob, values in parameters:
                blob.data = values

    def run_alone(
        self,
        step: Step,
        bottoms: Sequence[Array],
        top_diffs: Sequence[Array] | None = None,
        overwritten: bool = False,
    ) -> dict[str, Array]:
        """Run one layer on blobs that no other touches. Gives its tops and gradients, by name.

        With `overwritten`, its backward finds the data that the net's last forward left.
        """
        with borrowed(step.layer), step.spec.named_in_errors():
            in_place = [0] if self._works_only_in_place(step, bottoms) else []
            call = LayerCall(step.layer, bottoms, self.dtype, self.device, len(step.top), in_place)
            call.set_up(self._seed_of(step))
            tops = call.forward(self._seed_of(step))
            results = {f"top[{i}]": values for i, values in enumerate(tops)}
            if top_diffs is None:
                return results
            if overwritten:
                pairs = zip((*call.bottom, *call.top), (*step.bottom, *step.top), strict=True)
                for own, shared in pairs:
                    own.data = shared.data.reshape(own.shape)
            seed = self._seed_of(step, _BACKWARD)
            return results | _named(call.pull_back(top_diffs, step.propagate_down, seed))

    def _works_only_in_place(self, step: Step, bottoms: Sequence[Array]) -> bool:
        if step.kind or not (step.bottom and step.top and step.top[0] is step.bottom[0]):
            return False
        options = Options(tops=len(step.top), dtype=self.dtype, device=self.device)
        return works_only_in_place(step.layer, Case.of(list(bottoms), options))

    def _seed_of(self, step: Step, stage: int = 0) -> int:
        """Derive a seed from the layer's name, so that two nets draw the same masks."""
        return zlib.crc32(f"{self.seed} {stage} {step.name}".encode(errors="replace"))

    def _seed(self, step: Step, stage: int = 0) -> None:
        if step.may_draw:  # seeding takes longer than a small layer's pass
            reseed(with_inner_layers(step.layer), self._seed_of(step, stage))


def gradients(step: Step) -> dict[str, Array]:
    """Copy the diffs that a layer's backward was asked for in its net, by name."""
    params = diffs_of(step.layer.blobs, step.layer.param_propagate_down)
    return _named(PulledBack(diffs_of(step.bottom, step.propagate_down), params))


def _named(gradients: PulledBack) -> dict[str, Array]:
    bottoms = {f"bottom[{i}]": diff for i, diff in gradients.bottoms.items()}
    return bottoms | {f"param[{i}]": diff for i, diff in gradients.params.items()}


def is_asked_for(step: Step, blob: str) -> bool:
    """Say whether the plan has backward compute the gradient of a bottom or a parameter."""
    flags = _flags(step).items()
    return any(flag and blob == f"{role}[{i}]" for role, row in flags for i, flag in enumerate(row))


def _flags(step: Step) -> dict[str, list[bool]]:
    return {"bottom": step.propagate_down, "param": step.layer.param_propagate_down}
