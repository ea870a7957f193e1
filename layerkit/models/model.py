"""Comparing a net with its port: choosing the kind of port, and building the report."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..checks import (
    Bound,
    Compared,
    Details,
    FlatLayout,
    Observation,
    Options,
    Part,
    Report,
    Tested,
    allowing,
    borrowed_net,
    comparison_report,
    doubts_if_cut_short,
    name_of,
    recorded,
    remarks_on,
    sentence,
)
from ..net import Net
from ..support.progress import progress
from ..support.recorder import Crash, recording
from ..traits import traits_of
from .comparison import Comparison
from .function_port import FunctionPort
from .net_port import NetPort
from .onnx_port import OnnxPort
from .side import Side
from .trial import Shown
from .values import Port, disagreeing
from .words import VOCABULARY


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
    if isinstance(model, str | os.PathLike):
        return OnnxPort(model)
    if callable(model) and not isinstance(model, type):
        return FunctionPort(model)
    given = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
    raise TypeError(
        "a Net is compared with an ONNX file's path, with a function of arrays, or with a torch "
        f"Module or a Net, not {given}"
    )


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
    shown: list[Shown] = []
    with borrowed_net(net), progress(), recording() as recorder, suppress(Crash):
        side = Side(net, given, replace(options, dtype=dtype))
        comparison = Comparison(side, port, options.rtol or 0)
        findings = [seen.worded_in(VOCABULARY) for seen in comparison.findings]
        shown, lines = comparison.shown, comparison.cells.items()
        remarks = [sentence(seen, VOCABULARY) for seen in comparison.remarks]
        details = replace(
            details,
            method=f"{details.method}, {side.rig.device}",
            parts=[Part(it.name, traits_of(it.layer).name, None, cells=row) for it, row in lines],
            skipped=side.skips.reasons,
            doubts=[seen.worded_in(VOCABULARY) for seen in comparison.doubts],
            remarks=[*remarks, *remarks_on(net, side.filled.drawn)],
            bound=Bound(comparison.resolution),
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
