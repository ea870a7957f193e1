"""One number from the whole Jacobian, twice: <backward(v), u> against <v, J u>."""

from dataclasses import dataclass

import numpy as np

from ..blob import Array
from .judge import Judge
from .ladder import Slopes
from .noise import EPS32
from .numeric import signed
from .ports import Port, largest

_PATIENCE = 0.01  # the share of outputs that one direction may leave to another


@dataclass(frozen=True)
class Projection:
    direction: Array  # u
    top_diff: Array  # v
    slopes: Slopes  # J u
    gradient: Array  # backward(v)
    eps: float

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
        bias = abs(smooth @ np.sign(slopes.middle[~slopes.kink])) / 8
        return float(
            _norm(smooth) + bias + np.abs(bars[slopes.kink]).sum() + 64 * self.eps * self.size
        )

    def excess(self, rtol: float = 0) -> float:
        """The disagreement in units of what is allowed. Above 1, it is real."""
        computed, estimated = self.computed, self.estimated
        allowed = self.bar + rtol * (max(abs(computed), abs(estimated)) + 2 * self.size)
        error = abs(computed - estimated)
        return error / allowed if error and allowed else float(np.inf if error else 0)

    @property
    def _terms(self) -> Array:
        moving = self.direction != 0
        return np.asarray(self.gradient[moving] * self.direction[moving])


class Projector:
    def __init__(self, judge: Judge) -> None:
        self.judge, self.numeric = judge, judge.numeric
        self.rng = self.numeric.rng(5)

    def random_direction(self, port: Port, proportional: bool = False) -> Array:
        """Every element of one blob, by about the same amount or in proportion to its size."""
        numeric, span = self.numeric, port.span
        sizes = numeric.scale if proportional else np.maximum(numeric.scale, numeric.typical)
        moves = signed(self.rng, port.count) * sizes[span]
        # Zeros all move up, so that errors on a ReLU's kink add up and do not cancel.
        direction = np.zeros(len(numeric.x))
        direction[span] = np.where(numeric.x[span] == 0, np.abs(moves), moves)
        return direction

    def slopes(
        self, direction: Array, wanted: float = np.inf, step: float = 0, rungs_down: int = 12
    ) -> Slopes:
        step = step or self.numeric.step / 2
        return self.numeric.along(direction, wanted, step, None, rungs_down, _PATIENCE)

    def weights(self, slopes: Slopes) -> Array:
        """A random top diff without the outputs that met a kink, in which each top counts alike."""
        smooth = ~slopes.kink
        top_diff = signed(self.rng, len(smooth)) * smooth
        if len(self.judge.outputs) > 1:
            bars = self.judge.outputs.largest(np.where(smooth, slopes.bar, 0))
            top_diff *= np.where(bars > 0, bars.max() / bars, 1)
        return np.asarray(top_diff)

    def levelled(self, direction: Array, slopes: Slopes) -> Projection:
        """A projection in which small outputs count as much as large ones, down to a limit.

        The limit leaves room for backward, whose rounding is that of its largest terms.
        """
        bar = np.where(slopes.kink, 0, slopes.bar)
        extra = 2**-16 * self.judge.outputs.largest(bar)
        top_diff = self.weights(slopes) * np.where(extra > 0, 2**16 * extra / (bar + extra), 1)
        widened = Slopes(slopes.low - extra, slopes.high + extra, slopes.kink)
        return self.project(direction, widened, top_diff)

    def project(
        self, direction: Array, slopes: Slopes, top_diff: Array, gradient: Array | None = None
    ) -> Projection:
        judge = self.judge
        gradient = judge.analytic.gradient(top_diff) if gradient is None else gradient
        coarse = judge.backward_rounds or (self.numeric.noise.eps == EPS32).any()
        eps = EPS32 / 8 if coarse else judge.analytic.eps
        return Projection(direction, top_diff, slopes, gradient, eps)

    def jumps(self, move: Array, top_diff: Array, here: Array) -> Array:
        """The inputs whose gradient is far from what it is `here`, a `move` away on either side."""
        inputs, size = self.judge.inputs, np.abs(np.nan_to_num(here))
        least = (
            size + inputs.per_element(size[p.span].sum() / max(p.count, 1) for p in inputs)
        ) / 16
        jumps = np.zeros(len(here), bool)
        for sign in (1, -1):
            try:
                there = self.numeric.harness.gradient(top_diff, self.numeric.x + sign * move)
            except Exception:
                return np.ones(len(here), bool)  # outside the layer's domain
            jumps |= ~(np.abs(there - here) <= least)
        return jumps

    def matched(self, port: Port, clearance: float = 0) -> Projection:
        """Move each element the way its gradient points: the signal adds up, and noise does not.

        Those within the relative distance `clearance` of a kink stay still, as do their equals.
        """
        first = self.judge.analytic.gradient(top_diff := signed(self.rng, len(self.numeric.y)))
        direction = np.abs(self.random_direction(port, proportional=True)) * np.sign(
            np.nan_to_num(first)
        )
        if clearance:
            x = self.numeric.x
            direction *= ~np.isin(x, x[self.jumps(clearance * direction, top_diff, first)])
        slopes = self.slopes(direction, wanted=0)
        if not slopes.kink.any():
            return self.project(direction, slopes, top_diff, first)
        return self.project(direction, slopes, top_diff * ~slopes.kink)


def _norm(values: Array) -> float:
    scale = largest(values)  # squares of very small or large gradients leave float64's range
    return scale * float(np.linalg.norm(values / scale)) if scale else 0.0
