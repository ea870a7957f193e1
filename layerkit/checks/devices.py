"""Examining a layer on each device, and saying which one is wrong."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from ..support.recorder import Crash, recording
from ..support.wording import listed
from .examination import Examination
from .explain.causes import findings_of
from .explain.sentences import finding_of, recorded_findings
from .measure.differences import Differences
from .measure.noise import NOISE_MARGIN
from .report.report import Finding, has_error
from .run.harness import Harness
from .run.limits import require_something_to_check
from .run.subject import Subject


@dataclass
class DeviceResult:
    device: str
    examination: Examination | None = None  # None if a crash ended it
    findings: list[Finding] = field(default_factory=list)
    differs: str = ""  # where its tops do, from the first device's


def examine_on_each_device(subject: Subject) -> list[DeviceResult]:
    results: list[DeviceResult] = []
    for device in subject.case.devices:
        first = results[0].examination if results else None
        result = DeviceResult(device)
        with recording() as recorder, suppress(Crash):
            harness = subject.harness(subject.case.dtype, device)
            require_something_to_check(harness)
            differs = _difference(first.harness, harness) if first else ""
            exam = Examination(subject, harness, first.jacobian if first and not differs else None)
            exam.run()
            if not recorder.is_spoilt:
                own = subject.traits.sentences
                findings = [finding_of(seen, own) for seen in exam.seen]
                findings += findings_of(exam.outcome.faults, harness.inputs, harness.outputs, own)
                result = DeviceResult(device, exam, findings, differs)
        result.findings += recorded_findings(recorder)
        results.append(result)
    return results


def all_findings(results: list[DeviceResult]) -> list[Finding]:
    """What all devices share comes once. The rest names its device."""
    if len(results) == 1:
        return results[0].findings
    # An error is shared only if the gradients are the same, or else its words.
    alike = all(_same_gradient(results[0], other) for other in results[1:])

    def key(f: Finding) -> tuple[str | None, ...]:
        return f.code, f.blob, f.message if f.severity == "error" and not alike else ""

    shared = set.intersection(*({key(f) for f in result.findings} for result in results))
    findings, differ = [f for f in results[0].findings if key(f) in shared], False
    everywhere = f"On {listed(result.device for result in results)} alike: "
    findings = [
        replace(f, message=everywhere * (f.severity == "error") + f.message) for f in findings
    ]
    for result in results:
        own = [f for f in result.findings if key(f) not in shared]
        findings += [replace(f, message=f"On {result.device}: {f.message}") for f in own]
        differ |= has_error(own)
    if message := _which_is_wrong(results, differ):
        findings.insert(0, Finding("device-mismatch", "error", None, message))
    return findings


def _same_gradient(first: DeviceResult, other: DeviceResult) -> bool:
    ours, theirs = (r.examination and r.examination.baseline for r in (first, other))
    if not (ours and theirs) or ours.gradient.shape != theirs.gradient.shape:
        return False
    return not ours.changed(theirs.gradient)


def _which_is_wrong(results: list[DeviceResult], errors_differ: bool) -> str:
    first, wrong = results[0], [result.device for result in results if has_error(result.findings)]
    for other in results[1:]:
        if other.differs:
            start = f"forward on {other.device} is not as on {first.device}, {other.differs}."
            if first.device not in wrong and other.device not in wrong:
                fits = "As each backward fits its own forward"
                return f"{start} {fits}, only you can tell which is meant."
            if first.device in wrong and other.device in wrong:
                return f"{start} Both are wrong, so only you can tell which forward is meant."
            bad, good = (first, other) if first.device in wrong else (other, first)
            return f"{start} {bad.device} is wrong: the two passes agree on {good.device} alone."
    if not errors_differ:
        return ""
    right = [result.device for result in results if result.device not in wrong]
    who = (
        f"{wrong[0]} is"
        if len(wrong) == 1
        else f"{listed(wrong)} are {'both' if len(wrong) == 2 else 'all'}"
    )
    return f"The devices differ, and {who} wrong." + (
        f" It is right on {listed(right)}." if right else ""
    )


def _difference(reference: Harness, harness: Harness) -> str:
    """Say where the tops differ by more than another order of the same sums explains."""
    if harness.top_shapes != reference.top_shapes:
        return f"with top shapes {harness.top_shapes} for {reference.top_shapes}"
    gap = np.abs(harness.y - reference.y)
    gap[np.isnan(harness.y) & np.isnan(reference.y) | (harness.y == reference.y)] = 0
    allowed = harness.precision.agreement * reference.outputs.largest(reference.y)
    if not (gap <= allowed).all():
        allowed += 2 * NOISE_MARGIN * Differences(reference).noise.level  # each has that noise
        harness.forward()  # an examination starts from a forward of its own
    if (gap <= allowed).all():
        return ""
    worst = int(np.argmax(np.nan_to_num(gap - allowed, nan=np.inf)))
    values = f"{harness.y[worst]:.6g} for {reference.y[worst]:.6g}"
    return f"most at {reference.outputs.element(worst)}: {values}"
