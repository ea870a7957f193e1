"""Is backward linear in the top diff?

A VJP is linear: g(c v) = c g(v), and g(v + w) = g(v) + g(w). The first is tested with huge and tiny
c of both signs, which finds clipping and rectifying. They are powers of two, so a linear backward
scales to the bit. The second is tested with a v and a w that have zeros, as padding has.

Rounding can mimic a failure. So before one is reported, the jitter is measured in full, as
measure/backward_noise.py does it, and a narrow format must fail in float64 too.
"""

from typing import NamedTuple

import numpy as np

from ...support.attempt import attempt
from ..flat import largest
from ..measure.backward_noise import measure_jitter
from ..observation import Observation
from ..precision import FLOAT32, FLOAT64
from ..run.subject import Subject
from .baseline import Baseline, is_identical
from .first_pass import first_backward
from .history import probe_history

_SCALES = (2.0**30, -(2.0**30), 2.0**-30, -(2.0**-30))
_MILD_SCALES = (16.0, -16.0, 1 / 16, -1 / 16)  # these stay within float16's range
_BOTH_SIGNS = 64  # a top diff this long has both, which saves the last scale
_UNDERFLOW = FLOAT32.tiny * 2**10  # sums of smaller terms have lost their precision
_SUM_OF_TWO = 3  # each part has its own rounding, and may be larger than their sum
_KEPT = 0.75  # of the first half of a top diff, in the part that has scattered zeros


class Linearity(NamedTuple):
    baseline: Baseline  # with its jitter measured better, if that was needed
    misuses: list[Observation]  # errors, which spoil the values of their blobs
    warnings: list[Observation]


def probe_top_diff(subject: Subject, baseline: Baseline) -> Linearity:
    """Test that backward is linear in the top diff.

    Overflow in float32 or float16 can mimic nonlinearity, so confirm a failure in float64.
    """
    baseline, misuses = _beyond_rounding(baseline)
    precision = baseline.harness.precision
    if not misuses or precision is FLOAT64:
        return Linearity(baseline, misuses, [])
    fails_in_range = not precision.is_half and _misuses(baseline, _MILD_SCALES)
    if fails_in_range or attempt(_in_float64, subject, baseline.harness.device) != []:
        return Linearity(baseline, misuses, [])
    if precision.is_half:
        return Linearity(baseline, [], [])
    return Linearity(baseline, [], [Observation("nonlinear-at-extremes", *misuses[0].blobs)])


def _in_float64(subject: Subject, device: str) -> list[Observation]:
    baseline, _ = first_backward(subject.harness(np.dtype(np.float64), device))
    return _beyond_rounding(probe_history(subject, baseline).baseline)[1]


def _beyond_rounding(baseline: Baseline) -> tuple[Baseline, list[Observation]]:
    """Find the misuses that are left once the jitter is known well, and give that baseline."""
    misuses = _misuses(baseline, _SCALES)
    if not misuses:
        return baseline, misuses
    jitter = measure_jitter(baseline.harness, baseline.top_diff.astype(float))
    blobs = baseline.harness.inputs
    baseline = baseline.with_jitter({b.name: largest(jitter.level[b.span]) for b in blobs})
    return baseline, _misuses(baseline, _MILD_SCALES if jitter.is_half else _SCALES)


def _misuses(baseline: Baseline, scales: tuple[float, ...]) -> list[Observation]:
    """Run both tests, and tell a top diff that is ignored from one that is distorted."""
    evidence, constant = _not_homogeneous(baseline, scales)
    for name in _not_additive(baseline):
        evidence.setdefault(name, Observation("top-diffs-do-not-add"))
    seen = []
    if names := [name for name in evidence if name in constant]:
        tops = [top.name for top in baseline.harness.outputs]
        seen.append(_ignores("ignores-top-diff", baseline, names, tops))
    if names := [name for name in evidence if name not in constant]:
        seen.append(_distorts(baseline, names, evidence[names[0]]))
    return seen


def _not_homogeneous(
    baseline: Baseline, scales: tuple[float, ...]
) -> tuple[dict[str, Observation], set[str]]:
    """Test g(c v) = c g(v). Gives the evidence by blob, and the blobs that no c changed at all."""
    harness, top_diff = baseline.harness, baseline.top_diff
    if len(top_diff) >= _BOTH_SIGNS:
        scales = scales[:-1]
    evidence: dict[str, Observation] = {}
    constant, failures = {blob.name for blob in harness.inputs}, 0
    for scale in scales:
        gradient = harness.gradient(scale * top_diff)
        if is_identical(gradient / scale, baseline.gradient):
            continue
        failures += 1
        constant -= set(baseline.changed(gradient))
        gradient[np.isinf(gradient)] = np.nan  # neither overflow nor underflow is the layer's fault
        facts = {"plain": top_diff[0], "scale": scale, "scaled": scale * top_diff[0]}
        for name in baseline.changed(gradient / scale, _underflow(baseline) / abs(scale)):
            evidence.setdefault(name, Observation("top-diff-does-not-scale", **facts))
    return evidence, constant if failures > 2 else set()  # a sign or one size is not enough


def _not_additive(baseline: Baseline) -> list[str]:
    """Test g(v + w) = g(v) + g(w), and name the blobs that fail."""
    harness, top_diff = baseline.harness, baseline.top_diff
    half = len(top_diff) // 2
    if not half:
        return []
    # One part has whole samples of zeros, as padding has, and both have scattered ones.
    kept = baseline.rng.random(half) < _KEPT
    kept[0] = True
    part = np.zeros(len(top_diff), top_diff.dtype)
    part[:half] = top_diff[:half] * kept
    one, other = harness.gradient(part), harness.gradient(top_diff - part)
    names = []
    for name in baseline.changed(one + other, times=_SUM_OF_TWO):
        # The sum may have cancelled to much less than its parts, whose rounding it keeps.
        slack = _SUM_OF_TWO * baseline.agreement * largest(one[harness.inputs[name].span])
        if harness.precision.is_half:
            slack += _underflow(baseline)
        if name in baseline.changed(one + other, slack, _SUM_OF_TWO):
            names.append(name)
    return names


def _underflow(baseline: Baseline) -> float:
    return max(_UNDERFLOW, baseline.harness.precision.tiny)


def _ignores(kind: str, baseline: Baseline, names: list[str], tops: list[str]) -> Observation:
    blob = baseline.harness.inputs[names[0]]
    target, assign = blob.name, "="
    if blob.role == "param":
        target, assign = f"self.blobs[{blob.number}]", "+="
    return Observation(kind, *names, tops=tops, top=tops[0], target=target, assign=assign)


def _distorts(baseline: Baseline, names: list[str], evidence: Observation) -> Observation:
    """Look for a term that is not multiplied by the top diff. Else the `evidence` stands."""
    harness = baseline.harness
    offset = harness.gradient(np.zeros(harness.outputs.size))
    if not any(largest(np.nan_to_num(offset[harness.inputs[name].span])) for name in names):
        return Observation(evidence.kind, *names, **evidence.facts)
    if len(harness.outputs) > 1:
        for top in harness.outputs:
            top_diff = baseline.top_diff.copy()
            top_diff[top.span] *= -2
            if set(names).isdisjoint(baseline.changed(harness.gradient(top_diff))):
                return _ignores("ignores-one-top-diff", baseline, names, [top.name])
    return Observation("term-without-top-diff", *names)
