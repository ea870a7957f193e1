"""The blobs of one setup, as the places where a harness writes its vectors and reads them.

A small array is copied several times faster through a raw view, but that tells a device nothing.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from ...blob import Blob
from ...layer import Blobs
from ..flat import Array, FlatBlob, FlatLayout

Copy = tuple[memoryview, memoryview]  # a target and a source, as bytes
Place = tuple[int, int]  # a blob among the inputs or the outputs, and an offset in it


class Ports:
    """Takes the blobs, the values of the parameters and then the bottoms, and those that are x.

    Attributes:
        inputs, outputs: each blob of x or y, with its place there.
        start: the copies that give every parameter and bottom its values.
        start_beside_x: those of them that are no part of x.
        elements: for each blob of x, a flat view of its values.
    """

    outputs: Sequence[tuple[Blob, FlatBlob]] = ()

    def __init__(
        self, params: Blobs, bottom: Blobs, values: Iterable[Array], inputs: FlatLayout
    ) -> None:
        start = {}
        for blob, array in zip((*params, *bottom), values, strict=True):
            if array.size:
                start[blob] = blob.data.data.cast("B"), array.data.cast("B")
        self.start = list(start.values())
        self.inputs: list[tuple[Blob, FlatBlob]] = []
        self.elements: list[Any] = []
        for flat in inputs:
            blob = (params if flat.role == "param" else bottom)[flat.number]
            self.inputs.append((blob, flat))
            self.elements.append(blob.data.ravel().data)
            start.pop(blob, None)
        self.start_beside_x = list(start.values())

    def take_outputs(self, top: Blobs, outputs: FlatLayout) -> None:
        self.outputs = [(top[flat.number], flat) for flat in outputs]


NO_PORTS = Ports((), (), (), FlatLayout())
