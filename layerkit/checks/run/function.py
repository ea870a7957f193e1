"""All that measuring and judging know of what they check."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from ...recorder import Crash
from ..flat import Array, FlatLayout
from ..precision import Precision

T = TypeVar("T")


@dataclass(frozen=True)
class Singles:
    """Moves of one input each: x[columns[k]] becomes values[k]."""

    columns: Array
    values: Array


@dataclass(frozen=True)
class OneHot:
    """Top diffs that pick out rows of the Jacobian: `weight` at rows[k], and 0 elsewhere."""

    rows: Array
    weight: float

    def dense(self, k: int, size: int) -> Array:
        top_diff = np.zeros(size)
        top_diff[self.rows[k]] = self.weight
        return top_diff


Moves = Singles | Sequence[Array]  # or whole vectors, each in place of x
TopDiffs = OneHot | Sequence[Array]


@dataclass(frozen=True)
class Refusal:
    """The code under check raised, as it may outside its domain. A `Crash` is never one."""

    error: Exception


class Function(Protocol):
    """A map from the flat vector x to the flat vector y, and a claim about its derivative.

    Vectors are float64, whatever the precision inside. Equal calls give equal results.
    """

    inputs: FlatLayout
    outputs: FlatLayout
    x: Array
    y: Array
    precision: Precision
    seed: int
    refusal: Refusal | None  # the latest

    def evaluate(self, moves: Moves) -> Array:
        """Give a row of outputs for each move, which is NaN if the move is refused."""

    def pull_back(self, top_diffs: TopDiffs, at: Array | None = None) -> Array:
        """Give a row of input gradients for each top diff, at x. A refused `at` gives NaN."""


def gradient_of(function: Function, top_diff: Array, at: Array | None = None) -> Array:
    return np.asarray(function.pull_back([top_diff], at)[0])


def attempt(run: Callable[..., T], *arguments: object) -> T | Refusal:
    """Run the user's code where an exception is an outcome, and not the end of the check."""
    try:
        return run(*arguments)
    except (Crash, MemoryError):
        raise
    except Exception as error:
        return Refusal(error)
