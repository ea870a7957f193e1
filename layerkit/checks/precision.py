"""Everything that depends on a floating-point format, in one table."""

from typing import Any, NamedTuple

import numpy as np

from .flat import Array


class Precision(NamedTuple):
    name: str
    eps: float  # the gap between 1 and the next number
    tiny: float  # the smallest normal number: below it, errors are not relative
    first_step: float  # near the cube root of eps, where rounding and truncation balance
    stencil_steps: tuple[float, ...]  # the usual one, shorter ones for kinks, a longer for noise
    lines: tuple[int, ...]  # the lengths on which noise is sampled, as negative powers of two
    rtol: float  # an entry's own error: Caffe keeps its constants in float32, even in float64
    floor: float  # what cancellation leaves in any entry, as a share of its blob's largest
    own_fault: float  # a fault that a float64 twin lacks must be this large to be no rounding
    reference_gap: float  # of a top's largest: what rounding may put between it and its twin's
    roundings: int  # a gap of so many times an output's own rounding error is more than that
    tie_nudge: float  # breaks a tie, yet hardly changes a smooth gradient
    tie_break: float  # breaks a tie so widely that steps fit in the gap
    agreement: float  # two runs of the same sums in any order: near eps^(2/3) of a blob's largest
    between_ports: tuple[float, float]  # two right layers: of a value, and of its blob's largest

    @property
    def is_half(self) -> bool:
        return self.eps > FLOAT32.eps

    def rounded(self, values: Array) -> Array:
        """Round values as this format would store them, and keep their dtype."""
        if self.name == "bfloat16":  # which numpy lacks
            fractions, exponents = np.frexp(values)
            return np.asarray(np.ldexp(np.rint(fractions * 2 / self.eps) * self.eps / 2, exponents))
        return values.astype(self.name, copy=False).astype(values.dtype, copy=False)

    def holds(self, values: Array) -> bool:
        return bool((values == self.rounded(values)).all())


def _powers(*exponents: int) -> tuple[float, ...]:
    return tuple(2.0**-exponent for exponent in exponents)


# The half formats add up in float32 as a rule, so their margins are a few eps, not dozens.
# fmt: off
FORMATS = FLOAT64, FLOAT32, FLOAT16, BFLOAT16 = tuple(map(Precision._make, zip(
    ("float64", "float32", "float16", "bfloat16"),
    _powers(52, 23, 10, 7),                                                        # eps
    _powers(1022, 126, 14, 126),                                                   # tiny
    _powers(17, 9, 6, 6),                                                          # first_step
    (_powers(12, 19, 26, 6), _powers(7, 10, 13, 4), _powers(4, 6), _powers(3, 5)), # stencil_steps
    ((16, 22, 28, 34, 40), (16, 21), (6, 8), (4, 6)),                              # lines
    _powers(22, 19, 9, 6),                                                         # rtol
    _powers(49, 18, 9, 6),                                                         # floor
    _powers(22, 12, 7, 4),                                                         # own_fault
    _powers(20, 10, 8, 5),                                                         # reference_gap
    (32, 32, 4, 4),                                                                # roundings
    _powers(36, 18, 7, 5),                                                         # tie_nudge
    _powers(22, 4, 3, 3),                                                          # tie_break
    _powers(34, 15, 8, 5),                                                         # agreement
    (_powers(22, 36), _powers(13, 16), _powers(8, 9), _powers(5, 6)),              # between_ports
    strict=True,
)))
# fmt: on

_BY_NAME = {precision.name: precision for precision in FORMATS}
# Scaling a top diff by this gives the same gradient, rounded differently.
REROUNDING = 1 + 1.37 * 2**-14


def precision_of(name: str | np.dtype[Any]) -> Precision:
    return _BY_NAME[str(name)]


def coarsest(*precisions: Precision) -> Precision:
    return max(precisions, key=lambda precision: precision.eps)


def precision_for_noise(share: float) -> Precision:
    """Choose steps and margins for noise of this relative size, whatever its source."""
    nearest = min(FORMATS[1:], key=lambda precision: abs(np.log(precision.eps / share)))
    return nearest._replace(name="", floor=max(share, FLOAT32.floor))
