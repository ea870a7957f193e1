"""Does backward overwrite bottom diffs, add to parameter diffs, and heed its flags?

Caffe never clears a bottom diff, and clears parameter diffs only once for each iteration. So the
probes put old values into every diff, and see what is left of them.
"""

from typing import NamedTuple

import numpy as np

from ...support.attempt import Refusal, attempt
from ...support.streams import signed
from ..flat import Array, FlatBlob, FlatLayout
from ..observation import Observation
from .baseline import JITTER_MARGIN, Baseline, is_identical

_NOT_ZERO = 0.5  # put into a diff that is not asked for, so that clearing it shows


class StaleDiffs(NamedTuple):
    """What backward did with old values in the diffs."""

    seen: list[Observation]
    partly_written: list[str]  # bottoms: a stale diff, unless their gradient is missing there

    @property
    def keeps_the_rules(self) -> bool:
        return not (self.seen or self.partly_written)


def probe_buffers(baseline: Baseline) -> tuple[StaleDiffs, list[Observation]]:
    """Test the rules for diffs, and then those for flags."""
    stale = stale_diffs(baseline, baseline.harness.inputs)
    return probe_stale_diffs(baseline, stale), _probe_flags(baseline, stale)


def stale_diffs(baseline: Baseline, inputs: FlatLayout) -> Array:
    """Draw old values for the diffs: as large as the gradient, and far above its rounding."""
    stale = signed(baseline.rng, inputs.size).astype(baseline.gradient.dtype, copy=False)
    for blob in inputs:
        jitter = baseline.jitter.get(blob.name, 0)
        stale[blob.span] *= max(baseline.sizes[blob.name], JITTER_MARGIN**2 * jitter) or 1
    return stale


def probe_stale_diffs(baseline: Baseline, stale: Array) -> StaleDiffs:
    """Run with old values in the diffs.

    They go in before forward, which may use a diff as scratch or clear it.
    """
    baseline.harness.forward(stale)
    gradient = baseline.harness.backward(baseline.top_diff)
    adding, replacing, partly_written = [], [], []
    for blob in baseline.harness.inputs:
        got, old, clean = gradient[blob.span], stale[blob.span], baseline.gradient[blob.span]
        if blob.role == "bottom" and is_identical(got, clean):
            continue
        allowed = baseline.allowed(blob) + baseline.agreement * np.abs(old)
        if blob.role == "param":
            if (np.abs(got - old - clean) > allowed).any():
                replacing.append(blob.name)
            continue
        unwritten = (got == old) & (clean == 0)
        if ((np.abs(got - clean) > allowed) & ~unwritten).any():
            adding.append(blob.name)
        elif unwritten.any() and not unwritten.all():
            partly_written.append(blob.name)
    kinds = {"adds-to-diff": adding, "replaces-diff": replacing}
    seen = [Observation(kind, *names) for kind, names in kinds.items() if names]
    return StaleDiffs(seen, partly_written)


def _probe_flags(baseline: Baseline, stale: Array) -> list[Observation]:
    """Ask for all gradients but one, for each in turn."""
    seen: list[Observation] = []
    written: list[str] = []
    for blob in baseline.harness.inputs:
        flags = "param_propagate_down" if blob.role == "param" else "propagate_down"
        flag = f"{flags}[{blob.number}]"
        result = _backward_without(blob, baseline, stale)
        if isinstance(result, Refusal):
            seen.append(Observation("flag-raises", blob.name, flag=flag, refusal=result))
            continue
        gradient, unasked = result
        written += unasked
        gradient[blob.span] = baseline.gradient[blob.span]
        if others := baseline.changed(gradient):
            seen.append(Observation("flag-changes-others", *others, flag=flag))
    if written:
        seen.insert(0, Observation("writes-unasked", *dict.fromkeys(written)))
    return seen


def _backward_without(
    blob: FlatBlob, baseline: Baseline, stale: Array
) -> tuple[Array, list[str]] | Refusal:
    """Run with one flag off. Gives the gradient, and the diffs that were written unasked."""
    harness = baseline.harness
    old = np.zeros_like(stale)
    old[blob.span] = stale[blob.span]
    harness.forward(old)
    watched = {blob.name: harness.blob(blob)}
    checked = {each.name for each in harness.inputs}
    for slot in harness.slots["bottom"]:
        if slot.name not in checked:
            watched[slot.name] = skipped = harness.blob(slot)
            skipped.diff[skipped.diff == 0] = _NOT_ZERO
    before = {name: each.diff.copy() for name, each in watched.items()}
    gradient = attempt(harness.backward, baseline.top_diff, blob)
    if isinstance(gradient, Refusal):
        return gradient
    return gradient, [n for n, diff in before.items() if not is_identical(watched[n].diff, diff)]
