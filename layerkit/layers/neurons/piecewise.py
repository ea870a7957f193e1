"""Neurons with a kink or a step."""

import math

from ...blob import Array
from ..support.base import Engine
from ..support.loops import threaded
from .base import Neuron


class ReLU(Neuron):
    """y = x if x > 0, else negative_slope * x. Bottom and top have any one shape."""

    negative_slope: float = 0.0
    engine: Engine = "DEFAULT"

    def _constants(self) -> tuple[float, ...]:
        return (self.negative_slope,)

    @staticmethod
    @threaded
    def _function(x: Array, y: Array, slope: float) -> None:
        for i in range(len(x)):
            y[i] = 0 if x[i] <= 0 and slope == 0 else x[i] if x[i] > 0 else slope * x[i]

    @staticmethod
    @threaded
    def _gradient(x: Array, dy: Array, dx: Array, slope: float) -> None:
        for i in range(len(x)):
            dx[i] = dy[i] if x[i] > 0 else slope * dy[i]


class ELU(Neuron):
    """y = x if x > 0, else alpha * (exp(x) - 1). Bottom and top have any one shape."""

    alpha: float = 1.0

    def _constants(self) -> tuple[float, ...]:
        return (self.alpha,)

    @staticmethod
    @threaded
    def _function(x: Array, y: Array, alpha: float) -> None:
        for i in range(len(x)):
            y[i] = x[i] if x[i] > 0 else alpha * math.expm1(x[i])

    @staticmethod
    @threaded
    def _gradient(x: Array, dy: Array, dx: Array, alpha: float) -> None:
        for i in range(len(x)):
            dx[i] = dy[i] if x[i] > 0 else dy[i] * alpha * math.exp(x[i])


class AbsVal(Neuron):
    """y = |x|, with a gradient of 0 at 0. Bottom and top have any one shape."""

    @staticmethod
    @threaded
    def _function(x: Array, y: Array) -> None:
        for i in range(len(x)):
            y[i] = abs(x[i])

    @staticmethod
    @threaded
    def _gradient(x: Array, dy: Array, dx: Array) -> None:
        for i in range(len(x)):
            dx[i] = dy[i] if x[i] > 0 else -dy[i] if x[i] < 0 else 0


class Clip(Neuron):
    """y = x, held between min and max. Bottom and top have any one shape."""

    min: float
    max: float

    def _check_options(self) -> None:
        if self.min > self.max:
            raise self._refusal(f"min ({self.min}) must not exceed max ({self.max})")

    def _constants(self) -> tuple[float, ...]:
        return self.min, self.max

    @staticmethod
    @threaded
    def _function(x: Array, y: Array, low: float, high: float) -> None:
        for i in range(len(x)):
            y[i] = low if x[i] < low else high if x[i] > high else x[i]

    @staticmethod
    @threaded
    def _gradient(x: Array, dy: Array, dx: Array, low: float, high: float) -> None:
        for i in range(len(x)):
            dx[i] = dy[i] if low <= x[i] <= high else 0


class Threshold(Neuron):
    """y = 1 if x > threshold, else 0. Bottom and top have any one shape. It has no gradient."""

    no_gradient = ("bottom[0]",)
    threshold: float = 0.0

    def _constants(self) -> tuple[float, ...]:
        return (self.threshold,)

    @staticmethod
    @threaded
    def _function(x: Array, y: Array, threshold: float) -> None:
        for i in range(len(x)):
            y[i] = x[i] > threshold

    backward_cpu = backward_gpu = Neuron._refuse_backward
