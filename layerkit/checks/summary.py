"""From an examination to its report."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .devices import DeviceResult, all_findings
from .evidence import Block, Evidence, position, sweep_steps
from .examination import Examination
from .ports import Ports, listed
from .report import Details, Finding, Mismatch, Report, Verdict
from .subject import Subject
from .text import badness

_MISMATCHES_KEPT = 50


def summarise(subject: Subject, results: list[DeviceResult], replay: str) -> Report:
    findings = all_findings(results)
    examinations = [result.examination for result in results if result.examination]
    doubts = list(dict.fromkeys(d for each in examinations for d in each.outcome.doubts))
    remarks = list(dict.fromkeys(remark for each in examinations for remark in each.remarks))
    if subject.drawn_parameters:
        remarks.insert(0, f"Drew {listed(subject.drawn_parameters)} at random.")
    resolutions = (value for each in examinations for value in each.outcome.resolution.values())
    details = Details(
        layer=subject.layer._name,
        method=f"{subject.inputs.dtype}, {listed(result.device for result in results)}",
        replay=replay,
        inputs=Ports(()),
        outputs=Ports(()),
        entries=0,
        skipped=subject.skipped,
        remarks=[*subject.layer._remarks, *remarks],
        doubts=doubts,
        resolution=max(resolutions, default=None),
    )
    report = Report(verdict_of(findings, doubts), findings, [], 0, 0, 0, details)
    if examinations:
        _add_evidence(report, max(examinations, key=_mismatch_count))
    report.forward_calls, report.backward_calls = subject.calls.forward, subject.calls.backward
    return report


def verdict_of(findings: list[Finding], doubts: Sequence[str]) -> Verdict:
    failed = any(finding.severity == "error" for finding in findings)
    return "fail" if failed else "inconclusive" if doubts else "pass"


def _mismatch_count(examination: Examination) -> int:
    return sum(int(np.count_nonzero(entries.wrong)) for entries in examination.outcome.entries)


def _add_evidence(report: Report, examination: Examination) -> None:
    details, harness, exhaustive = (
        report._details,
        examination.harness,
        examination.settings.exhaustive,
    )
    details.method = f"{'exhaustive' if exhaustive else 'projected'}, {details.method}"
    details.inputs, details.outputs = harness.inputs, harness.outputs
    details.entries = harness.inputs.size * harness.outputs.size * exhaustive
    report.mismatches, report.mismatch_count = (
        _worst_mismatches(examination),
        _mismatch_count(examination),
    )
    details.evidence = _for_the_picture(examination, report.mismatches)


def _for_the_picture(examination: Examination, mismatches: list[Mismatch]) -> Evidence | None:
    harness, settings = examination.harness, examination.settings
    if not examination.jacobian:
        return None
    weight = settings.loss_weight
    evidence = Evidence(harness.outputs, harness.inputs, weight, projected=not settings.exhaustive)
    for each in examination.outcome.entries:
        evidence.add(Block(each.rows, each.columns, each.given, each.slopes, each.wrong))
    if mismatches:
        worst = max(mismatches, key=badness)
        row = position(harness.outputs, worst.top_id, worst.top_data_id)
        column = position(harness.inputs, worst.blob_id, worst.feat_id)
        evidence.sweep = sweep_steps(
            examination.jacobian.numeric, column, lambda tops: weight * tops[:, row], worst.computed
        )
    return evidence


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
