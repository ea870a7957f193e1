"""Whole runs of one-hot passes, for a layer whose passes take only microseconds.

These do what the harness does around each pass, by raw copies that are worked out once. That needs
a layer which leaves every array in its place, and uses no device.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ...blob import Blob
from ..flat import Array
from .ports import Copy, Place, Ports

Steps = Sequence[Callable[[], object]]  # all that makes one pass


def perturbed_tops(ports: Ports, forward: Steps, places: list[Place], values: list[float]) -> Array:
    """Give a row of outputs for each input that is set to a value."""
    tops = [blob.data.data for blob, _ in ports.outputs]
    start, elements, rows = ports.start, ports.elements, bytearray()
    for (number, offset), value in zip(places, values, strict=True):
        for target, source in start:
            target[:] = source
        elements[number][offset] = value
        for step in forward:
            step()
        for top in tops:
            rows += top
    return np.frombuffer(rows, tops[0].format).reshape(len(places), -1)


def one_hot_gradients(
    ports: Ports,
    passes: tuple[Steps, Steps],
    cleared: tuple[Iterable[Blob], Iterable[Blob]],
    places: list[Place],
    weight: float,
) -> Array:
    """Give a row of gradients for each output that gets a top diff of `weight`.

    `passes` are forward and backward, and `cleared` the blobs whose diffs are zero before each.
    """
    forward, backward = passes
    before_forward, before_backward = ports.start + _zeros(cleared[0]), _zeros(cleared[1])
    elements = [blob.diff.ravel().data for blob, _ in ports.outputs]
    diffs, rows = [blob.diff.data for blob, _ in ports.inputs], bytearray()
    for number, offset in places:
        for target, source in before_forward:
            target[:] = source
        for step in forward:
            step()
        for target, source in before_backward:
            target[:] = source
        elements[number][offset] = weight  # type: ignore[call-overload]
        for step in backward:
            step()
        for diff in diffs:
            rows += diff
    return np.frombuffer(rows, diffs[0].format).reshape(len(places), -1)


def _zeros(blobs: Iterable[Blob]) -> list[Copy]:
    diffs = (blob.diff for blob in blobs if blob.count)
    return [(diff.data.cast("B"), memoryview(bytes(diff.nbytes))) for diff in diffs]
