"""Measuring how much of a function's value is rounding error."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import Literal

import numpy as np

from ..flat import Array, FlatLayout, largest, typical
from ..precision import FLOAT32, FLOAT64, FORMATS, Precision, coarsest, precision_for_noise

NOISE_MARGIN = 32  # a value this many times the typical rounding error is no rounding

# Uneven, so that they cannot line up with the rounding. They keep away from 0, so that lines of
# different lengths share no kink.
STOPS = np.array([1.0, 1.447, 1.913, 2.571, 3.019, 3.433, 4.087, 4.529, 5.0])
_POLYNOMIALS = np.linalg.qr(np.vander(STOPS - STOPS.mean(), increasing=True))[0].T  # by degree

_MANY_INPUTS = 2**16  # from here on, calls are too dear to spend on rare cases
_FEW_OUTPUTS = 0.01  # the share that is rare
_LONGER = 64  # as each line is than the next
_LONGEST = 2**-3  # or a line would change the inputs' signs
_SAME_SHAPE = 1e-3  # noise does not repeat its share of a line's rise this closely
_ALIKE = 6  # the residuals of one noise on two lines are within this factor
_STAIRS_ON_A_LINE = 16  # noise is at most the line's rise over this
_CURVED = 30  # a quintic leaves this much less than a cubic of a smooth curve, but not of noise
_FLOAT32_NOISE = FLOAT32.eps / 256  # of a blob's largest: float64's rounding stays far below
_SPARE_BITS = 0.35  # values that leave more of a format's bits unused are counts, or signs

Along = Callable[[float], Array]  # the outputs, with each input moved by about t times its size


@dataclass(frozen=True)
class Noise:
    level: Array  # each output's typical error
    eps: Array  # the precision in which each is stored
    precision: Precision  # the steps and margins that suit the noisiest
    # "stored": the run's own rounding. "format": the outputs are numbers of a narrower format.
    # "like float32": only the noise's size says so. "quantisation": coarser still.
    due_to: Literal["stored", "format", "like float32", "quantisation"]

    def of(self, rows: Array | slice) -> "Noise":
        return Noise(self.level[rows], self.eps[rows], self.precision, self.due_to)


@dataclass(frozen=True)
class Line:
    """The outputs at nine points along a short line."""

    residual: Array  # what a cubic leaves unexplained
    beyond: Array  # and a quintic: far less, where the residual is the function's own shape
    variation: Array
    slope: Array
    stuck: Array  # neighbouring points gave the very same value
    ends: tuple[Array, Array]


def assumed_noise(y: Array, slopes: Array | float, stored: Precision) -> Noise:
    """The least that there can be. An output also inherits its inputs' rounding, by its slope."""
    level = (np.abs(y) + slopes) * (stored.eps / 2)
    return Noise(level, np.broadcast_to(stored.eps, y.shape), stored, "stored")


def measure_noise(
    along: Along, origin: Array, outputs: FlatLayout, stored: Precision, inputs: int
) -> Noise:
    line = cache(partial(sample_line, along))
    lengths = [2.0**-exponent for exponent in stored.lines]
    first = line(lengths[0])
    magnitude = np.abs(origin) + first.slope
    formats, loudest = [], largest(magnitude)
    for top in outputs:
        samples = [values[top.span] for values in (origin, *first.ends)]
        # A top that cancels, as a mean does after centring, is the rounding of the others.
        limit = NOISE_MARGIN * min(stored.eps * loudest, largest(first.residual[top.span]))
        if cancels := not stored.is_half and max(map(largest, samples)) < limit:
            magnitude[top.span] = loudest
        formats.append(stored if cancels else format_of(samples, stored))
    eps = outputs.per_element(each.eps for each in formats)
    floor = eps * magnitude / 2

    # Kinks and curvature fade as the line gets shorter. Rounding stays.
    # A long plain sum rounds once for each term, which in float64 is still too little to matter.
    terms, rare = (inputs, _FEW_OUTPUTS) if inputs >= _MANY_INPUTS else (0, 0)
    margin = np.where(eps == FLOAT64.eps, max(NOISE_MARGIN, terms**0.5), NOISE_MARGIN)
    rough = ~(first.residual <= floor * margin)
    level = np.where(rough, 0, first.residual)
    if rough.mean() > rare:
        # Stairs as wide as the first line show on a longer one.
        used = lengths[:1] if rare else [min(_LONGER * lengths[0], _LONGEST), lengths[0]]
        for length in lengths[1:]:
            used.append(length)
            plateau, last = _plateau(line, used, floor), line(length)
            unexplained = rough & ~(last.residual <= NOISE_MARGIN * floor)
            # Stairs that high may yet turn out to be ripples, on a shorter line.
            if unexplained.mean() <= rare and not (plateau > NOISE_MARGIN * floor).any():
                break
        # A root at zero has the same shape on a line of any length, and that is no noise.
        shapes = [each.residual / each.variation for each in (last, line(used[-2]))]
        rest = np.where(np.abs(shapes[0] / shapes[1] - 1) < _SAME_SHAPE, 0, last.residual)
        level = np.where(rough, np.fmax(plateau, rest), level)
    level = np.nan_to_num(level)

    precision = coarsest(*formats)
    noise = Noise(level, eps, precision, "stored" if precision is stored else "format")
    if (
        noisy := (eps == FLOAT64.eps) & (level > _FLOAT32_NOISE * outputs.largest(magnitude))
    ).any():
        for name in outputs.names(noisy):
            eps[outputs[name].span] = FLOAT32.eps
        if (share := typical(level[noisy] / magnitude[noisy])) > FLOAT32.eps:
            noise = Noise(
                level, eps, coarsest(precision, precision_for_noise(share)), "quantisation"
            )
        elif precision is stored:
            noise = Noise(level, eps, FLOAT32, "like float32")
    np.maximum(level, eps * magnitude / 2, out=level)
    np.maximum(level, first.stuck * eps * _hidden_magnitude(origin, first, outputs), out=level)
    return noise


def format_of(samples: list[Array], stored: Precision) -> Precision:
    """Find the narrowest format that some values fit, and fill."""
    for narrower in (each for each in FORMATS[::-1] if each.eps > stored.eps):
        if all(narrower.holds(values[:8]) and narrower.holds(values) for values in samples):
            fractions = np.frexp(np.concatenate(samples))[0]
            is_whole = narrower is not FLOAT32 and not (samples[0] % 1).any()  # such as indices
            if (fractions * 2 ** int(-np.log2(narrower.eps) * (1 - _SPARE_BITS)) % 1).any():
                if not is_whole:
                    return narrower
    return stored


def gradient_format(gradient: Array, stored: Precision) -> Precision:
    """Find the format that a gradient was rounded to, given a top diff with random bits."""
    values = gradient[np.abs(gradient) > _FLOAT32_NOISE * largest(gradient)]  # the rest is noise
    return format_of([values[np.isfinite(values)]], stored)


def sample_line(along: Along, length: float, start: float = 0) -> Line:
    first = last = along(start + length)
    values = np.zeros((len(STOPS), len(first)))
    for row, stop in zip(values[1:], STOPS[1:], strict=True):
        np.subtract(last := along(start + stop * length), first, out=row)
    stuck = (values[1:] == values[:-1]).any(axis=0)
    high_orders = _POLYNOMIALS[4:] @ values
    np.square(high_orders, out=high_orders)
    residual, beyond = np.sqrt(high_orders.mean(0)), np.sqrt(high_orders[2:].mean(0))
    # The least of three secants, so that a jump on the line does not count as slope.
    secants = [np.abs(values[i + 2] - values[i]) / (STOPS[i + 2] - STOPS[i]) for i in (0, 3, 6)]
    slope = np.nan_to_num(np.minimum.reduce(secants) / length, posinf=0)
    return Line(residual, beyond, np.ptp(values, axis=0), slope, stuck, (first, last))


def _hidden_magnitude(origin: Array, line: Line, outputs: FlatLayout) -> Array:
    """Guess what a stuck output was rounded against, as log(1 + exp(x)) is against 1."""
    at_least = outputs.per_element(not line.variation[top.span].any() for top in outputs)
    return np.maximum(outputs.largest(origin), at_least)


def _plateau(line: Callable[[float], Line], lengths: list[float], floor: Array) -> Array:
    """Find the highest residual that lines of different lengths agree on."""
    level, ripples = np.zeros(len(floor)), np.zeros(len(floor), bool)
    for fine, coarse in pairwise(reversed(lengths)):
        short, long = line(fine), line(coarse)
        ripples |= short.residual > np.maximum(_CURVED * short.beyond, NOISE_MARGIN * floor)
        higher = np.maximum(short.residual, long.residual)
        alike = higher < _ALIKE * np.minimum(short.residual, long.residual)
        alike &= ~ripples & (higher < long.variation / _STAIRS_ON_A_LINE)
        # Two kinks can agree by chance, but not three.
        if (alike & (higher > NOISE_MARGIN * floor)).any():
            between = line((fine * coarse) ** 0.5).residual
            alike &= (between < _ALIKE * higher) & (higher < 2 * _ALIKE * between)
        level = np.where(alike, higher, level)
    return level
