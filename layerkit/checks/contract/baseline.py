"""The first forward and backward, against which the probes compare.

Two right runs of one backward may differ, as when atomic additions come in another order. So a
gradient g counts as changed from the baseline's g0 only where, in some blob,

    |g - g0| > agreement * max|g0| + 16 * jitter

`agreement` is a constant of the format. `jitter` is measured: the largest change in that blob when
the top diff is scaled slightly and the gradient is scaled back, which makes it round differently.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..flat import Array, FlatBlob, FlatLayout, disagree, largest
from ..precision import FLOAT32, Precision, coarsest
from ..run.harness import Harness

JITTER_MARGIN = 16  # jitter is one sample of the rounding, which another may well exceed


@dataclass(frozen=True)
class Baseline:
    """One top diff, and the gradient that backward gave for it. Arrays are in the layer's dtype."""

    harness: Harness
    top_diff: Array
    gradient: Array
    rng: np.random.Generator  # for the probes' own draws
    jitter: Mapping[str, float] = field(default_factory=dict)  # by blob

    @cached_property
    def sizes(self) -> dict[str, float]:
        """Each blob's largest gradient."""
        return {blob.name: largest(self.gradient[blob.span]) for blob in self.harness.inputs}

    @cached_property
    def agreement(self) -> float:
        """At least float32's, since even in float64 a layer may round to that inside."""
        return coarsest(FLOAT32, self.harness.precision).agreement

    def with_jitter(self, measured: Mapping[str, float]) -> "Baseline":
        """Copy it, with each blob's jitter raised to what was `measured`."""
        raised = {name: max(self.jitter.get(name, 0), size) for name, size in measured.items()}
        return replace(self, jitter={**self.jitter, **raised})

    def gaps(self, gradient: Array) -> dict[str, float]:
        """Give each blob's largest difference from the baseline's gradient."""
        gap = gradient - self.gradient
        return {blob.name: largest(gap[blob.span]) for blob in self.harness.inputs}

    def allowed(self, blob: FlatBlob) -> float:
        """Say how far a blob's gradient may differ between two runs."""
        jitter = self.jitter.get(blob.name, 0)
        return self.agreement * self.sizes[blob.name] + JITTER_MARGIN * jitter

    def changed(self, gradient: Array, slack: float = 0, times: float = 1) -> list[str]:
        """Name the blobs that differ by more than `times` what is allowed, plus `slack`.

        NaN counts as no change.
        """
        if is_identical(gradient, self.gradient):
            return []
        gap = np.abs(gradient - self.gradient)
        blobs = self.harness.inputs
        return [b.name for b in blobs if (gap[b.span] > times * self.allowed(b) + slack).any()]


def is_identical(first: Array, second: Array) -> bool:
    """Test for the usual case quickly: most layers repeat themselves to the bit."""
    return first.tobytes() == second.tobytes()


def differing(
    layout: FlatLayout, first: Array, second: Array, precision: Precision, floor: float = 0
) -> list[str]:
    """Name the blobs that differ by more than the order of additions could explain."""
    if is_identical(first, second):
        return []
    names = []
    for blob in layout:
        a, b = first[blob.span], second[blob.span]
        rounded_to = FLOAT32 if precision.eps < FLOAT32.eps and FLOAT32.holds(a) else precision
        if disagree(a, b, rounded_to.agreement * largest(a) + floor).any():
            names.append(blob.name)
    return names
