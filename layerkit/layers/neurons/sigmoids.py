"""Neurons that are built on the logistic function."""

import math

from ...blob import Array
from ..support.base import Engine
from ..support.loops import compiled, threaded
from .base import Neuron


@compiled
def sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(-x))


@compiled
def sigmoid_slope(x: float) -> float:
    """Unlike y (1 - y), this keeps its precision where y rounds to 1."""
    small = math.exp(-abs(x))
    return small / (1 + small) ** 2


class Sigmoid(Neuron):
    """y = 1 / (1 + exp(-x)). Bottom and top have any one shape."""

    engine: Engine = "DEFAULT"

    @staticmethod
    @threaded
    def _function(x: Array, y: Array) -> None:
        for i in range(len(x)):
            y[i] = sigmoid(x[i])

    @staticmethod
    @threaded
    def _gradient(x: Array, dy: Array, dx: Array) -> None:
        for i in range(len(x)):
            dx[i] = dy[i] * sigmoid_slope(x[i])


class TanH(Neuron):
    """y = tanh(x). Bottom and top have any one shape."""

    engine: Engine = "DEFAULT"

    @staticmethod
    @threaded
    def _function(x: Array, y: Array) -> None:
        for i in range(len(x)):
            y[i] = math.tanh(x[i])

    @staticmethod
    @threaded
    def _gradient(x: Array, dy: Array, dx: Array) -> None:
        for i in range(len(x)):
            dx[i] = dy[i] * 4 * sigmoid_slope(x[i] + x[i])


class Swish(Neuron):
    """y = x * sigmoid(beta * x). Bottom and top have any one shape."""

    beta: float = 1.0

    def _constants(self) -> tuple[float, ...]:
        return (self.beta,)

    @staticmethod
    @threaded
    def _function(x: Array, y: Array, beta: float) -> None:
        for i in range(len(x)):
            y[i] = x[i] * sigmoid(beta * x[i])

    @staticmethod
    @threaded
    def _gradient(x: Array, dy: Array, dx: Array, beta: float) -> None:
        for i in range(len(x)):
            z = beta * x[i]
            dx[i] = dy[i] * (sigmoid(z) + z * sigmoid_slope(z))


class BNLL(Neuron):
    """y = log(1 + exp(x)). Bottom and top have any one shape."""

    @staticmethod
    @threaded
    def _function(x: Array, y: Array) -> None:
        for i in range(len(x)):
            y[i] = math.log1p(math.exp(-abs(x[i]))) + (x[i] if x[i] > 0 else 0)

    @staticmethod
    @threaded
    def _gradient(x: Array, dy: Array, dx: Array) -> None:
        for i in range(len(x)):
            dx[i] = dy[i] * sigmoid(x[i])
