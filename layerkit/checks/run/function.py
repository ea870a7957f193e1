"""A function of one vector with a VJP: all that the numerics know of what they check."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...support.attempt import Refusal
from ..flat import Array, FlatLayout
from ..precision import Precision


@dataclass(frozen=True)
class OneAtATime:
    """Points that differ from x in one input each: x[columns[k]] becomes values[k]."""

    columns: Array
    values: Array

    def __len__(self) -> int:
        return len(self.columns)


@dataclass(frozen=True)
class OneHot:
    """Top diffs that pick out rows of the Jacobian: `weight` at rows[k], and 0 elsewhere."""

    rows: Array
    weight: float

    def __len__(self) -> int:
        return len(self.rows)

    def dense(self, k: int, size: int) -> Array:
        top_diff = np.zeros(size)
        top_diff[self.rows[k]] = self.weight
        return top_diff


Points = OneAtATime | Sequence[Array] | Array  # or whole vectors, each in place of x
TopDiffs = OneHot | Sequence[Array]


class Function(Protocol):
    """A map from the flat vector x to the flat vector y, and a claim about its derivative.

    Vectors are float64, whatever the precision inside. Equal calls give equal results.
    """

    inputs: FlatLayout
    outputs: FlatLayout
    precision: Precision
    seed: int
    refusal: Refusal | None  # the latest

    @property
    def x(self) -> Array: ...

    @property
    def y(self) -> Array: ...

    def evaluate(self, points: Points) -> Array:
        """Give a row of outputs for each point, which is NaN if the point is refused."""

    def pull_back(self, top_diffs: TopDiffs, at: Array | None = None) -> Array:
        """Give a row of input gradients for each top diff, at x. A refused `at` gives NaN."""


class Shifted:
    """The same function, around other inputs."""

    def __init__(self, function: Function, x: Array) -> None:
        self._function, self.x, self.y = function, x, function.evaluate([x])[0]
        self.inputs, self.outputs = function.inputs, function.outputs
        self.precision, self.seed, self.refusal = (
            function.precision,
            function.seed,
            function.refusal,
        )

    def evaluate(self, points: Points) -> Array:
        if not isinstance(points, OneAtATime):
            return self._function.evaluate(points)
        vectors = np.tile(self.x, (len(points), 1))
        vectors[np.arange(len(points)), points.columns] = points.values
        return self._function.evaluate(vectors)

    def pull_back(self, top_diffs: TopDiffs, at: Array | None = None) -> Array:
        rows = self._function.pull_back(top_diffs, self.x if at is None else at)
        # Some of these inputs may lie outside the domain, where neither side says anything.
        return rows if np.isfinite(self.y).all() else np.nan_to_num(rows, posinf=0, neginf=0)


def gradient_of(function: Function, top_diff: Array, at: Array | None = None) -> Array:
    """Pull back one top diff."""
    return np.asarray(function.pull_back([top_diff], at)[0])
