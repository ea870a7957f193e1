"""The first forward and backward, against which the probes compare."""

from dataclasses import dataclass

import numpy as np

from ..flat import Array, FlatLayout, largest
from ..precision import FLOAT32, Precision
from ..run.harness import Harness

JITTER_MARGIN = 16  # a gradient that moves by this many times its own rounding has changed


@dataclass
class Baseline:
    harness: Harness
    top_diff: Array
    gradient: Array
    rng: np.random.Generator
    jitter: Array | float = 0.0  # by how much rounding alone moves the gradient

    def changed(self, gradient: Array, slack: Array | float = 0) -> Array:
        """Mark where `gradient` differs from the first one beyond rounding, and `slack`."""
        # Even in float64, a layer may round to float32 inside.
        allowed = FLOAT32.agreement * self.harness.inputs.largest(self.gradient)
        allowed += JITTER_MARGIN * self.jitter + slack
        return np.asarray(np.abs(gradient - self.gradient) > allowed)

    def changed_blobs(self, gradient: Array, slack: Array | float = 0) -> list[str]:
        return self.harness.inputs.names(self.changed(gradient, slack))


def differing(
    layout: FlatLayout, first: Array, second: Array, precision: Precision, floor: float = 0
) -> list[str]:
    """Name the blobs that differ by more than the order of additions could explain."""
    names = []
    for blob in layout:
        a, b = first[blob.span], second[blob.span]
        if not np.array_equal(a, b, equal_nan=True):
            share = (FLOAT32 if FLOAT32.holds(a) else precision).agreement
            close = np.abs(a - b) <= share * largest(a) + floor
            if not (close | (a == b) | (np.isnan(a) & np.isnan(b))).all():
                names.append(blob.name)
    return names
