"""The steps and tolerances that depend on a floating-point format, in one table.

Only `eps` and `tiny` are facts of a format. The rest are choices, each with its reason beside it.
Thresholds that are the same in every format stand in the module that applies them.
"""

from typing import Any, NamedTuple

import numpy as np

from .flat import Array

NOISE_MARGIN = 32  # a value above this many times the noise level is not noise
_HALF_MARGIN = 4  # the same in a half format, which rounds little but its results


class Precision(NamedTuple):
    """One column of the table below, which says what each field means."""

    name: str
    eps: float
    tiny: float
    first_step: float
    stencil_steps: tuple[float, ...]
    noise_lines: tuple[float, ...]
    rtol: float
    floor: float
    own_fault: float
    tie_nudge: float
    tie_break: float
    agreement: float
    between_ports: tuple[float, float]

    @property
    def is_half(self) -> bool:
        return self.eps > FLOAT32.eps

    @property
    def roundings(self) -> int:
        """A gap of more than this many times an output's measured noise is not noise."""
        return _HALF_MARGIN if self.is_half else NOISE_MARGIN

    def rounded(self, values: Array) -> Array:
        """Round values as this format would store them, and keep their dtype."""
        if self.name == "bfloat16":  # which numpy lacks
            fractions, exponents = np.frexp(values)
            return np.asarray(np.ldexp(np.rint(fractions * 2 / self.eps) * self.eps / 2, exponents))
        return values.astype(self.name, copy=False).astype(values.dtype, copy=False)

    def holds(self, values: Array) -> bool:
        """True if this format stores all the values exactly."""
        return bool((values == self.rounded(values)).all())


# Steps are relative to the size of the input that they perturb. The half formats add up in float32
# as a rule, so their tolerances are a few eps, where the others' are dozens.
# fmt: off
_TABLE: dict[str, tuple[Any, ...]] = {
    # A precision that stands for measured noise, and for no format, has the name "".
    "name":          ("float64", "float32", "float16", "bfloat16"),
    # The gap between 1 and the next number.
    "eps":           (2**-52,    2**-23,    2**-10,    2**-7),
    # The smallest normal number. Below it, rounding errors are not relative.
    "tiny":          (2**-1022,  2**-126,   2**-14,    2**-126),
    # The first step of a difference. A central difference has a rounding error of eps / h and a
    # truncation error of h^2, which balance near eps^(1/3). The half formats stay below that, so
    # that steps 16 times as long still fit.
    "first_step":    (2**-17,    2**-9,     2**-6,     2**-6),
    # The sixth-order stencil's steps: the usual one, shorter ones that get clear of kinks, and a
    # longer one that stands out of noise.
    "stencil_steps": ((2**-12, 2**-19, 2**-26, 2**-6),
                                 (2**-7, 2**-10, 2**-13, 2**-4),
                                            (2**-4, 2**-6),
                                                       (2**-3, 2**-5)),
    # The lengths of the lines on which noise is sampled. On the first, a cubic fits a smooth
    # function to within rounding. The last still spans a few units in the last place.
    "noise_lines":   ((2**-16, 2**-22, 2**-28, 2**-34, 2**-40),
                                 (2**-16, 2**-21),
                                            (2**-6, 2**-8),
                                                       (2**-4, 2**-6)),
    # The error allowed in an entry, relative to itself. In float64 it is 2 eps of float32, since
    # Caffe keeps its constants in float32 even there.
    "rtol":          (2**-22,    2**-19,    2**-9,     2**-6),
    # The error allowed in an entry, relative to its blob's largest: what cancellation leaves. In
    # float64 it also covers a saturated 1 - y^2 times the large factor that a GELU's backward has.
    "floor":         (2**-45,    2**-18,    2**-9,     2**-6),
    # The relative gap between backward and its float64 reference that is put down to rounding
    # unseen. A fault that only the narrower format has must be larger. float64 has no reference.
    "own_fault":     (0,         2**-12,    2**-7,     2**-4),
    # A perturbation that survives rounding and so breaks a tie, yet hardly changes a smooth
    # gradient.
    "tie_nudge":     (2**-36,    2**-18,    2**-7,     2**-5),
    # One that breaks a tie so widely that a difference's steps fit between the tied values.
    "tie_break":     (2**-22,    2**-4,     2**-3,     2**-3),
    # The gap between two runs of the same sums in any order, relative to a blob's largest value:
    # near eps^(2/3).
    "agreement":     (2**-34,    2**-15,    2**-8,     2**-5),
    # The gap between two right implementations: relative to a value, and to its blob's largest.
    "between_ports": ((2**-22, 2**-36),
                                 (2**-13, 2**-16),
                                            (2**-8, 2**-9),
                                                       (2**-5, 2**-6)),
}
# fmt: on

FORMATS = FLOAT64, FLOAT32, FLOAT16, BFLOAT16 = tuple(
    Precision(**dict(zip(_TABLE, column, strict=True)))
    for column in zip(*_TABLE.values(), strict=True)
)
_BY_NAME = {precision.name: precision for precision in FORMATS}

# Scaling a top diff by this gives the same gradient, rounded differently.
REROUNDING = 1 + 1.37 * 2**-14


def precision_of(name: str | np.dtype[Any]) -> Precision:
    return _BY_NAME[str(name)]


def coarsest(*precisions: Precision) -> Precision:
    return max(precisions, key=lambda precision: precision.eps)


def precision_for_noise(share: float) -> Precision:
    """Choose steps and tolerances for noise of this relative size, whatever its cause.

    They are those of the narrow format whose eps is nearest, with the noise itself as the floor.
    """
    nearest = min(FORMATS[1:], key=lambda precision: abs(np.log(precision.eps / share)))
    return nearest._replace(name="", floor=max(share, FLOAT32.floor))
