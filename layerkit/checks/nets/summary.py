"""Summing up the reports of a net's layers, and of its whole loss, in one."""

from collections.abc import Collection
from dataclasses import replace

from ...net import Net
from ...net.flow import dead_ends
from ...net.hazards import lost_in_caffe, unsafe_in_caffe
from ...support.recorder import Recorder
from ..allow import allowing, doubts_if_cut_short
from ..layer_check import lacks_backward
from ..observation import Observation, has_error, recorded
from ..report.details import Bound, Details, Part
from ..report.report import Report, build_report, details_of
from .skipping import Skips

NO_BACKWARD = "no backward"  # why a layer has no report
_WORST_FIRST = "fail", "inconclusive", "pass"


def reports_of(parts: list[Part], recorder: Recorder) -> dict[str, Report]:
    """Give the parts' reports by name, or raise the reason that there is none."""
    reports = {part.name: part.report for part in parts if part.report is not None}
    if not reports and recorder.has_crashed:
        raise next(crash for crash in recorder.crashes if crash.fatal)
    if not reports:
        raise ValueError("nothing to check: every layer of the net is skipped or has no gradient")
    return reports


def without_backward(parts: list[Part]) -> list[str]:
    """Name the layers whose own check found that they have no backward."""
    return [
        part.name
        for part in parts
        if part.why_not == NO_BACKWARD or (part.report is not None and lacks_backward(part.report))
    ]


def net_report(
    details: Details,
    net: Net,
    parts: list[Part],
    skips: Skips,
    recorder: Recorder,
    allow: Collection[str] = (),
) -> Report:
    """Complete a net's `details` from its parts. `recorder` watched its first forward."""
    reports = reports_of(parts, recorder)
    of_parts = {name: details_of(report) for name, report in reports.items()}
    whole = None if parts[-1].is_layer else of_parts.get(parts[-1].name)

    absent = without_backward(parts)
    # To have no backward is a doubt only where it keeps a parameter from learning.
    doubts = [
        doubt.in_layer(name)
        for name, each in of_parts.items()
        for doubt in each.doubts
        if name not in absent or name in net.params
    ]
    for name, cut_off in dead_ends(net, absent).items():
        if name not in skips.layers:
            doubts.append(Observation("dead-end", *cut_off, layer=name))
    observations = allowing(allow, _observations(net, of_parts, whole, recorder))
    if recorder.has_crashed:
        doubts += doubts_if_cut_short(observations)
    bounds = [each.bound for each in of_parts.values()]
    resolution = max(bound.resolution or 0 for bound in bounds) or None
    shown = min(reports.values(), key=lambda report: _WORST_FIRST.index(report.verdict))
    details = replace(
        details,
        observations=observations,
        doubts=doubts,
        remarks=[*(whole.remarks if whole else ()), *details.remarks],
        skipped=skips.reasons,
        tested=details_of(shown).tested,
        bound=Bound(resolution, sum(bound.uncovered for bound in bounds)),
        parts=parts,
    )
    count = sum(report.mismatch_count for report in reports.values())
    calls = [(report.forward_calls, report.backward_calls) for report in reports.values()]
    return build_report(details, calls, shown.mismatches, count)


def _observations(
    net: Net, of_parts: dict[str, Details], whole: Details | None, recorder: Recorder
) -> list[Observation]:
    of_layers = [
        seen.in_layer(name)
        for name, details in of_parts.items()
        if name in net.layers
        for seen in details.observations
    ]
    others: list[Observation] = []
    if whole:
        others = list(whole.observations)
    elif recorder.errors:
        others = list(recorded(recorder))
    if has_error(of_layers):  # a faulty layer spoils the whole net, which is no second cause
        others = [seen for seen in others if seen.blobs]
    hazards = [
        Observation.saying(problem, f"{step.name}/top[0]").graded("warning", "unsafe-in-place")
        for step, problem in unsafe_in_caffe(net.steps)
    ]
    hazards += [
        Observation.saying(problem, f"{step.name}/bottom[0]").graded("warning", "missing-gradient")
        for step, problem in lost_in_caffe(net.steps)
    ]
    return [*of_layers, *others, *hazards]
