"""Is this layer the same as that one?"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..blob import Blob
from ..layer import Layer
from ..running.state import borrowed
from ..support.attempt import Refusal, attempt
from ..support.recorder import Crash, recording
from ..support.wording import counted, listed
from ..traits import traits_of
from .case import Case
from .explain.causes import comparison_findings
from .explain.sentences import finding_of, recorded_findings, sentences_of
from .flat import Array, FlatLayout, Slot
from .judge.against_reference import Compared, Comparison, Side
from .report.evidence import Block, Evidence
from .report.report import (
    MISMATCHES_KEPT,
    Details,
    Finding,
    Mismatch,
    Report,
    badness,
    build_report,
)
from .run.harness import Harness
from .run.subject import Subject

Follower = tuple[Subject, Harness, dict[str, str]]  # with the report's name for each of its blobs


def compare_layers(layer: Layer, reference: Layer, case: Case) -> Report:
    ours, theirs = traits_of(layer), traits_of(reference)
    details = Details(
        layer=f"{ours.name} against {theirs.name}",
        method=f"compare, {case.dtype}, {listed(case.devices)}",
        replay=case.options.replay("compare", "layer, reference, bottom"),
        is_comparison=True,
    )
    findings, calls, comparisons = [], [], []
    for name in case.devices:
        found = []
        with borrowed(layer), borrowed(reference), recording() as recorder, suppress(Crash):
            comparison, blobs = _compare_on(name, layer, reference, case)
            details = replace(details, **blobs)
            comparisons.append(comparison)
            found = [*comparison_findings(comparison), *map(finding_of, comparison.seen)]
        prefix = f"On {name}: " * (len(case.devices) > 1)
        found += recorded_findings(recorder)
        findings += [replace(finding, message=prefix + finding.message) for finding in found]
        calls += [each.counts for each in recorder.calls]
    details = replace(
        details,
        remarks=[*ours.remarks, *theirs.remarks],
        doubts=sentences_of(doubt for comparison in comparisons for doubt in comparison.doubts),
    )
    return comparison_report(
        details, findings, calls, [[*c.compared.values()] for c in comparisons]
    )


def comparison_report(
    details: Details,
    findings: Iterable[Finding],
    calls: Iterable[tuple[int, int]],
    by_device: Sequence[Sequence[Compared]],
) -> Report:
    compared = [each for blobs in by_device for each in blobs]
    differing = (blobs for blobs in by_device if any(each.wrong.any() for each in blobs))
    details = replace(
        details,
        entries=sum(each.blob.count for each in compared),
        evidence=_end_to_end(next(differing, by_device[-1])) if by_device else None,
    )
    worst = sorted((m for each in compared for m in _mismatches(each)), key=badness, reverse=True)
    count = sum(int(each.wrong.sum()) for each in compared)
    return build_report(details, findings, calls, worst[:MISMATCHES_KEPT], count)


def _compare_on(
    device: str, layer: Layer, reference: Layer, case: Case
) -> tuple[Comparison, dict[str, Any]]:
    """Also gives what the report's details say of the blobs."""
    pair = [(layer, device), (reference, device)]
    if not traits_of(reference).has_code_for(device):
        pair[1] = reference, "cpu"
    # The one with parameters of its own goes first, names the blobs, and passes their values on.
    order = -1 if _takes_parameters(layer) and not _takes_parameters(reference) else 1
    (leader, here), (follower, there) = pair[::order]
    subject = Subject(leader, case)
    first = subject.harness(case.dtype, here)
    sides = [_side(subject, first, {})]
    other, second, names = _follow(subject, first, follower, there)
    sides.append(_side(other, second, names))

    skipped = {names.get(name, name): why for name, why in other.skipped.items()} | subject.skipped
    all_tops = FlatLayout((s, s.number, first.top_shapes[s.number]) for s in first.slots["top"])
    tops = [top for top in all_tops if subject.skipped.get(top.name) != "skip"]
    if not any(top.count for top in tops):
        raise traits_of(layer).refusal("nothing to compare: it has no top left")
    ours, theirs = sides[::order]
    comparison = Comparison(ours, theirs, case.options.rtol)
    inputs, outputs = (
        [b for b in blobs if b.name not in skipped] for blobs in (first.inputs, tops)
    )
    comparison.run(tops, inputs, outputs)
    return comparison, {"inputs": first.inputs, "outputs": all_tops, "skipped": skipped}


def _takes_parameters(layer: Layer) -> bool:
    return traits_of(layer).is_function and not layer.blobs


def _follow(leader: Subject, first: Harness, layer: Layer, device: str) -> Follower:
    """Set `layer` up with the leader's values, less the statistics that only one of them has."""
    case, name, slots = leader.case, traits_of(layer).blob_name, first.slots["param"]
    shared = {s.name: name(*s[1:]) for role in ("bottom", "top") for s in first.slots[role]}
    learnt = [s for s in slots if f"param[{s.number}]" not in leader.traits.no_gradient]

    def set_up(own: dict[str, str], arrays: Sequence[Array], params: list[Array]) -> Follower:
        skip = [own[skipped] for skipped in leader.skipped if skipped in own]
        options = replace(case.options, params=params, tops=len(first.top), skip=skip)
        subject = Subject(layer, replace(case, arrays=arrays, options=options))
        harness = subject.harness(case.dtype, device)
        names = {s.name: f"{subject.traits.name}'s {s.name}" for s in harness.slots["param"]}
        return subject, harness, names | {v: k for k, v in own.items()}

    def as_arguments(given: list[Slot]) -> Follower:
        own = {s.name: name("bottom", i) for i, s in enumerate(given, len(case.arrays))}
        return set_up(shared | own, [*case.arrays, *(first.values[s.name] for s in given)], [])

    if _takes_parameters(layer):  # only a call shows whether it takes the statistics too
        whole = attempt(as_arguments, slots)
        if isinstance(whole, Refusal) and learnt != slots:
            less = attempt(as_arguments, learnt)
            whole = whole if isinstance(less, Refusal) else less
        if isinstance(whole, Refusal):
            raise whole.error
        return whole
    params, numbers = _own_parameters(layer, first, device)
    if len(params) == len(slots):
        learnt, numbers = slots, list(range(len(params)))
    if len(learnt) != len(numbers):
        raise traits_of(layer).refusal(
            f"it has {counted(len(numbers), 'parameter')} to learn, "
            f"but {leader.traits.name} has {len(learnt)}"
        )
    for slot, i in zip(learnt, numbers, strict=True):
        values, shared[slot.name] = first.values[slot.name], name("param", i)
        is_alike = values.squeeze().shape == params[i].squeeze().shape
        params[i] = values.reshape(params[i].shape) if is_alike else values
    return set_up(shared, case.arrays, params)


def _own_parameters(layer: Layer, first: Harness, device: str) -> tuple[list[Array], list[int]]:
    """Give the values that setup leaves, and the numbers of those that are no statistics."""
    with borrowed(layer):
        if not layer.blobs:
            bottom = [Blob.from_array(x, first.dtype, device) for x in first.values_of("bottom")]
            layer.setup(bottom, [Blob(dtype=first.dtype, device=device) for _ in first.top])
        statistics = traits_of(layer).no_gradient
        learnt = [i for i in range(len(layer.blobs)) if f"param[{i}]" not in statistics]
        return [blob.data.copy() for blob in layer.blobs], learnt


def _side(subject: Subject, harness: Harness, names: dict[str, str]) -> Side:
    slots = harness.slots["top"]
    tops = {names.get(s.name, s.name): harness.blob(s).data.astype(float) for s in slots}
    inputs, outputs = (
        {names.get(blob.name, blob.name): blob for blob in layout}
        for layout in (harness.inputs, harness.outputs)
    )
    return Side(subject.traits.name, harness, tops, inputs, outputs, subject.suspend)


def _mismatches(each: Compared) -> list[Mismatch]:
    errors = np.nan_to_num(np.where(each.wrong, np.abs(each.ours - each.theirs), -1), nan=np.inf)
    mismatches = []
    for k in np.argsort(-errors)[: min(MISMATCHES_KEPT, each.wrong.sum())].tolist():
        place = (each.blob.id, k, -1, -1) if each.blob.role == "top" else (-1, -1, each.blob.id, k)
        values = float(each.ours[k]), float(each.theirs[k])
        mismatches.append(Mismatch._make((*place, *values, np.nan, np.nan)))
    return mismatches


def _end_to_end(compared: Sequence[Compared]) -> Evidence:
    """There is no Jacobian, so the tops and the gradients make one row."""
    blobs = FlatLayout(
        (Slot(c.blob.name + ".diff" * (c.blob.role != "top"), c.blob.role, 0), -1, c.ours.shape)
        for c in compared
    )
    evidence = Evidence(FlatLayout([(Slot("", "top", 0), -1, ())]), blobs)
    for blob, c in zip(blobs, compared, strict=True):
        columns = np.arange(blob.span.start, blob.span.stop)
        evidence.add(Block(np.zeros(1, int), columns, c.ours[None], c.theirs[None], c.wrong[None]))
    return evidence
