"""Does backward overwrite bottom diffs, add to parameter diffs, and heed its flags?"""

import numpy as np

from ...support.attempt import Refusal, attempt
from ...support.streams import signed
from ..flat import Array, FlatLayout
from ..observation import Observation
from .baseline import JITTER_MARGIN, Baseline, is_identical


def stale_diffs(baseline: Baseline, inputs: FlatLayout) -> Array:
    """Draw old values for the diffs: as large as the gradient, and far above its rounding."""
    stale = signed(baseline.rng, inputs.size).astype(baseline.gradient.dtype, copy=False)
    for blob in inputs:
        jitter = baseline.jitter.get(blob.name, 0)
        stale[blob.span] *= max(baseline.sizes[blob.name], JITTER_MARGIN**2 * jitter) or 1
    return stale


def probe_stale_diffs(baseline: Baseline, stale: Array) -> tuple[list[Observation], list[str]]:
    """Run with old values in the diffs. Also names the bottoms that are written only in part.

    The old values go in before forward, which may use a diff as scratch or clear it.
    """
    baseline.harness.forward(stale)
    gradient = baseline.harness.backward(baseline.top_diff)
    adding, replacing, partial = [], [], []
    for blob in baseline.harness.inputs:
        got, old, clean = gradient[blob.span], stale[blob.span], baseline.gradient[blob.span]
        if blob.role == "bottom" and is_identical(got, clean):
            continue
        allowed = baseline.allowed(blob) + baseline.agreement * np.abs(old)
        if blob.role == "param":
            replacing += [blob.name] * bool((np.abs(got - old - clean) > allowed).any())
            continue
        unwritten = (got == old) & (clean == 0)
        if ((np.abs(got - clean) > allowed) & ~unwritten).any():
            adding.append(blob.name)
        elif unwritten.any() and not unwritten.all():
            partial.append(blob.name)
    kinds = {"adds-to-diff": adding, "replaces-diff": replacing}
    return [Observation(kind, *names) for kind, names in kinds.items() if names], partial


def probe_flags(baseline: Baseline, stale: Array) -> list[Observation]:
    """Ask for all gradients but one, for each in turn."""
    harness = baseline.harness
    checked = {blob.name for blob in harness.inputs}
    unasked = [slot for slot in harness.slots["bottom"] if slot.name not in checked]
    written, seen = [], []
    for blob in harness.inputs:
        old = np.zeros_like(stale)
        old[blob.span] = stale[blob.span]
        flag = f"{'param_' * (blob.role == 'param')}propagate_down[{blob.number}]"
        harness.forward(old)
        for slot in unasked:
            harness.blob(slot).diff[harness.blob(slot).diff == 0] = 0.5  # so that clearing shows
        watched = {blob.name: harness.blob(blob)} | {s.name: harness.blob(s) for s in unasked}
        before = {name: each.diff.copy() for name, each in watched.items()}
        gradient = attempt(harness.backward, baseline.top_diff, blob)
        if isinstance(gradient, Refusal):
            seen.append(Observation("flag-raises", blob.name, flag=flag, refusal=gradient))
            continue
        for name, diff in before.items():
            if name not in written and not is_identical(watched[name].diff, diff):
                written.append(name)
        gradient[blob.span] = baseline.gradient[blob.span]
        if others := baseline.changed(gradient):
            seen.append(Observation("flag-changes-others", *others, flag=flag))
    return [Observation("writes-unasked", *written), *seen] if written else seen
