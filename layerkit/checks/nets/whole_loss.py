"""Checking how a net's layers are joined, once each has been checked alone."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...net.backward_plan import losses, outputs
from ...net.flow import trusted
from ...net.wiring import Step, Top
from ...recorder import Crash, recording
from ...traits import traits_of
from ..case import Options
from ..explain.sentences import finding_of, recorded_findings, sentences_of
from ..flat import Array
from ..observation import Observation
from ..precision import precision_of
from ..report.report import Details, Part, Report, build_report
from ..run.function import attempt
from ..streams import Stream, signed
from .chain_rule import Wiring
from .filling import Filled
from .joint_move import JointMove
from .rig import Rig, Trace, is_asked_for
from .skipping import Skips

NAME = "(whole loss)"


def whole_loss(
    filled: Filled, trace: Trace, skips: Skips, reports: Mapping[str, Report], options: Options
) -> Part:
    """`reports` are the layers' own. What they have found is not found again."""
    rig, weights = filled.rig, losses(filled.rig.steps)
    rng = Stream.PROJECTIONS.of(options.seed)
    seeds = {top: np.full(trace.tops[top].shape, weight) for top, weight in weights.items()}
    for top in () if weights else outputs(rig.steps):
        # Equal weights would not do: a softmax always sums to 1.
        seeds[top] = signed(rng, trace.tops[top].size).reshape(trace.tops[top].shape)
    seeds = {top: diff.astype(rig.dtype) for top, diff in seeds.items()}
    refusing = _plan(filled, trace, seeds, not weights, skips.layers)
    part = Part(NAME, "" if weights else "no loss: its outputs", None, "no gradient", False)
    if not any(step.needs_backward for step in rig.steps):
        return part

    failing = [name for name, report in reports.items() if report.verdict == "fail"]
    is_rough = any(f.code == "low-precision" for r in reports.values() for f in r.findings)
    seen: list[Observation] = []
    remarks = [Observation("backward-raises", layers=refusing)] if refusing else []
    calls, left_out, is_wrong = [], [], False
    with recording() as recorder, suppress(Crash):
        for device in filled.devices:
            rig = rig.on(device)
            calls.append(rig.calls)
            wiring = Wiring(rig, seeds)
            wiring.examine()
            seen += [fault for layer, fault in wiring.faults if layer not in failing]
            remarks += [Observation("rounds-in-net", names=wiring.noisy)] * bool(wiring.noisy)
            move = JointMove(
                rig, seeds, trusted(rig.steps, seeds, lambda s, b: _untrue(s, b, skips))
            )
            fits, left_out = None if is_rough else move.opinion(options.rtol or 0), move.left_out
            remarks += [Observation("no-joint-move")] * (fits is None)
            is_wrong |= fits is False or bool(wiring.faults)
    seen += [Observation("whole-loss-differs")] * (is_wrong and not seen)
    remarks += [Observation("joint-move-leaves-out", names=left_out)] * bool(left_out)
    details = Details(
        layer=NAME,
        method=f"chain rule, {rig.dtype}",
        replay=options.replay("check", "net"),
        remarks=sentences_of(remarks),
        resolution=precision_of(rig.dtype).agreement,
    )
    crashes = (f for f in recorded_findings(recorder) if f.severity == "error")
    findings = dict.fromkeys([*map(finding_of, seen), *crashes])
    return replace(part, report=build_report(details, findings, [each.counts for each in calls]))


def _plan(
    filled: Filled, trace: Trace, seeds: Mapping[Top, Array], force: bool, skipped: Collection[str]
) -> list[str]:
    """Stop gradients at labels, and at the skipped layers that cannot run backward. Gives those."""
    rig = filled.rig

    def is_label(step: Step, blob: str) -> bool:
        return blob in filled.label_bottoms(step)

    rig.plan(seeds, force, is_label)
    refusing = [s.name for s in rig.steps if s.name in skipped and _refuses(rig, s, trace)]
    rig.plan(seeds, False, lambda step, blob: step.name in refusing)
    return refusing


def _refuses(rig: Rig, step: Step, trace: Trace) -> bool:
    bottoms, diffs = ([trace.tops[top] for top in tops] for tops in (step.sources, step.tops))
    return step.needs_backward and not isinstance(
        attempt(rig.run_alone, step, bottoms, diffs), dict
    )


def _untrue(step: Step, blob: str, skips: Skips) -> bool:
    """Whether the gradient that passes a blob may be other than the true one, on purpose."""
    is_stopped = not (blob.startswith("top") or is_asked_for(step, blob))
    return is_stopped or skips.covers(step, blob) or blob in traits_of(step.layer).left_out
