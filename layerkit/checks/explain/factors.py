"""Saying what a wrong factor on a gradient equals, such as the batch size."""

import math
from typing import NamedTuple

from ..flat import FlatBlob, FlatLayout
from ..judge.faults import Factor

_NAMES_OF_A_SIZE = 3  # in a small blob, many sizes are equal
_PRINTED = 1e-5  # factors closer than this print alike

Size = tuple[int, tuple[str, ...]]  # a number, and what it is the size of


class Meaning(NamedTuple):
    is_negative: bool
    multipliers: tuple[Size, ...]  # the sizes that the factor equals
    divisors: tuple[Size, ...]  # and those whose reciprocal it equals


def meaning_of(factor: Factor, blob: FlatBlob, outputs: FlatLayout) -> Meaning | None:
    """Find the sizes that a factor equals, up to its sign. Gives None if that explains nothing."""
    named = _named_sizes(blob, outputs)

    def equals(value: float) -> bool:
        return abs(abs(factor.value) / value - 1) <= max(factor.error, _PRINTED)

    def sizes_that_fit(power: int) -> tuple[Size, ...]:
        candidates = sorted({2, *(size for _, size in named)})
        return tuple(
            (size, tuple(name for name, n in named if n == size)[:_NAMES_OF_A_SIZE])
            for size in candidates
            if size > 1 and equals(size**power)
        )

    meaning = Meaning(factor.value < 0, sizes_that_fit(1), sizes_that_fit(-1))
    is_sign_alone = meaning.is_negative and equals(1)
    return meaning if meaning.multipliers or meaning.divisors or is_sign_alone else None


def _named_sizes(blob: FlatBlob, outputs: FlatLayout) -> list[tuple[str, int]]:
    sizes = []
    if blob.shape:
        first = "the batch size" if blob.role == "bottom" else "the size of axis 0"
        sizes += [(first, blob.shape[0]), ("the count", blob.count)]
        sizes.append(("the count of one sample", math.prod(blob.shape[1:])))
        sizes += [(f"the size of axis {k}", n) for k, n in enumerate(blob.shape) if k]
    if blob.role == "param":
        sizes += [("the batch size", top.shape[0]) for top in outputs if top.shape]
    return list(dict.fromkeys(sizes))
