"""Checking a net: each layer at its own activations, and then the whole loss."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...net import Net
from ...net.flow import dead_ends, has_gradient
from ...net.wiring import Step
from ...state import preserved_randomness
from ...traits import traits_of
from ...wording import counted, listed, suggestion
from ..case import Case, Options
from ..explain.sentences import sentences_of
from ..flat import Array
from ..observation import Observation
from ..report.report import Part, Report, build_report
from ..run.harness import NothingToCheck
from ..run.randomness import reseed
from ..streams import Stream
from ..summary import check_layer
from .as_layer import WholeNet
from .inputs import FilledNet, filled_copy

LayerCheck = Callable[[Step, list[Array], list[str]], Report]


def check_net(net: Net, given: Mapping[str, Any], options: Options) -> Report:
    if options.tops is not None or options.in_place:
        raise ValueError("tops and in_place are for one layer; a net's text decides both")
    skip, device = options.skipped, options.device
    for name in set(skip) - set(net.layers):
        raise ValueError(f"skip names no layer of the net: {name!r}.{suggestion(name, net.layers)}")
    with preserved_randomness([]), np.errstate(all="ignore"):
        reseed([], options.seed)
        first = device if isinstance(device, str | None) else next(iter(device), None)
        rng = Stream.BOTTOMS.of(options.seed)
        filled = filled_copy(net, given, options.params, options.dtype, first, rng)
        model = next(iter(filled.net.blobs.values()))
        device = device or model.device
        each = replace(options, params=None, skip=(), dtype=model.dtype, device=device)

        def check_step(step: Step, arrays: list[Array], labels: list[str]) -> Report:
            in_place = bool(step.bottom) and step.top[0] is step.bottom[0]
            own = replace(each, tops=len(step.top), skip=labels, in_place=in_place)
            return check_layer(step.layer, Case.of(arrays, own))

        parts = _lightened(_each_layer(filled, check_step, skip))
        parts = _lightened([*parts, _whole_loss(filled, each, skipped=bool(skip))])
    remarks = [f"Drew {_few(filled.drawn)} at random."] if filled.drawn else []
    faulty = [part.name for part in parts if part.report and part.report.verdict == "fail"]
    in_place = [step.name for step in net.steps if set(step.top_names) & set(step.bottom_names)]
    if faulty == [parts[-1].name] and in_place:
        remarks.append(
            "Each layer is right alone. One that works in place may overwrite a top that the layer "
            f"before it needs in backward: look at {_few(in_place)}."
        )
    replay = options.replay("check", "net, inputs" if given else "net")
    return _combined(net, parts, f"{model.dtype}, {model.device}", replay, remarks, skip)


def check_each_layer(net: Net, check_step: LayerCheck, method: str, replay: str) -> Report:
    """On a copy of the net, with the inputs and parameters that it has."""
    if not isinstance(net, Net):
        raise TypeError(f"expected a layerkit.Net, not {type(net).__name__}")
    with preserved_randomness([]), np.errstate(all="ignore"):
        reseed([], 0)
        filled = filled_copy(net, {n: net.blobs[n] for n in net.inputs}, None, None, None, None)
        parts = _lightened(_each_layer(filled, check_step, ()))
    return _combined(net, parts, method, replay, [], ())


def _each_layer(filled: FilledNet, check_step: LayerCheck, skip: Collection[str]) -> Iterator[Part]:
    for step in filled.net.steps:
        kind = traits_of(step.layer).name
        stopped = [] if step.automatic else step.spec.propagate_down
        left_out = [
            f"bottom[{i}]"
            for i, name in enumerate(step.bottom_names)
            if name in filled.labels or (stopped and not stopped[i] and not step.propagate_down[i])
        ]
        with step.spec.named_in_errors():
            if step.name in skip:
                yield Part(step.name, kind, None, "skipped")
            elif has_gradient(step, left_out) and not step.automatic:
                arrays = [blob.data.copy() for blob in step.bottom]
                yield Part(step.name, kind, check_step(step, arrays, left_out))
            elif not step.automatic:
                yield Part(step.name, kind, None, "no gradient")
            # Checks restore parameters, and so must this: BatchNorm updates its statistics.
            values = [blob.data.copy() for blob in step.layer.blobs]
            step.layer.forward(step.bottom, step.top)
            for blob, old in zip(step.layer.blobs, values, strict=True):
                blob.data = old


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


def _whole_loss(filled: FilledNet, options: Options, skipped: bool) -> Part:
    whole, net = WholeNet(filled), filled.net
    part = Part("(whole loss)", "" if whole.has_loss else "no loss: its outputs", None, "", False)
    if skipped:
        return replace(part, why_not="skipped, since layers were")
    arrays = [filled.inputs[name].astype(float) for name in net.inputs]
    params = [net.params[owner][i].data for owner, i in whole.owners]
    try:
        report = check_layer(whole, Case.of(arrays, replace(options, params=params)))
    except NothingToCheck:
        return replace(part, why_not="no gradient")
    return replace(part, report=report)


def _combined(
    net: Net, parts: list[Part], method: str, replay: str, remarks: list[str], skip: Collection[str]
) -> Report:
    reports = {part.name: part.report for part in parts if part.report}
    if not reports:
        raise ValueError("nothing to check: no layer of the net has a gradient")
    failing = [name for name, report in reports.items() if report.verdict == "fail"]
    findings = [
        replace(
            finding,
            blob=f"{name}/{finding.blob}" if finding.blob and name in net.layers else finding.blob,
            message=f"In {name}: {finding.message}",
        )
        for name, report in reports.items()
        for finding in report.findings
        # A faulty layer spoils the whole loss too, and that is no second cause.
        if name in net.layers or (finding.severity == "error" and len(failing) == 1)
    ]
    adapted = dict.fromkeys(r for layer in net.layers.values() for r in traits_of(layer).remarks)
    first = min(reports.values(), key=lambda r: ("fail", "inconclusive", "pass").index(r.verdict))
    doubts = [f"In {name}: {d}" for name, report in reports.items() for d in report._details.doubts]
    ends = ((name, cut) for name, cut in dead_ends(net).items() if name not in skip)
    doubts += sentences_of(Observation("dead-end", *cut, layer=name) for name, cut in ends)
    details = replace(
        first._details,
        layer=f"Net {net.name}".strip(),
        method=method,
        replay=replay,
        remarks=[*adapted, *remarks],
        parts=parts,
        doubts=doubts,
        resolution=max((r._details.resolution or 0 for r in reports.values()), default=0) or None,
    )
    count = sum(report.mismatch_count for report in reports.values())
    calls = [(report.forward_calls, report.backward_calls) for report in reports.values()]
    return build_report(details, findings, calls, first.mismatches, count)


def _few(names: list[str]) -> str:
    return listed(names if len(names) < 6 else [*names[:4], counted(len(names) - 4, "other")])
