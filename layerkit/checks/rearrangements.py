"""The usual ways in which right values end up in the wrong places."""

import math
from collections.abc import Iterator
from itertools import combinations, permutations

import numpy as np

from ..blob import Array, Shape


def rearrangements(shape: Shape) -> Iterator[tuple[str, Array]]:
    """Descriptions, each with the order of flat positions that would undo it."""
    positions = np.arange(math.prod(shape)).reshape(shape)
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    squeezed = positions.squeeze()
    if len(axes) <= 4:
        for order in list(permutations(range(len(axes))))[1:]:
            moved = squeezed.transpose(order).ravel()
            names = [axis for k, axis in enumerate(axes) if order[k] != k]
            for undo in (moved, np.argsort(moved)):
                yield f"transposed on axes {_numbers(names)}", undo
    for count in range(1, min(len(axes), 4) + 1):
        for flipped in combinations(axes, count):
            plural = "axes" if count > 1 else "axis"
            yield f"flipped along {plural} {_numbers(flipped)}", np.flip(positions, flipped).ravel()
    for shift in (1, -1):
        for axis in axes:
            yield f"shifted by one along axis {axis}", np.roll(positions, shift, axis).ravel()
        yield "shifted by one element", np.roll(positions.ravel(), shift)


def _numbers(axes: list[int] | tuple[int, ...]) -> str:
    return " and ".join(map(str, axes))
