"""Does backward overwrite bottom diffs, add to parameter diffs, and heed its flags?"""

import numpy as np

from ..flat import Array
from ..observation import Observation
from ..precision import FLOAT32
from ..run.function import Refusal, attempt
from ..streams import signed
from .baseline import JITTER_MARGIN, Baseline


def probe_stale_diffs(baseline: Baseline) -> tuple[list[Observation], list[str]]:
    """Run with old values in the diffs. Also names the bottoms that are written only in part.

    The old values go in before forward, which may use a diff as scratch or clear it.
    """
    harness, stale = baseline.harness, _stale_values(baseline)
    harness.forward(stale=stale)
    gradient = harness.backward(baseline.top_diff)
    slack = FLOAT32.agreement * np.abs(stale)
    unwritten = (gradient == stale) & (baseline.gradient == 0)
    leaked = baseline.changed(gradient, slack) & ~unwritten
    lost = baseline.changed(gradient - stale, slack)

    adding, replacing, partial = [], [], []
    for blob in harness.inputs:
        if blob.role == "param":
            replacing += [blob.name] * bool(lost[blob.span].any())
        elif leaked[blob.span].any():
            adding.append(blob.name)
        elif unwritten[blob.span].any() and not unwritten[blob.span].all():
            partial.append(blob.name)
    kinds = {"adds-to-diff": adding, "replaces-diff": replacing}
    return [Observation(kind, *names) for kind, names in kinds.items() if names], partial


def probe_flags(baseline: Baseline) -> list[Observation]:
    """Ask for all gradients but one, for each in turn."""
    harness = baseline.harness
    checked = {blob.name for blob in harness.inputs}
    unasked = {s.name: harness.blob(s) for s in harness.slots["bottom"] if s.name not in checked}
    written, seen = [], []
    for blob in harness.inputs:
        stale = np.zeros(harness.inputs.size)
        stale[blob.span] = _stale_values(baseline)[blob.span]
        flag = f"{'param_' * (blob.role == 'param')}propagate_down[{blob.number}]"
        for other in unasked.values():
            other.diff.fill(0.5)
        harness.forward(stale=stale)
        watched = {blob.name: harness.blob(blob), **unasked}
        before = {name: each.diff.copy() for name, each in watched.items()}
        gradient = attempt(harness.backward, baseline.top_diff, blob)
        if isinstance(gradient, Refusal):
            seen.append(Observation("flag-raises", blob.name, flag=flag, refusal=gradient))
            continue
        for name, old in before.items():
            if name not in written and not np.array_equal(watched[name].diff, old, True):
                written.append(name)
        if others := [name for name in baseline.changed_blobs(gradient) if name != blob.name]:
            seen.append(Observation("flag-changes-others", *others, flag=flag))
    return [Observation("writes-unasked", *written), *seen] if written else seen


def _stale_values(baseline: Baseline) -> Array:
    """Draw values as large as the gradient, and far above its rounding."""
    harness = baseline.harness
    size = np.maximum(harness.inputs.largest(baseline.gradient), JITTER_MARGIN**2 * baseline.jitter)
    return harness.precision.rounded(np.where(size > 0, size, 1) * signed(baseline.rng, len(size)))
