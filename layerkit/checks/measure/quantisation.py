"""Finding noise that short steps do not show: the small jumps of wide stairs, or of a solver."""

from collections.abc import Callable, Sequence

import numpy as np

from ..flat import FlatLayout
from ..precision import coarsest, precision_for_noise
from .noise import NOISE_MARGIN, STOPS, Along, Noise, sample_line

_LENGTH = 2**-6  # of a line: it climbs several of bfloat16's stairs
_SPAN = _LENGTH * (STOPS[-1] - STOPS[0])
NEAR = (0.0,)  # where lines start. A solver may take another iteration only far away.
FAR = tuple(np.arange(-1, 0.5, _SPAN) - _LENGTH)

_SMALL = 2**-4  # of what moving one input by its size does: a higher jump is the function's own
_SMOOTH = 256  # on such a line, a quintic leaves this much less of a plain curve than a cubic
_INTERVALS = 12  # in a window, of which the next window has three
_DEEPEST = 12  # windows: by then one is narrower than float32's stairs
_FADING = 2.8  # a kink's mark shrinks by 4 in each window, and that of stairs by at most 2
_ALONE = 8  # a jump is alone in its window when it is this many times all else that is left
_TREND = np.linalg.qr(np.vander(np.linspace(-1, 1, _INTERVALS), 5))[0]
_DETRENDED = np.eye(_INTERVALS) - _TREND @ _TREND.T


def find_stairs(
    along: Along,
    noise: Noise,
    outputs: FlatLayout,
    starts: Sequence[float],
    inputs: int,
    effect: Callable[[], float],
) -> Noise | None:
    """Give the noise with the stairs in it, if the lines that begin at `starts` meet any.

    `effect` says how much one input matters, and is asked only once a jump is found.
    """
    roughness, where = np.zeros(outputs.size), np.zeros(outputs.size)
    for start in starts:
        line = sample_line(along, _LENGTH, start)
        least = np.maximum(NOISE_MARGIN * noise.level, line.residual / _SMOOTH)
        rougher = line.beyond > np.maximum(least, roughness)
        roughness[rougher], where[rougher] = line.beyond[rougher], start
    rough = np.flatnonzero(roughness)
    rough = rough[np.argsort(roughness[rough])]
    # The roughest output may only have a kink.
    for row in dict.fromkeys(rough[[-1, len(rough) // 2]].tolist() if len(rough) else ()):
        height = _jump(along, row, where[row], noise.level[row])
        # Near the inputs, one jump is the function's own, as where a random choice changes.
        if (
            height
            and starts is NEAR
            and not _jump(along, row, -_SPAN - 2 * _LENGTH, noise.level[row])
        ):
            continue
        if height and height <= _SMALL * (size := effect()):
            # Each input may bring stairs of its own, which add up as a random walk.
            level = np.maximum(noise.level, np.minimum(roughness, height * inputs**0.5))
            top = level[outputs.locate(row)[0].span]
            np.maximum(top, height / 2, out=top)
            precision = coarsest(precision_for_noise(height / size), noise.precision)
            return Noise(level, noise.eps, precision, "quantisation")
    return None


def _jump(along: Along, row: int, start: float, level: float) -> float:
    """Close in on a line's roughest place. Gives the height of the jump there, or else 0.

    A jump keeps its height in ever narrower windows. Kinks and ripples fade.
    """
    low, high = start + _LENGTH, start + _LENGTH + _SPAN
    heights, was_alone = [0.0, 0.0], False
    for _ in range(_DEEPEST):
        stops = np.linspace(low, high, _INTERVALS + 1)
        left = _DETRENDED @ np.diff([along(t)[row] for t in stops])
        k = int(np.argmax(np.abs(left) / np.sqrt(_DETRENDED.diagonal())))
        jump = left[k] / _DETRENDED[k, k]
        height, rest = abs(jump), np.abs(left - jump * _DETRENDED[k]).max()
        is_alone = height > _ALONE * rest
        fades = heights[-2] > _FADING * heights[-1] > _FADING**2 * height
        if fades or not height > NOISE_MARGIN * level:
            return 0
        if is_alone and was_alone and abs(height / heights[-1] - 1) < 2 / _ALONE:
            return float(height)
        heights.append(height)
        was_alone, width = is_alone, stops[1] - stops[0]
        low, high = stops[k] - width, stops[k] + 2 * width
    return 0
