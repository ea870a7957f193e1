"""The numeric side of a check: derivatives of forward, with steps that suit each input."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from ...support.streams import Stream, signed
from ..flat import Array, FlatBlob, FlatLayout, largest, looks_like_labels, typical
from ..intervals import Intervals
from ..precision import FLOAT32, Precision
from ..report.evidence import StepCurve
from ..run.function import Function, OneAtATime, gradient_of
from . import quantisation as stairs
from .noise import Noise, assumed_noise, measure_noise
from .step_search import StepSearch

_LEAST_SCALE = 2**-50  # of a blob's typical input: a smaller input is as good as zero
_LABEL_REACH = 0.5  # or a label would become another, or an index out of range
_ROOM_ALONE, _ROOM_TOGETHER = 64, 16  # a first step leaves this factor for the longer ones
_LEAST_STEP = 4  # in units of the last place, for one input
_NEARLY = 63 / 64  # of each input: with a random rest, a whole move takes it near zero, not past
_CURVE_STEPS = 10


class Differences:
    """Measures a function's slopes around its inputs."""

    def __init__(self, function: Function, noise: Noise | None = None) -> None:
        self.function, self.inputs, self.outputs = function, function.inputs, function.outputs
        self.known_noise = noise  # None until something asks for it

    @property
    def x(self) -> Array:
        return self.function.x

    @property
    def y(self) -> Array:
        return self.function.y

    @cached_property
    def typical(self) -> Array:
        return self.inputs.per_element(typical(self.x[blob.span]) or 1 for blob in self.inputs)

    @cached_property
    def scale(self) -> Array:
        """Each input's own size, which steps are relative to."""
        size = np.where(np.isfinite(self.x), np.abs(self.x), 0)
        return np.where(size > 0, np.maximum(size, self.typical * _LEAST_SCALE), self.typical)

    @cached_property
    def reach(self) -> Array:
        """How far each input may move."""
        labels = self.inputs.per_element(looks_like_labels(self.x[b.span]) for b in self.inputs)
        return np.where(labels, _LABEL_REACH, np.maximum(np.maximum(self.scale, self.typical), 1))

    def random_move(
        self, rng: np.random.Generator, blobs: Sequence[FlatBlob], is_proportional: bool = False
    ) -> Array:
        """Draw a move of these blobs: of each input by its size, or by default its blob's usual."""
        move = np.zeros(self.inputs.size)
        for blob in blobs:
            x = self.x[blob.span]
            size = self.scale[blob.span] if is_proportional else np.fmax(np.abs(x), typical(x) or 1)
            if looks_like_labels(x) or not math.isfinite(size.sum()):
                size = np.fmin(np.where(size < np.inf, size, 1), self.reach[blob.span])
            np.multiply(signed(rng, blob.count), size, out=move[blob.span])
        return move

    @cached_property
    def rounding(self) -> Noise:
        """The noise that short steps show."""
        return self.noise_of(lambda _, x: self.at(x), self.y, self.outputs)

    @property
    def noise(self) -> Noise:
        return self.measure_noise()

    def measure_noise(self) -> Noise:
        """Add to the rounding any stairs that a long step shows, once."""
        if self.known_noise is None:
            is_fine = (
                self.rounding.due_to == "quantisation" or self.rounding.precision.eps <= FLOAT32.eps
            )
            self.known_noise = (is_fine and self._stairs(stairs.NEAR)) or self.rounding
        return self.known_noise

    @property
    def precision(self) -> Precision:
        """The steps and margins that suit the function's noise."""
        return self.noise.precision

    def with_far_stairs(self) -> "Differences | None":
        """The same with jumps as noise that only a long search finds, if there are any."""
        noise = self._stairs(stairs.FAR)
        return Differences(self.function, noise) if noise else None

    def on_the_treads(self) -> "Differences":
        """The same with no stairs as noise, so that steps shrink until they stay on one tread."""
        stored = self.rounding.due_to != "quantisation" and self.rounding
        noise = stored or assumed_noise(self.y, largest(self.y), self.function.precision)
        return Differences(self.function, noise)

    def noise_of(
        self, values: Callable[[float, Array], Array], origin: Array, layout: FlatLayout
    ) -> Noise:
        """Measure the noise of `values(t, x)` along a line through the inputs."""
        line, precision = self._line(), self.function.precision
        return measure_noise(
            lambda t: values(t, self.x + t * line), origin, layout, precision, len(line)
        )

    def _line(self) -> Array:
        signs = signed(self.rng(Stream.NOISE_LINE), len(self.x))
        # Zeros move up, since a layer's domain often ends there.
        return np.asarray(np.minimum(self.scale, self.reach) * np.where(self.x == 0, 1, signs / 2))

    def _stairs(self, starts: Sequence[float]) -> Noise | None:
        def effect() -> float:
            top_diff = signed(self.rng(Stream.NOISE_LINE), len(self.y))
            return largest(gradient_of(self.function, top_diff) * np.fmax(self.scale, self.typical))

        line = self._line()
        if starts is stairs.FAR:  # all inputs shrink together, which changes a solver's iterations
            line = (
                np.copysign(_NEARLY * np.minimum(self.scale, self.reach), self.x)
                + (1 - _NEARLY) * line
            )
        return stairs.find_stairs(
            lambda t: self.at(self.x + t * line),
            self.rounding,
            self.outputs,
            starts,
            len(line),
            effect,
        )

    def rng(self, stream: Stream) -> np.random.Generator:
        return stream.of(self.function.seed)

    def at(self, x: Array) -> Array:
        return np.asarray(self.function.evaluate([x])[0])

    def perturb_each(self, columns: Array, steps: Array) -> tuple[Array, Array]:
        """Move each input alone. Gives the steps as they were really stored, and the outputs."""
        values = self.function.precision.rounded(self.x[columns] + steps)
        tops = self.function.evaluate(OneAtATime(columns, values))
        # A mask of NaN or infinity stays what it is under any step, so its slope is zero.
        return np.where(np.isfinite(values), values - self.x[columns], steps)[:, None], tops

    def columns(self, columns: Array, wanted: Array) -> Intervals:
        """Measure columns of the Jacobian, as rows."""
        scale = self.scale[columns]
        return StepSearch(
            sample=lambda lines, steps: self.perturb_each(columns[lines], steps),
            origin=self.y,
            noise=self.noise,
            start=np.minimum(scale * self.precision.first_step, self.reach[columns] / _ROOM_ALONE),
            smallest=scale * self.function.precision.eps * _LEAST_STEP,
            largest=self.reach[columns],
            wanted=wanted.reshape(-1, 1),
        ).measure()

    def along(
        self,
        direction: Array,
        wanted: float = np.inf,
        step: float | None = None,
        around: Array | None = None,
        shrinks: int = 20,
        rows: Array | slice = slice(None),
    ) -> Intervals:
        """Measure `rows` along `direction`, whose elements have about the inputs' sizes."""
        x, eps = self.x if around is None else around, self.function.precision.eps
        longest = 1 / max(float(np.max(np.abs(direction) / self.reach)), _LEAST_SCALE)
        start = min(step or self.precision.first_step, longest / _ROOM_TOGETHER)
        return StepSearch(
            sample=lambda _, h: (h[:, None], self.at(x + h * direction)[None, rows]),
            origin=(self.y if around is None else self.at(around))[rows],
            noise=self.noise.of(rows),
            start=np.array([start]),
            smallest=np.array([max(eps * _LEAST_STEP**2, start / 4**shrinks)]),
            largest=np.array([longest]),
            wanted=np.array([[wanted]]),
        ).measure()[0]

    def step_curve(
        self,
        column: int,
        objective: Callable[[Array], Array],
        computed: float,
        step: float | None = None,
        allowed: float | None = None,
    ) -> StepCurve:
        """Estimate one entry at steps from those that drown in rounding to those that curve.

        `step` is among them. `objective` takes a stack of outputs to one number for each.
        """
        longest = min(max(self.scale[column], self.typical[column]), self.reach[column]) / 4
        ends = [longest * self.function.precision.eps**0.7, longest, step or longest]
        steps = np.geomspace(min(ends), max(ends), _CURVE_STEPS)
        if step:
            steps[np.abs(np.log(steps / step)).argmin()] = step
        columns = np.full(_CURVE_STEPS, column)
        (up, above), (down, below) = (
            self.perturb_each(columns, moves) for moves in (steps, -steps)
        )
        estimates = (objective(above) - objective(below)) / (up - down)[:, 0]
        return StepCurve(computed, steps, estimates, step, allowed)
