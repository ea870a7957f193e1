"""Describing where in a Jacobian, or in a blob, the wrong entries lie."""

import numpy as np

from ..flat import Array, FlatBlob, FlatLayout
from ..observation import Observation


def where_in_jacobian(
    blob: FlatBlob, outputs: FlatLayout, marked: Array, live: Array
) -> Observation:
    """Describe the `marked` entries of a blob's Jacobian. Only the `live` ones have a gradient."""
    if (marked == live).all():
        return Observation("everywhere")
    if marked.shape[0] == marked.shape[1] > 1:
        diagonal = np.eye(len(marked), dtype=bool)
        if (marked == (live & ~diagonal)).all():
            return Observation("off-the-diagonal")
        if (marked == (live & diagonal)).all():
            return Observation("on-the-diagonal")
    tops = [top for top in outputs if marked[top.span].any()]
    if len(outputs) > len(tops) == 1 and (marked[tops[0].span] == live[tops[0].span]).all():
        return Observation("from-one-top", tops[0].name)
    return where_in_blob(blob, marked.max(axis=0), live.max(axis=0))


def where_in_blob(blob: FlatBlob, marked: Array, live: Array) -> Observation:
    """Describe the `marked` elements of a blob. Only the `live` ones could have been marked."""
    offsets = np.flatnonzero(marked)
    if len(offsets) == 1:
        return _one_element(blob, int(offsets[0]))
    marked, live = marked.reshape(blob.shape), live.reshape(blob.shape)
    if place := _one_slice(marked, live):
        return place
    first, last = blob.element(offsets[0]), blob.element(offsets[-1])
    if len(blob.shape) >= 2 and min(blob.shape[-2:]) > 2 and not marked[..., 1:-1, 1:-1].any():
        return Observation("on-the-border", element=first)
    return Observation("at-several", count=len(offsets), inputs=blob.count, first=first, last=last)


def _one_element(blob: FlatBlob, offset: int) -> Observation:
    kind = "at-element"
    if blob.count > 1 and offset == 0:
        kind = "at-first-element"
    elif blob.count > 1 and offset == blob.count - 1:
        kind = "at-last-element"
    return Observation(kind, element=blob.element(offset))


def _one_slice(marked: Array, live: Array) -> Observation | None:
    """Find an index of one axis at which all that is live is marked, and nothing else."""
    indices = np.indices(marked.shape, sparse=True)
    for axis, positions in enumerate(np.nonzero(marked)):
        index, size = int(positions[0]), marked.shape[axis]
        if size > 1 and (marked == (live & (indices[axis] == index))).all():
            kind = "at-last-index" if index == size - 1 else "at-index"
            return Observation(kind, index=index, axis=axis)
    return None
