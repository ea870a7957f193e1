"""Examining a layer on each device, and saying which one is wrong."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np

from ..blob import Blob
from ..cuda.errors import KernelFault, recorded_faults
from ..layer import cpu_fallbacks
from . import arguments
from .examination import Examination, Settings
from .harness import Harness
from .numeric import Numeric
from .ports import listed
from .report import Finding, error, warning
from .subject import Subject


@dataclass
class DeviceResult:
    device: str
    examination: Examination | None  # None if a kernel's fault ended it
    findings: list[Finding]
    differs: str = ""  # where its tops do, from the first device's

    @property
    def fails(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)


def checked_devices(device: str | Sequence[str]) -> list[str]:
    """The CPU goes first, since the differences are taken on the first."""
    devices = list(dict.fromkeys([device] if isinstance(device, str) else device))
    if not devices:
        raise ValueError("device lists no device")
    for name in devices:
        Blob(device=name)  # says if it is unknown, or what it lacks
    return sorted(devices, key=lambda name: name != "cpu")


@contextmanager
def watched_kernels() -> Iterator[list[Finding]]:
    """Fills the list on the way out: with the kernels' faults, and with CPU code that stood in."""
    findings: list[Finding] = []
    missing: dict[str, None] = {}
    token = cpu_fallbacks.set(missing)
    try:
        with recorded_faults() as faults:
            yield findings
    finally:
        cpu_fallbacks.reset(token)
        for fault in {(f.code, f.kernel, f.location): f for f in faults[::-1]}.values():
            where = f", at {fault.location}" if fault.location else ""
            findings.append(
                error(fault.code, None, f"In kernel {fault.kernel}{where}: {fault.detail}")
            )
        if missing:
            message = f"{listed(missing)}, so its CPU code ran, and no kernel was tested there."
            findings.append(warning("cpu-fallback", None, message))


def examine_on(
    devices: Sequence[str], subject: Subject, settings: Callable[[Harness], Settings]
) -> list[DeviceResult]:
    results: list[DeviceResult] = []
    for device in devices:
        first = results[0].examination if results else None
        result = DeviceResult(device, None, [])
        with watched_kernels() as of_kernels, suppress(KernelFault):
            harness = subject.harness(subject.inputs.dtype, device)
            arguments.require_something_to_check(harness)
            result.differs = _difference(first, harness) if first else ""
            jacobian = first.jacobian if first and not result.differs else None
            examination = Examination(subject, harness, settings(harness), jacobian)
            examination.run()
            result.examination, result.findings = examination, examination.findings
        if any(finding.severity == "error" for finding in of_kernels):
            # Whatever else was seen may be the fault's doing.
            result = DeviceResult(device, None, [])
        result.findings += of_kernels
        results.append(result)
    return results


def all_findings(results: list[DeviceResult]) -> list[Finding]:
    """What all devices share comes once. The rest names its device."""
    if len(results) == 1:
        return results[0].findings
    shared = set.intersection(*({(f.code, f.blob) for f in r.findings} for r in results))
    findings = [f for f in results[0].findings if (f.code, f.blob) in shared]
    faulty = []
    for result in results:
        own = [f for f in result.findings if (f.code, f.blob) not in shared]
        findings += [replace(f, message=f"On {result.device}: {f.message}") for f in own]
        faulty += [result.device] * any(f.severity == "error" for f in own)
    if message := _which_is_wrong(results, faulty):
        findings.insert(0, error("device-mismatch", None, message))
    return sorted(findings, key=lambda f: ("error", "warning", "note").index(f.severity))


def _which_is_wrong(results: list[DeviceResult], faulty: list[str]) -> str:
    first = results[0]
    for other in results[1:]:
        if other.differs:
            start = f"forward on {other.device} is not as on {first.device}, {other.differs}."
            if first.fails == other.fails:
                agree = "neither backward fits" if first.fails else "each backward fits"
                return f"{start} As {agree} its own forward, only you can tell which is meant."
            wrong, right = (first, other) if first.fails else (other, first)
            return f"{start} {wrong.device} is wrong: the two passes agree on {right.device} alone."
    if not faulty:
        return ""
    right_ones = [result.device for result in results if not result.fails]
    others = f"It is right on {listed(right_ones)}." if right_ones else ""
    return f"The devices differ, and {listed(faulty)} is wrong. {others}".strip()


def _difference(first: Examination, harness: Harness) -> str:
    """Where the tops differ by more than another order of the same sums explains."""
    reference = first.harness
    if harness.top_shapes != reference.top_shapes:
        return f"with top shapes {harness.top_shapes} for {reference.top_shapes}"
    gap = np.abs(harness.y - reference.y)
    gap[np.isnan(harness.y) & np.isnan(reference.y) | (harness.y == reference.y)] = 0
    eps = float(np.finfo(harness.dtype).eps)
    allowed = eps ** (2 / 3) * reference.outputs.largest(reference.y)
    if not (gap <= allowed).all():
        allowed += 64 * Numeric(reference).noise.level
        harness.forward()  # an examination starts from a forward of its own
    if (gap <= allowed).all():
        return ""
    worst = int(np.argmax(np.nan_to_num(gap - allowed, nan=np.inf)))
    values = f"{harness.y[worst]:.6g} for {reference.y[worst]:.6g}"
    return f"most at {reference.outputs.element(worst)}: {values}"
