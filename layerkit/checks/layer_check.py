"""Checking one layer: its examination on each device, summed up in a report."""

from dataclasses import replace

import numpy as np

from ..layer import Layer
from ..running.state import borrowed
from ..support.wording import listed
from .case import Case
from .devices import all_findings, examine_on_each_device
from .examination import Examination
from .explain.sentences import sentences_of
from .judge.faults import WrongEntries
from .observation import Observation
from .report.evidence import Block, Evidence
from .report.report import MISMATCHES_KEPT, Details, Mismatch, Report, badness, build_report
from .run.subject import Subject


def check_layer(layer: Layer, case: Case) -> Report:
    with borrowed(layer):
        subject = Subject(layer, case)
        results = examine_on_each_device(subject)
        exams = [result.examination for result in results if result.examination]
        details = _details(subject, exams)
        mismatches, count = [], 0
        if exams:
            worst = max(exams, key=_mismatch_count)
            mismatches, count = _worst_mismatches(worst), _mismatch_count(worst)
            details = _with_evidence(details, worst, mismatches)
    return build_report(details, all_findings(results), [subject.calls.counts], mismatches, count)


def _details(subject: Subject, exams: list[Examination]) -> Details:
    remarks = [remark for exam in exams for remark in exam.remarks]
    if subject.drawn_parameters:
        remarks.insert(0, Observation("drew-parameters", *subject.drawn_parameters))
    coverage = [list(exam.outcome.coverage.values()) for exam in exams]
    faults = (f for exam in exams for f in exam.outcome.faults if isinstance(f, WrongEntries))
    unwritten = [fault.blob.name for fault in faults if not fault.gradients.any()]
    own = subject.traits.sentences
    dtype, devices = subject.traits.placement(subject.case.dtype, subject.case.devices)
    return Details(
        layer=subject.traits.name,
        method=f"{dtype}, {listed(devices)}",
        noun=own.noun,
        replay=subject.case.options.replay("check", "layer, bottom"),
        skipped=subject.skipped,
        unwritten=[*unwritten, *(name for exam in exams for name in exam.outcome.zero)],
        remarks=[*subject.traits.remarks, *sentences_of(remarks, own)],
        doubts=sentences_of((doubt for exam in exams for doubt in exam.outcome.doubts), own),
        resolution=max(
            (c.resolution for each in coverage for c in each if c.resolution), default=None
        ),
        uncovered=max((sum(seen.uncovered for seen in each) for each in coverage), default=0),
    )


def _mismatch_count(exam: Examination) -> int:
    return sum(int(np.count_nonzero(entries.wrong)) for entries in exam.outcome.entries)


def _with_evidence(details: Details, exam: Examination, mismatches: list[Mismatch]) -> Details:
    inputs, outputs, weight = exam.harness.inputs, exam.harness.outputs, exam.options.loss_weight
    visited = sum(e.computed.size for e in exam.outcome.entries) * (exam.method != "projected")
    evidence = Evidence(outputs, inputs, weight, projected=not visited)
    for each in exam.outcome.entries:
        evidence.add(Block(each.rows, each.columns, each.given, each.numerical, each.wrong))
    if mismatches and exam.jacobian:
        worst = max(mismatches, key=badness)
        row = outputs.position(worst.top_id, worst.top_data_id)
        column = inputs.position(worst.blob_id, worst.feat_id)
        evidence.curve = exam.jacobian.differences.step_curve(
            column, lambda tops: weight * tops[:, row], worst.computed
        )
    return replace(
        details,
        method=f"{exam.method}, {details.method}",
        inputs=inputs,
        outputs=outputs,
        entries=visited,
        evidence=evidence if exam.jacobian else None,
    )


def _worst_mismatches(exam: Examination) -> list[Mismatch]:
    candidates = []
    for entries in exam.outcome.entries:
        if entries.wrong.any():
            rows, columns = np.nonzero(entries.wrong)
            given, estimated = entries.given[rows, columns], entries.estimated[rows, columns]
            errors = np.nan_to_num(np.abs(given - estimated), nan=np.inf, posinf=np.inf)
            for k in np.argsort(-errors, kind="stable")[:MISMATCHES_KEPT]:
                place = int(entries.rows[rows[k]]), int(entries.columns[columns[k]])
                candidates.append((-errors[k], *place, float(given[k]), float(estimated[k])))

    mismatches = []
    for _, row, column, computed, estimate in sorted(candidates)[:MISMATCHES_KEPT]:
        assert exam.jacobian
        differences = exam.jacobian.differences
        steps = differences.precision.first_step * differences.scale[column] * np.array([1, -1])
        objectives = differences.perturb_each(np.array([column, column]), steps)[1][:, row].tolist()
        top, top_offset = differences.outputs.locate(row)
        blob, offset = differences.inputs.locate(column)
        values = (exam.options.loss_weight * value for value in (computed, estimate, *objectives))
        mismatches.append(Mismatch(top.id, top_offset, blob.id, offset, *values))
    return mismatches
