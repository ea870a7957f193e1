"""`compare`: is this layer the same as that one?"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..adapters import Adapter
from ..cuda.errors import KernelFault
from ..layer import Layer, overrides
from ..options import NonNegative, checked
from . import arguments
from .comparison import Comparison, Side
from .devices import checked_devices, watched_kernels
from .evidence import Block, Evidence
from .inputs import read_inputs
from .ports import Ports, listed
from .report import Details, Finding, Report
from .subject import Subject, borrowed
from .summary import call_text, verdict_of
from .text import badness

_MISMATCHES_KEPT = 50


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
    arguments.require_layer(layer)
    arguments.require_layer(reference)
    seed, rtol = arguments.checked_seed(seed), arguments.checked_rtol(rtol)
    tops = checked("tops", NonNegative | None, tops)
    inputs = read_inputs(bottom, dtype, np.random.default_rng(seed))
    devices = checked_devices(inputs.device if device is None else device)
    options = {
        "tops": tops,
        "skip": skip,
        "dtype": dtype,
        "device": device,
        "rtol": rtol,
        "seed": seed,
    }
    details = Details(
        layer=f"{layer._name} against {reference._name}",
        method=f"compare, {inputs.dtype}, {listed(devices)}",
        replay=call_text(compare, "layer, reference, bottom", params, options),
        inputs=Ports(()),
        outputs=Ports(()),
        entries=0,
        skipped={},
        remarks=[*layer._remarks, *reference._remarks],
        columns=("layer", "reference"),
    )
    report = Report("pass", [], [], 0, 0, 0, details)
    # The one with parameters of its own goes first, and passes their values on.
    pair = [layer, reference][
        :: -1 if _is_plain_function(layer) and not _is_plain_function(reference) else 1
    ]
    for name in devices:
        with (
            borrowed(layer),
            borrowed(reference),
            watched_kernels() as findings,
            suppress(KernelFault),
        ):
            places = [
                name if each is layer or _has_gpu_code(each, name) else "cpu" for each in pair
            ]
            first = Side(Subject(pair[0], inputs, params, tops, skip, seed), places[0])
            second = _counterpart(first, pair[1], places[1], skip)
            sides = (first, second) if pair[0] is layer else (second, first)
            findings += _add(report, Comparison(*sides, rtol), named_by=first)
        prefix = f"On {name}: " * (len(devices) > 1)
        report.findings += [replace(f, message=prefix + f.message) for f in findings]
    report.mismatches = sorted(report.mismatches, key=badness, reverse=True)[:_MISMATCHES_KEPT]
    report.verdict = verdict_of(report.findings, details.doubts)
    return report._conclude(raise_exception)


def _is_plain_function(layer: Layer) -> bool:
    return isinstance(layer, Adapter) and not layer.blobs


def _has_gpu_code(layer: Layer, device: str) -> bool:
    if isinstance(layer, Adapter) and device != "cuda":
        return False
    return overrides(layer, "forward_gpu")


def _counterpart(first: Side, layer: Layer, device: str, skip: Collection[str]) -> Side:
    subject, harness = first.subject, first.harness
    params = [values for name, values in harness.values.items() if name.startswith("param")]
    inputs, names = subject.inputs, {}
    if _is_plain_function(layer):
        names = {f"param[{i}]": f"bottom[{len(inputs.arrays) + i}]" for i in range(len(params))}
        inputs, params = replace(inputs, arrays=[*inputs.arrays, *params]), []
    left_out = [names.get(name, name) for name in subject.skipped]
    other = Subject(layer, inputs, params, len(harness.top), left_out, subject.seed)
    return Side(other, device, {theirs: ours for ours, theirs in names.items()})


def _add(report: Report, comparison: Comparison, named_by: Side) -> list[Finding]:
    comparison.run(named_by)
    details = report._details
    details.inputs, details.outputs = named_by.harness.inputs, named_by.all_tops
    details.skipped = comparison.layer.skipped | comparison.reference.skipped
    details.doubts = [*details.doubts, *comparison.doubts]
    details.entries += comparison.entries
    if not report.mismatch_count:  # the picture is of the first device that differs
        details.evidence = _end_to_end(comparison)
    report.mismatches += comparison.mismatches
    report.mismatch_count += comparison.mismatch_count
    for side in (comparison.layer, comparison.reference):
        report.forward_calls += side.subject.calls.forward
        report.backward_calls += side.subject.calls.backward
    return comparison.findings


def _end_to_end(comparison: Comparison) -> Evidence:
    """There is no Jacobian, so the tops and the gradients make one row."""
    blobs = Ports((name, -1, tables[0].shape) for name, tables in comparison.compared.items())
    evidence = Evidence(Ports([("", -1, ())]), blobs)
    for port, (ours, theirs, wrong) in zip(blobs, comparison.compared.values(), strict=True):
        columns = np.arange(port.span.start, port.span.stop)
        evidence.add(Block(np.zeros(1, int), columns, ours[None], theirs[None], wrong[None]))
    return evidence
