"""A net as one side of a comparison: what it takes, what it gives, and its gradients."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..blob import Array, storage_of
from ..checks import Options, Skips, Trace, Watch, filled
from ..net import Net
from ..net.backward_plan import outputs
from ..net.flow import input_tops, with_gradient
from ..net.sharing import sharers
from ..net.wiring import Step, Top


class Side:
    """A borrowed net with its inputs filled in. It ends before any skipped layers at its end."""

    def __init__(self, net: Net, given: Mapping[str, Any], options: Options) -> None:
        self.skips = Skips(net, options.skipped)
        steps = _without_skipped_end(net.steps, self.skips.layers)
        if not any(step.sources for step in steps):
            raise ValueError("nothing to compare: every layer of the net is an input or is skipped")
        self.filled = filled(net, given, options, draws_parameters=False, steps=steps)
        self.rig = self.filled.rig
        self.steps = {step.name: step for step in self.rig.steps}
        self.numbers = {step: number for number, step in enumerate(self.rig.steps)}
        self.readers = {top: step for step in self.rig.steps for top in step.sources}
        self.outputs = [
            top for top in outputs(self.rig.steps) if _is_result(self.step_of(top), top)
        ]

    def step_of(self, top: Top) -> Step:
        """Give the layer that writes a top."""
        return self.steps[top[0]]

    def inputs(self) -> dict[str, Array]:
        """Give the inputs that some layer reads, in the net's order, with labels as integers."""
        read = (name for name, top in input_tops(self.rig.net).items() if top in self.readers)
        arrays = {name: self.rig.inputs[name] for name in read}
        labels = self.filled.labels
        return {name: x.astype(np.int64) if name in labels else x for name, x in arrays.items()}

    @property
    def drawn(self) -> list[str]:
        """The inputs whose size is ours to choose: those that were drawn, but for labels."""
        return [name for name in self.filled.drawn if name not in self.filled.labels]

    @contextmanager
    def scaled(self, factor: float) -> Iterator[None]:
        """Multiply the drawn inputs, for the length of the block."""
        kept = self.rig.inputs
        self.rig.inputs = kept | {name: np.asarray(kept[name] * factor) for name in self.drawn}
        try:
            yield
        finally:
            self.rig.inputs = kept

    def plan(self, starts: Collection[Top]) -> None:
        """Ask for every gradient, but for those that the text's propagate_down stops."""

        def stops(step: Step, blob: str) -> bool:
            asked = () if self.rig.net.force_backward else step.asked
            stopped = [f"bottom[{i}]" for i, flag in enumerate(asked) if not flag]
            stopped += self.filled.label_bottoms(step)
            return blob in stopped or step.name in self.skips.layers

        self.rig.plan(starts, True, stops)

    def gradients(
        self, top_diffs: Mapping[Top, Array], after_forward: Watch = id
    ) -> tuple[dict[Top, Array], dict[str, Array]]:
        """Run forward and backward, and give the gradients of the tops and of learnt parameters."""
        trace = Trace(diffs=dict(top_diffs))
        self.rig.run(after_forward, top_diffs, trace.note_diffs)
        learning = with_gradient(self.rig.steps)
        params = {name: blobs[0] for name, blobs in sharers(self.rig.steps).items()}
        return trace.diffs, {
            n: b.diff.copy() for n, b in params.items() if storage_of(b) in learning
        }


def only_copies(step: Step) -> bool:
    """Say whether a layer passes its bottom on by its nature, so that a port may omit it."""
    is_inactive = step.kind == "Dropout" and step.layer.phase == "TEST"
    return is_inactive or step.automatic or step.kind in ("Flatten", "Reshape", "Split")


def _without_skipped_end(steps: list[Step], skipped: Collection[str]) -> list[Step]:
    """Drop the skipped layers, and the splits that feed them, whose tops nothing else reads."""
    kept, read = [], set[Top]()
    for step in reversed(steps):
        is_idle = step.name in skipped or (step.automatic and not any(step.loss_weights))
        if not is_idle or read.intersection(step.tops):
            kept.append(step)
            read.update(step.sources)
    return kept[::-1]


def _is_result(step: Step, top: Top) -> bool:
    """Say whether a top that no layer reads is an output of the net.

    An unused input is not, nor is the split's copy that a skipped layer would have read.
    """
    return bool(step.loss_weights[top[1]] if step.automatic else step.sources or step.layer.blobs)
