"""Comparing the tops on one set of inputs, and finding the layers that those inputs leave untested.

A layer is *idle* if its top is all zeros, or agrees with one of its bottoms. A port without that
layer would pass, so nothing has been shown of it.
"""

import copy
from typing import NamedTuple

import numpy as np

from ..blob import Array
from ..checks import Observation, Slot
from ..layer import LossLayer
from ..net.wiring import Step, Top
from ..support.attempt import Refusal, attempt
from . import findings
from .forward import Forward
from .locate import TopDiffers, first_top
from .side import Side, only_copies
from .values import Port, Value, is_among

# One sample of noise is now and then far too small, as when one element is off a plateau. So a
# difference counts only if it is still there with this many.
_CONFIRMING_SAMPLES = 6
_MUCH_LARGER = 2**10  # the factor on an idle layer's bottoms that shows whether size is the reason


class Shown(NamedTuple):
    """A top or a gradient whose elements the report counts, lists and draws."""

    slot: Slot
    ours: Array
    theirs: Array
    allowed: float


class Trial:
    """What the side's present inputs show of a port's forward. Making one runs both.

    On `extreme` inputs, losses and rankings are not judged: Caffe clamps a tiny probability where
    others do not, and saturated values tie.
    """

    def __init__(self, side: Side, port: Port, rtol: float, extreme: bool = False) -> None:
        self.findings: list[Observation] = []
        self.doubts: list[Observation] = []
        self.shown: list[Shown] = []
        self.excused = {step for step in side.rig.steps if extreme and _is_fragile(step)}
        recording = port.forward(side.inputs(), side.rig.dtype)
        self.forward = Forward(side, recording, rtol)
        self.differs = first_top(self.forward, self.excused)
        if self.differs:
            self.forward = Forward(side, recording, rtol, _CONFIRMING_SAMPLES)
            self.differs = first_top(self.forward, self.excused)
        if recording.refusal and not (self.differs and self.differs.theirs):
            raise recording.refusal.error  # no difference before it explains it
        if self.differs:
            self.report(self.differs)
        else:
            self._require_returned()
        self.idle = {step for step in side.rig.steps if self.forward.is_idle(step)} | self.excused

    @property
    def is_blank(self) -> bool:
        """Whether each output has one value all over, as when the net has no weights."""
        outputs = (self.forward.tops[top] for top in self.forward.side.outputs)
        return all(not y.any() or (y.size > 1 and np.ptp(y) == 0) for y in outputs)

    def may_be_missing(self, step: Step) -> bool:
        """Say whether an idle layer acts on larger bottoms, and the port has no value for it."""
        forward, top = self.forward, step.tops[0]
        if only_copies(step) or step in self.excused or not forward.tops[top].any():
            return False
        below = [forward.matches[it][0].value for it in step.sources if forward.matches[it]]
        if forward.matches[top] and below and forward.matches[top][0].value not in below:
            return False
        bottoms = [_MUCH_LARGER * forward.as_read(it) for it in step.sources]
        tops = attempt(forward.side.rig.run_alone, step, bottoms)
        allowed = _MUCH_LARGER * forward.allowed[top]
        return not (isinstance(tops, Refusal) or is_among(tops["top[0]"], bottoms, allowed))

    def report(self, differs: TopDiffers) -> None:
        """Report a difference, or why it is none of the port's making."""
        forward = self.forward
        tops = [*(top for step in differs.span for top in step.tops), differs.top]
        if top := next((it for it in tops if not np.isfinite(forward.tops[it]).all()), None):
            self.doubts.append(findings.not_finite(forward, top))
        elif not differs.cause and (step := next(filter(self._is_random, differs.span), None)):
            self.doubts.append(Observation("random", layer=findings.titled(step)))
        else:
            self.findings.append(findings.of_top(forward, differs))
            self._show(differs.top, differs.theirs)

    def _is_random(self, step: Step) -> bool:
        """Say whether a layer's tops change with the seed."""
        own = self.forward.side.rig
        bottoms, other = [self.forward.as_read(top) for top in step.sources], copy.copy(own)
        other.seed += 1
        first, second = (rig.run_alone(step, bottoms) for rig in (own, other))
        return not all(np.array_equal(first[name], second[name]) for name in first)

    def _require_returned(self) -> None:
        """Require that the port returns each output: that it computes one is not enough."""
        forward = self.forward
        for top in forward.side.outputs:
            if forward.side.step_of(top) in self.excused:
                continue
            output = forward.returned(top)
            if not output:
                self.findings.append(findings.unreturned(forward, top))
                output = next(iter(forward.extra_outputs), None)
            self._show(top, output)

    def _show(self, top: Top, theirs: Value | None) -> None:
        slot, ours = Slot(findings.top_name(top), "top", top[1]), self.forward.tops[top]
        if theirs and theirs.array.size == ours.size:
            self.shown.append(Shown(slot, ours, theirs.array, self.forward.allowed[top]))


def _is_fragile(step: Step) -> bool:
    return isinstance(step.layer, LossLayer) or step.kind in ("Accuracy", "ArgMax")
