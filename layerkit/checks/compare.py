"""`compare`: is this layer the same as that one?"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..layer import Layer, require_layer
from ..recorder import Crash, recording
from ..state import borrowed
from ..traits import traits_of
from ..wording import listed
from .case import Case, Options
from .explain.causes import comparison_findings
from .explain.sentences import finding_of, recorded_findings, sentences_of
from .flat import FlatLayout, Slot
from .judge.against_reference import Compared, Comparison, Side
from .report.evidence import Block, Evidence
from .report.report import MISMATCHES_KEPT, Details, Mismatch, Report, badness, build_report
from .run.harness import Harness
from .run.subject import Subject


def compare(
    layer: Layer,
    reference: Layer,
    bottom: Any,
    *,
    params: Sequence[Any] | None = None,
    tops: int | None = None,
    skip: Collection[str] = (),
    dtype: DTypeLike | None = None,
    device: str | Sequence[str] | None = None,
    rtol: float | None = None,
    seed: int = 1701,
    raise_exception: bool = True,
) -> Report:
    """Give two layers the same inputs, parameters and random top diffs, and compare the results.

    The arguments are those of `check`. A function adapter gets the other layer's parameters as
    trailing arguments. A reference with no GPU code runs on the CPU. Tops of one element count as
    the same shape. In a mismatch, `estimated` is the reference's value.
    """
    __tracebackhide__ = True
    require_layer(layer)
    require_layer(reference)
    case = Case.of(bottom, Options(params, tops, skip, dtype, device, rtol=rtol, seed=seed))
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
    compared = [each for comparison in comparisons for each in comparison.compared.values()]
    differing = (c for c in comparisons if any(each.wrong.any() for each in c.compared.values()))
    details = replace(
        details,
        remarks=[*ours.remarks, *theirs.remarks],
        doubts=sentences_of(doubt for comparison in comparisons for doubt in comparison.doubts),
        entries=sum(each.blob.count for each in compared),
        evidence=_end_to_end(next(differing, comparisons[-1])) if comparisons else None,
    )
    worst = sorted((m for each in compared for m in _mismatches(each)), key=badness, reverse=True)
    count = sum(int(each.wrong.sum()) for each in compared)
    report = build_report(details, findings, calls, worst[:MISMATCHES_KEPT], count)
    return report._conclude(raise_exception)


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


def _follow(
    leader: Subject, first: Harness, layer: Layer, device: str
) -> tuple[Subject, Harness, dict[str, str]]:
    """Set `layer` up with the leader's values. Also gives the leader's name for each blob."""
    case, params, name = leader.case, first.values_of("param"), traits_of(layer).blob_name
    own = {slot.name: name(*slot[1:]) for slots in first.slots.values() for slot in slots}
    if _takes_parameters(layer):
        own |= {s.name: name("bottom", len(case.arrays) + s.number) for s in first.slots["param"]}
        case, params = replace(case, arrays=[*case.arrays, *params]), []
    skip = [own[skipped] for skipped in leader.skipped]
    options = replace(case.options, params=params, tops=len(first.top), skip=skip)
    subject = Subject(layer, replace(case, options=options))
    return subject, subject.harness(case.dtype, device), {v: k for k, v in own.items()}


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


def _end_to_end(comparison: Comparison) -> Evidence:
    """There is no Jacobian, so the tops and the gradients make one row."""
    compared = comparison.compared.values()
    blobs = FlatLayout(
        (Slot(c.blob.name + ".diff" * (c.blob.role != "top"), c.blob.role, 0), -1, c.ours.shape)
        for c in compared
    )
    evidence = Evidence(FlatLayout([(Slot("", "top", 0), -1, ())]), blobs)
    for blob, c in zip(blobs, compared, strict=True):
        columns = np.arange(blob.span.start, blob.span.stop)
        evidence.add(Block(np.zeros(1, int), columns, c.ours[None], c.theirs[None], c.wrong[None]))
    return evidence
