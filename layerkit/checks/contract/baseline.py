"""The first forward and backward, against which the probes compare."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..flat import Array, FlatBlob, FlatLayout, largest
from ..precision import FLOAT32, Precision, coarsest
from ..run.harness import Harness

JITTER_MARGIN = 16  # a gradient that moves by this many times its own rounding has changed


@dataclass
class Baseline:
    """Arrays are in the layer's dtype."""

    harness: Harness
    top_diff: Array
    gradient: Array
    rng: np.random.Generator
    jitter: dict[str, float] = field(default_factory=dict)  # how far rounding moves each gradient

    @cached_property
    def sizes(self) -> dict[str, float]:
        return {blob.name: largest(self.gradient[blob.span]) for blob in self.harness.inputs}

    @cached_property
    def agreement(self) -> float:
        """Even in float64, a layer may round to float32 inside."""
        return coarsest(FLOAT32, self.harness.precision).agreement

    def allowed(self, blob: FlatBlob) -> float:
        """Say how far a blob's gradient may differ between two runs."""
        jitter = self.jitter.get(blob.name, 0)
        return self.agreement * self.sizes[blob.name] + JITTER_MARGIN * jitter

    def changed(self, gradient: Array, slack: float = 0, times: float = 1) -> list[str]:
        """Name the blobs whose `gradient` is not the first one. NaN says nothing."""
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
    names = []
    for blob in () if is_identical(first, second) else layout:
        a, b = first[blob.span], second[blob.span]
        share = (coarsest(FLOAT32, precision) if FLOAT32.holds(a) else precision).agreement
        close = np.abs(a - b) <= share * largest(a) + floor
        if not (close | (a == b) | (np.isnan(a) & np.isnan(b))).all():
            names.append(blob.name)
    return names
