"""Measuring how much of a function's value is rounding error."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise

import numpy as np

from ..blob import Array
from .ports import Ports

EPS32, EPS64 = float(np.finfo(np.float32).eps), float(np.finfo(np.float64).eps)

# Uneven, so that they cannot line up with the rounding. They keep away from 0, so that lines of
# different lengths share no kink.
_STOPS = np.array([1.0, 1.447, 1.913, 2.571, 3.019, 3.433, 4.087, 4.529, 5.0])
_CENTRED = _STOPS - _STOPS.mean()
_POLYNOMIALS = np.linalg.qr(np.vander(_CENTRED, increasing=True))[0].T  # orthonormal, by degree

_LENGTHS = {EPS64: (16, 22, 28, 34, 40), EPS32: (16, 21)}  # as negative powers of two
_COARSE_LENGTH = 10
_MANY_INPUTS = 2**16  # from here on, calls are too dear to spend on rare cases


@dataclass(frozen=True)
class Noise:
    """For each output."""

    level: Array  # the typical rounding error
    eps: Array  # the precision in which it seems to be computed
    rounds_to_float32: list[str]  # blobs that do so in a float64 run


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
    along: Callable[[float], Array], origin: Array, outputs: Ports, eps: float, inputs: int
) -> Noise:
    """The noise of `along(t)`, which moves each input by about `t` times its size."""
    line = cache(partial(_sample, along, origin))
    used = [_LENGTHS[eps][0]]
    first = line(used[0])
    moving = first.variation > 0
    # An output also inherits the rounding of its inputs, which its slope measures.
    magnitude = np.abs(origin) + first.slope
    single = np.zeros(len(origin), bool)
    for port in outputs:
        # A large sum may be too coarse to move at all. Counts and signs have fewer bits than it.
        telling = moving[port.span].any() or _fills_float32(origin[port.span])
        single[port.span] = telling and first.single[port.span].all()
    precision = np.where(single, EPS32, eps)
    floor = precision * magnitude / 2

    # Kinks and curvature fade as the line gets shorter. Rounding stays.
    # A long plain sum rounds once for each term, which in float64 is still too little to matter.
    terms = inputs if inputs >= _MANY_INPUTS else 0
    rough = ~(first.residual <= floor * np.where(precision == EPS64, max(32, terms**0.5), 32))
    level = np.where(rough, 0, first.residual)
    patience = 0.01 if inputs >= _MANY_INPUTS else 0
    if rough.mean() > patience:
        if inputs < _MANY_INPUTS:  # stairs as wide as the first line show on a longer one
            used.insert(0, _COARSE_LENGTH)
        for exponent in _LENGTHS[eps][1:]:
            used.append(exponent)
            plateau = _plateau(line, used, floor)
            unexplained = rough & ~(line(exponent).residual <= 32 * floor)
            # Stairs that high may yet turn out to be ripples, on a shorter line.
            if unexplained.mean() <= patience and not (plateau > 32 * floor).any():
                break
        level = np.where(rough, np.fmax(plateau, line(used[-1]).residual), level)

    level = np.nan_to_num(level)
    single |= level > 2**-31 * outputs.largest(magnitude)
    rounded = [port for port in outputs if single[port.span].any()]
    for port in rounded:
        precision[port.span] = EPS32
    level = np.maximum(level, precision * magnitude / 2)
    level = np.maximum(level, first.stuck * precision * _hidden_magnitude(origin, moving, outputs))
    return Noise(level, precision, [port.name for port in rounded if eps == EPS64])


def _fills_float32(values: Array) -> bool:
    fractions = np.frexp(values)[0]
    return bool((fractions * 2**16 % 1).any() and not (fractions * 2**24 % 1).any())


def _hidden_magnitude(origin: Array, moving: Array, outputs: Ports) -> Array:
    """A guess at what a stuck output was rounded against, as log(1 + exp(x)) is against 1."""
    at_least = outputs.per_element(not moving[port.span].any() for port in outputs)
    return np.maximum(outputs.largest(origin), at_least)


def _plateau(line: Callable[[int], _Line], exponents: list[int], floor: Array) -> Array:
    """The highest residual that lines of different lengths agree on."""
    level, ripples = np.zeros(len(floor)), np.zeros(len(floor), bool)
    for fine, coarse in pairwise(reversed(exponents)):
        short, long = line(fine), line(coarse)
        ripples |= short.curved & (short.residual > 32 * floor)
        higher = np.maximum(short.residual, long.residual)
        alike = higher < 6 * np.minimum(short.residual, long.residual)
        alike &= ~ripples & (higher < long.variation / 16)
        if (alike & (higher > 32 * floor)).any():  # two kinks can agree by chance, but not three
            between = line((fine + coarse) // 2).residual
            alike &= (between < 6 * higher) & (higher < 12 * between)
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
    return _Line(residual, beyond_quintic < residual / 30, variation, slope, stuck, single)
