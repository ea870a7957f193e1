"""Finding quantisation: small jumps that lie too far apart for noise.py's short lines to meet.

A function that rounds to a coarse grid, or stops a solver at a tolerance, is a fine staircase. A
short step measures its local slope, between two jumps. What a gradient should match is the average
slope over many jumps, and a difference gives that if the jumps are counted as noise.

Method. Fit a long line, and take an output that a quintic does not explain. Zoom in on its roughest
place, by a factor of 4 each time. The mark that a jump leaves keeps its height, a kink's shrinks
with the window, and curvature's shrinks faster still. This is a heuristic search: it can miss
jumps, and it looks at two outputs only.

Invariants. A noise level is only ever raised. A jump that is large, or is the only one near x, is
the function's own discontinuity and never noise.
"""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from ..flat import Array, FlatLayout
from ..precision import NOISE_MARGIN, coarsest, precision_for_noise
from .noise import NODES, Along, Noise, fit_line

_LENGTH = 2**-6  # of a line, which then crosses several of bfloat16's jumps
_SPAN = _LENGTH * (NODES[-1] - NODES[0])  # from a line's first node to its last
_DISTANT_STARTS = tuple(np.arange(-1, 0.5, _SPAN) - _LENGTH)  # lines that cover t = -1 to 0.5
_OPPOSITE_START = -_SPAN - 2 * _LENGTH  # the mirror image of the line that starts at 0

_SMALL_JUMP = 2**-4  # of one input's effect: a higher jump is the function's own
_SMOOTH = 256  # on such a line, a quintic leaves this much less of a smooth curve than a cubic
_INTERVALS = 12  # in a window, of which the next window takes three
_MOST_ZOOMS = 12  # by then a window is narrower than float32's spacing
_FADING = 2.8  # in each zoom a kink's mark shrinks by 4, and that of many jumps by at most 2
_ISOLATED = 8  # a jump is alone in its window when it is this many times all else that is left
_SAME_HEIGHT = 2 / _ISOLATED  # what else is left may change each of two heights by half of this

# The projection that removes a quartic trend from a window's increments.
_TREND = np.linalg.qr(np.vander(np.linspace(-1, 1, _INTERVALS), 5))[0]
_DETREND = np.eye(_INTERVALS) - _TREND @ _TREND.T


def find_quantisation(
    along: Along,
    noise: Noise,
    outputs: FlatLayout,
    inputs: int,
    input_effect: Callable[[], float],
    distant: bool,
) -> Noise | None:
    """Look for small jumps. Gives `noise` raised to cover them, or None if there are none.

    Args:
        along: the outputs on a line through x.
        noise: what short lines have shown.
        outputs: the division of the outputs into tops.
        inputs: how many inputs there are.
        input_effect: about how much the outputs change if one input changes by its own size. It
            costs a backward pass, and is called only once a jump is found.
        distant: search from t = -1 to 0.5, and not just beside x. A solver may take one more
            iteration only far away.
    """
    roughness, starts = _roughest_lines(along, noise, _DISTANT_STARTS if distant else [0.0])
    rows = _outputs_to_try(roughness)
    sample = cache(lambda t: along(t)[rows])  # windows share nodes, and outputs often share windows
    for k, row in enumerate(rows):
        height = _jump_height(sample, k, starts[row], noise.level[row])
        if not height:
            continue
        if not distant and not _jump_height(sample, k, _OPPOSITE_START, noise.level[row]):
            continue  # a single jump is the function's own, as where a random choice changes
        effect = input_effect()
        if height <= _SMALL_JUMP * effect:
            # Each input may bring jumps of its own, which add up as a random walk.
            level = np.maximum(noise.level, np.minimum(roughness, height * inputs**0.5))
            # The other outputs of that top are taken to jump too, though the line missed it.
            same_top = level[outputs.locate(row)[0].span]
            np.maximum(same_top, height / 2, out=same_top)
            precision = coarsest(precision_for_noise(height / effect), noise.precision)
            return Noise(level, noise.eps, precision, "quantisation")
    return None


def _roughest_lines(along: Along, noise: Noise, starts: Iterable[float]) -> tuple[Array, Array]:
    """Give each output's largest quintic residual, and the start of the line that has it.

    A residual that noise or curvature explains counts as 0.
    """
    roughness, where = np.zeros(len(noise.level)), np.zeros(len(noise.level))
    for start in starts:
        line = fit_line(along, _LENGTH, start)
        explained = np.maximum(NOISE_MARGIN * noise.level, line.residual / _SMOOTH)
        rougher = line.quintic_residual > np.maximum(explained, roughness)
        roughness[rougher], where[rougher] = line.quintic_residual[rougher], start
    return roughness, where


def _outputs_to_try(roughness: Array) -> list[int]:
    """Choose the roughest output and, since that may only have a kink, the median rough one."""
    rough = np.flatnonzero(roughness)
    if not len(rough):
        return []
    rough = rough[np.argsort(roughness[rough])]
    roughest, median = int(rough[-1]), int(rough[len(rough) // 2])
    return [roughest] if median == roughest else [roughest, median]


def _jump_height(along: Along, row: int, start: float, noise_level: float) -> float:
    """Zoom in on one output's roughest place on a line. Gives the height of the jump there, or 0.

    A jump is confirmed when it is alone in two successive windows, with the same height.
    """
    first, width = 0.0, 1.0  # in intervals of the first window, in which all nodes are exact
    heights, was_isolated = [0.0, 0.0], False
    for _ in range(_MOST_ZOOMS):
        places = first + width * np.arange(_INTERVALS + 1)
        nodes = start + _LENGTH + places * (_SPAN / _INTERVALS)
        k, height, is_isolated = _fit_one_jump(np.diff([along(t)[row] for t in nodes]))
        fades = heights[-2] > _FADING * heights[-1] > _FADING**2 * height
        if fades or not height > NOISE_MARGIN * noise_level:
            return 0
        if is_isolated and was_isolated and abs(height / heights[-1] - 1) < _SAME_HEIGHT:
            return float(height)
        heights.append(height)
        was_isolated, first, width = is_isolated, places[k] - width, 3 * width / _INTERVALS
    return 0


def _fit_one_jump(increments: Array) -> tuple[int, float, bool]:
    """Fit a quartic trend plus one outlier to a window's increments, by least squares.

    Gives the outlier's interval, its size, and whether it dwarfs what the fit leaves.
    """
    residuals = _DETREND @ increments
    k = int(np.argmax(np.abs(residuals) / np.sqrt(_DETREND.diagonal())))
    jump = residuals[k] / _DETREND[k, k]
    rest = np.abs(residuals - jump * _DETREND[k]).max()
    return k, abs(jump), abs(jump) > _ISOLATED * rest
