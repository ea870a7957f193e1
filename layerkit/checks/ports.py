"""Naming the blobs of a check, and laying them end to end as flat vectors."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..blob import Array, Shape


@dataclass(frozen=True)
class Port:
    """One checked blob, and where its elements lie in the flat vector."""

    name: str  # "bottom[0]"
    id: int  # Caffe's blob_id or top_id
    shape: Shape
    span: slice

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def element(self, offset: int) -> str:
        """The name of one element, such as "bottom[0][1, 2]"."""
        index = [int(i) for i in np.unravel_index(offset, self.shape)]
        return f"{self.name}{index}" if index else self.name


class Ports:
    """Blobs laid end to end."""

    def __init__(self, blobs: Iterable[tuple[str, int, Shape]]) -> None:
        self._ports: list[Port] = []
        self.size = 0
        for name, number, shape in blobs:
            start, self.size = self.size, self.size + math.prod(shape)
            self._ports.append(Port(name, number, shape, slice(start, self.size)))
        self._counts = [port.count for port in self._ports]
        self._starts = [port.span.start for port in self._ports]

    def __iter__(self) -> Iterator[Port]:
        return iter(self._ports)

    def __len__(self) -> int:
        return len(self._ports)

    def __getitem__(self, name: str) -> Port:
        return next(port for port in self._ports if port.name == name)

    def renamed(self, names: Mapping[str, str]) -> "Ports":
        return Ports((names.get(port.name, port.name), port.id, port.shape) for port in self)

    def largest(self, values: Array) -> Array:
        """For each element, the largest finite magnitude in its blob. Blobs lie along axis -1."""
        return self.per_element(largest(values[..., port.span]) for port in self._ports)

    def locate(self, position: int) -> tuple[Port, int]:
        """The blob that holds a position of the flat vector, and the offset in it."""
        port = self._ports[bisect_right(self._starts, position) - 1]
        return port, int(position - port.span.start)

    def locate_all(self, positions: Array) -> list[tuple[int, int]]:
        """For each position, its blob's place among these, and the offset in it."""
        numbers = np.searchsorted(self._starts, positions, "right") - 1
        return list(
            zip(
                numbers.tolist(), (positions - np.take(self._starts, numbers)).tolist(), strict=True
            )
        )

    def element(self, position: int) -> str:
        port, offset = self.locate(position)
        return port.element(offset)

    def per_element(self, values: Iterable[float]) -> Array:
        """One value for each blob, repeated for each of its elements."""
        return np.array(list(values), float).repeat(self._counts)


def largest(values: Array) -> float:
    """The largest finite magnitude, or 0."""
    size = max(float(values.max(initial=0)), -float(values.min(initial=0)))  # with no temporary
    return size if math.isfinite(size) else largest(values[np.isfinite(values)])


def listed(names: Iterable[str]) -> str:
    """'a, b and c'."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
