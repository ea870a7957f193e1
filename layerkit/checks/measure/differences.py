"""The numeric side of a check: derivatives of forward, with steps that suit each input."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..flat import Array, FlatLayout, looks_like_labels
from ..precision import Precision
from ..report.evidence import StepCurve
from ..run.function import Function, Singles
from ..slopes import Slopes
from ..streams import Stream, signed
from .noise import Noise, measure_noise
from .step_search import StepSearch

_LEAST_SCALE = 2**-50  # of a blob's typical input: a smaller input is as good as zero
_LABEL_REACH = 0.5  # or a label would become another, or an index out of range
_ROOM_ALONE, _ROOM_TOGETHER = 64, 16  # a first step leaves this factor for the longer ones
_LEAST_STEP = 4  # in units of the last place, for one input
_CURVE_STEPS = 10


class Differences:
    """Measures a function's slopes around its inputs."""

    def __init__(self, function: Function) -> None:
        self.function, self.x, self.y = function, function.x, function.y
        self.inputs, self.outputs = function.inputs, function.outputs
        self.typical = self.inputs.per_element(_typical(self.x[blob.span]) for blob in self.inputs)
        size = np.where(np.isfinite(self.x), np.abs(self.x), 0)
        self.scale = np.where(size > 0, np.maximum(size, self.typical * _LEAST_SCALE), self.typical)

    @cached_property
    def noise(self) -> Noise:
        return self.noise_of(lambda _, x: self.at(x), self.y, self.outputs)

    def noise_of(
        self, values: Callable[[float, Array], Array], origin: Array, layout: FlatLayout
    ) -> Noise:
        """Measure the noise of `values(t, x)` along a line through the inputs."""
        signs = signed(self.rng(Stream.NOISE_LINE), len(self.x))
        # Zeros move up, since a layer's domain often ends there.
        direction = self.scale * np.where(self.x == 0, 1, signs / 2)
        precision, inputs = self.function.precision, len(self.x)
        return measure_noise(
            lambda t: values(t, self.x + t * direction), origin, layout, precision, inputs
        )

    @property
    def precision(self) -> Precision:
        """The format in which the function seems to be computed."""
        return self.noise.precision

    @cached_property
    def reach(self) -> Array:
        """How far each input may move."""
        labels = self.inputs.per_element(looks_like_labels(self.x[b.span]) for b in self.inputs)
        return np.where(labels, _LABEL_REACH, np.maximum(np.maximum(self.scale, self.typical), 1))

    def rng(self, stream: Stream) -> np.random.Generator:
        return stream.of(self.function.seed)

    def at(self, x: Array) -> Array:
        return np.asarray(self.function.evaluate([x])[0])

    def moved(self, columns: Array, steps: Array) -> tuple[Array, Array]:
        """Move each input alone. Gives the steps as they were really stored, and the outputs."""
        values = self.function.precision.rounded(self.x[columns] + steps)
        tops = self.function.evaluate(Singles(columns, values))
        # A mask of NaN or infinity stays what it is under any step, so its slope is zero.
        return np.where(np.isfinite(values), values - self.x[columns], steps)[:, None], tops

    def columns(self, columns: Array, wanted: Array, noise: Noise | None = None) -> Slopes:
        """Measure columns of the Jacobian, as rows."""
        scale = self.scale[columns]
        return StepSearch(
            sample=lambda lines, steps: self.moved(columns[lines], steps),
            origin=self.y,
            noise=noise or self.noise,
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
        unsettled: float = 0,
        rows: Array | slice = slice(None),
    ) -> Slopes:
        """Measure `rows` along `direction`, whose elements have about the inputs' sizes."""
        x, eps = self.x if around is None else around, self.function.precision.eps
        largest = 1 / max(float(np.max(np.abs(direction) / self.reach)), _LEAST_SCALE)
        start = min(step or self.precision.first_step, largest / _ROOM_TOGETHER)
        return StepSearch(
            sample=lambda _, h: (h[:, None], self.at(x + h * direction)[None, rows]),
            origin=(self.y if around is None else self.at(around))[rows],
            noise=self.noise.of(rows),
            start=np.array([start]),
            smallest=np.array([max(eps * _LEAST_STEP**2, start / 4**shrinks)]),
            largest=np.array([largest]),
            wanted=np.array([[wanted]]),
            unsettled=unsettled,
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
        largest = min(max(self.scale[column], self.typical[column]), self.reach[column]) / 4
        ends = [largest * self.function.precision.eps**0.7, largest, step or largest]
        steps = np.geomspace(min(ends), max(ends), _CURVE_STEPS)
        if step:
            steps[np.abs(np.log(steps / step)).argmin()] = step
        columns = np.full(_CURVE_STEPS, column)
        (up, above), (down, below) = (self.moved(columns, moves) for moves in (steps, -steps))
        estimates = (objective(above) - objective(below)) / (up - down)[:, 0]
        return StepCurve(computed, steps, estimates, step, allowed)


def _typical(values: Array) -> float:
    sizes = np.abs(values[(values != 0) & np.isfinite(values)])
    return float(np.partition(sizes, len(sizes) // 2)[len(sizes) // 2]) if len(sizes) else 1.0
