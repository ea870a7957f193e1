"""One layer on one device: the probes, the values, and the findings that they add up to."""

from dataclasses import dataclass, field

import numpy as np

from ..errors import counted
from .analytic import FLOAT32_DOUBT, Analytic, float64_twin
from .exhaustive import Jacobian, check_exhaustively
from .harness import Harness
from .judge import Judge
from .noise import EPS64
from .numeric import Numeric
from .outcome import Cause, Outcome
from .pooling import settle_blobs
from .ports import Port, listed
from .probes import buffers, history, shapes
from .probes.baseline import Baseline, differing
from .probes.top_diff import TopDiffFault, probe_top_diff
from .projected import check_projected
from .projection import Projector
from .report import Finding, error, warning
from .subject import Subject


@dataclass(frozen=True)
class Settings:
    exhaustive: bool
    loss_weight: float
    rtol: float | None
    in_place: bool


@dataclass
class Examination:
    subject: Subject
    harness: Harness
    settings: Settings
    jacobian: Jacobian | None = None  # another device's, to hold this one against
    findings: list[Finding] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    outcome: Outcome = field(default_factory=Outcome)

    def run(self) -> None:
        if not np.isfinite(self.harness.y).all():
            self.outcome.doubts.append(self._not_finite())
            return
        baseline, self.findings = history.first_backward(self.harness)
        findings, can_go_on = history.probe_history(self.subject, baseline)
        self.findings += findings
        if not can_go_on:
            self.remarks.append("Its gradient cannot be tested until its results repeat.")
            return

        faults = probe_top_diff(baseline)
        findings, partly_written = buffers.probe_stale_diffs(baseline)
        self.findings += findings + buffers.probe_flags(baseline)
        if self.subject.repeatable:
            self.findings += shapes.probe_batch_size(self.subject, baseline)
            if self.settings.in_place:
                self.findings += shapes.probe_in_place(self.subject, baseline)
        else:
            self.remarks.append(
                "Each setup makes it a different function, so other batch sizes and in-place use "
                "were not tried. Draw its constants from self.rng."
            )

        judge = self._judge()
        settled = [name for fault in faults for name in fault.blobs]
        zero = self._check_values(judge, settled)
        self.findings[:0] = [self._top_diff_finding(fault, judge) for fault in faults]
        self.findings += _merged(self.outcome.causes)
        self._stale_where_zero(partly_written)
        self._still_repeats()
        self.findings += self._asides(judge, baseline, zero, settled)
        self.findings.sort(key=lambda finding: ("error", "warning", "note").index(finding.severity))

    def _not_finite(self) -> str:
        position = int(np.argmin(np.isfinite(self.harness.y)))
        advice = "Choose inputs at which it is finite."
        if drawn := self.subject.inputs.drawn:
            advice = (
                f"{listed(drawn)} came from a standard normal, which may be outside the layer's "
                "domain: pass arrays in place of shapes."
            )
        elif drawn := self.subject.drawn_parameters:
            advice += f" {listed(drawn)} came from a random draw: pass params to choose values."
        element, value = self.harness.outputs.element(position), self.harness.y[position]
        return f"forward is not finite on the given inputs: {element} is {value}. {advice}"

    def _judge(self) -> Judge:
        own, twin = Numeric(self.harness), None
        if own.eps != EPS64:
            twin, why_not = float64_twin(self.subject, own)
            if not twin:
                self.remarks.append(f"The differences are not taken in float64, as {why_not}.")
        self.jacobian = self.jacobian or Jacobian(Numeric(twin) if twin else own)
        return Judge(self.jacobian.numeric, Analytic(own, twin, self.settings.rtol))

    def _check_values(self, judge: Judge, settled: list[str]) -> list[Port]:
        assert self.jacobian
        if self.settings.exhaustive:
            outcome = check_exhaustively(judge, self.jacobian, self.settings.loss_weight)
        else:
            outcome = check_projected(judge, settled)
        self.outcome = outcome
        # What a misused top diff does to the values is no second cause.
        outcome.causes = [
            cause
            for cause in outcome.causes
            if cause.port.name not in settled or cause.code == "non-finite"
        ]
        outcome.invisible = [port for port in outcome.invisible if port.name not in settled]
        for name in settled:
            outcome.resolution.pop(name, None)
        zero = settle_blobs(judge, outcome)
        if len(zero) == sum(port.count > 0 for port in judge.inputs):
            outcome.doubts.append(
                "The whole Jacobian is zero, in backward and in forward's differences alike, so "
                "nothing was tested. Choose inputs at which the layer is not flat."
            )
        if judge.analytic.twin:
            for name, resolution in outcome.resolution.items():
                outcome.resolution[name] = max(resolution, FLOAT32_DOUBT)
        return zero

    def _top_diff_finding(self, fault: TopDiffFault, judge: Judge) -> Finding:
        """Add whether the gradient is right when the top diff is all ones."""
        projector, ones = Projector(judge), np.ones(judge.outputs.size)
        verdict = "With a top diff of 1 it is right, so nothing else is wrong with its values."
        for name in fault.blobs:
            directions = [projector.random_direction(judge.inputs[name]) for _ in range(2)]
            tests = [projector.project(u, projector.slopes(u), ones) for u in directions]
            if not all(np.isfinite(test.bar) for test in tests):
                verdict = "Whether it is otherwise right could not be measured."
            elif any(test.excess(judge.analytic.rtol) > 1 for test in tests):
                first, second = (np.divide(test.computed, test.estimated) for test in tests)
                scaled = abs(first - second) < 1e-3 * abs(first)
                how = f"{first:.4g} times the true one" if scaled else "wrong"
                verdict = f"Even with a top diff of 1, the gradient of {name} is {how}."
                break
        return error(fault.code, fault.blobs[0], f"{fault.message} {verdict}")

    def _stale_where_zero(self, partly_written: list[str]) -> None:
        """Unwritten elements whose gradient is zero keep an old diff, unless they are missing."""
        missing = {c.port.name for c in self.outcome.causes if c.code == "missing-gradient"}
        names = [name for name in partly_written if name not in missing]
        if names and not any(f.code == "accumulates-bottom-diff" for f in self.findings):
            self.findings.append(buffers.accumulates(names, "leaves, where the gradient is zero,"))

    def _still_repeats(self) -> None:
        """State may take many calls to show, and would make every other result meaningless."""
        harness = self.harness
        eps = float(np.finfo(harness.dtype).eps)
        tops = differing(harness.outputs, harness.y, harness.forward(), eps)
        if tops and not self.subject.forgetful:
            self.findings, self.outcome = [history.stateful(tops)], Outcome()

    def _asides(
        self, judge: Judge, baseline: Baseline, zero: list[Port], settled: list[str]
    ) -> list[Finding]:
        findings = []
        if self.harness.dtype == np.float64 and (where := _rounding(judge, baseline, settled)):
            message = (
                f"In this float64 run, {where} rounds to float32 inside, as a call of expf or a "
                "float32 buffer would. The check allowed for that noise, so it sees less."
            )
            findings.append(warning("low-precision", None, message))
        for port in zero:
            message = (
                f"The gradient of {port.name} is zero on both sides, so these inputs do not test "
                "it. Choose other inputs, or skip it if it has no gradient."
            )
            findings.append(warning("zero-gradient", port.name, message))
        if kinks := self.outcome.kinks:
            where = listed(
                f"{counted(count, 'element')} of {name}" for name, count in kinks.items()
            )
            how = (
                "Any gradient between the slopes of the two sides was accepted there, and tied "
                "inputs were also moved together."
                if self.settings.exhaustive
                else "They were tested less sharply than the rest."
            )
            blob = next((name for name in kinks if name in self.harness.blobs), None)
            findings.append(Finding("kink", "note", blob, f"On or near a kink: {where}. {how}"))
        return findings


def _rounding(judge: Judge, baseline: Baseline, settled: list[str]) -> str:
    if judge.numeric.noise.rounds_to_float32:
        return "forward"
    for port in judge.inputs:
        values = baseline.gradient[port.span]
        values = values[
            np.isfinite(values) & (np.abs(values) > 2**-30 * np.abs(values).max(initial=0))
        ]
        # The top diff had 53 random bits, which only rounding can cut to between 12 and 24.
        if port.name not in settled and (values == values.astype(np.float32)).all():
            if (np.frexp(values)[0] * 2**12 % 1).any():
                return "backward"
    return "backward" if judge.backward_rounds else ""


def _merged(causes: list[Cause]) -> list[Finding]:
    """One finding for one cause, however many blobs it spoils."""
    groups: dict[tuple[str, str], list[Cause]] = {}
    for cause in causes:
        groups.setdefault((cause.code, cause.key), []).append(cause)
    findings = []
    for first, *others in groups.values():
        message = f"The gradient of {first.port.name} {first.text}"
        alike = [other.port.name for other in others if other.text == first.text]
        message += f" The same holds for {listed(alike)}." if alike else ""
        for other in others:
            if other.port.name not in alike:
                message += f" That of {other.port.name} {other.text}"
        findings.append(error(first.code, first.port.name, message))
    return findings
