"""One number from the whole Jacobian, twice: <backward(v), u> against <v, J u>."""

from dataclasses import dataclass

import numpy as np

from ..flat import Array, FlatBlob, largest
from ..precision import Precision
from ..run.function import gradient_of
from ..slopes import Slopes
from ..streams import Stream, signed
from .differences import Differences
from .gradients import Gradients

_UNSETTLED = 0.01  # the share of outputs that one direction may leave to another
_BIAS = 1 / 8  # the share of a bar that may have the same sign in every output
_LEVELLING = 2**16  # the most by which a top diff makes up for a small output
_JUMP = 1 / 16  # of a gradient and its blob's mean: no short move changes a smooth one so much


@dataclass(frozen=True)
class Projection:
    direction: Array  # u
    top_diff: Array  # v
    slopes: Slopes  # J u
    gradient: Array  # backward(v)
    precision: Precision

    @property
    def computed(self) -> float:
        return float(self._terms.sum())

    @property
    def size(self) -> float:
        """What `computed` would typically be, were no signs to cancel by chance."""
        return _norm(self._terms)

    @property
    def estimated(self) -> float:
        used = self.top_diff != 0
        return float(self.top_diff[used] @ self.slopes[used].middle)

    @property
    def bar(self) -> float:
        """Noise adds up as a random walk does. Kinks, and a bias in the steps, add up in full."""
        used = self.top_diff != 0
        slopes = self.slopes[used]
        bars = self.top_diff[used] * slopes.bar
        smooth = bars[~slopes.kink]
        bias = abs(smooth @ np.sign(slopes.middle[~slopes.kink])) * _BIAS
        kinks = np.abs(bars[slopes.kink]).sum()
        return float(_norm(smooth) + bias + kinks + self.precision.floor * self.size)

    @property
    def error(self) -> float:
        return abs(self.computed - self.estimated)

    @property
    def spread(self) -> float:
        """The smallest factor on the whole gradient that would show, less 1."""
        return self.bar / abs(self.estimated) if self.estimated else np.inf

    def excess(self, rtol: float = 0) -> float:
        """The disagreement in units of what is allowed. Above 1, it is real."""
        allowed = self.bar + rtol * (max(abs(self.computed), abs(self.estimated)) + 2 * self.size)
        error = self.error
        return error / allowed if error and allowed else float(np.inf if error else 0)

    @property
    def _terms(self) -> Array:
        moving = self.direction != 0
        return np.asarray(self.gradient[moving] * self.direction[moving])


class Projector:
    def __init__(
        self, differences: Differences, gradients: Gradients, precision: Precision
    ) -> None:
        self.differences, self.gradients, self._precision = differences, gradients, precision
        self.rng = differences.rng(Stream.PROJECTIONS)

    def random_direction(self, blob: FlatBlob, proportional: bool = False) -> Array:
        """Every element of one blob, by about the same amount or in proportion to its size."""
        differences, span = self.differences, blob.span
        sizes = np.maximum(differences.scale, 0 if proportional else differences.typical)
        moves = signed(self.rng, blob.count) * sizes[span]
        # Zeros all move up, so that errors on a ReLU's kink add up and do not cancel.
        direction = np.zeros(len(differences.x))
        direction[span] = np.where(differences.x[span] == 0, np.abs(moves), moves)
        return direction

    def slopes(
        self, direction: Array, wanted: float = np.inf, step: float = 0, shrinks: int = 12
    ) -> Slopes:
        step = step or self.differences.precision.first_step / 2
        return self.differences.along(direction, wanted, step, None, shrinks, _UNSETTLED)

    def weights(self, slopes: Slopes) -> Array:
        """A random top diff without the outputs that met a kink, in which each top counts alike."""
        smooth = ~slopes.kink
        top_diff = signed(self.rng, len(smooth)) * smooth
        if len(self.differences.outputs) > 1:
            bars = self.differences.outputs.largest(np.where(smooth, slopes.bar, 0))
            top_diff *= np.where(bars > 0, bars.max() / bars, 1)
        return np.asarray(top_diff)

    def levelled(self, direction: Array, slopes: Slopes) -> Projection:
        """A projection in which small outputs count as much as large ones, down to a limit.

        The limit leaves room for backward, whose rounding is that of its largest terms.
        """
        bar = np.where(slopes.kink, 0, slopes.bar)
        extra = self.differences.outputs.largest(bar) / _LEVELLING
        top_diff = self.weights(slopes) * np.where(extra > 0, _LEVELLING * extra / (bar + extra), 1)
        widened = Slopes(slopes.low - extra, slopes.high + extra, slopes.kink)
        return self.project(direction, widened, top_diff)

    def project(
        self, direction: Array, slopes: Slopes, top_diff: Array, gradient: Array | None = None
    ) -> Projection:
        gradient = self.gradients.of(top_diff) if gradient is None else gradient
        return Projection(direction, top_diff, slopes, gradient, self._precision)

    def jumps(self, move: Array, top_diff: Array, here: Array) -> Array:
        """The inputs whose gradient is far from what it is `here`, a `move` away on either side."""
        inputs, size = self.differences.inputs, np.abs(np.nan_to_num(here))
        means = inputs.per_element(size[p.span].sum() / max(p.count, 1) for p in inputs)
        jumps, function = np.zeros(len(here), bool), self.differences.function
        for x in (function.x + move, function.x - move):
            jumps |= ~(np.abs(gradient_of(function, top_diff, x) - here) <= (size + means) * _JUMP)
        return jumps

    def matched(self, blob: FlatBlob, clearance: float = 0) -> Projection:
        """Move each element the way its gradient points: the signal adds up, and noise does not.

        Those within the relative distance `clearance` of a kink stay still, as do their equals.
        """
        first = self.gradients.of(top_diff := signed(self.rng, len(self.differences.y)))
        direction = np.abs(self.random_direction(blob, True)) * np.sign(np.nan_to_num(first))
        if clearance:
            x = self.differences.x
            direction *= ~np.isin(x, x[self.jumps(clearance * direction, top_diff, first)])
        slopes = self.slopes(direction, wanted=0)
        if not slopes.kink.any():
            return self.project(direction, slopes, top_diff, first)
        return self.project(direction, slopes, top_diff * ~slopes.kink)


def _norm(values: Array) -> float:
    scale = largest(values)  # squares of very small or large gradients leave float64's range
    return scale * float(np.linalg.norm(values / scale)) if scale else 0.0
