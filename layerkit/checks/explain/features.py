"""What is known of an input or an output, by which the wrong entries might be told or explained."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Literal

import numpy as np

from ..flat import Array, FlatBlob, Shape
from .table import Scene, Table

Kind = Literal["index", "offset", "border", "phase", "value", "size", "label", "at-label"]
Lookup = Callable[[Array], Array]  # from offsets in a blob to a number for each

_ALIGNMENTS = 3  # ways to broadcast one blob against another: where sizes are equal there are more
_MOST_OTHERS = 8  # blobs beside the wrong one: with more, one would match by chance
_STRIDES = (2, 3, 4)


@dataclass(frozen=True)
class Feature:
    """A number for each element of a blob, which is the wrong input or else its top.

    Attributes:
        name: the blob, or the expression, that it comes from.
        cost: how far-fetched it is, in bits. Of two that explain as much, the cheaper is named.
        source: which element of a smaller blob each number is, if it is broadcast from one.
    """

    kind: Kind
    name: str
    of: FlatBlob
    is_output: bool
    at: Lookup
    cost: float
    axis: int = 0
    stride: int = 0
    side: str = ""  # of a border
    source: Lookup | None = None

    def offsets(self, table: Table) -> Array:
        return table.rows - self.of.span.start if self.is_output else table.columns

    def on(self, table: Table) -> Array:
        """Give the number for each entry."""
        return self.at(self.offsets(table)).astype(float)


def features_of(scene: Scene) -> list[Feature]:
    """List the features, the plainest first."""
    found = [*_of_position(scene.blob, False), *_of_values(scene)]
    if scene.top and scene.top.count > 1:
        found += _of_position(scene.top, True)
    return sorted(found, key=lambda feature: feature.cost)


def holds_integers(values: Array) -> bool:
    return bool(values.size and float(values.flat[0]).is_integer() and (values % 1 == 0).all())


def _of_position(blob: FlatBlob, is_output: bool) -> Iterator[Feature]:
    shape, extra = blob.shape, 0.5 * is_output

    def index(axis: int, period: int = 0) -> Lookup:
        return lambda offsets: np.unravel_index(offsets, shape)[axis] % (period or shape[axis])

    def from_first(offsets: Array) -> Array:
        return np.asarray(np.minimum(*np.unravel_index(offsets, shape)[-2:]))

    def from_last(offsets: Array) -> Array:
        return from_first(blob.count - 1 - offsets)

    def from_either(offsets: Array) -> Array:
        return np.asarray(np.minimum(from_first(offsets), from_last(offsets)))

    axes = [axis for axis, size in enumerate(shape) if size > 1]
    for axis in axes:
        yield Feature("index", blob.name, blob, is_output, index(axis), 2 + extra, axis)
        for stride in (stride for stride in _STRIDES if 2 * stride <= shape[axis]):
            at = index(axis, stride)
            yield Feature("phase", blob.name, blob, is_output, at, 4 + extra, axis, stride)
    if len(axes) > 1:
        yield Feature("offset", blob.name, blob, is_output, lambda offsets: offsets, 4 + extra)
    if len(shape) > 1 and min(shape[-2:]) > 2:
        for side, at in ("first", from_first), ("last", from_last), ("all", from_either):
            yield Feature("border", blob.name, blob, is_output, at, 3 + extra, side=f"{side}-sides")


def _of_values(scene: Scene) -> Iterator[Feature]:
    blob, top, x = scene.blob, scene.top, _lookup(scene.x)
    yield from _value_and_size(blob.name, blob, False, x, 0)
    if top and top.count > 1:
        yield from _value_and_size(top.name, top, True, _lookup(scene.y[top.span]), 2)
    others = [(name, values) for name, values in scene.values.items() if name != blob.name]
    for name, values in others[:_MOST_OTHERS]:
        is_label = holds_integers(values)
        for aligned in _alignments(values.shape, blob.shape):
            other = _broadcast(name, values.reshape(aligned), blob, False, is_label)
            yield from other
            yield from _with_another(blob, x, other[0], aligned)
        if top and top.count > 1:
            for aligned in _alignments(values.shape, top.shape):
                other = _broadcast(name, values.reshape(aligned), top, True, is_label)
                yield from (replace(feature, cost=feature.cost + 1) for feature in other)


def _value_and_size(
    name: str, of: FlatBlob, is_output: bool, at: Lookup, cost: float, source: Lookup | None = None
) -> list[Feature]:
    return [
        Feature("value", name, of, is_output, at, cost, source=source),
        Feature("size", f"|{name}|", of, is_output, lambda k: abs(at(k)), cost + 1, source=source),
    ]


def _broadcast(
    name: str, values: Array, of: FlatBlob, is_output: bool, is_label: bool
) -> list[Feature]:
    at, source = _lookup(np.broadcast_to(values, of.shape)), None
    if values.size < of.count:
        source = _lookup(np.broadcast_to(np.arange(values.size).reshape(values.shape), of.shape))
    axis = int(np.argmax(np.array(values.shape) > 1))
    if is_label:
        return [Feature("label", name, of, is_output, at, 1, axis, source=source)]
    return [replace(f, axis=axis) for f in _value_and_size(name, of, is_output, at, 1.5, source)]


def _with_another(blob: FlatBlob, x: Lookup, other: Feature, aligned: Shape) -> Iterator[Feature]:
    """Give what losses branch on: a residual, a margin, and whether a class is the label."""
    yield from _value_and_size(
        f"{blob.name} - {other.name}", blob, False, lambda k: x(k) - other.at(k), 2
    )
    yield Feature(
        "value", f"{blob.name} * {other.name}", blob, False, lambda k: x(k) * other.at(k), 3
    )
    free = [axis for axis, size in enumerate(blob.shape) if size != aligned[axis]]
    if other.kind == "label" and len(free) == 1:

        def is_label(offsets: Array) -> Array:
            return np.asarray(np.unravel_index(offsets, blob.shape)[free[0]] == other.at(offsets))

        yield Feature("at-label", other.name, blob, False, lambda k: is_label(k) + 0, 1, free[0])


def _lookup(values: Array) -> Lookup:
    return lambda offsets: values.flat[offsets].astype(float)


def _alignments(shape: Shape, target: Shape) -> list[Shape]:
    """Give the shapes in which a blob broadcasts against another, with its axes in order."""
    sizes = [size for size in shape if size != 1]
    if not sizes or 0 in sizes:
        return []
    if len(shape) == len(target) and all(a in (1, b) for a, b in zip(shape, target, strict=True)):
        return [shape]
    fitting = (
        tuple(size if axis in axes else 1 for axis, size in enumerate(target))
        for axes in combinations(range(len(target)), len(sizes))
        if [target[axis] for axis in axes] == sizes
    )
    return list(islice(fitting, _ALIGNMENTS))
