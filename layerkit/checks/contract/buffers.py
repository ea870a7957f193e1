"""Does backward overwrite bottom diffs, and add to parameter diffs?

Caffe never clears a bottom diff, and clears parameter diffs only once for each iteration. So the
probes put old values into every diff, and see what is left of them.
"""

from typing import NamedTuple

import numpy as np

from ...support.streams import signed
from ..flat import Array, FlatLayout
from ..observation import Observation
from .baseline import JITTER_MARGIN, Baseline, is_identical


class StaleDiffs(NamedTuple):
    """What backward did with old values in the diffs."""

    seen: list[Observation]
    partly_written: list[str]  # bottoms: a stale diff, unless their gradient is missing there

    @property
    def keeps_the_rules(self) -> bool:
        return not (self.seen or self.partly_written)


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
