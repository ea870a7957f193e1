"""Examining a layer on each device, and saying which one is wrong."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from ..recorder import Crash, recording
from ..wording import listed
from .examination import Examination
from .explain.causes import findings_of
from .explain.sentences import finding_of, recorded_findings
from .measure.differences import Differences
from .measure.noise import NOISE_MARGIN
from .report.report import Finding, has_error
from .run.harness import Harness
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
            harness.require_something_to_check()
            differs = _difference(first.harness, harness) if first else ""
            exam = Examination(subject, harness, first.jacobian if first and not differs else None)
            exam.run()
            if not recorder.has_crashed:  # or whatever else was seen may be its doing
                causes = findings_of(exam.outcome.faults, harness.inputs, harness.outputs)
                result = DeviceResult(device, exam, [*map(finding_of, exam.seen), *causes], differs)
        result.findings += recorded_findings(recorder)
        results.append(result)
    return results


def all_findings(results: list[DeviceResult]) -> list[Finding]:
    """What all devices share comes once. The rest names its device."""
    shared = set.intersection(*({(f.code, f.blob) for f in r.findings} for r in results))
    findings = [f for f in results[0].findings if (f.code, f.blob) in shared]
    faulty = []
    for result in results:
        own = [f for f in result.findings if (f.code, f.blob) not in shared]
        findings += [replace(f, message=f"On {result.device}: {f.message}") for f in own]
        faulty += [result.device] * has_error(own)
    if message := _which_is_wrong(results, faulty):
        findings.insert(0, Finding("device-mismatch", "error", None, message))
    return findings


def _which_is_wrong(results: list[DeviceResult], faulty: list[str]) -> str:
    first, first_fails = results[0], has_error(results[0].findings)
    for other in results[1:]:
        if other.differs:
            start = f"forward on {other.device} is not as on {first.device}, {other.differs}."
            if first_fails == has_error(other.findings):
                agree = "neither backward fits" if first_fails else "each backward fits"
                return f"{start} As {agree} its own forward, only you can tell which is meant."
            wrong, right = (first, other) if first_fails else (other, first)
            return f"{start} {wrong.device} is wrong: the two passes agree on {right.device} alone."
    if not faulty:
        return ""
    right_ones = [result.device for result in results if not has_error(result.findings)]
    others = f"It is right on {listed(right_ones)}." if right_ones else ""
    return f"The devices differ, and {listed(faulty)} is wrong. {others}".strip()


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
