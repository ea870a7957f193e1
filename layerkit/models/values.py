"""What a port computed, and when two arrays agree.

Two arrays agree within a tolerance t if max |a_i - b_i| <= t, with their elements in C order. So a
reshape is no difference, and a transpose is one. Equal infinities agree, and a NaN agrees with
nothing. `disagreeing` is the one place that decides this.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ..blob import Array
from ..checks import largest
from ..support.attempt import Refusal

_SAMPLE = 16  # elements that rule out most candidates, before a whole array is read


@dataclass(frozen=True, eq=False)
class Value:
    """An array of the port, named for the report. Two are the same only if they are one object."""

    name: str
    array: Array


@dataclass
class Recording:
    """All that a port computed in one forward."""

    values: list[Value] = field(default_factory=list)  # in the order of their making
    outputs: list[Value] = field(default_factory=list)
    parameters: list[Value] = field(default_factory=list)
    refusal: Refusal | None = None  # if the port raised part of the way


@dataclass
class PortGradients:
    """All that a port computed in one backward."""

    inputs: dict[str, Array]  # by the net's names
    parameters: dict[Value, Array]  # of those that can learn
    values: list[Value]  # every array on the way


class Port(Protocol):
    """The side that a net is held against. It is left as it was."""

    name: str
    dtype: np.dtype[Any]

    def forward(self, inputs: Mapping[str, Array], dtype: np.dtype[Any]) -> Recording:
        """Run on the net's inputs, by the net's names, in `dtype`. Labels come as integers."""

    def backward(self, top_diffs: Mapping[Value, Array]) -> PortGradients:
        """Give the VJP at the last forward's inputs, from the diffs of some of its outputs."""


class Pool:
    """Some values of a port, in which to look for an array."""

    def __init__(self, values: Iterable[Value]) -> None:
        self._by_size: dict[int, list[Value]] = {}
        for value in values:
            self._by_size.setdefault(value.array.size, []).append(value)

    def equal_to(self, array: Array, allowed: float) -> list[Value]:
        """List the values that agree with `array`, the nearest first."""
        # The stride is odd, so that it does not keep to one column of a row of 2^k elements.
        flat, stride = array.ravel(), max(1, array.size // _SAMPLE) | 1
        matches = [
            value
            for value in self._by_size.get(flat.size, ())
            if agree(flat[::stride], value.array.ravel()[::stride], allowed)
            and agree(flat, value.array, allowed)
        ]
        if len(matches) > 1:
            matches.sort(key=lambda value: distance(flat, value.array))
        return matches


def disagreeing(first: Array, second: Array, allowed: float) -> Array:
    """Mark the elements that differ by more than `allowed`, in a flat array."""
    return gaps(first, second) > allowed


def agree(first: Array, second: Array, allowed: float) -> bool:
    return not disagreeing(first, second, allowed).any()


def gaps(first: Array, second: Array) -> Array:
    """Give |first - second|, flat. A NaN is infinitely far from anything."""
    first, second = first.ravel(), second.ravel()
    sizes = first - second
    np.abs(sizes, out=sizes)
    if not np.isfinite(sizes.max(initial=0)):
        sizes = np.where(first == second, 0, np.nan_to_num(sizes, nan=np.inf, posinf=np.inf))
    return np.asarray(sizes)


def distance(first: Array, second: Array) -> float:
    """Give max |first - second|."""
    return float(gaps(first, second).max(initial=0))


def relative(amount: float, array: Array) -> float:
    """Give an amount in units of the array's largest element."""
    size = largest(array)
    if size == 0:
        return np.inf if amount else 0
    return amount / size


def squeezed(array: Array) -> tuple[int, ...]:
    """Give the shape without its axes of 1."""
    return tuple(size for size in array.shape if size != 1)
