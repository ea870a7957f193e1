"""Does a call leave its inputs alone, and does it depend on earlier calls?"""

import contextlib

import numpy as np

from ...blob import Array
from ..harness import Harness
from ..inputs import looks_like_labels
from ..numeric import signed
from ..ports import largest, listed
from ..report import Finding, error
from ..subject import Subject
from .baseline import Baseline, differing, gradient_of


def first_backward(harness: Harness) -> tuple[Baseline, list[Finding]]:
    """Follow a new harness's first forward with a backward, and watch the bottoms in both."""
    rng = np.random.default_rng([harness.seed, 3])
    top_diff = harness.rounded(signed(rng, harness.outputs.size))
    top_diff[0] = abs(top_diff[0])
    bottoms = [f"bottom[{i}]" for i in range(len(harness.bottom))]
    seen = {name: harness.values[name] for name in bottoms}
    findings = _modified(harness, seen, "forward")
    seen = {name: harness.blobs[name].data.copy() for name in bottoms}
    gradient = harness.backward(top_diff)
    findings += _modified(harness, seen, "backward")
    for port in harness.outputs:
        weighted = port.id in (harness.layer._weighted_tops or ())
        if weighted and (harness.top[port.id].diff.ravel() != top_diff[port.span]).any():
            message = (
                f"backward changes the diff of {port.name}. That is where the loss weight is kept, "
                "so every later pass gets another weight. Work on a copy."
            )
            findings.append(error("modifies-input", port.name, message))
    return Baseline(harness, top_diff, gradient, rng), findings


def _modified(harness: Harness, seen: dict[str, Array], stage: str) -> list[Finding]:
    names = [
        name
        for name, values in seen.items()
        if not np.array_equal(harness.blobs[name].data, values, equal_nan=True)
    ]
    if not names:
        return []
    message = (
        f"{stage} changes the data of {listed(names)}, which other layers still need. "
        "Work on a copy."
    )
    return [error("modifies-input", names[0], message)]


def probe_history(subject: Subject, baseline: Baseline) -> tuple[list[Finding], bool]:
    """Compare a fresh layer with one that has seen other inputs. Also says if checking can go on.

    A layer with a memory is from then on set up afresh for every call, so that its other faults
    show too.
    """
    harness, top_diff = baseline.harness, baseline.top_diff
    eps = float(np.finfo(harness.dtype).eps)
    factor = 1 + 1.37 * 2**-14  # the same gradient, rounded differently
    subject.suspend()
    fresh = harness.forward()
    wobble = np.nan_to_num(harness.backward(factor * top_diff) / factor - baseline.gradient)
    subject.suspend()
    with contextlib.suppress(Exception):  # other inputs may be outside the layer's domain
        harness.gradient(top_diff[::-1], _other_inputs(harness))
    later = harness.forward()
    gradient = harness.backward(top_diff)

    if unsteady := differing(harness.outputs, harness.y, fresh, eps):
        if differing(harness.outputs, later, harness.forward(), eps):
            return [stateful(unsteady)], False
        # Each setup draws new constants from a source that cannot be seeded. Keep the last.
        subject.repeatable = False
        harness.y, baseline.gradient = later, gradient
        wobble = np.nan_to_num(harness.gradient(factor * top_diff) / factor - gradient)
    baseline.wobble = harness.inputs.largest(wobble)

    findings = []
    if tops := differing(harness.outputs, harness.y, later, eps):
        findings.append(stateful(tops))
    elif names := baseline.blobs_in(baseline.changed(gradient)) or _unsteady(baseline, wobble):
        message = (
            f"On the same inputs, {gradient_of(names)} depends on earlier calls. Look for a "
            "buffer that is added to but never cleared, or a value cached by the first forward."
        )
        findings.append(error("wrong-gradient", names[0], message))
    if findings:
        subject.forgetful = True
        subject.suspend()
    return findings, not _unsteady(baseline, wobble) or not findings


def _unsteady(baseline: Baseline, wobble: Array) -> list[str]:
    """Blobs whose gradient differs even between two fresh layers."""
    size = largest(baseline.gradient)
    if largest(wobble) <= size / 64:
        return []
    again = baseline.harness.gradient(baseline.top_diff)
    return baseline.blobs_in(np.abs(again - baseline.gradient) > size / 64)


def stateful(tops: list[str]) -> Finding:
    message = (
        f"On the same inputs, {listed(tops)} depends on earlier calls. Overwrite tops and buffers "
        "in every forward. Clear state that is carried on purpose in reset(), and draw random "
        "numbers from self.rng."
    )
    return error("stateful-forward", tops[0], message)


def _other_inputs(harness: Harness) -> Array:
    """Different inputs that are likely to be valid too: the samples in another order, scaled."""
    x = harness.x.copy()
    for port in harness.inputs:
        values = x[port.span].reshape(port.shape)
        rolled = np.roll(values, 1, axis=0 if port.shape[:1] > (1,) else None)
        x[port.span] = rolled.ravel() * (1 if looks_like_labels(values) else 0.9)
    return x
