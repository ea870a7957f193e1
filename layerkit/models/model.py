"""Comparing a net with its port: the tops, layer by layer, and then the gradients."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..blob import Array
from ..checks import (
    Bound,
    Compared,
    Details,
    FlatLayout,
    Observation,
    Options,
    Report,
    Slot,
    Tested,
    allowing,
    borrowed_net,
    comparison_report,
    doubts_if_cut_short,
    name_of,
    recorded,
    remarks_on,
)
from ..net import Net
from ..net.wiring import Top
from ..support.progress import progress
from ..support.recorder import Crash, recording
from . import locate, words
from .backward import Backward
from .forward import Forward
from .net_port import NetPort
from .side import Side
from .table import rows
from .values import Port, Value, disagreeing


class _Shown(NamedTuple):
    """A top or a gradient whose elements the report counts, lists and draws."""

    slot: Slot
    ours: Array
    theirs: Array
    allowed: float


def compare_models(first: Any, second: Any, given: Mapping[str, Any], options: Options) -> Report:
    """Compare two models, of which at least one is a Net. The other is its port."""
    if isinstance(first, Net):
        return _compare(first, _as_port(second, options), given, options, net_is_first=True)
    return _compare(second, _as_port(first, options), given, options, net_is_first=False)


def _as_port(model: object, options: Options) -> Port:
    if isinstance(model, Net):
        return NetPort(model, options)
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        from .torch_port import TorchPort

        return TorchPort(model, options.seed)
    raise TypeError(f"a Net is compared with a torch Module or a Net, not {type(model).__name__}")


def _compare(
    net: Net, port: Port, given: Mapping[str, Any], options: Options, net_is_first: bool
) -> Report:
    """Run the comparison and build its report, which names the sides in the user's order."""
    if options.params is not None or options.tops is not None:
        raise ValueError("params and tops are for layers; each side of a model keeps its own")
    if not isinstance(options.device, str | None) and len(set(options.device)) > 1:
        raise ValueError("a model is compared on one device at a time")
    own = next(iter(net.blobs.values())).dtype
    dtype = np.dtype(options.dtype or min(own, port.dtype, key=lambda each: each.itemsize))
    order = 1 if net_is_first else -1
    details = Details(
        layer=" against ".join([name_of(net), port.name][::order]),
        method=f"compare, {dtype}",
        replay=options.replay("compare", f"{', '.join(['net', 'port'][::order])}, inputs"),
    )
    findings: list[Observation] = []
    shown: list[_Shown] = []
    with borrowed_net(net), progress(), recording() as recorder, suppress(Crash):
        side = Side(net, given, replace(options, dtype=dtype))
        comparison = _Comparison(side, port, options.rtol or 0)
        findings, shown = comparison.findings, comparison.shown
        remarks = words.remarks(
            comparison.forward, comparison.backward, not (findings or comparison.doubts)
        )
        details = replace(
            details,
            method=f"{details.method}, {side.rig.device}",
            parts=rows(comparison.forward, comparison.backward, comparison.first),
            skipped=side.skips.reasons,
            doubts=comparison.doubts,
            remarks=[*remarks, *remarks_on(net, side.filled.drawn)],
            bound=Bound(comparison.forward.resolution),
        )
    blobs = FlatLayout((each.slot, k, each.ours.shape) for k, each in enumerate(shown))
    compared = []
    for blob, (_, ours, theirs, allowed) in zip(blobs, shown, strict=True):
        first, second = (ours.ravel(), theirs.ravel())[::order]
        compared.append(Compared(blob, first, second, disagreeing(ours, theirs, allowed), None))
    observations = allowing(options.allow, [*findings, *recorded(recorder)])
    if recorder.has_crashed:
        details = replace(details, doubts=doubts_if_cut_short(observations))
    details = replace(details, observations=observations, tested=Tested(blobs, blobs))
    calls = [each.counts for each in recorder.calls]
    return comparison_report(details, calls, [compared] if compared else [])


class _Comparison:
    """The findings and doubts about a port. Making one runs the comparison."""

    def __init__(self, side: Side, port: Port, rtol: float) -> None:
        self.findings: list[Observation] = []
        self.doubts: list[Observation] = []
        self.shown: list[_Shown] = []
        self.backward: Backward | None = None
        self.first = ""  # the layer that differs
        self.forward = Forward(side, port.forward(side.inputs(), side.rig.dtype), rtol)
        self._compare_tops()
        if not (self.findings or self.doubts):
            self._compare_gradients(Backward(self.forward, port))

    def _compare_tops(self) -> None:
        """Report the first top that differs, or why that cannot be decided.

        An error that the port raised is raised again, unless a difference before it can be shown.
        """
        forward = self.forward
        differs, refusal = locate.first_top(forward), forward.recording.refusal
        if refusal and not (differs and differs.theirs):
            raise refusal.error
        if differs and not np.isfinite(forward.tops[differs.top]).all():
            self.doubts.append(words.not_finite_doubt(differs.top))
        elif differs and not differs.cause and locate.is_random(forward, differs.step):
            self.doubts.append(words.random_doubt(differs.step))
        elif differs:
            self.findings.append(words.top_finding(forward, differs))
            self.first = differs.step.name
            self._show_top(differs.top, differs.theirs)
        else:
            self._require_returned()

    def _require_returned(self) -> None:
        """Require that the port returns each output: that it computes one is not enough."""
        forward = self.forward
        for top in forward.side.outputs:
            output = forward.returned(top)
            if not output:
                self.findings.append(words.unreturned_finding(forward, top))
                output = next(iter(forward.extra_outputs), None)
            self._show_top(top, output)

    def _show_top(self, top: Top, theirs: Value | None) -> None:
        slot, ours = Slot(words.top_name(top), "top", top[1]), self.forward.tops[top]
        if theirs and theirs.array.size == ours.size:
            self.shown.append(_Shown(slot, ours, theirs.array, self.forward.allowed[top]))

    def _compare_gradients(self, backward: Backward) -> None:
        """Report the first gradient that differs, or that all are lost in rounding."""
        self.backward, forward = backward, self.forward
        shown = list(backward.of_inputs.values())
        if differs := locate.first_gradient(forward, backward):
            self.findings.append(words.gradient_finding(differs, backward))
            self.first, shown = differs.step.name, [differs.shown_by]
        elif backward.compared and all(each.is_noise for each in backward.compared):
            self.doubts.append(words.FLAT_DOUBT)
        for it in shown:
            self.shown.append(_Shown(Slot(it.name, "bottom", 0), it.ours, it.theirs, it.allowed))
