"""Comparing a layer with a reference, on each device, and the report of any comparison."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..layer import Layer
from ..running.state import borrowed
from ..support.attempt import attempt
from ..support.recorder import Crash, recording
from ..support.wording import listed
from ..traits import traits_of
from .allow import allowing, doubts_if_cut_short
from .case import Case, expects_kernels
from .contract.no_backward import declined_backward
from .explain.causes import explain_differences
from .flat import Array, FlatLayout, Slot
from .judge.against_reference import Compared, Comparer, Comparison, Side
from .observation import Notes, Observation, recorded
from .report.details import Details, Mismatch, Tested, badness
from .report.evidence import Block, Evidence
from .report.report import MISMATCHES_KEPT, Report, build_report
from .run.pairing import Running, follow, takes_parameters_as_arguments
from .run.random_tops import draw_differently
from .run.subject import Subject


class _OnDevice(NamedTuple):
    comparison: Comparison
    blobs: Tested
    skipped: dict[str, str]
    values: dict[str, Array]  # of the bottoms and parameters


def compare_layers(layer: Layer, reference: Layer, case: Case) -> Report:
    """Compare two layers on a case, and give them back as they were."""
    results: list[_OnDevice] = []
    observations, calls, is_cut_short = [], [], False
    for device in case.devices:
        seen = []
        with borrowed(layer), borrowed(reference), recording() as recorder, suppress(Crash):
            results.append(_compare_on(device, layer, reference, case))
            compared, notes, agree_at_one = results[-1].comparison
            seen = [*explain_differences(compared, agree_at_one, results[-1].values), *notes.seen]
        seen += recorded(recorder, expects_kernels(device, case))
        is_cut_short |= recorder.has_crashed
        if len(case.devices) > 1:
            seen = [each.preceded_by(Observation("on-device", device=device)) for each in seen]
        observations += allowing(case.options.allow, seen)
        calls += [each.counts for each in recorder.calls]

    doubts = [doubt for result in results for doubt in result.comparison.notes.doubts]
    if is_cut_short:
        doubts += doubts_if_cut_short(observations)
    ours, theirs = traits_of(layer), traits_of(reference)
    details = Details(
        layer=f"{ours.name} against {theirs.name}",
        method=f"compare, {case.dtype}, {listed(case.devices)}",
        replay=case.options.replay("compare", "layer, reference, bottom"),
        observations=observations,
        doubts=doubts,
        remarks=[*ours.remarks, *theirs.remarks],
    )
    if results:
        details = replace(details, tested=results[-1].blobs, skipped=results[-1].skipped)
    return comparison_report(details, calls, [result.comparison.compared for result in results])


def comparison_report(
    details: Details, calls: Iterable[tuple[int, int]], by_device: Sequence[Sequence[Compared]]
) -> Report:
    """Add the counts, the worst elements, and the evidence of the first device that differs."""
    compared = [each for blobs in by_device for each in blobs]
    differing = (blobs for blobs in by_device if any(each.wrong.any() for each in blobs))
    tested = replace(
        details.tested,
        entries=sum(each.blob.count for each in compared),
        evidence=_end_to_end(next(differing, by_device[-1])) if compared else None,
        is_comparison=True,
    )
    worst = sorted((m for each in compared for m in _mismatches(each)), key=badness, reverse=True)
    count = sum(int(each.wrong.sum()) for each in compared)
    return build_report(replace(details, tested=tested), calls, worst[:MISMATCHES_KEPT], count)


def _compare_on(device: str, layer: Layer, reference: Layer, case: Case) -> _OnDevice:
    reference_device = device if traits_of(reference).has_code_for(device) else "cpu"
    # The one with parameters of its own leads. A side reads its tops before the other runs.
    if takes_parameters_as_arguments(layer) and not takes_parameters_as_arguments(reference):
        leader = _lead(reference, case, reference_device)
        theirs = _side(leader)
        follower = follow(leader, layer, device)
        ours = _side(follower)
    else:
        leader = _lead(layer, case, device)
        ours = _side(leader)
        follower = follow(leader, reference, reference_device)
        theirs = _side(follower)

    names, first = follower.report_names, leader.harness
    skipped = {names.get(name, name): why for name, why in follower.subject.skipped.items()}
    skipped |= leader.subject.skipped
    all_tops = FlatLayout((s, s.number, first.top_shapes[s.number]) for s in first.slots["top"])
    tops = [top for top in all_tops if leader.subject.skipped.get(top.name) != "skip"]
    if not any(top.count for top in tops):
        raise traits_of(layer).refusal("nothing to compare: it has no top left")

    inputs = [blob for blob in first.inputs if blob.name not in skipped]
    outputs = [top for top in tops if top.name not in skipped]
    doubts = _without_backward(leader, follower) if inputs and outputs else []
    comparison = Comparer(ours, theirs, case.options.rtol).run(
        tops, [] if doubts else inputs, outputs
    )
    comparison = comparison._replace(notes=comparison.notes + Notes(doubts=doubts))
    differing = [c.blob for c in comparison.compared if c.blob.role == "top" and c.wrong.any()]
    numbers = [top.number for top in differing]
    if differing and attempt(draw_differently, leader, follower, numbers) is True:
        doubt = Observation("draws-differ", *(top.name for top in differing))
        comparison = Comparison([], Notes(doubts=[doubt]))
    return _OnDevice(comparison, Tested(first.inputs, all_tops), skipped, first.values)


def _without_backward(*sides: Running) -> list[Observation]:
    """Give a doubt for each side whose backward is absent or empty."""
    doubts = []
    for subject, harness, _ in sides:
        if subject.traits.backward_is_empty:
            subject.start_afresh()
            if doubt := declined_backward(harness):
                name = subject.traits.name
                doubts.append(Observation("no-backward-to-compare", layer=name, doubt=doubt))
    return doubts


def _lead(layer: Layer, case: Case, device: str) -> Running:
    subject = Subject(layer, case)
    return Running(subject, subject.first_harness(device), {})


def _side(running: Running) -> Side:
    subject, harness, names = running
    slots = harness.slots["top"]
    tops = {names.get(s.name, s.name): harness.blob(s).data.astype(float) for s in slots}
    inputs = {names.get(blob.name, blob.name): blob for blob in harness.inputs}
    outputs = {names.get(blob.name, blob.name): blob for blob in harness.outputs}
    return Side(subject.traits.name, harness, tops, inputs, outputs, subject.start_afresh)


def _mismatches(each: Compared) -> list[Mismatch]:
    """Give one blob's worst elements. A top has no blob_id, and a gradient no top_id."""
    with np.errstate(invalid="ignore"):  # both may be infinite
        gaps = np.abs(each.ours - each.theirs)
    errors = np.nan_to_num(np.where(each.wrong, gaps, -1), nan=np.inf)
    mismatches = []
    for k in np.argsort(-errors)[: min(MISMATCHES_KEPT, each.wrong.sum())].tolist():
        place = (each.blob.id, k, -1, -1) if each.blob.role == "top" else (-1, -1, each.blob.id, k)
        values = float(each.ours[k]), float(each.theirs[k])
        mismatches.append(Mismatch._make((*place, *values, np.nan, np.nan)))
    return mismatches


def _end_to_end(compared: Sequence[Compared]) -> Evidence:
    """Lay the tops and the gradients out as one row, since there is no Jacobian to draw."""

    def slot(each: Compared) -> Slot:
        name, role = each.blob.name, each.blob.role
        return Slot(name if role == "top" else f"{name}.diff", role, 0)

    blobs = FlatLayout((slot(each), -1, each.ours.shape) for each in compared)
    evidence = Evidence(FlatLayout([(Slot("", "top", 0), -1, ())]), blobs)
    for blob, c in zip(blobs, compared, strict=True):
        columns = np.arange(blob.span.start, blob.span.stop)
        evidence.add(Block(np.zeros(1, int), columns, c.ours[None], c.theirs[None], c.wrong[None]))
    return evidence
