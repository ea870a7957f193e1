"""A report as JSON."""

from __future__ import annotations

import json
import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .report import Report

VERSION = 1


def report_json(report: Report) -> str:
    return json.dumps(_fields(report), indent=2, allow_nan=False)


def _fields(report: Report) -> dict[str, Any]:
    details = report._details
    return {
        "version": VERSION,
        "verdict": report.verdict,
        "layer": details.layer,
        "method": details.method,
        "findings": [asdict(finding) for finding in report.findings],
        "undecided": list(details.doubts),
        "remarks": list(details.remarks),
        "mismatch_count": report.mismatch_count,
        "mismatches": [
            {name: _finite(value) for name, value in entry._asdict().items()}
            | dict(zip(("output", "input"), details.names(entry), strict=True))
            for entry in report.mismatches
        ],
        "nearest": [entry._asdict() for entry in report._nearest()],
        "checked": {blob.name: blob.shape for blob in (*details.inputs, *details.outputs)},
        "skipped": dict(details.skipped),
        "resolution": _finite(details.resolution),
        "uncovered": details.uncovered,
        "forward_calls": report.forward_calls,
        "backward_calls": report.backward_calls,
        "replay": details.replay,
        "layers": [
            {"name": part.name, "type": part.kind, "report": part.report and _fields(part.report)}
            | dict(part.cells)
            for part in details.parts
        ],
    }


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
