"""The order of a comparison: the tops on inputs of several sizes, and then the gradients.

Some layers act only on large values, as LRN and ReLU6 do, and others saturate there. So inputs
that were drawn are tried at several scales. Gradients are compared at the first alone: on a
plateau, two right formulas for one derivative keep different digits.
"""

from fractions import Fraction

from ..checks import Observation, Slot
from ..net.wiring import Step
from ..support.attempt import Refusal, attempt
from ..support.wording import few
from . import findings, table
from .backward import Backward
from .locate import faded_before
from .locate_gradient import first_gradient
from .side import Side, only_copies
from .trial import Shown, Trial
from .values import Port

# Times a standard normal input. It gives the size of pixels from 0 to 255, less their mean.
_PIXELS = 2**6
_OTHER_SCALES = _PIXELS, 2**-6
_LAST_RESORT = 2**12  # only while a layer is still untested


class Comparison:
    """All that was found out about a port. Making one runs the comparison."""

    def __init__(self, side: Side, port: Port, rtol: float) -> None:
        self._side, self._port, self._rtol = side, port, rtol
        self._scales: list[float] = [1]
        self.remarks: list[Observation] = []
        first = Trial(side, port, rtol)
        self._take(first)
        self.resolution = first.forward.resolution
        self._idle, self._is_blank = first.idle, first.is_blank
        if first.findings or first.doubts:
            self.remarks.append(Observation("gradients-not-reached"))
            self._narrow(first)
            return
        backward = self._compare_gradients(first)
        # A difference in forward comes first, since it would also explain one in the gradients.
        if not self._agrees_at_other_scales():
            return
        untested = [step for step in side.rig.steps if step in self._untested]
        if missing := [step.name for step in untested if first.may_be_missing(step)]:
            self.doubts.append(Observation("may-be-missing", names=missing))
        elif untested:
            self.remarks.append(Observation("untested", names=[step.name for step in untested]))
        if self._is_blank and not backward:
            self.doubts.append(Observation("blank"))
        passes = not (self.findings or self.doubts)
        self.remarks[:0] = findings.coverage(first.forward, backward, passes)
        if len(self._scales) > 1:
            scales = few([str(Fraction(scale)) for scale in sorted(self._scales)])
            self.remarks.append(Observation("scales", scales=scales))

    @property
    def _untested(self) -> set[Step]:
        return {step for step in self._idle if not only_copies(step)}

    def _take(self, trial: Trial, scale: float = 1) -> None:
        """Make a trial the one that the report shows."""
        self.findings, self.doubts, self.shown = trial.findings, trial.doubts, trial.shown
        self.cells = table.of_tops(trial)
        if scale != 1:
            context = Observation("at-scale", scale=scale)
            self.findings = [each.followed_by(context) for each in trial.findings]

    def _trial_at(self, scale: float) -> Trial | Refusal:
        with self._side.scaled(scale):
            return attempt(Trial, self._side, self._port, self._rtol, True)

    def _narrow(self, first: Trial) -> None:
        """Try for a shorter span on larger inputs, where a layer such as LRN shows its work."""
        span = set(first.differs.span if first.differs and first.findings else ())
        if len(span) > 1 and self._side.drawn:
            trial = self._trial_at(_PIXELS)
            if not isinstance(trial, Refusal) and trial.findings and trial.differs:
                if set(trial.differs.span) < span:
                    self._take(trial, _PIXELS)

    def _compare_gradients(self, trial: Trial) -> Backward | None:
        """Report the first gradient that differs, or that all are lost in rounding."""
        forward = trial.forward
        if not forward.recording.backward:
            return None
        backward = Backward(forward, forward.recording.backward)
        shown, differs = list(backward.of_inputs.values()), first_gradient(forward, backward)
        if differs and differs.blob.startswith("param"):
            if faded := faded_before(forward, differs.span[0]):
                trial.differs = faded
                trial.report(faded)
                self._take(trial)
                return backward
        if differs:
            self.findings.append(findings.of_gradient(differs, backward))
            shown = [differs.shown_by]
        elif backward.compared and all(each.is_noise for each in backward.compared):
            self.doubts.append(Observation("flat"))
        for it in shown:
            self.shown.append(Shown(Slot(it.name, "bottom", 0), it.ours, it.theirs, it.allowed))
        for step, cells in self.cells.items():
            cells["gradient"] = table.of_gradient(backward, step, differs)
        return backward

    def _agrees_at_other_scales(self) -> bool:
        """Compare the tops at each further scale. One that either side cannot take is left out."""
        if not self._side.drawn:
            return True
        for scale in (*_OTHER_SCALES, _LAST_RESORT):
            if scale == _LAST_RESORT and not self._untested:
                break
            trial = self._trial_at(scale)
            if isinstance(trial, Refusal):
                self.remarks.append(Observation("scale-refused", scale=scale, refusal=trial))
            elif trial.doubts:
                self.remarks.append(Observation("scale-not-finite", scale=scale))
            elif trial.findings:
                self._take(trial, scale)
                return False
            else:
                self._scales.append(scale)
                for step, cells in table.of_tops(trial).items():
                    if step in self._idle and step not in trial.idle:
                        self.cells[step] |= {k: v for k, v in cells.items() if k != "gradient"}
                self._idle = self._idle & trial.idle
                self._is_blank &= trial.is_blank
        return True
