"""Words for where in a blob errors lie, and for what a wrong factor equals."""

import math

import numpy as np

from ..blob import Array
from ..errors import counted
from .ports import Port, Ports


def where_in_blob(port: Port, marked: Array, live: Array) -> str:
    """Describe the `marked` elements. Only the `live` ones could have been marked."""
    offsets = np.flatnonzero(marked)
    if len(offsets) == 1:
        place = {port.count - 1: "the last element, ", 0: "the first element, "}
        return f"at {place.get(int(offsets[0]), '') * (port.count > 1)}{port.element(offsets[0])}"
    marked, live = marked.reshape(port.shape), live.reshape(port.shape)
    index = np.indices(port.shape, sparse=True)
    at_edge = [(i == 0) | (i == size - 1) for i, size in zip(index, port.shape, strict=True)]
    for axis, positions in enumerate(np.nonzero(marked)):
        if positions.min() == positions.max() and port.shape[axis] > 1:
            if (marked == (live & (index[axis] == positions[0]))).all():
                edge = " (the last, on the border)" if positions[0] == port.shape[axis] - 1 else ""
                return f"at index {positions[0]} of axis {axis}{edge}"
    if len(port.shape) >= 2 and min(port.shape[-2:]) > 2:
        if not (marked & ~(at_edge[-1] | at_edge[-2])).any():
            return f"on the border of the last two axes, as at {port.element(offsets[0])}"
    return (
        f"at {len(offsets):,} of {counted(port.count, 'input')}, from {port.element(offsets[0])} "
        f"to {port.element(offsets[-1])}"
    )


def factor_meaning(factor: float, error: float, port: Port, outputs: Ports) -> str:
    """What a factor, known to the relative `error`, equals; or nothing."""
    sizes = {"2": 2}
    if port.shape:
        batch = "the batch size" if port.name.startswith("bottom") else "the size of axis 0"
        sizes[f"{batch}, {port.shape[0]}"] = port.shape[0]
        sizes[f"the count, {port.count}"] = port.count
        sizes[f"the count of one sample, {math.prod(port.shape[1:])}"] = math.prod(port.shape[1:])
        sizes |= {f"the size of axis {k}, {n}": n for k, n in enumerate(port.shape) if k}
    for top in outputs:
        if top.shape and not port.name.startswith("bottom"):
            sizes[f"the batch size, {top.shape[0]}"] = top.shape[0]

    def equals(value: float) -> bool:
        return abs(abs(factor) / value - 1) <= max(error, 1e-5)

    parts = ["the sign is wrong"] if factor < 0 else []
    for verb, power in (("multiplied", 1), ("divided", -1)):
        names = [name for name, size in sizes.items() if size > 1 and equals(size**power)]
        if names:
            parts.append(f"it is {verb} by {' or '.join(names[:3])}")
    return ", and ".join(parts) if len(parts) > (factor < 0) or equals(1) else ""
