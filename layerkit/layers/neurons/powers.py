"""Neurons that take a power, an exponential or a logarithm of scale * x + shift."""

import math

import numpy as np

from ...blob import Array
from ..support.loops import threaded
from .base import Neuron


class Power(Neuron):
    """y = (scale * x + shift) ^ power. Bottom and top have any one shape."""

    power: float = 1.0
    scale: float = 1.0
    shift: float = 0.0

    def _constants(self) -> tuple[float, ...]:
        return self.power, self.scale, self.shift

    @staticmethod
    @threaded
    def _function(x: Array, y: Array, power: float, scale: float, shift: float) -> None:
        for i in range(len(x)):
            inner = scale * x[i] + shift
            y[i] = inner if power == 1 else inner * inner if power == 2 else inner**power

    @staticmethod
    @threaded
    def _gradient(x: Array, dy: Array, dx: Array, power: float, scale: float, shift: float) -> None:
        for i in range(len(x)):
            inner = scale * x[i] + shift
            rest = 1 if power == 1 or power * scale == 0 else inner ** (power - 1)
            dx[i] = dy[i] * power * scale * rest


class _WithBase(Neuron):
    base: float = -1.0
    scale: float = 1.0
    shift: float = 0.0

    def _check_options(self) -> None:
        if self.base != -1 and not 0 < self.base < math.inf:
            raise self._refusal(f"base must be positive, or -1 for e, not {self.base}")

    def _constants(self) -> tuple[float, ...]:
        return 1 if self.base == -1 else math.log(self.base), self.scale, self.shift


class Exp(_WithBase):
    """y = base ^ (scale * x + shift), where base -1 means e. Bottom and top have any one shape."""

    @staticmethod
    @threaded
    def _function(x: Array, y: Array, rate: float, scale: float, shift: float) -> None:
        for i in range(len(x)):
            y[i] = math.exp(rate * (scale * x[i] + shift))

    @staticmethod
    @threaded
    def _gradient(x: Array, dy: Array, dx: Array, rate: float, scale: float, shift: float) -> None:
        for i in range(len(x)):
            dx[i] = dy[i] * rate * scale * math.exp(rate * (scale * x[i] + shift))


class Log(_WithBase):
    """y = log_base(scale * x + shift), where base -1 means e. Bottom and top have any one shape."""

    def _check_options(self) -> None:
        super()._check_options()
        if self.base == 1:
            raise self._refusal("there is no logarithm to base 1")

    @staticmethod
    @threaded
    def _function(x: Array, y: Array, rate: float, scale: float, shift: float) -> None:
        for i in range(len(x)):
            y[i] = np.log(scale * x[i] + shift) / rate

    @staticmethod
    @threaded
    def _gradient(x: Array, dy: Array, dx: Array, rate: float, scale: float, shift: float) -> None:
        for i in range(len(x)):
            dx[i] = dy[i] * scale / (rate * (scale * x[i] + shift))
