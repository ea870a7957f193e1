"""The numerical side of a check: one function's noise and derivatives, around its inputs x.

This module chooses the perturbations, and hands them to noise.py, quantisation.py and
step_search.py. Three sizes govern them, each with one element for each input:

    typical   the median magnitude in the input's blob
    scale     the input's own magnitude, or `typical` if it is 0. Steps are relative to it, so that
              log(x) at 1e-12 is differentiated as well as at 1.
    max_step  the longest perturbation allowed: max(scale, typical, 1), or 0.5 for a label

Invariants. Noise is measured at most once, and not before something asks for it. The step of a
single input is divided out as the function's format stored it, and so adds no error of its own.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from ...support.streams import Stream, signed
from ..flat import Array, FlatBlob, FlatLayout, largest, looks_like_labels, typical
from ..intervals import Intervals
from ..precision import Precision
from ..report.evidence import StepCurve
from ..run.function import Function, OneAtATime, gradient_of
from .noise import Noise, assumed_noise, measure_noise
from .quantisation import find_quantisation
from .step_search import STEP_RATIO, StepSearch

_LEAST_SCALE = 2**-50  # of a blob's typical input: a smaller input is as good as zero
_LABEL_STEP = 0.5  # or a label would become another, or an index out of range
# A search samples up to 16 times its first step, and 64 times at a jump. So that is at most the
# longest step over these: for one input, and along a direction.
_ROOM_FOR_ONE, _ROOM_FOR_MANY = 64, 16
_LEAST_STEP_FOR_ONE, _LEAST_STEP_FOR_MANY = 4, 16  # in eps: a shorter step is mostly rounding
_NEARLY_X = 63 / 64  # a line of this much x, and a random rest, ends near zero and not past it

_CURVE_STEPS = 10
_CURVE_LONGEST = 1 / 4  # of the input's size: truncation dominates there
_CURVE_EPS_POWER = 0.7  # the shortest is eps to this power times that: rounding dominates there


class Differences:
    """Measures one function. A `noise` that is given takes the place of the measurement."""

    def __init__(self, function: Function, noise: Noise | None = None) -> None:
        self.function, self.inputs, self.outputs = function, function.inputs, function.outputs
        self.known_noise = noise  # None until something asks for it

    @property
    def x(self) -> Array:
        return self.function.x

    @property
    def y(self) -> Array:
        return self.function.y

    def at(self, x: Array) -> Array:
        """Give the outputs at other inputs, or NaN if the function refuses them."""
        return np.asarray(self.function.evaluate([x])[0])

    def rng(self, stream: Stream) -> np.random.Generator:
        """Start one of the check's random streams from its beginning."""
        return stream.of(self.function.seed)

    # The sizes of perturbations.

    @cached_property
    def typical(self) -> Array:
        return self.inputs.per_element(typical(self.x[blob.span]) or 1 for blob in self.inputs)

    @cached_property
    def scale(self) -> Array:
        size = np.where(np.isfinite(self.x), np.abs(self.x), 0)
        return np.where(size > 0, np.maximum(size, self.typical * _LEAST_SCALE), self.typical)

    @cached_property
    def max_step(self) -> Array:
        labels = self.inputs.per_element(looks_like_labels(self.x[b.span]) for b in self.inputs)
        return np.where(labels, _LABEL_STEP, np.maximum(np.maximum(self.scale, self.typical), 1))

    def random_direction(
        self, rng: np.random.Generator, blobs: Sequence[FlatBlob], proportional: bool = False
    ) -> Array:
        """Draw a direction u that perturbs each input of `blobs` by +-(1 to 2) times a size.

        The size is max(|x|, typical), so that no u_j is small and hides its column of J. If
        `proportional`, it is the input's own scale, so that no short step crosses zero.
        """
        direction = np.zeros(self.inputs.size)
        for blob in blobs:
            x = self.x[blob.span]
            size = self.scale[blob.span] if proportional else np.fmax(np.abs(x), typical(x) or 1)
            if looks_like_labels(x) or not math.isfinite(size.sum()):
                size = np.fmin(np.where(size < np.inf, size, 1), self.max_step[blob.span])
            np.multiply(signed(rng, blob.count), size, out=direction[blob.span])
        return direction

    # Noise.

    @cached_property
    def rounding(self) -> Noise:
        """The noise that short lines show, with no search for quantisation."""
        return self.noise_of(lambda _, x: self.at(x), self.y, self.outputs)

    @property
    def noise(self) -> Noise:
        return self.measure_noise()

    @property
    def precision(self) -> Precision:
        """The steps and tolerances that suit the function's noise."""
        return self.noise.precision

    def measure_noise(self) -> Noise:
        """Give the rounding, raised to cover any quantisation beside x. Only one call measures."""
        if self.known_noise is None:
            noise = self.rounding
            # The jumps of a half format are known already.
            if noise.due_to == "quantisation" or not noise.precision.is_half:
                noise = self._quantisation(distant=False) or noise
            self.known_noise = noise
        return self.known_noise

    def noise_of(
        self, values: Callable[[float, Array], Array], origin: Array, layout: FlatLayout
    ) -> Noise:
        """Measure the noise of `values(t, x + t u)`, which is `origin` at t = 0."""
        u, precision = self._noise_direction(), self.function.precision
        return measure_noise(lambda t: values(t, self.x + t * u), origin, layout, precision, len(u))

    def with_distant_quantisation(self) -> "Differences | None":
        """Search far from x for small jumps, and count them as noise. None if there are none."""
        noise = self._quantisation(distant=True)
        return Differences(self.function, noise) if noise else None

    def without_quantisation(self) -> "Differences":
        """Count no jumps as noise, so that steps shrink until they measure the local slope."""
        noise = self.rounding
        if noise.due_to == "quantisation":
            noise = assumed_noise(self.y, largest(self.y), self.function.precision)
        return Differences(self.function, noise)

    def _noise_direction(self) -> Array:
        """Give the same random direction each time. Zeros go up, as a domain often ends there."""
        signs = signed(self.rng(Stream.NOISE_LINE), len(self.x))
        size = np.minimum(self.scale, self.max_step)
        return np.asarray(size * np.where(self.x == 0, 1, signs / 2))

    def _quantisation(self, distant: bool) -> Noise | None:
        u = self._noise_direction()
        if distant:  # scale all inputs together, which changes how often a solver iterates
            outwards = np.copysign(_NEARLY_X * np.minimum(self.scale, self.max_step), self.x)
            u = outwards + (1 - _NEARLY_X) * u

        def along(t: float) -> Array:
            return self.at(self.x + t * u)

        def input_effect() -> float:
            top_diff = signed(self.rng(Stream.NOISE_LINE), len(self.y))
            return largest(gradient_of(self.function, top_diff) * np.fmax(self.scale, self.typical))

        return find_quantisation(along, self.rounding, self.outputs, len(u), input_effect, distant)

    # Derivatives.

    def perturb_each(self, columns: Array, steps: Array) -> tuple[Array, Array]:
        """Perturb each of the inputs `columns` alone, by its step.

        Gives the steps as they were really stored, as a column, and a row of outputs for each.
        """
        values = self.function.precision.rounded(self.x[columns] + steps)
        tops = self.function.evaluate(OneAtATime(columns, values))
        # A mask of NaN or infinity stays what it is under any step, so its derivative is zero.
        return np.where(np.isfinite(values), values - self.x[columns], steps)[:, None], tops

    def columns(self, columns: Array, wanted: Array) -> Intervals:
        """Measure columns of J, as rows. `wanted` is an error bound that is enough, for each."""
        scale, longest = self.scale[columns], self.max_step[columns]
        return StepSearch(
            sample=lambda lines, steps: self.perturb_each(columns[lines], steps),
            origin=self.y,
            noise=self.noise,
            start=np.minimum(scale * self.precision.first_step, longest / _ROOM_FOR_ONE),
            smallest=scale * self.function.precision.eps * _LEAST_STEP_FOR_ONE,
            largest=longest,
            wanted=wanted.reshape(-1, 1),
        ).measure()

    def along(
        self,
        direction: Array,
        wanted: float = np.inf,
        step: float | None = None,
        around: Array | None = None,
        shortenings: float = math.inf,
        rows: Array | slice = slice(None),
    ) -> Intervals:
        """Measure the directional derivative J u by a step search.

        Args:
            direction: u, whose nonzero elements have about the sizes of their inputs.
            wanted: an error bound that is enough.
            step: the first step, in place of the precision's.
            around: the point at which to differentiate, in place of x.
            shortenings: how often the step may be divided by 4.
            rows: the outputs to measure.
        """
        x = self.x if around is None else around
        longest = 1 / max(float(np.max(np.abs(direction) / self.max_step)), _LEAST_SCALE)
        start = min(step or self.precision.first_step, longest / _ROOM_FOR_MANY)
        least = self.function.precision.eps * _LEAST_STEP_FOR_MANY
        return StepSearch(
            sample=lambda _, h: (h[:, None], self.at(x + h * direction)[None, rows]),
            origin=(self.y if around is None else self.at(around))[rows],
            noise=self.noise.of(rows),
            start=np.array([start]),
            smallest=np.array([max(least, start / STEP_RATIO**shortenings)]),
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
        """Estimate one entry by central differences over a wide range of steps, for a plot.

        Args:
            column: the input.
            objective: takes a stack of outputs to one number for each.
            computed: backward's value, which is only passed on.
            step: a step that must be among them.
            allowed: the error allowed at that step, which is only passed on.
        """
        size = min(max(self.scale[column], self.typical[column]), self.max_step[column])
        longest = size * _CURVE_LONGEST
        ends = [longest * self.function.precision.eps**_CURVE_EPS_POWER, longest, step or longest]
        steps = np.geomspace(min(ends), max(ends), _CURVE_STEPS)
        if step:
            steps[np.abs(np.log(steps / step)).argmin()] = step
        columns = np.full(_CURVE_STEPS, column)
        up, above = self.perturb_each(columns, steps)
        down, below = self.perturb_each(columns, -steps)
        estimates = (objective(above) - objective(below)) / (up - down)[:, 0]
        return StepCurve(computed, steps, estimates, step, allowed)
