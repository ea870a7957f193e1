"""Measuring how much of a function's value is rounding error."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import pairwise

import numpy as np

from ..flat import Array, FlatLayout, largest
from ..precision import FLOAT32, FLOAT64, Precision

NOISE_MARGIN = 32  # a value this many times the typical rounding error is no rounding

# Uneven, so that they cannot line up with the rounding. They keep away from 0, so that lines of
# different lengths share no kink.
_STOPS = np.array([1.0, 1.447, 1.913, 2.571, 3.019, 3.433, 4.087, 4.529, 5.0])
_CENTRED = _STOPS - _STOPS.mean()
_POLYNOMIALS = np.linalg.qr(np.vander(_CENTRED, increasing=True))[0].T  # orthonormal, by degree

_COARSE_LENGTH = 10  # a line long enough for stairs as wide as the first line
_MANY_INPUTS = 2**16  # from here on, calls are too dear to spend on rare cases
_FEW_OUTPUTS = 0.01  # the share that is rare
_ALIKE = 6  # the residuals of one noise on two lines are within this factor
_STAIRS_ON_A_LINE = 16  # noise is at most the line's rise over this
_CURVED = 30  # a quintic leaves this much less than a cubic of a smooth curve, but not of noise
_FLOAT32_NOISE = FLOAT32.eps / 256  # of a blob's largest: float64's rounding stays far below
_COUNT_BITS = 16  # counts and signs have no more, so that they fit float32 says nothing


@dataclass(frozen=True)
class Noise:
    """For each output."""

    level: Array  # the typical rounding error
    eps: Array  # the precision in which it seems to be computed

    @cached_property
    def precision(self) -> Precision:
        return FLOAT32 if (self.eps == FLOAT32.eps).any() else FLOAT64

    def of(self, rows: Array | slice) -> "Noise":
        return Noise(self.level[rows], self.eps[rows])


@dataclass(frozen=True)
class _Line:
    """The outputs at nine points along a short line."""

    residual: Array  # what a cubic leaves unexplained
    curved: Array  # the residual is the function's own shape, since a quintic explains it
    variation: Array
    slope: Array
    stuck: Array  # neighbouring points gave the very same value
    single: Array  # every value fits float32


def measure_noise(
    along: Callable[[float], Array],
    origin: Array,
    outputs: FlatLayout,
    stored: Precision,
    inputs: int,
) -> Noise:
    """Measure the noise of `along(t)`, which moves each input by about `t` times its size."""
    line = cache(partial(_sample, along, origin))
    used = [stored.lines[0]]
    first = line(used[0])
    moving = first.variation > 0
    # An output also inherits the rounding of its inputs, which its slope measures.
    magnitude = np.abs(origin) + first.slope
    single = np.zeros(len(origin), bool)
    for blob in outputs:
        # A large sum may be too coarse to move at all. Counts and signs have fewer bits than it.
        telling = moving[blob.span].any() or _fills_float32(origin[blob.span])
        single[blob.span] = telling and first.single[blob.span].all()
    precision = np.where(single, FLOAT32.eps, stored.eps)
    floor = precision * magnitude / 2

    # Kinks and curvature fade as the line gets shorter. Rounding stays.
    # A long plain sum rounds once for each term, which in float64 is still too little to matter.
    terms = inputs if inputs >= _MANY_INPUTS else 0
    margin = np.where(precision == FLOAT64.eps, max(NOISE_MARGIN, terms**0.5), NOISE_MARGIN)
    rough = ~(first.residual <= floor * margin)
    level = np.where(rough, 0, first.residual)
    rare = _FEW_OUTPUTS if inputs >= _MANY_INPUTS else 0
    if rough.mean() > rare:
        if inputs < _MANY_INPUTS:
            used.insert(0, _COARSE_LENGTH)
        for exponent in stored.lines[1:]:
            used.append(exponent)
            plateau = _plateau(line, used, floor)
            unexplained = rough & ~(line(exponent).residual <= NOISE_MARGIN * floor)
            # Stairs that high may yet turn out to be ripples, on a shorter line.
            if unexplained.mean() <= rare and not (plateau > NOISE_MARGIN * floor).any():
                break
        level = np.where(rough, np.fmax(plateau, line(used[-1]).residual), level)

    level = np.nan_to_num(level)
    single |= level > _FLOAT32_NOISE * outputs.largest(magnitude)
    for name in outputs.names(single):
        precision[outputs[name].span] = FLOAT32.eps
    level = np.maximum(level, precision * magnitude / 2)
    level = np.maximum(level, first.stuck * precision * _hidden_magnitude(origin, moving, outputs))
    return Noise(level, precision)


def rounds_to_float32(gradient: Array) -> bool:
    """Decide whether a gradient was rounded to float32, given a top diff of 53 random bits."""
    values = gradient[np.abs(gradient) > _FLOAT32_NOISE * largest(gradient)]  # the rest is noise
    return _fills_float32(values[np.isfinite(values)])


def _fills_float32(values: Array) -> bool:
    fractions = np.frexp(values)[0]
    return bool((fractions * 2**_COUNT_BITS % 1).any()) and FLOAT32.holds(fractions)


def _hidden_magnitude(origin: Array, moving: Array, outputs: FlatLayout) -> Array:
    """Guess what a stuck output was rounded against, as log(1 + exp(x)) is against 1."""
    at_least = outputs.per_element(not moving[blob.span].any() for blob in outputs)
    return np.maximum(outputs.largest(origin), at_least)


def _plateau(line: Callable[[int], _Line], exponents: list[int], floor: Array) -> Array:
    """Find the highest residual that lines of different lengths agree on."""
    level, ripples = np.zeros(len(floor)), np.zeros(len(floor), bool)
    for fine, coarse in pairwise(reversed(exponents)):
        short, long = line(fine), line(coarse)
        ripples |= short.curved & (short.residual > NOISE_MARGIN * floor)
        higher = np.maximum(short.residual, long.residual)
        alike = higher < _ALIKE * np.minimum(short.residual, long.residual)
        alike &= ~ripples & (higher < long.variation / _STAIRS_ON_A_LINE)
        if (
            alike & (higher > NOISE_MARGIN * floor)
        ).any():  # two kinks can agree by chance, but not three
            between = line((fine + coarse) // 2).residual
            alike &= (between < _ALIKE * higher) & (higher < 2 * _ALIKE * between)
        level = np.where(alike, higher, level)
    return level


def _sample(along: Callable[[float], Array], origin: Array, exponent: int) -> _Line:
    length = 2.0**-exponent
    values = np.empty((len(_STOPS), len(origin)))
    single = np.ones(len(origin), bool)
    for row, stop in zip(values, _STOPS, strict=True):
        row[:] = along(stop * length)
        single &= row == row.astype(np.float32)
    stuck = (values[1:] == values[:-1]).any(axis=0)
    values -= values[0].copy()
    high_orders = _POLYNOMIALS[4:] @ values
    np.square(high_orders, out=high_orders)
    residual, beyond_quintic = np.sqrt(high_orders.mean(0)), np.sqrt(high_orders[2:].mean(0))
    # The least of three secants, so that a jump on the line does not count as slope.
    secants = [np.abs(values[i + 2] - values[i]) / (_STOPS[i + 2] - _STOPS[i]) for i in (0, 3, 6)]
    slope = np.nan_to_num(np.minimum.reduce(secants) / length, posinf=0)
    variation = np.ptp(values, axis=0)
    return _Line(residual, beyond_quintic < residual / _CURVED, variation, slope, stuck, single)
