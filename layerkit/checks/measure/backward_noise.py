"""The one model of backward's noise, from which every allowance for its rounding follows.

Formula. For a top diff v, let G be the largest gradient in element j's blob. Element j may be off
by

    max(floor * G,  8 * level_j * min(max|v|, G / size_j)).

The first term is what the format alone suggests, and costs nothing. The second is measured, at most
once, and only after the first has failed to cover a mismatch. size_j and level_j are the element's
gradient and its rounding error for a dense top diff. A sparse one sums fewer terms, which G /
size_j allows for. The level is the larger of

    jitter    the change in backward(c v) / c with c, which rounds the top diff anew, and
    residual  what noise.py finds on a line along which x and v both change.

A dot-product test that still fails also gets 8 times the jitter of its own v. Its weights may
favour an output whose backward is noisier than the rest, which an even top diff hardly shows.

Invariant. Neither looks at forward, and a smooth fault adds to neither. So a backward cannot earn
an allowance by being wrong. What it earns by being noisy goes into the bound that a pass states.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np

from ...support.streams import Stream, signed
from ..flat import Array, largest
from ..precision import BFLOAT16, FLOAT32, FLOAT64, REROUNDING, coarsest
from ..run.function import Function, gradient_of
from .differences import Differences
from .dot_product import norm

_MARGIN = 8  # a level comes from a few samples, and is held against thousands of entries
_SAMPLES = 4  # top diffs, and scales of each: a gradient that cancels often rounds alike twice
_ODD_SCALE = 1.37  # no power of two, so that even the coarsest format rounds a top diff anew


class Jitter(NamedTuple):
    """How backward's rounding changes with the top diff. Arrays have one element for each input."""

    level: Array
    size: Array  # the largest gradient of several dense top diffs, so that none is small by chance
    is_half: bool  # backward rounds to float16 or bfloat16, whatever it is run in


def measure_jitter(function: Function, *given: Array) -> Jitter:
    """Scale top diffs, scale their gradients back, and keep each element's largest change.

    A scale near 1 cannot mistake a nonlinear backward for a noisy one, but does not move a half
    format. A larger one counts if it acts as rounding does, which commutes with a power of two.
    Top diffs that are `given` join the drawn ones, at all of which a sum may cancel exactly.
    """
    rng, inputs = Stream.BACKWARD_NOISE.of(function.seed), function.inputs
    near_one = np.linspace(1, REROUNDING, _SAMPLES + 1)[1:].tolist()
    size, fine, coarse, distortion = np.zeros((4, inputs.size))
    drawn = (signed(rng, function.outputs.size) for _ in range(_SAMPLES))
    for top_diff in map(function.precision.rounded, chain(drawn, given)):
        gradient = gradient_of(function, top_diff)
        np.fmax(size, np.abs(gradient), out=size)
        for change, scales in (fine, near_one), (coarse, [_ODD_SCALE]), (distortion, [4]):
            for scale in scales:
                again = gradient_of(function, scale * top_diff) / scale
                if change is fine:  # a gradient that cancels may be exactly zero at first
                    np.fmax(size, np.abs(again), out=size)
                np.fmax(change, np.nan_to_num(np.abs(again - gradient), posinf=0), out=change)

    is_half = function.precision.is_half
    for blob in inputs:
        most, own_size = largest(coarse[blob.span]), largest(size[blob.span])
        commutes = function.precision.is_half or largest(distortion[blob.span]) <= most / 2
        if commutes and most < BFLOAT16.agreement * largest(size):  # more is no format's
            np.maximum(fine[blob.span], coarse[blob.span], out=fine[blob.span])
            is_half |= FLOAT32.agreement * own_size < most < BFLOAT16.agreement * own_size
    return Jitter(fine, size, is_half)


class BackwardNoise:
    """The formula for one function.

    Attributes:
        precision: the function's own, or the coarser one that the measurement showed inside.
    """

    def __init__(self, function: Function) -> None:
        self._function, self.precision = function, function.precision
        self._measured: Jitter | None = None

    @property
    def floor(self) -> float:
        """The format's floor. With anything coarser inside a float64 run, it is float32's."""
        stored = self._function.precision
        return (stored if self.precision is stored else coarsest(stored, FLOAT32)).floor

    def measure(self) -> bool:
        """Measure the levels. False if that has been done, so that no allowance has changed."""
        if self._measured is not None:
            return False
        function = self._function
        jitter = measure_jitter(function)
        top_diff = signed(Stream.BACKWARD_NOISE.of(function.seed), function.outputs.size)
        origin = np.nan_to_num(gradient_of(function, top_diff), posinf=0, neginf=0)
        line = Differences(function).noise_of(
            lambda t, x: gradient_of(function, (1 + t) * top_diff, x), origin, function.inputs
        )
        # A gradient that is always zero has no noise, though noise.py assumes some of an output.
        level = np.maximum(jitter.level, np.where(jitter.size > 0, line.level, 0))
        self._measured, self.precision = jitter._replace(level=level), line.precision
        if jitter.is_half and line.precision is FLOAT64:
            self.precision = FLOAT32._replace(name="")
        return True

    def allowance(
        self, columns: Array | slice, largest_gradient: Array | float, largest_diff: float = 1
    ) -> Array:
        """Give the formula's second term for some inputs of one blob. It is 0 until measured."""
        if self._measured is None:
            return np.zeros(1)
        level, size = self._measured.level[columns], self._measured.size[columns]
        return np.asarray(_MARGIN * level * np.fmin(largest_diff, largest_gradient / size))

    def share_along(self, direction: Array) -> float:
        """Give the allowance in <backward(v), u> as a share of its typical size, |g u|_2."""
        if self._measured is None:
            return self.floor
        level, size, _ = self._measured
        whole = norm(np.nan_to_num(size, posinf=0) * direction)
        return max(self.floor, _MARGIN * norm(level * direction) / whole if whole else 0)

    def share_for(self, top_diff: Array, direction: Array) -> float:
        """Give the same from the jitter of this very v, at the cost of two backwards."""
        gradient = gradient_of(self._function, top_diff)
        change = gradient_of(self._function, REROUNDING * top_diff) / REROUNDING - gradient
        whole = norm(np.nan_to_num(gradient, posinf=0, neginf=0) * direction)
        level = np.nan_to_num(change, posinf=0, neginf=0)
        return _MARGIN * norm(level * direction) / whole if whole else 0
