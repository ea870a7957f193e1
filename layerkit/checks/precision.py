"""Everything that depends on a floating-point format, in one table."""

from typing import Any, NamedTuple

import numpy as np

from .flat import Array


class Precision(NamedTuple):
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


# fmt: off
FLOAT64, FLOAT32 = map(Precision._make, zip(
    ("float64",            "float32"),         # name
    (2**-52,               2**-23),            # eps
    (2**-1022,             2**-126),           # tiny
    (2**-17,               2**-9),             # first_step
    ((16, 22, 28, 34, 40), (16, 21)),          # lines
    (2**-22,               2**-19),            # rtol
    (2**-49,               2**-18),            # floor
    (2**-36,               2**-18),            # tie_nudge
    (2**-22,               2**-4),             # tie_break
    (2**-34,               2**-15),            # agreement
    ((2**-22, 2**-36),     (2**-13, 2**-16)),  # between_ports
    strict=True,
))
# fmt: on

# A fault that only the float32 code has must be this large, to stand out of long sums' rounding.
FLOAT32_FAULT = 2**-12
# Scaling a top diff by this gives the same gradient, rounded differently.
REROUNDING = 1 + 1.37 * 2**-14


def precision_of(dtype: np.dtype[Any]) -> Precision:
    return FLOAT32 if dtype == np.float32 else FLOAT64


def coarsest(*precisions: Precision) -> Precision:
    return max(precisions, key=lambda precision: precision.eps)
