"""Everything that depends on a floating-point format, in one table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .flat import Array


@dataclass(frozen=True)
class Precision:
    name: str
    eps: float  # the gap between 1 and the next number
    tiny: float  # the smallest normal number: below it, errors are not relative
    first_step: float  # near the cube root of eps, where rounding and truncation balance
    lines: tuple[int, ...]  # the lengths on which noise is sampled, as negative powers of two
    rtol: float  # an entry's own error: Caffe keeps its constants in float32, even in float64
    floor: float  # what cancellation leaves in any entry, as a share of its blob's largest
    tie_nudge: float  # breaks a tie, yet hardly changes a smooth gradient
    tie_break: float  # breaks a tie so widely that steps fit in the gap
    agreement: float  # two runs of the same sums in any order: near eps^(2/3) of a blob's largest
    between_ports: tuple[float, float]  # two right layers: of a value, and of its blob's largest

    def rounded(self, values: Array) -> Array:
        """Round float64 values as this format would store them."""
        return values.astype(self.name, copy=False).astype(np.float64, copy=False)

    def holds(self, values: Array) -> bool:
        return bool((values == self.rounded(values)).all())


FLOAT64 = Precision(
    name="float64",
    eps=2**-52,
    tiny=2**-1022,
    first_step=2**-17,
    lines=(16, 22, 28, 34, 40),
    rtol=2**-22,
    floor=2**-49,
    tie_nudge=2**-36,
    tie_break=2**-22,
    agreement=2**-34,
    between_ports=(2**-22, 2**-36),
)
FLOAT32 = Precision(
    name="float32",
    eps=2**-23,
    tiny=2**-126,
    first_step=2**-9,
    lines=(16, 21),
    rtol=2**-19,
    floor=2**-18,
    tie_nudge=2**-18,
    tie_break=2**-4,
    agreement=2**-15,
    between_ports=(2**-13, 2**-16),
)

# A fault that only the float32 code has must be this large, to stand out of long sums' rounding.
FLOAT32_FAULT = 2**-12
# Scaling a top diff by this gives the same gradient, rounded differently.
REROUNDING = 1 + 1.37 * 2**-14


def precision_of(dtype: np.dtype[Any]) -> Precision:
    return FLOAT32 if dtype == np.float32 else FLOAT64


def coarsest(*precisions: Precision) -> Precision:
    return max(precisions, key=lambda precision: precision.eps)
