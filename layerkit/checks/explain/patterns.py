"""Words for where in a blob errors lie, what a wrong factor equals, and how values moved."""

import math
from collections.abc import Iterator
from itertools import combinations, permutations

import numpy as np

from ...support.wording import counted
from ..flat import Array, FlatBlob, FlatLayout, Shape
from ..judge.faults import Factor

_MEANINGS = 3  # of one size: in a small blob, many are equal
_PRINTED = 1e-5  # factors closer than this print alike


def where_in_jacobian(blob: FlatBlob, outputs: FlatLayout, marked: Array, live: Array) -> str:
    """Describe the `marked` entries, among the `live` ones, which have a gradient."""
    if (marked == live).all():
        return "everywhere"
    if marked.shape[0] == marked.shape[1] > 1:
        diagonal = np.eye(len(marked), dtype=bool)
        if (marked == (live & ~diagonal)).all():
            return "off the diagonal, where an input affects other outputs than its own"
        if (marked == (live & diagonal)).all():
            return "on the diagonal"
    tops = [top for top in outputs if marked[top.span].any()]
    if len(outputs) > len(tops) == 1 and (marked[tops[0].span] == live[tops[0].span]).all():
        return f"in all that comes from {tops[0].name}"
    return where_in_blob(blob, marked.max(axis=0), live.max(axis=0))


def where_in_blob(blob: FlatBlob, marked: Array, live: Array) -> str:
    """Describe the `marked` elements. Only the `live` ones could have been marked."""
    offsets = np.flatnonzero(marked)
    if len(offsets) == 1:
        place = {blob.count - 1: "the last element, ", 0: "the first element, "}
        return f"at {place.get(int(offsets[0]), '') * (blob.count > 1)}{blob.element(offsets[0])}"
    marked, live = marked.reshape(blob.shape), live.reshape(blob.shape)
    index = np.indices(blob.shape, sparse=True)
    at_edge = [(i == 0) | (i == size - 1) for i, size in zip(index, blob.shape, strict=True)]
    for axis, positions in enumerate(np.nonzero(marked)):
        if positions.min() == positions.max() and blob.shape[axis] > 1:
            if (marked == (live & (index[axis] == positions[0]))).all():
                edge = " (the last, on the border)" if positions[0] == blob.shape[axis] - 1 else ""
                return f"at index {positions[0]} of axis {axis}{edge}"
    if len(blob.shape) >= 2 and min(blob.shape[-2:]) > 2:
        if not (marked & ~(at_edge[-1] | at_edge[-2])).any():
            return f"on the border of the last two axes, as at {blob.element(offsets[0])}"
    return (
        f"at {len(offsets):,} of {counted(blob.count, 'input')}, from {blob.element(offsets[0])} "
        f"to {blob.element(offsets[-1])}"
    )


def factor_meaning(factor: Factor, blob: FlatBlob, outputs: FlatLayout) -> str:
    """Say what a factor equals, or nothing."""
    sizes: dict[str, int] = {}
    if blob.shape:
        sizes["the batch size" if blob.role == "bottom" else "the size of axis 0"] = blob.shape[0]
        sizes |= {"the count": blob.count, "the count of one sample": math.prod(blob.shape[1:])}
        sizes |= {f"the size of axis {k}": n for k, n in enumerate(blob.shape) if k}
    tops = [top.shape[0] for top in outputs if top.shape and blob.role == "param"]
    named = dict.fromkeys([*sizes.items(), *(("the batch size", n) for n in tops)])

    def equals(value: float) -> bool:
        return abs(abs(factor.value) / value - 1) <= max(factor.error, _PRINTED)

    def words(size: int) -> str:
        meanings = " or ".join([name for name, n in named if n == size][:_MEANINGS])
        if size == 2:  # which is a slip of its own, as in the slope of a square
            return f"2, which is also {meanings}" if meanings else "2"
        return f"{meanings}, {size}"

    parts = ["the sign is wrong"] if factor.value < 0 else []
    for verb, power in (("multiplied", 1), ("divided", -1)):
        fitting = [n for n in sorted({2, *(n for _, n in named)}) if n > 1 and equals(n**power)]
        if fitting:
            parts.append(f"it is {verb} by {', or by '.join(map(words, fitting))}")
    return ", and ".join(parts) if len(parts) > (factor.value < 0) or equals(1) else ""


def rearrangements(shape: Shape) -> Iterator[tuple[str, Array]]:
    """List the usual misplacements, each with the order of flat positions that would undo it."""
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
