"""Checking one layer: its examination on each device, summed up in a report."""

from dataclasses import replace

import numpy as np

from ..layer import Layer
from ..running.state import borrowed
from ..support.recorder import recording
from ..support.wording import add_context, listed
from .allow import doubts_if_cut_short
from .case import Case
from .contract.history import BLANK_TOPS
from .contract.no_backward import NO_BACKWARD
from .devices import all_findings, examine_on_each_device
from .examination import Examination
from .judge.faults import WrongEntries
from .measure.differences import Differences
from .observation import Observation
from .report.details import Bound, Details, Mismatch, Tested, badness
from .report.evidence import Block, Evidence
from .report.report import MISMATCHES_KEPT, Report, amended, build_report, details_of
from .run.in_place_only import advice_on_in_place, as_checked
from .run.subject import Subject
from .slips import with_slips
from .wording import sentences


def check_layer(layer: Layer, case: Case) -> Report:
    """Check a layer on a case, and give it back as it was. This is `check` for one layer."""
    try:
        report = _check(as_checked(layer, case), case)
    except Exception as error:
        if advice := advice_on_in_place(layer, case):
            add_context(error, advice)
        raise
    details = details_of(report)
    has_blank_top = any(seen.kind == BLANK_TOPS for seen in details.observations)
    if has_blank_top or (report.verdict != "pass" and details.tested.unwritten):
        if advice := advice_on_in_place(layer, case):
            return amended(report, remarks=[*details.remarks, advice])
    return report


def lacks_backward(report: Report) -> bool:
    """Say whether a check, or a sweep, found that the layer has no backward. It may fail too."""
    return any(doubt.kind == NO_BACKWARD for doubt in details_of(report).doubts)


def _check(layer: Layer, case: Case) -> Report:
    with borrowed(layer), recording():  # the passes for the evidence go on after a race too
        subject = Subject(layer, case)
        results = examine_on_each_device(subject)
        exams = [result.examination for result in results if result.examination]
        seen = [with_slips(each, layer) for each in all_findings(results)]
        details = _details(subject, seen, exams)
        if len(exams) < len(results) or any(exam.is_cut_short for exam in exams):
            doubts = [*details.doubts, *doubts_if_cut_short(details.observations)]
            details = replace(details, doubts=doubts)
        if not exams:
            return build_report(details, [subject.calls.counts])

        shown, weight = max(exams, key=_mismatch_count), case.options.loss_weight
        mismatches = _worst_mismatches(shown, weight)
        tested = Tested(
            inputs=shown.harness.inputs,
            outputs=shown.harness.outputs,
            entries=_entries_visited(shown),
            evidence=_evidence(shown, mismatches, weight),
            unwritten=[name for exam in exams for name in _unwritten(exam)],
            loss_weight=weight,
            weight_name=subject.traits.vocabulary.phrases.get("top diff", "loss_weight"),
        )
    details = replace(details, method=f"{_method(shown)}, {details.method}", tested=tested)
    return build_report(details, [subject.calls.counts], mismatches, _mismatch_count(shown))


def _details(subject: Subject, seen: list[Observation], exams: list[Examination]) -> Details:
    traits, case, vocabulary = subject.traits, subject.case, subject.traits.vocabulary
    remarks = [remark for exam in exams for remark in exam.notes.remarks]
    if subject.drawn_parameters:
        remarks.insert(0, Observation("drew-parameters", *subject.drawn_parameters))
    dtype, devices = traits.placement(case.dtype, case.devices)
    return Details(
        layer=traits.name,
        method=f"{dtype}, {listed(devices)}",
        replay=case.options.replay("check", "layer, bottom"),
        observations=[each.worded_in(vocabulary) for each in seen],
        doubts=[doubt.worded_in(vocabulary) for exam in exams for doubt in exam.notes.doubts],
        remarks=[*traits.remarks, *sentences(remarks, vocabulary)],
        skipped=subject.skipped,
        bound=_bound(exams, vocabulary.noun),
    )


def _bound(exams: list[Examination], noun: str) -> Bound:
    """Give the loosest bound of any blob on any device."""
    by_device = [list(exam.outcome.coverage.values()) for exam in exams]
    resolutions = [blob.resolution for blobs in by_device for blob in blobs if blob.resolution]
    uncovered = [
        sum(blob.uncovered for blob in blobs)
        + exam.harness.infinite.size * exam.harness.inputs.size
        for exam, blobs in zip(exams, by_device, strict=True)
    ]
    return Bound(max(resolutions, default=None), max(uncovered, default=0), noun)


def _method(exam: Examination) -> str:
    """Name what really ran, since a sketch may clear all blobs, some or none."""
    if exam.method is None:
        return "forward only"
    if not exam.method.visits:
        return "projected"
    visited = {entries.blob.name for entries in exam.outcome.entries}
    judged = {b.name for b in exam.harness.inputs if b.count and b.name in exam.outcome.coverage}
    if not (exam.method.sketches and judged - visited):
        return "exhaustive"
    return "sketch and exhaustive" if visited else "sketch"


def _entries_visited(exam: Examination) -> int:
    """Count the entries that were judged one by one. Those that a search met do not count."""
    if exam.method is None or not exam.method.visits:
        return 0
    return sum(each.computed.size for each in exam.outcome.entries)


def _mismatch_count(exam: Examination) -> int:
    return sum(int(np.count_nonzero(entries.wrong)) for entries in exam.outcome.entries)


def _unwritten(exam: Examination) -> list[str]:
    """Name the blobs for which backward gave nothing but zeros, rightly or not."""
    faults = (fault for fault in exam.outcome.faults if isinstance(fault, WrongEntries))
    return [*(fault.blob.name for fault in faults if not fault.gradients.any()), *exam.outcome.zero]


def _evidence(exam: Examination, mismatches: list[Mismatch], weight: float) -> Evidence | None:
    """Keep what a picture needs: the entries, and the worst one's error against the step."""
    if exam.jacobian is None:
        return None
    inputs, outputs = exam.harness.inputs, exam.harness.outputs
    evidence = Evidence(outputs, inputs, weight, projected=not _entries_visited(exam))
    evidence.spread = exam.explained.spread
    for each in exam.outcome.entries:
        evidence.add(Block(each.rows, each.columns, each.given, each.numerical, each.wrong))
    if mismatches:
        worst = max(mismatches, key=badness)
        row = outputs.position(worst.top_id, worst.top_data_id)
        column = inputs.position(worst.blob_id, worst.feat_id)
        evidence.curve = exam.jacobian.differences.step_curve(
            column, lambda tops: weight * tops[:, row], worst.computed
        )
    return evidence


def _worst_mismatches(exam: Examination, weight: float) -> list[Mismatch]:
    """Give the entries with the largest errors, for a top diff of `weight`."""
    if exam.jacobian is None:
        return []
    candidates = []
    for entries in exam.outcome.entries:
        if entries.wrong.any():
            rows, columns = np.nonzero(entries.wrong)
            given, estimated = entries.given[rows, columns], entries.estimated[rows, columns]
            errors = np.nan_to_num(np.abs(given - estimated), nan=np.inf, posinf=np.inf)
            for k in np.argsort(-errors, kind="stable")[:MISMATCHES_KEPT]:
                place = int(entries.rows[rows[k]]), int(entries.columns[columns[k]])
                candidates.append((-errors[k], *place, float(given[k]), float(estimated[k])))
    return [
        _mismatch(exam.jacobian.differences, row, column, values, weight)
        for _, row, column, *values in sorted(candidates)[:MISMATCHES_KEPT]
    ]


def _mismatch(
    differences: Differences, row: int, column: int, values: list[float], weight: float
) -> Mismatch:
    """Put an entry in Caffe's terms, which include the objective a step to either side."""
    steps = differences.precision.first_step * differences.scale[column] * np.array([1, -1])
    objectives = differences.perturb_each(np.array([column, column]), steps)[1][:, row].tolist()
    top, top_offset = differences.outputs.locate(row)
    blob, offset = differences.inputs.locate(column)
    weighted = (weight * value for value in (*values, *objectives))
    return Mismatch(top.id, top_offset, blob.id, offset, *weighted)
