"""Is backward linear in the top diff?"""

from dataclasses import dataclass

import numpy as np

from ...blob import Array
from ..numeric import signed
from ..ports import largest, listed
from .baseline import Baseline, gradient_of

# Powers of two, by which a linear backward scales without any rounding.
_SCALES = (2.0**30, -(2.0**30), 2.0**-30, -(2.0**-30))


@dataclass(frozen=True)
class TopDiffFault:
    code: str
    blobs: list[str]
    message: str


def probe_top_diff(baseline: Baseline) -> list[TopDiffFault]:
    harness, top_diff, first = baseline.harness, baseline.top_diff, baseline.gradient
    constant = np.ones(len(first), bool)
    shown: dict[str, str] = {}
    for scale in _SCALES[: 4 if len(top_diff) < 64 else 3]:  # a long top diff has both signs
        gradient = harness.gradient(scale * top_diff)
        constant &= ~baseline.changed(gradient)
        # Neither overflow nor underflow is the layer's fault.
        gradient[np.isinf(gradient)] = np.nan
        underflow = float(np.finfo(np.float32).tiny) * 2**10 / abs(scale)
        for name in baseline.blobs_in(baseline.changed(gradient / scale, slack=underflow)):
            shown.setdefault(name, _scaled(top_diff, scale))
    if len(top_diff) > 1:
        part = top_diff * (baseline.rng.random(len(top_diff)) < 0.5) + signed(
            baseline.rng, len(top_diff)
        )
        part = harness.rounded(part)
        one, other = harness.gradient(part), harness.gradient(top_diff - part)
        slack = 2**-12 * harness.inputs.largest(np.abs(one) + np.abs(other))
        for name in baseline.blobs_in(baseline.changed(one + other, slack=slack)):
            shown.setdefault(
                name, "the gradients of two top diffs do not add up to that of their sum"
            )

    ignoring = [name for name in shown if constant[harness.inputs[name].span].all()]
    distorting = [name for name in shown if name not in ignoring]
    faults = [_ignores(ignoring, [top.name for top in harness.outputs])] if ignoring else []
    if distorting:
        faults.append(_distorts(baseline, distorting, shown[distorting[0]]))
    return faults


def _scaled(top_diff: Array, scale: float) -> str:
    example = f"{scale * top_diff[0]:.3g}"
    return f"a top diff of {example} does not give {scale:.3g} times what {top_diff[0]:.3g} gives"


def _ignores(names: list[str], tops: list[str], part: str = "") -> TopDiffFault:
    message = (
        f"Whatever the diff of {listed(tops)}, backward gives the same {part}gradient for "
        f"{listed(names)}. So loss_weight has no effect on training, and Caffe's checker, which "
        f"sends in 2, fails it. Write: {_line(names[0], tops[0])}"
    )
    return TopDiffFault("ignores-top-diff", names, message)


def _line(name: str, top: str) -> str:
    if name.startswith("param"):
        return f"{name.replace('param', 'self.blobs')}.diff[...] += {top}.diff * gradient."
    return f"{name}.diff[...] = {top}.diff * gradient."


def _distorts(baseline: Baseline, names: list[str], evidence: str) -> TopDiffFault:
    harness = baseline.harness
    offset = np.nan_to_num(harness.gradient(np.zeros(harness.outputs.size)))
    spans = [harness.inputs[name].span for name in names]
    if any(largest(offset[span]) for span in spans):
        evidence = "a top diff of 0 does not give 0, so some term is not multiplied by it"
        for top in harness.outputs if len(harness.outputs) > 1 else ():
            top_diff = baseline.top_diff.copy()
            top_diff[top.span] *= -3
            if not any(baseline.changed(harness.gradient(top_diff))[span].any() for span in spans):
                return _ignores(names, [top.name], "share of the ")
    message = (
        f"backward must be linear in the top diff, but {gradient_of(names)} is not: {evidence}. "
        "Multiply by the top diff once, and do not clip or rectify it."
    )
    return TopDiffFault("nonlinear-in-top-diff", names, message)
