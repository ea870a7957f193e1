"""Is backward linear in the top diff?"""

import numpy as np

from ..flat import largest
from ..observation import Observation
from ..precision import FLOAT32
from ..streams import signed
from .baseline import Baseline

# Powers of two, by which a linear backward scales without any rounding.
_SCALES = (2.0**30, -(2.0**30), 2.0**-30, -(2.0**-30))
_BOTH_SIGNS = 64  # a top diff this long has both, which saves the last scale
_UNDERFLOW = FLOAT32.tiny * 2**10  # sums of smaller terms have lost their precision


def probe_top_diff(baseline: Baseline) -> list[Observation]:
    harness, top_diff, rng = baseline.harness, baseline.top_diff, baseline.rng
    varying: set[str] = set()
    shown: dict[str, Observation] = {}
    for scale in _SCALES[: 4 if len(top_diff) < _BOTH_SIGNS else 3]:
        gradient = harness.gradient(scale * top_diff)
        varying.update(baseline.changed_blobs(gradient))
        gradient[np.isinf(gradient)] = np.nan  # neither overflow nor underflow is the layer's fault
        facts = {"plain": top_diff[0], "scale": scale, "scaled": scale * top_diff[0]}
        for name in baseline.changed_blobs(gradient / scale, _UNDERFLOW / abs(scale)):
            shown.setdefault(name, Observation("top-diff-does-not-scale", **facts))
    if len(top_diff) > 1:
        part = top_diff * (rng.random(len(top_diff)) < 0.5) + signed(rng, len(top_diff))
        part = harness.precision.rounded(part)
        one, other = harness.gradient(part), harness.gradient(top_diff - part)
        slack = FLOAT32.agreement * harness.inputs.largest(np.abs(one) + np.abs(other))
        for name in baseline.changed_blobs(one + other, slack):
            shown.setdefault(name, Observation("top-diffs-do-not-add"))

    seen = []
    if names := [name for name in shown if name not in varying]:
        tops = [top.name for top in harness.outputs]
        seen.append(_ignores("ignores-top-diff", baseline, names, tops))
    if names := [name for name in shown if name in varying]:
        seen.append(_distorts(baseline, names, shown[names[0]]))
    return seen


def _ignores(kind: str, baseline: Baseline, names: list[str], tops: list[str]) -> Observation:
    blob = baseline.harness.inputs[names[0]]
    target, assign = (
        (f"self.blobs[{blob.number}]", "+=") if blob.role == "param" else (names[0], "=")
    )
    return Observation(kind, *names, tops=tops, top=tops[0], target=target, assign=assign)


def _distorts(baseline: Baseline, names: list[str], evidence: Observation) -> Observation:
    harness = baseline.harness
    offset = harness.gradient(np.zeros(harness.outputs.size))
    if not any(largest(np.nan_to_num(offset[harness.inputs[name].span])) for name in names):
        return Observation(evidence.kind, *names, **evidence.facts)
    for top in harness.outputs if len(harness.outputs) > 1 else ():
        top_diff = baseline.top_diff.copy()
        top_diff[top.span] *= -3
        if set(names).isdisjoint(baseline.changed_blobs(harness.gradient(top_diff))):
            return _ignores("ignores-one-top-diff", baseline, names, [top.name])
    return Observation("term-without-top-diff", *names)
