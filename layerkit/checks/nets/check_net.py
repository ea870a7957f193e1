"""Checking a net: each layer at its own activations, and then how they are joined."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...net import Net
from ...net.flow import has_gradient
from ...net.wiring import Step
from ...support.attempt import attempt
from ...support.progress import progress
from ...support.recorder import Crash, Recorder, recording
from ...support.streams import Stream
from ...support.wording import listed
from ...traits import traits_of
from ..case import Case, Options
from ..flat import Array
from ..layer_check import check_layer, lacks_backward
from ..observation import Observation
from ..report.details import Details, Part
from ..report.report import Report, without_evidence
from ..wording import sentences
from .borrowing import borrowed_net
from .filling import Filled, filled
from .rig import Rig, Trace
from .skipping import Skips
from .summary import NO_BACKWARD, net_report, reports_of, without_backward
from .whole_loss import whole_loss

LayerCheck = Callable[[Step, list[Array], list[str]], Report]

# Of inputs, at which a layer that is flat only in part would show.
_OTHER_SIZES = 1e-3, -1, 1, 1e3


def check_net(net: Net, given: Mapping[str, Any], options: Options) -> Report:
    """Check a net on the `given` inputs, and give it back as it was. This is `check` for a net."""
    if options.tops is not None or options.in_place:
        raise ValueError("tops and in_place are for one layer; a net's text decides both")
    skips = Skips(net, options.skipped)
    with borrowed_net(net), progress() as status, recording():  # all passes go on after a race
        full = filled(net, given, options, draws_parameters=True)
        each = replace(options, params=None, dtype=full.rig.dtype, device=full.devices)

        def check_step(step: Step, arrays: list[Array], left_out: list[str]) -> Report:
            in_place = bool(step.bottom) and step.top[0] is step.bottom[0]
            own = replace(each, tops=len(step.top), skip=left_out, in_place=in_place)
            return check_layer(step.layer, Case.of(arrays, own))

        trace, recorder = _activations(full)
        parts = _lightened(_each_layer(full, trace, check_step, skips))
        reports = reports_of(parts, recorder)
        if not recorder.has_crashed:
            status.doing = "Checking the whole loss"
            # No gradient passes a layer that has no backward, just as none passes a skipped one.
            stops = Skips(net, [*options.skipped, *without_backward(parts)])
            parts.append(whole_loss(full, trace, stops, reports, options))
    method = f"{full.rig.dtype}, {listed(full.devices)}"
    replay = options.replay("check", "net, inputs" if given else "net")
    details = Details(name_of(net), method, replay, remarks=remarks_on(net, full.drawn))
    return net_report(details, net, parts, skips, recorder, options.allow)


def check_each_layer(net: Net, check_step: LayerCheck, method: str, replay: str) -> Report:
    """Run `check_step` on each layer, with the inputs and parameters that the net has."""
    if not isinstance(net, Net):
        raise TypeError(f"expected a layerkit.Net, not {type(net).__name__}")
    skips = Skips(net, ())
    with borrowed_net(net), progress():
        inputs = {name: net.blobs[name] for name in net.inputs}
        full = filled(net, inputs, Options(), draws_parameters=False)
        trace, recorder = _activations(full)
        parts = _lightened(_each_layer(full, trace, check_step, skips))
    details = Details(name_of(net), method, replay, remarks=remarks_on(net, []))
    return net_report(details, net, parts, skips, recorder)


def name_of(net: Net) -> str:
    return f"Net {net.name}".strip()


def remarks_on(net: Net, drawn: list[str]) -> list[str]:
    """Give what any report on a net should say of how it came to be."""
    adapted = (remark for layer in net.layers.values() for remark in traits_of(layer).remarks)
    kinds = {"lacks-weights": net.lacks_weights, "drew-in-net": drawn}
    seen = [Observation(kind, names=list(names)) for kind, names in kinds.items() if names]
    return [*dict.fromkeys(adapted), *sentences(seen)]


def _activations(full: Filled) -> tuple[Trace, Recorder]:
    """Run the net forward. After a crash, the trace has only the layers before it."""
    trace = Trace()
    with recording() as recorder, suppress(Crash):
        full.rig.run(trace.note_tops)
    return trace, recorder


def _each_layer(full: Filled, trace: Trace, check_step: LayerCheck, skips: Skips) -> Iterator[Part]:
    """Check each layer at its activations in `trace`, or say why it is not checked."""
    steps = [step for step in full.rig.steps if not step.automatic]
    for number, step in enumerate(steps, 1):
        part = Part(step.name, traits_of(step.layer).name, None)
        stopped = (i for i, flag in enumerate(step.asked) if not (flag or step.propagate_down[i]))
        left_out = [*full.label_bottoms(step), *(f"bottom[{i}]" for i in stopped)]
        skipped = [*left_out, *skips.blobs_of(step)]
        if not has_gradient(step, left_out):
            yield replace(part, why_not="no gradient")
        elif not has_gradient(step, skipped):
            yield replace(part, why_not="skipped")
        elif not trace.tops.keys() >= set(step.sources):
            yield replace(part, why_not="not reached")
        else:
            with step.spec.named_in_errors(), progress() as status:
                status.doing = f"Checking {step.name}, layer {number} of {len(steps)}"
                report = check_step(step, [trace.tops[top] for top in step.sources], skipped)
            if report.verdict == "inconclusive" and _reads_only_shapes(full.rig, step, trace):
                yield replace(part, why_not="constant")
            elif lacks_backward(report) and not (report.findings or step.layer.blobs):
                yield replace(part, why_not=NO_BACKWARD)
            else:
                yield replace(part, report=report)


def _reads_only_shapes(rig: Rig, step: Step, trace: Trace) -> bool:
    """Decide whether a layer's tops are the same on any inputs, as those of SSD's PriorBox are."""
    rng, own = Stream.NEARBY_INPUTS.of(rig.seed), [trace.tops.get(top, np.nan) for top in step.tops]
    drawn = [rng.standard_normal(trace.tops[top].shape) for top in step.sources]
    runs = (attempt(rig.run_alone, step, [size * x for x in drawn]) for size in _OTHER_SIZES)
    return not step.layer.blobs and all(
        isinstance(tops, dict) and all(map(np.array_equal, tops.values(), own)) for tops in runs
    )


def _lightened(parts: Iterable[Part]) -> list[Part]:
    """Free the layers' Jacobians, but for the first with each verdict, which may be pictured."""
    kept, verdicts = [], set()
    for part in parts:
        if part.report is not None and part.report.verdict in verdicts:
            part = replace(part, report=without_evidence(part.report))
        elif part.report is not None:
            verdicts.add(part.report.verdict)
        kept.append(part)
    return kept
