"""A report as JSON."""

from __future__ import annotations

import json
import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from ...support.version import __version__
from ..wording import sentences
from .details import Swept
from .text import nearest_entries

if TYPE_CHECKING:
    from .report import Report

VERSION = 1


def report_json(report: Report) -> str:
    return json.dumps(_fields(report), indent=2, allow_nan=False)


def _fields(report: Report) -> dict[str, Any]:
    details = report._details
    return {
        "version": VERSION,
        "layerkit": __version__,
        "verdict": report.verdict,
        "layer": details.layer,
        "method": details.method,
        "findings": [asdict(finding) for finding in report.findings],
        "undecided": sentences(details.doubts),
        "remarks": list(details.remarks),
        "mismatch_count": report.mismatch_count,
        "mismatches": [
            {name: _finite(value) for name, value in entry._asdict().items()}
            | dict(zip(("output", "input"), details.tested.names(entry), strict=True))
            for entry in report.mismatches
        ],
        "nearest": [entry._asdict() for entry in nearest_entries(report)],
        "checked": {
            blob.name: blob.shape for blob in (*details.tested.inputs, *details.tested.outputs)
        },
        "skipped": dict(details.skipped),
        "resolution": _finite(details.bound.resolution),
        "uncovered": details.bound.uncovered,
        "forward_calls": report.forward_calls,
        "backward_calls": report.backward_calls,
        "replay": details.replay,
        "layers": [
            {"name": part.name, "type": part.kind}
            | {"report": None if part.report is None else _fields(part.report)}
            | dict(part.cells)
            for part in details.parts
        ],
        **(_of_sweep(details.swept) if details.swept else {}),
    }


def _of_sweep(swept: Swept) -> dict[str, Any]:
    failures = [
        {"code": finding.code, "blob": finding.blob, "case": _plain(case)}
        | {"conditions": list(conditions), "replay": replay}
        for finding, case, conditions, replay in swept.failures
    ]
    return {
        "case": failures[0]["case"] if failures else None,
        "cases": dict(swept.counts),
        "failures": failures,
        "unreached": list(swept.unreached),
    }


def _plain(value: Any) -> Any:
    """An option may be any object. What JSON cannot hold is written as Python would."""
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_plain, value))
    if isinstance(value, (np.ndarray, np.generic)):
        return _plain(value.tolist())
    if isinstance(value, float):
        return _finite(value)
    return value if value is None or isinstance(value, (int, str)) else repr(value)


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
