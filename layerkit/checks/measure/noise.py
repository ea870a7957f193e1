"""Measuring each output's noise: the part of its computed value that is rounding error.

Idea. Along a short enough line through x, a smooth function is a cubic, and whatever a cubic leaves
unexplained is noise. Moré and Wild's ECnoise ("Estimating computational noise", 2011) does this
with Hamming's table of differences on even points. Here it is a least-squares fit on uneven ones.

Formula. Sample an output at nine points, and let q_0 ... q_8 be the orthonormal polynomials on
them. If the errors are independent with variance s^2, so is each <q_k, f> above degree 3, and

    residual^2 = mean of <q_k, f>^2 over k = 4 ... 8

estimates s^2 with five degrees of freedom.

A kink or strong curvature leaves a residual too. But that shrinks with the line, and noise does
not. So a residual far above one rounding is measured again on one longer line and on shorter
ones. The level is then the residual on which two lengths agree, or that of the shortest line if it
is larger and not the function's own shape. The thresholds of that comparison are heuristics. From
2^16 inputs on, up to 1 % of the outputs may stay unexplained, and get only the least level.

Invariants. A level is never below one rounding of the output and of its inputs,
eps / 2 * (|f| + |df/dt|). It is a typical error, not a bound: its users multiply it by a margin.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import Literal

import numpy as np

from ..flat import Array, FlatLayout, largest, typical
from ..precision import (
    FLOAT32,
    FLOAT64,
    FORMATS,
    NOISE_MARGIN,
    Precision,
    coarsest,
    precision_for_noise,
)

# Where a line is sampled, in units of its "length" L: t runs from L to 5 L. The points are uneven,
# so that they cannot line up with the rounding. They keep away from 0, so that lines whose lengths
# are more than 5 times apart share no kink.
NODES = np.array([1.0, 1.447, 1.913, 2.571, 3.019, 3.433, 4.087, 4.529, 5.0])
_POLYNOMIALS = np.linalg.qr(np.vander(NODES - NODES.mean(), increasing=True))[0].T  # row k is q_k

_MANY_INPUTS = 2**16  # from here on, calls are too dear to spend on a few outputs
_FEW_OUTPUTS = 0.01  # the share of outputs that may then stay unexplained
_LONGER = 64  # one extra line is this much longer than the first
_LONGEST = 2**-3  # or its last node would come near to changing the inputs' signs
# If residual / range agrees this well on two line lengths, the residual is the function's own
# shape, as for sqrt at 0, and not noise.
_SAME_SHAPE = 1e-3
_SAME_LEVEL = 6  # two estimates of one noise level, from so few points, are within this factor
_BY_CHANCE = 1 / 4  # of many outputs with kinks, a smaller share than this agree on two lengths
_LEAST_RANGE = 16  # a residual counts as noise only if the output's range is this many times it
_CURVED = 30  # a quintic leaves this much less than a cubic of a smooth curve, but not of noise
_FLOAT32_NOISE = FLOAT32.eps / 256  # of a blob's largest value: float64's rounding stays far below
_SPARE_BITS = 0.35  # values that leave more of a format's bits unused are counts, or signs
_QUICK_LOOK = 8  # values that are tried first, since they rule out most formats

# f(x + t u) as a function of t, where u has about the size of each input.
Along = Callable[[float], Array]
NoiseCause = Literal["stored", "format", "like float32", "quantisation"]


@dataclass(frozen=True)
class Noise:
    """The noise in a function's outputs.

    Attributes:
        level: each output's typical absolute error.
        eps: the relative precision to which each output seems to be rounded.
        precision: the steps and tolerances that suit the coarsest format, or else the median
            relative noise of the outputs that are too noisy for theirs.
        due_to: "stored" is the rounding of the run's own format. "format" means that the outputs
            are numbers of a narrower one. "like float32" is noise of that size in float64 numbers.
            "quantisation" is anything coarser, such as the tolerance of an iterative solver.
    """

    level: Array
    eps: Array
    precision: Precision
    due_to: NoiseCause

    def of(self, rows: Array | slice) -> "Noise":
        """Select some outputs."""
        return Noise(self.level[rows], self.eps[rows], self.precision, self.due_to)


@dataclass(frozen=True)
class LineFit:
    """What the nine samples on one line show. Each array has one element for each output."""

    residual: Array  # root mean square of what a cubic leaves unexplained
    quintic_residual: Array  # far smaller, where the residual is the function's own shape
    range: Array  # the greatest value less the least
    derivative: Array  # roughly |df/dt|
    stuck: Array  # whether two neighbouring nodes gave the very same value
    ends: tuple[Array, Array]  # the outputs at the first and the last node


def measure_noise(
    along: Along, origin: Array, outputs: FlatLayout, stored: Precision, inputs: int
) -> Noise:
    """Estimate the noise of every output. That takes nine calls, unless some residual is high.

    Args:
        along: the outputs on a line through x.
        origin: the outputs at x.
        outputs: their division into tops. Each top is taken to have one format.
        stored: the format in which the function is run.
        inputs: how many inputs it has.
    """
    fit = cache(partial(fit_line, along))
    first = fit(stored.noise_lines[0])
    magnitude, formats = _magnitudes_and_formats(origin, first, outputs, stored)
    eps = outputs.per_element(each.eps for each in formats)
    level = _noise_level(fit, stored.noise_lines, eps, magnitude, outputs, inputs)

    precision = coarsest(*formats)
    due_to: NoiseCause = "stored" if precision is stored else "format"
    # Outputs that fill float64's bits may still have been through something coarser.
    too_noisy = (eps == FLOAT64.eps) & (level > _FLOAT32_NOISE * outputs.largest(magnitude))
    if too_noisy.any():
        for name in outputs.names(too_noisy):
            eps[outputs[name].span] = FLOAT32.eps
        share = typical(level[too_noisy] / magnitude[too_noisy])
        if share > FLOAT32.eps:
            precision, due_to = coarsest(precision, precision_for_noise(share)), "quantisation"
        elif precision is stored:
            precision, due_to = FLOAT32, "like float32"

    np.maximum(level, eps * magnitude / 2, out=level)
    np.maximum(level, first.stuck * eps * _hidden_magnitude(origin, first, outputs), out=level)
    return Noise(level, eps, precision, due_to)


def assumed_noise(y: Array, derivative: Array | float, stored: Precision) -> Noise:
    """Give the least noise that outputs `y` can have: one rounding of them and of their inputs."""
    level = (np.abs(y) + derivative) * (stored.eps / 2)
    return Noise(level, np.broadcast_to(stored.eps, y.shape), stored, "stored")


def fit_line(along: Along, length: float, start: float = 0) -> LineFit:
    """Sample the outputs at t = start + length * NODES, and fit polynomials to them."""
    first = last = along(start + length)
    values = np.zeros((len(NODES), len(first)))  # less the first, so that the fit rounds little
    for row, node in zip(values[1:], NODES[1:], strict=True):
        last = along(start + node * length)
        np.subtract(last, first, out=row)
    stuck = (values[1:] == values[:-1]).any(axis=0)
    squares = _POLYNOMIALS[4:] @ values
    np.square(squares, out=squares)
    residual, quintic_residual = np.sqrt(squares.mean(0)), np.sqrt(squares[2:].mean(0))
    # The least of three secants, so that a jump on the line does not count as a derivative.
    secants = [np.abs(values[i + 2] - values[i]) / (NODES[i + 2] - NODES[i]) for i in (0, 3, 6)]
    derivative = np.nan_to_num(np.minimum.reduce(secants) / length, posinf=0)
    spread = np.ptp(values, axis=0)
    return LineFit(residual, quintic_residual, spread, derivative, stuck, (first, last))


def format_of(samples: list[Array], stored: Precision) -> Precision:
    """Find the narrowest format that the samples were rounded to, or else give `stored`.

    They must fit the format exactly, and also need most of its bits: 0.5 and 3 fit any.
    """
    for narrower in reversed(FORMATS):
        if (
            narrower.eps > stored.eps
            and _representable(samples, narrower)
            and _fill(samples, narrower)
        ):
            return narrower
    return stored


def gradient_format(gradient: Array, stored: Precision) -> Precision:
    """Find the format that a gradient was rounded to, given a top diff with random bits."""
    values = gradient[np.abs(gradient) > _FLOAT32_NOISE * largest(gradient)]  # the rest is noise
    return format_of([values[np.isfinite(values)]], stored)


def _representable(samples: list[Array], format: Precision) -> bool:
    return all(format.holds(values[:_QUICK_LOOK]) and format.holds(values) for values in samples)


def _fill(samples: list[Array], format: Precision) -> bool:
    """True if some sample needs the last bits of the format's significand."""
    if format is not FLOAT32 and not (samples[0] % 1).any():
        return False  # whole numbers, such as indices, fill a half format by chance
    significands = np.frexp(np.concatenate(samples))[0]
    leading_bits = int(-np.log2(format.eps) * (1 - _SPARE_BITS))
    return bool((significands * 2**leading_bits % 1).any())


def _magnitudes_and_formats(
    origin: Array, line: LineFit, outputs: FlatLayout, stored: Precision
) -> tuple[Array, list[Precision]]:
    """Find the size that each output's rounding is relative to, and the format of each top.

    A top that cancels to zero, as a mean does after centring, is nothing but the rounding of larger
    values. It takes the magnitude of the largest output, and its few bits say nothing of a format.
    """
    magnitude = np.abs(origin) + line.derivative
    greatest = largest(magnitude)
    formats = []
    for top in outputs:
        samples = [values[top.span] for values in (origin, *line.ends)]
        noise = min(stored.eps * greatest, largest(line.residual[top.span]))
        if not stored.is_half and max(map(largest, samples)) < NOISE_MARGIN * noise:
            magnitude[top.span] = greatest
            formats.append(stored)
        else:
            formats.append(format_of(samples, stored))
    return magnitude, formats


def _noise_level(
    fit: Callable[[float], LineFit],
    lengths: tuple[float, ...],
    eps: Array,
    magnitude: Array,
    outputs: FlatLayout,
    inputs: int,
) -> Array:
    """Take the first line's residual where rounding explains it, and look closer elsewhere."""
    one_rounding, residual = eps * magnitude / 2, fit(lengths[0]).residual
    if inputs < _MANY_INPUTS:
        margin: Array | float = NOISE_MARGIN
        ignored = 0.0
        # Quantisation as wide as the first line shows only on a longer one.
        lengths = (min(_LONGER * lengths[0], _LONGEST), *lengths)
        tried = 2  # how many of the lengths come before the first shorter one
    else:
        # A sum of n terms has sqrt(n) roundings, which in float64 is still too little to matter.
        margin = np.where(eps == FLOAT64.eps, max(NOISE_MARGIN, inputs**0.5), NOISE_MARGIN)
        ignored = _FEW_OUTPUTS
        tried = 1
    is_high = ~(residual <= one_rounding * margin)
    if not is_high.any() or is_high.mean() <= ignored:
        return np.nan_to_num(np.where(is_high, 0, residual))

    # Add shorter lines until the residuals have faded to rounding: an output's own or, since it
    # may be a sum that cancels, what the inputs' rounding does to the steepest one in its top.
    steepest = outputs.largest(fit(lengths[tried - 1]).derivative)
    faded = NOISE_MARGIN * np.maximum(one_rounding, eps * steepest / 2)
    for count in range(tried + 1, len(lengths) + 1):
        plateau, shortest = _plateau(fit, lengths[:count], one_rounding), fit(lengths[count - 1])
        unexplained = is_high & ~(shortest.residual <= faded)
        # A plateau above rounding may yet turn out to be an oscillation, on a shorter line.
        if unexplained.mean() <= ignored and not (plateau > faded).any():
            break
    remaining = _unless_same_shape(shortest, fit(lengths[count - 2]))
    return np.nan_to_num(np.where(is_high, np.fmax(plateau, remaining), residual))


def _plateau(
    fit: Callable[[float], LineFit], lengths: tuple[float, ...], one_rounding: Array
) -> Array:
    """Find the residual on which two successive `lengths` agree, or 0. The longest such pair wins.

    An output that is a smooth curve on a short line oscillates, and only looks like noise on the
    longer ones. Those do not count. Nor does a rise above what shorter lines show, if only a few of
    the outputs that have one agree on it: one kink in a net's hidden layer reaches thousands.
    """
    level, oscillates = np.zeros(len(one_rounding)), np.zeros(len(one_rounding), bool)
    above_rounding = NOISE_MARGIN * one_rounding
    for short_length, long_length in pairwise(reversed(lengths)):
        short, long = fit(short_length), fit(long_length)
        oscillates |= short.residual > np.maximum(_CURVED * short.quintic_residual, above_rounding)
        higher = np.maximum(short.residual, long.residual)
        agree = higher < _SAME_LEVEL * np.minimum(short.residual, long.residual)
        agree &= ~oscillates & (higher < long.range / _LEAST_RANGE)
        has_risen = short.residual > np.maximum(above_rounding, NOISE_MARGIN * level)
        if np.count_nonzero(agree & has_risen) < _BY_CHANCE * np.count_nonzero(has_risen):
            agree &= ~has_risen
        # A kink on each of two lines can agree by chance, so ask a third line between them.
        if (agree & (higher > above_rounding)).any():
            between = fit((short_length * long_length) ** 0.5).residual
            agree &= (between < _SAME_LEVEL * higher) & (higher < 2 * _SAME_LEVEL * between)
        level = np.where(agree, higher, level)
    return level


def _unless_same_shape(short: LineFit, long: LineFit) -> Array:
    """Give the short line's residual, or 0 where the long line is the same curve magnified."""
    ratio = (short.residual / short.range) / (long.residual / long.range)
    return np.where(np.abs(ratio - 1) < _SAME_SHAPE, 0, short.residual)


def _hidden_magnitude(origin: Array, line: LineFit, outputs: FlatLayout) -> Array:
    """Guess the larger value that a stuck output was rounded against, as in log(1 + exp(-50)).

    The guess is its top's largest value, and at least 1 if the whole top is constant.
    """
    is_constant = outputs.per_element(not line.range[top.span].any() for top in outputs)
    return np.maximum(outputs.largest(origin), is_constant)
