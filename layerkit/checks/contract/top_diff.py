"""Is backward linear in the top diff, whether that is dense or has zeros?"""

import numpy as np

from ..flat import largest
from ..observation import Observation
from ..precision import BFLOAT16, FLOAT16, FLOAT32, REROUNDING
from .baseline import Baseline, is_identical

# Powers of two, by which a linear backward scales without any rounding.
_SCALES = (2.0**30, -(2.0**30), 2.0**-30, -(2.0**-30))
_HALF_SCALES = (16.0, -16.0, 1 / 16, -1 / 16)  # these stay within float16's range
_ODD_SCALE = 1.37  # no power of two, so that even the coarsest format rounds anew
_BOTH_SIGNS = 64  # a top diff this long has both, which saves the last scale
_UNDERFLOW = FLOAT32.tiny * 2**10  # sums of smaller terms have lost their precision
_REROUNDINGS = 16  # if two in three repeat by chance, all do so once in 600 times
_SUM_OF_TWO = 3  # each part has its own rounding, and may be larger than their sum


def probe_top_diff(baseline: Baseline) -> list[Observation]:
    seen = _probe(baseline, _SCALES)
    if seen and _jitters_more(baseline):
        seen = _probe(baseline, _SCALES)
    if seen and _rounds_to_half(baseline):
        seen = _probe(baseline, _HALF_SCALES)
    return seen


def is_linear_nearby(baseline: Baseline) -> bool:
    return not _probe(baseline, _HALF_SCALES)


def _probe(baseline: Baseline, scales: tuple[float, ...]) -> list[Observation]:
    harness, top_diff = baseline.harness, baseline.top_diff
    scaled, shown = [], dict[str, Observation]()
    underflow = max(_UNDERFLOW, harness.precision.tiny)
    for scale in scales[: 4 if len(top_diff) < _BOTH_SIGNS else 3]:
        gradient = harness.gradient(scale * top_diff)
        if is_identical(gradient / scale, baseline.gradient):
            continue
        scaled.append(baseline.changed(gradient))
        gradient[np.isinf(gradient)] = np.nan  # neither overflow nor underflow is the layer's fault
        facts = {"plain": top_diff[0], "scale": scale, "scaled": scale * top_diff[0]}
        for name in baseline.changed(gradient / scale, underflow / abs(scale)):
            shown.setdefault(name, Observation("top-diff-does-not-scale", **facts))
    if (count := len(top_diff)) > 1:
        # One part has whole samples of zeros, as padding has, and both have scattered ones.
        part = np.zeros_like(top_diff)
        chosen = baseline.rng.random(count // 2) < 0.75
        chosen[0] = True
        part[: count // 2] = top_diff[: count // 2] * chosen
        one, other = harness.gradient(part), harness.gradient(top_diff - part)
        for name in baseline.changed(one + other, times=_SUM_OF_TWO):
            span = harness.inputs[name].span  # it may have cancelled to much less than its parts
            slack = _SUM_OF_TWO * baseline.agreement * largest(one[span])
            slack += underflow if harness.precision.is_half else 0
            if name in baseline.changed(one + other, slack, _SUM_OF_TWO):
                shown.setdefault(name, Observation("top-diffs-do-not-add"))

    seen, varying = [], {name for names in scaled for name in names}
    ignoring = [name for name in shown if len(scaled) > 2 and name not in varying]
    if ignoring:
        tops = [top.name for top in harness.outputs]
        seen.append(_ignores("ignores-top-diff", baseline, ignoring, tops))
    if names := [name for name in shown if name not in ignoring]:
        seen.append(_distorts(baseline, names, shown[names[0]]))
    return seen


def _jitter_at(baseline: Baseline, scale: float) -> dict[str, float]:
    """Give each blob's largest change when the top diff is scaled, and the gradient scaled back."""
    harness = baseline.harness
    gap = harness.gradient(scale * baseline.top_diff) / scale - baseline.gradient
    return {blob.name: largest(gap[blob.span]) for blob in harness.inputs}


def _jitters_more(baseline: Baseline) -> bool:
    """Measure rounding again. A gradient that cancels is a bit or two, which may have repeated."""
    before = dict(baseline.jitter)
    for scale in np.linspace(1, REROUNDING, _REROUNDINGS + 2)[1:-1].tolist():
        for name, size in _jitter_at(baseline, scale).items():
            baseline.jitter[name] = max(baseline.jitter[name], size)
    return baseline.jitter != before


def _rounds_to_half(baseline: Baseline) -> bool:
    """Decide whether backward's rounding is that of a half format, and if so allow for it."""
    jitter = _jitter_at(baseline, _ODD_SCALE)
    share = max(jitter[name] / size if size else 0 for name, size in baseline.sizes.items())
    is_declared = baseline.harness.precision.is_half
    if not (is_declared or FLOAT16.eps / 256 < share < BFLOAT16.agreement):
        return False
    # Rounding commutes with a power of two, and a mild distortion does not.
    distortion = _jitter_at(baseline, 4)
    if not is_declared and any(size > jitter[name] / 2 for name, size in distortion.items()):
        return False
    for name, size in jitter.items():  # a blob that cancels holds the rounding of larger ones
        if size < BFLOAT16.agreement * max(baseline.sizes.values()):
            baseline.jitter[name] = max(baseline.jitter[name], size)
    return True


def _ignores(kind: str, baseline: Baseline, names: list[str], tops: list[str]) -> Observation:
    blob = baseline.harness.inputs[names[0]]
    target = f"self.blobs[{blob.number}]" if blob.role == "param" else blob.name
    assign = "+=" if blob.role == "param" else "="
    return Observation(kind, *names, tops=tops, top=tops[0], target=target, assign=assign)


def _distorts(baseline: Baseline, names: list[str], evidence: Observation) -> Observation:
    harness = baseline.harness
    offset = harness.gradient(np.zeros(harness.outputs.size))
    if not any(largest(np.nan_to_num(offset[harness.inputs[name].span])) for name in names):
        return Observation(evidence.kind, *names, **evidence.facts)
    for top in harness.outputs if len(harness.outputs) > 1 else ():
        top_diff = baseline.top_diff.copy()
        top_diff[top.span] *= -_ODD_SCALE
        if set(names).isdisjoint(baseline.changed(harness.gradient(top_diff))):
            return _ignores("ignores-one-top-diff", baseline, names, [top.name])
    return Observation("term-without-top-diff", *names)
