"""Checking how a net's layers are joined, once each has been checked alone."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from ...net.backward_plan import losses, outputs
from ...net.flow import trusted
from ...net.wiring import Step, Top
from ...support.attempt import Refusal, attempt
from ...support.recorder import Crash, recording
from ...support.streams import Stream, signed
from ...traits import traits_of
from ..allow import allowing, doubts_if_cut_short
from ..case import Options
from ..flat import Array
from ..observation import Notes, Observation, recorded
from ..precision import precision_of
from ..report.details import Bound, Details, Part
from ..report.report import Report, build_report
from ..wording import sentences
from .chain_rule import Wiring
from .filling import Filled
from .joint_perturbation import JointPerturbation
from .rig import Rig, Trace, is_asked_for
from .skipping import Skips

NAME = "(whole loss)"


def whole_loss(
    filled: Filled, trace: Trace, skips: Skips, reports: Mapping[str, Report], options: Options
) -> Part:
    """Check the wiring on each device. What the layers' own `reports` found is not found again."""
    rig, has_loss = filled.rig, bool(losses(filled.rig.steps))
    seeds = _seeds(rig, trace)
    rig.plan(seeds, not has_loss, lambda step, blob: blob in filled.label_bottoms(step))
    part = Part(NAME, "" if has_loss else "no loss: its outputs", None, "no gradient", False)
    if not any(step.needs_backward for step in rig.steps):
        return part

    notes = Notes()
    with recording() as recorder, suppress(Crash):
        # What is skipped may be a gradient that its layer refuses, as it would a label's.
        if refusing := [s.name for s in rig.steps if skips.blobs_of(s) and _refuses(rig, s, trace)]:
            rig.plan(seeds, False, lambda s, blob: s.name in refusing and skips.covers(s, blob))
            notes += Notes(remarks=[Observation("backward-raises", layers=refusing)])
        true = trusted(rig.steps, seeds, partial(_may_be_untrue, skips))
        for device in filled.devices:
            rig = rig.on(device)
            notes += _on_one_device(rig, seeds, true, reports, options.rtol or 0)

    located = [seen for seen in notes.seen if seen.blobs]
    in_layers = {finding.code for report in reports.values() for finding in report.findings}
    crashes = [seen for seen in recorded(recorder) if seen.is_error]
    if not recorder.has_crashed:  # then those that a layer's own report has are no news
        crashes = [
            seen for seen in crashes if seen.code not in in_layers.intersection(options.allow)
        ]
    seen = allowing(options.allow, dict.fromkeys([*(located or notes.seen), *crashes]))
    details = Details(
        layer=NAME,
        method=f"chain rule, {rig.dtype}",
        replay=options.replay("check", "net"),
        observations=seen,
        doubts=doubts_if_cut_short(seen) if recorder.has_crashed else [],
        remarks=sentences(notes.remarks),
        bound=Bound(precision_of(rig.dtype).agreement),
    )
    return replace(part, report=build_report(details, [each.counts for each in recorder.calls]))


def _on_one_device(
    rig: Rig,
    seeds: Mapping[Top, Array],
    true: set[object],
    reports: Mapping[str, Report],
    rtol: float,
) -> Notes:
    """Apply the chain rule, and then take a second opinion on the gradients that are `true`."""
    joint = JointPerturbation(rig, seeds, true)
    faults, noisy = Wiring(rig, seeds).examine()
    is_rough = any(f.code == "low-precision" for r in reports.values() for f in r.findings)
    fits = None if is_rough else joint.opinion(rtol)

    failing = [name for name, report in reports.items() if report.verdict == "fail"]
    seen = [fault for layer, fault in faults.items() if layer not in failing]
    if not seen and (faults or fits is False):
        seen = [Observation("whole-loss-differs")]
    remarks = [Observation("rounds-in-net", names=noisy)] if noisy else []
    if fits is None:
        remarks.append(Observation("no-joint-perturbation"))
    elif joint.left_out:
        remarks.append(Observation("joint-perturbation-leaves-out", names=joint.left_out))
    return Notes(seen, remarks=remarks)


def _seeds(rig: Rig, trace: Trace) -> dict[Top, Array]:
    """Give the loss weights, or else random diffs: equal ones would not do after a softmax."""
    if weights := losses(rig.steps):
        return {top: np.full_like(trace.tops[top], weight) for top, weight in weights.items()}
    rng, tops = Stream.COMPARISON.of(rig.seed), {top: trace.tops[top] for top in outputs(rig.steps)}
    return {top: signed(rng, y.size).reshape(y.shape).astype(y.dtype) for top, y in tops.items()}


def _refuses(rig: Rig, step: Step, trace: Trace) -> bool:
    bottoms, diffs = ([trace.tops[top] for top in tops] for tops in (step.sources, step.tops))
    return step.needs_backward and isinstance(attempt(rig.run_alone, step, bottoms, diffs), Refusal)


def _may_be_untrue(skips: Skips, step: Step, blob: str) -> bool:
    """Say whether the gradient that passes a blob is stopped, or is untrue on purpose."""
    is_stopped = not (blob.startswith("top") or is_asked_for(step, blob))
    return is_stopped or skips.covers(step, blob) or blob in traits_of(step.layer).left_out
