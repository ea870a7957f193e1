"""Checking a net: each layer at its own activations, and then the whole loss."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..backward_plan import has_backward
from ..blob import Array
from ..blob_rules import no_gradient
from ..errors import counted, suggestion
from ..net import Net
from ..wiring import Step
from .net_inputs import FilledNet, filled_copy
from .ports import listed
from .randomness import preserved_randomness, reseed
from .report import Part, Report, Verdict
from .whole_net import WholeNet

LayerCheck = Callable[[Step, list[Array], list[str]], Report]


def check_net(
    net: Net,
    given: Mapping[str, Any],
    check_layer: Callable[..., Report],
    replay: str,
    *,
    params: Mapping[str, Any] | None,
    skip: Collection[str],
    dtype: Any,
    device: Any,
    seed: int,
) -> Report:
    """`check_layer` is `check` with the caller's other options."""
    skip = [skip] if isinstance(skip, str) else list(skip)
    for name in set(skip) - set(net.layers):
        raise ValueError(f"skip names no layer of the net: {name!r}.{suggestion(name, net.layers)}")
    with preserved_randomness([]), np.errstate(all="ignore"):
        reseed([], seed)
        first = device if isinstance(device, str | None) else next(iter(device), None)
        filled = filled_copy(net, given, params, dtype, first, np.random.default_rng(seed))
        model = next(iter(filled.net.blobs.values()))
        run = partial(check_layer, dtype=model.dtype, device=device or model.device, seed=seed)

        def check_step(step: Step, arrays: list[Array], labels: list[str]) -> Report:
            in_place = bool(step.bottom) and step.top[0] is step.bottom[0]
            return run(step.layer, arrays, tops=len(step.top), skip=labels, in_place=in_place)

        parts = _lightened(_each_layer(filled, check_step, skip))
        parts = _lightened([*parts, _whole_loss(filled, run, skipped=bool(skip))])
    remarks = [f"Drew {_few(filled.drawn)} at random."] if filled.drawn else []
    faulty = [part.name for part in parts if part.report and part.report.verdict == "fail"]
    in_place = [step.name for step in net._steps if set(step.top_names) & set(step.bottom_names)]
    if faulty == [parts[-1].name] and in_place:
        remarks.append(
            "Each layer is right alone. One that works in place may overwrite a top that the layer "
            f"before it needs in backward: look at {_few(in_place)}."
        )
    return _combined(net, parts, f"{model.dtype}, {model.device}", replay, remarks)


def check_each_layer(net: Net, check_step: LayerCheck, method: str, replay: str) -> Report:
    """On a copy of the net, with the inputs and parameters that it has."""
    if not isinstance(net, Net):
        raise TypeError(f"expected a layerkit.Net, not {type(net).__name__}")
    with preserved_randomness([]), np.errstate(all="ignore"):
        reseed([], 0)
        filled = filled_copy(net, {n: net.blobs[n] for n in net._inputs}, None, None, None, None)
        parts = _lightened(_each_layer(filled, check_step, ()))
    return _combined(net, parts, method, replay, [])


def _each_layer(filled: FilledNet, check_step: LayerCheck, skip: Collection[str]) -> Iterator[Part]:
    for step in filled.net._steps:
        kind = step.layer._name
        stopped = [] if step.automatic else step.spec.propagate_down
        left_out = [
            f"bottom[{i}]"
            for i, name in enumerate(step.bottom_names)
            if name in filled.labels or (stopped and not stopped[i] and not step.propagate_down[i])
        ]
        with step.spec.named_in_errors():
            if step.name in skip:
                yield Part(step.name, kind, None, "skipped")
            elif _has_gradient(step, left_out) and not step.automatic:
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
                part.report._details.evidence = None
            verdicts.add(part.report.verdict)
        kept.append(part)
    return kept


def _has_gradient(step: Step, left_out: list[str]) -> bool:
    absent = {*left_out, *no_gradient(step.layer)}
    roles = {"bottom": step.bottom, "param": step.layer.blobs, "top": step.top}
    present = {
        role
        for role, blobs in roles.items()
        for i, b in enumerate(blobs)
        if b.count and f"{role}[{i}]" not in absent
    }
    return has_backward(step.layer) and "top" in present and len(present) > 1


def _whole_loss(filled: FilledNet, run: Callable[..., Report], skipped: bool) -> Part:
    whole, net = WholeNet(filled), filled.net
    name, kind = "(whole loss)", "" if whole.has_loss else "no loss: its outputs"
    if skipped:
        return Part(name, kind, None, "skipped, since layers were")
    arrays = [filled.inputs[input_name].astype(float) for input_name in net._inputs]
    params = [net.params[owner][i].data for owner, i in whole.owners]
    try:
        report = run(whole, arrays, params=params)
    except ValueError as error:
        if not str(error).startswith("WholeNet: nothing to check"):
            raise
        return Part(name, kind, None, "no gradient")

    names = {f"param[{k}]": f"{owner}/param[{i}]" for k, (owner, i) in enumerate(whole.owners)}
    names |= {f"bottom[{i}]": input_name for i, input_name in enumerate(net._inputs)}

    def renamed(text: str) -> str:
        return re.sub(r"(param|bottom)\[\d+\]", lambda m: names.get(m[0], m[0]), text)

    report.findings = [
        replace(f, blob=f.blob and renamed(f.blob), message=renamed(f.message))
        for f in report.findings
    ]
    details = report._details
    details.doubts = [renamed(doubt) for doubt in details.doubts]
    details.skipped = {renamed(blob): "no gradient" for blob in details.skipped}
    details.inputs = details.inputs.renamed(names)
    if details.evidence:
        details.evidence.inputs = details.inputs
    return Part(name, kind, report)


def _combined(net: Net, parts: list[Part], method: str, replay: str, remarks: list[str]) -> Report:
    reports = {part.name: part.report for part in parts if part.report}
    if not reports:
        raise ValueError("nothing to check: no layer of the net has a gradient")
    verdicts = {report.verdict for report in reports.values()}
    order: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")
    verdict = next(verdict for verdict in order if verdict in verdicts)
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
    remarks = [*dict.fromkeys(r for layer in net.layers.values() for r in layer._remarks), *remarks]
    first = next(report for report in reports.values() if report.verdict == verdict)
    doubts = [f"In {name}: {d}" for name, report in reports.items() for d in report._details.doubts]
    doubts += _dead_ends(net, {part.name for part in parts if part.why_not == "skipped"})
    details = replace(
        first._details,
        layer=f"Net {net.name}".strip(),
        method=method,
        replay=replay,
        remarks=remarks,
        parts=parts,
        doubts=doubts,
        resolution=max((r._details.resolution or 0 for r in reports.values()), default=0) or None,
    )
    count, forwards, backwards = (
        sum(getattr(report, field) for report in reports.values())
        for field in ("mismatch_count", "forward_calls", "backward_calls")
    )
    verdict = "inconclusive" if doubts and verdict == "pass" else verdict
    return Report(verdict, findings, first.mismatches, count, forwards, backwards, details)


def _dead_ends(net: Net, skipped: Collection[str]) -> list[str]:
    """Layers with no backward that cut parameters off from a loss, without saying so."""
    feeds_a_loss: set[str] = set()
    for step in reversed(net._steps):
        if any(step.loss_weights) or feeds_a_loss.intersection(step.top_names):
            feeds_a_loss.update(step.top_names, step.bottom_names)
    learnt: set[str] = set()
    doubts = []
    for step in net._steps:
        asked = [] if step.automatic else step.spec.propagate_down
        cut = [
            f"bottom[{i}]"
            for i, name in enumerate(step.bottom_names)
            if name in learnt
            and f"bottom[{i}]" not in no_gradient(step.layer)
            and (not asked or asked[i])
        ]
        if (
            cut
            and feeds_a_loss.intersection(step.top_names)
            and not has_backward(step.layer)
            and step.name not in skipped
        ):
            doubts.append(
                f"{step.name} has no backward, so the layers below it get no gradient through it. "
                f"If that is meant, list {listed(cut)} in its no_gradient, or set propagate_down."
            )
        if cut or any(step.layer.param_propagate_down):
            learnt.update(step.top_names)
    return doubts


def _few(names: list[str]) -> str:
    return listed(names if len(names) < 6 else [*names[:4], counted(len(names) - 4, "other")])
