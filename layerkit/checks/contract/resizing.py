"""Making up bottoms of other sizes from the given ones, by dropping or repeating slices."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..flat import Array, Shape

Axes = tuple[int, ...]  # of the first bottom, which change together: the batch, or all of an image


class Resize(NamedTuple):
    """New sizes for the first bottom's axes. Other bottoms follow where their sizes match."""

    groups: list[dict[int, int]]  # the new size by axis, for each group of axes

    @property
    def is_batch(self) -> bool:
        """Whether axis 0 alone changes. A layer may well take another axis for granted."""
        return [list(sizes) for sizes in self.groups] == [[0]]

    def applied_to(self, arrays: Sequence[Array]) -> list[Array]:
        resized = []
        for array in arrays:
            shape = array.shape
            for sizes in self.groups:
                shift = _alignment(shape, arrays[0].shape, tuple(sizes))
                if shift is not None:
                    for axis, size in sizes.items():
                        array = array.take(np.arange(size), axis + shift, mode="wrap")
            resized.append(array)
        return resized


def growable_axes(arrays: Sequence[Array], has_parameters: bool) -> list[Axes]:
    """List the groups of axes, other than the batch, that can grow with valid bottoms.

    They are the axes of an image, and the channels unless parameters fix their number.
    """
    axes = arrays[0].ndim
    groups = []
    if axes > 2:
        groups.append(tuple(range(2, axes)))
    if axes > 1 and not has_parameters:
        groups.append((1,))
    return [group for group in groups if not _is_flattened_elsewhere(arrays, group)]


def _is_flattened_elsewhere(arrays: Sequence[Array], axes: Axes) -> bool:
    """Decide whether a bottom that cannot grow along may hold these axes, flattened."""
    first, *others = arrays
    area = first.shape[0] * math.prod(first.shape[axis] for axis in axes)
    fixed = (x for x in others if _alignment(x.shape, first.shape, axes) is None)
    return any(x.shape[:1] == first.shape[:1] and x.size % area == 0 for x in fixed)


def _alignment(shape: Shape, model: Shape, axes: Axes) -> int | None:
    """Find the shift that puts `axes` of the model on equal sizes of `shape`, if there is one.

    An image's axes may line up from the end, as a label map's do. Only the batch lands on axis 0.
    """
    shifts = (len(shape) - len(model), 0) if axes[0] >= 2 else (0,)
    lowest = min(axes[0], 1)
    for shift in shifts:
        places = [(axis + shift, model[axis]) for axis in axes]
        if all(lowest <= at < len(shape) and shape[at] == size for at, size in places):
            return shift
    return None
