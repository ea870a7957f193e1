"""Checking a net: each layer at its own activations, and then how they are joined."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...net import Net
from ...net.flow import dead_ends, has_gradient
from ...net.hazards import unsafe_in_caffe
from ...net.wiring import Step
from ...support.attempt import attempt
from ...support.progress import progress
from ...support.recorder import Crash, Recorder, recording
from ...support.streams import Stream
from ...support.wording import listed
from ...traits import traits_of
from ..case import Case, Options
from ..explain.sentences import recorded_findings, sentences_of
from ..flat import Array
from ..layer_check import check_layer
from ..observation import Observation
from ..report.report import Finding, Part, Report, build_report
from .filling import Filled, filled
from .lending import lent
from .rig import Rig, Trace
from .skipping import Skips
from .whole_loss import whole_loss

LayerCheck = Callable[[Step, list[Array], list[str]], Report]

# Of inputs, at which a layer that is flat only in part would show.
_OTHER_SIZES = 1e-3, -1, 1, 1e3


def check_net(net: Net, given: Mapping[str, Any], options: Options) -> Report:
    if options.tops is not None or options.in_place:
        raise ValueError("tops and in_place are for one layer; a net's text decides both")
    skips = Skips(net, options.skipped)
    with lent(net), progress() as status:
        full = filled(net, given, options, draws_parameters=True)
        each = replace(options, params=None, dtype=full.rig.dtype, device=full.devices)

        def check_step(step: Step, arrays: list[Array], left_out: list[str]) -> Report:
            in_place = bool(step.bottom) and step.top[0] is step.bottom[0]
            own = replace(each, tops=len(step.top), skip=left_out, in_place=in_place)
            return check_layer(step.layer, Case.of(arrays, own))

        trace, recorder = _activations(full)
        parts = _lightened(_each_layer(full, trace, check_step, skips))
        reports = _reports(parts, recorder)
        if not recorder.has_crashed:
            status.doing = "Checking the whole loss"
            parts.append(whole_loss(full, trace, skips, reports, options))
    method = f"{full.rig.dtype}, {listed(full.devices)}"
    replay = options.replay("check", "net, inputs" if given else "net")
    return _combined(net, parts, method, replay, remarks_on(net, full.drawn), skips, recorder)


def check_each_layer(net: Net, check_step: LayerCheck, method: str, replay: str) -> Report:
    """With the inputs and parameters that the net has."""
    if not isinstance(net, Net):
        raise TypeError(f"expected a layerkit.Net, not {type(net).__name__}")
    skips = Skips(net, ())
    with lent(net), progress():
        inputs = {name: net.blobs[name] for name in net.inputs}
        full = filled(net, inputs, Options(), draws_parameters=False)
        trace, recorder = _activations(full)
        parts = _lightened(_each_layer(full, trace, check_step, skips))
    return _combined(net, parts, method, replay, remarks_on(net, []), skips, recorder)


def remarks_on(net: Net, drawn: list[str]) -> list[str]:
    """What any report on a net should say of how it came to be."""
    adapted = (remark for layer in net.layers.values() for remark in traits_of(layer).remarks)
    seen = [Observation("lacks-weights", names=net.lacks_weights)] * bool(net.lacks_weights)
    seen += [Observation("drew-in-net", names=drawn)] * bool(drawn)
    return [*dict.fromkeys(adapted), *sentences_of(seen)]


def _activations(full: Filled) -> tuple[Trace, Recorder]:
    """After a crash, the trace has only the layers before it."""
    trace = Trace()
    with recording() as recorder, suppress(Crash):
        full.rig.run(trace.note_tops)
    return trace, recorder


def _each_layer(full: Filled, trace: Trace, check_step: LayerCheck, skips: Skips) -> Iterator[Part]:
    steps = [step for step in full.rig.steps if not step.automatic]
    for number, step in enumerate(steps, 1):
        part = Part(step.name, traits_of(step.layer).name, None)
        stopped = (i for i, flag in enumerate(step.asked) if not (flag or step.propagate_down[i]))
        left_out = [*full.label_bottoms(step), *(f"bottom[{i}]" for i in stopped)]
        if not has_gradient(step, left_out):
            yield replace(part, why_not="no gradient")
        elif not has_gradient(step, left_out := left_out + skips.blobs_of(step)):
            yield replace(part, why_not="skipped")
        elif not trace.tops.keys() >= set(step.sources):
            yield replace(part, why_not="not reached")
        else:
            with step.spec.named_in_errors(), progress() as status:
                status.doing = f"Checking {step.name}, layer {number} of {len(steps)}"
                report = check_step(step, [trace.tops[top] for top in step.sources], left_out)
            if report.verdict == "inconclusive" and _reads_only_shapes(full.rig, step, trace):
                yield replace(part, why_not="constant")
            else:
                yield replace(part, report=report)


def _reads_only_shapes(rig: Rig, step: Step, trace: Trace) -> bool:
    """Such a layer, as SSD's PriorBox is, has no inputs at which a check would see more."""
    rng, own = Stream.NEARBY_INPUTS.of(rig.seed), [trace.tops.get(top, np.nan) for top in step.tops]
    drawn = [rng.standard_normal(trace.tops[top].shape) for top in step.sources]
    runs = (attempt(rig.run_alone, step, [size * x for x in drawn]) for size in _OTHER_SIZES)
    return not step.layer.blobs and all(
        isinstance(tops, dict) and all(map(np.array_equal, tops.values(), own)) for tops in runs
    )


def _lightened(parts: Iterable[Part]) -> list[Part]:
    """Only the first part with each verdict can be pictured, so the others' Jacobians go."""
    kept, verdicts = [], set()
    for part in parts:
        if part.report:
            if part.report.verdict in verdicts:
                part.report._amend(evidence=None)
            verdicts.add(part.report.verdict)
        kept.append(part)
    return kept


def _reports(parts: list[Part], recorder: Recorder) -> dict[str, Report]:
    reports = {part.name: part.report for part in parts if part.report}
    if not reports and recorder.has_crashed:
        raise next(crash for crash in recorder.crashes if crash.fatal)
    if not reports:
        raise ValueError("nothing to check: every layer of the net is skipped or has no gradient")
    return reports


def _combined(
    net: Net,
    parts: list[Part],
    method: str,
    replay: str,
    remarks: list[str],
    skips: Skips,
    recorder: Recorder,
) -> Report:
    reports = _reports(parts, recorder)
    findings = [
        replace(
            finding,
            blob=finding.blob and f"{name}/{finding.blob}",
            message=f"In {name}: {finding.message}",
        )
        for name, report in reports.items()
        for finding in report.findings
        if name in net.layers
    ]
    # A faulty layer spoils the whole net too, and what has no blob of its own is no second cause.
    explained = any(finding.severity == "error" for finding in findings)
    whole = None if parts[-1].is_layer else parts[-1].report
    crashes = recorded_findings(recorder) if recorder.has_crashed else ()
    others = whole.findings if whole else crashes
    findings += [finding for finding in others if finding.blob or not explained]
    findings += [
        Finding("unsafe-in-place", "warning", f"{step.name}/top[0]", problem)
        for step, problem in unsafe_in_caffe(net.steps)
    ]
    first = min(reports.values(), key=lambda r: ("fail", "inconclusive", "pass").index(r.verdict))
    doubts = [f"In {name}: {d}" for name, report in reports.items() for d in report._details.doubts]
    ends = ((name, cut) for name, cut in dead_ends(net).items() if name not in skips.layers)
    doubts += sentences_of(Observation("dead-end", *cut, layer=name) for name, cut in ends)
    details = replace(
        first._details,
        layer=f"Net {net.name}".strip(),
        method=method,
        replay=replay,
        skipped=skips.reasons,
        remarks=[*(whole._details.remarks if whole else ()), *remarks],
        parts=parts,
        doubts=doubts,
        resolution=max((r._details.resolution or 0 for r in reports.values()), default=0) or None,
        uncovered=sum(report._details.uncovered for report in reports.values()),
    )
    count = sum(report.mismatch_count for report in reports.values())
    calls = [(report.forward_calls, report.backward_calls) for report in reports.values()]
    return build_report(details, findings, calls, first.mismatches, count)
