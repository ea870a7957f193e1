"""From an examination to its report."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .examination import Examination
from .ports import listed
from .report import Details, Mismatch, Report, Verdict

_MISMATCHES_KEPT = 50


def summarise(examination: Examination, replay: str) -> Report:
    subject, harness, outcome = examination.subject, examination.harness, examination.outcome
    failed = any(finding.severity == "error" for finding in examination.findings)
    verdict: Verdict = "fail" if failed else "inconclusive" if outcome.doubts else "pass"
    exhaustive = examination.settings.exhaustive
    remarks = examination.remarks
    if subject.drawn_parameters:
        remarks = [f"Drew {listed(subject.drawn_parameters)} at random.", *remarks]
    details = Details(
        layer=type(subject.layer).__name__,
        method=f"{'exhaustive' if exhaustive else 'projected'}, {harness.dtype}, {harness.device}",
        replay=replay,
        inputs=harness.inputs,
        outputs=harness.outputs,
        entries=harness.inputs.size * harness.outputs.size * exhaustive,
        skipped=subject.skipped,
        remarks=remarks,
        doubts=outcome.doubts,
        resolution=max(outcome.resolution.values(), default=None),
    )
    mismatches = _worst_mismatches(examination)
    count = sum(int(entries.wrong.sum()) for entries in outcome.entries)
    calls = subject.calls.forward, subject.calls.backward
    return Report(verdict, examination.findings, mismatches, count, *calls, details)


def call_text(
    function: Callable[..., Any], positional: str, params: Any, options: Mapping[str, Any]
) -> str:
    """The call as the user would write it, with the seed and the options that are not defaults."""
    defaults = (function.__kwdefaults__ or {}) | {"seed": None}
    parts = [positional, *["params=params"] * (params is not None)]
    for name, value in options.items():
        if name == "dtype" and value is not None:
            parts.append(f'dtype="{np.dtype(value)}"')
        elif value != defaults[name]:
            parts.append(f"{name}={value!r}")
    return f"lk.{function.__name__}({', '.join(parts)})"


def _worst_mismatches(examination: Examination) -> list[Mismatch]:
    candidates = []
    for entries in examination.outcome.entries:
        if entries.wrong.any():
            rows, columns = np.nonzero(entries.wrong)
            given, estimated = entries.given[rows, columns], entries.estimated[rows, columns]
            errors = np.nan_to_num(np.abs(given - estimated), nan=np.inf, posinf=np.inf)
            for k in np.argsort(-errors, kind="stable")[:_MISMATCHES_KEPT]:
                place = int(entries.rows[rows[k]]), int(entries.columns[columns[k]])
                candidates.append((-errors[k], *place, float(given[k]), float(estimated[k])))

    mismatches = []
    for _, row, column, computed, estimate in sorted(candidates)[:_MISMATCHES_KEPT]:
        assert examination.jacobian
        numeric = examination.jacobian.numeric
        steps = numeric.step * numeric.scale[column] * np.array([1, -1])
        objectives = numeric.moved(np.array([column, column]), steps)[1][:, row].tolist()
        top, top_offset = numeric.harness.outputs.locate(row)
        blob, offset = numeric.harness.inputs.locate(column)
        weight = examination.settings.loss_weight
        values = (weight * value for value in (computed, estimate, *objectives))
        mismatches.append(Mismatch._make((top.id, top_offset, blob.id, offset, *values)))
    return mismatches
