"""Does backward overwrite bottom diffs, add to parameter diffs, and heed its flags?"""

import numpy as np

from ...blob import Array
from ..numeric import signed
from ..ports import listed
from ..report import Finding, error, warning
from .baseline import Baseline, first_line, gradient_of


def probe_stale_diffs(baseline: Baseline) -> tuple[list[Finding], list[str]]:
    """Run with old values in the diffs. Also returns the bottoms that are written only in part.

    The old values go in before forward, which may use a diff as scratch or clear it.
    """
    harness, first = baseline.harness, baseline.gradient
    stale = _stale_values(baseline)
    harness.forward(stale=stale)
    gradient = harness.backward(baseline.top_diff)
    slack = 2**-12 * np.abs(stale)
    leaked = baseline.changed(gradient, slack=slack)
    lost = baseline.changed(gradient - stale, slack=slack)
    unwritten = (gradient == stale) & (first == 0)

    adding, replacing, partial = [], [], []
    for port in harness.inputs:
        if port.name.startswith("param"):
            replacing += [port.name] * bool(lost[port.span].any())
        elif (leaked & ~unwritten)[port.span].any():
            adding.append(port.name)
        elif unwritten[port.span].any() and not unwritten[port.span].all():
            partial.append(port.name)
    findings = [accumulates(adding)] if adding else []
    if replacing:
        message = (
            f"backward replaces what is in the diff of {listed(replacing)}, but must add to it "
            "with +=. Otherwise iter_size and shared weights keep only the last gradient."
        )
        findings.append(error("overwrites-param-diff", replacing[0], message))
    return findings, partial


def accumulates(names: list[str], verb: str = "adds to") -> Finding:
    message = (
        f"backward {verb} what is already in the diff of {listed(names)}. Caffe never clears "
        "bottom diffs, so gradients of earlier iterations stay in. Overwrite the whole diff, or "
        f"start with {names[0]}.diff[...] = 0."
    )
    return error("accumulates-bottom-diff", names[0], message)


def probe_flags(baseline: Baseline) -> list[Finding]:
    """Ask for all gradients but one, for each in turn."""
    harness = baseline.harness
    is_parameter = harness.inputs.per_element(p.name.startswith("param") for p in harness.inputs)
    checked = {port.name for port in harness.inputs}
    unasked = [name for name in harness.values if name[0] == "b" and name not in checked]
    written, findings = [], []
    for port in harness.inputs:
        stale = np.zeros(len(is_parameter))
        stale[port.span] = _stale_values(baseline)[port.span]
        flag = f"{'param_' * (port.name[0] == 'p')}propagate_down[{port.name.partition('[')[2]}"
        for name in unasked:
            harness.blobs[name].diff.fill(0.5)
        harness.forward(stale=stale)
        before = {name: harness.blobs[name].diff.copy() for name in (port.name, *unasked)}
        try:
            gradient = harness.backward(baseline.top_diff, without=port.name)
        except Exception as failure:
            message = f"With {flag} false, backward raises {first_line(failure)}."
            findings.append(warning("propagate-down", port.name, message))
            continue
        for name, old in before.items():
            if name not in written and not np.array_equal(harness.blobs[name].diff, old, True):
                written.append(name)
        if others := [n for n in baseline.blobs_in(baseline.changed(gradient)) if n != port.name]:
            message = f"With {flag} false, {gradient_of(others)} changes, and it must not."
            findings.append(warning("propagate-down", others[0], message))
    if written:
        message = (
            f"backward writes the diff of {listed(written)} when that gradient is not asked for. "
            "Test propagate_down[i], or self.param_propagate_down[i], first."
        )
        findings.insert(0, warning("propagate-down", written[0], message))
    return findings


def _stale_values(baseline: Baseline) -> Array:
    """As large as the gradient, so that neither drowns the other."""
    harness = baseline.harness
    size = np.maximum(harness.inputs.largest(baseline.gradient), 2**8 * baseline.wobble)
    return harness.rounded(np.where(size > 0, size, 1) * signed(baseline.rng, len(size)))
