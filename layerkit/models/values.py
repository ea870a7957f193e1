"""What a port computed, and when two arrays agree.

Two arrays agree within a tolerance t if max |a_i - b_i| <= t, with their elements in C order. So a
reshape is no difference. Equal infinities agree, and a NaN agrees with nothing. `disagreeing` is
the one place that decides this.
"""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ..blob import Array
from ..checks import largest
from ..support.attempt import Refusal, attempt
from ..support.wording import counted, few


@dataclass(frozen=True, eq=False)
class Value:
    """An array of the port, named for the report. Two are the same only if they are one object."""

    name: str
    array: Array
    operator: str = ""  # that made it, in lower case; empty if the code cannot be seen into
    reads: tuple["Value", ...] = field(default=(), repr=False)  # that operator's arguments


@dataclass
class Recording:
    """All that a port computed in one forward."""

    values: list[Value] = field(default_factory=list)  # in the order of their making
    outputs: list[Value] = field(default_factory=list)
    parameters: list[Value] = field(default_factory=list)
    refusal: Refusal | None = None  # if the port raised part of the way
    # Gives the VJP at these inputs, from the diffs of some outputs. None if there are no gradients.
    backward: "Callable[[Mapping[Value, Array]], PortGradients] | None" = None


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


def called_with(function: Callable[..., Any], inputs: Mapping[str, Any], declared: Any) -> Any:
    """Pass the inputs by keyword if the function `declared` has their names, or else in order."""
    signature = attempt(inspect.signature, declared)
    parameters = {} if isinstance(signature, Refusal) else signature.parameters
    named = (
        it for it in parameters.values() if it.kind in (it.POSITIONAL_OR_KEYWORD, it.KEYWORD_ONLY)
    )
    if inputs.keys() <= {it.name for it in named}:
        return function(**inputs)
    return function(*inputs.values())


def own_names(names: Collection[str], own: Collection[str], whose: str) -> dict[str, str]:
    """Map the net's input names to a port's `own`: the same names, or else in order."""
    if set(names) <= set(own):
        return {name: name for name in names}
    if len(names) != len(own):
        raise ValueError(
            f"one net has {counted(len(names), 'input')} ({few([*names])}) and {whose} "
            f"{len(own)}; give them the same names"
        )
    return dict(zip(names, own, strict=True))


def as_floats(result: Any) -> Array | None:
    """Copy a port's result, or give None if it holds no real numbers."""
    array = np.asarray(result)
    if array.dtype.kind not in "biuf":
        return None
    return np.array(array, np.result_type(array.dtype, np.float32), order="C")


def disagreeing(first: Array, second: Array, allowed: float) -> Array:
    """Mark the elements that differ by more than `allowed`, in a flat array."""
    return gaps(first, second) > allowed


def agree(first: Array, second: Array, allowed: float) -> bool:
    return not disagreeing(first, second, allowed).any()


def is_among(array: Array, others: Iterable[Array], allowed: float) -> bool:
    """Say whether an array agrees with one of the `others` that has its shape."""
    return any(x.shape == array.shape and agree(array, x, allowed) for x in others)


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
