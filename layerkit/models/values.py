"""What a port computed, and finding an array among that."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ..blob import Array
from ..checks import largest
from ..support.attempt import Refusal

_GLANCE = 16  # elements that rule out most candidates, before a whole array is read


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    array: Array


@dataclass
class Recording:
    values: list[Value] = field(default_factory=list)  # in the order of their making
    outputs: list[Value] = field(default_factory=list)
    parameters: list[Value] = field(default_factory=list)
    refusal: Refusal | None = None  # if the port raised part of the way


@dataclass
class PortGradients:
    inputs: dict[str, Array]  # by the net's names
    parameters: dict[Value, Array]  # of those that can learn
    values: list[Value]


class Port(Protocol):
    """The side that a net is held against. It is left as it was."""

    name: str
    dtype: np.dtype[Any]

    def forward(self, inputs: Mapping[str, Array], dtype: np.dtype[Any]) -> Recording:
        """Labels come as integers."""

    def backward(self, seeds: Mapping[Value, Array]) -> PortGradients:
        """From the diffs of some outputs of the last forward."""


class Pool:
    """Two arrays are equal if their elements are, in order. A reshape is no difference."""

    def __init__(self, values: Iterable[Value]) -> None:
        self._by_size: dict[int, list[Value]] = {}
        for value in values:
            self._by_size.setdefault(value.array.size, []).append(value)

    def equal_to(self, array: Array, allowed: float) -> list[Value]:
        """The nearest comes first."""
        flat, stride = array.ravel(), max(1, array.size // _GLANCE) | 1
        errors = {
            value: distance(flat, value.array)
            for value in self._by_size.get(flat.size, ())
            if distance(flat[::stride], value.array.ravel()[::stride]) <= allowed
        }
        return sorted(
            (value for value in errors if errors[value] <= allowed), key=errors.__getitem__
        )


def gaps(first: Array, second: Array) -> Array:
    """Give the flat differences' sizes. A NaN is infinitely far from anything."""
    first, second = first.ravel(), second.ravel()
    sizes = np.abs(first - second)
    if not np.isfinite(sizes).all():
        sizes = np.where(first == second, 0, np.nan_to_num(sizes, nan=np.inf, posinf=np.inf))
    return np.asarray(sizes)


def distance(first: Array, second: Array) -> float:
    return float(gaps(first, second).max(initial=0))


def share(amount: float, array: Array) -> float:
    """Give an amount in units of the array's largest element."""
    return amount / size if (size := largest(array)) else np.inf if amount else 0


def squeezed(array: Array) -> tuple[int, ...]:
    return tuple(size for size in array.shape if size != 1)
