"""Saving and restoring what layers, blobs and random generators hold."""

import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from .blob import Blob
from .layer import Layer


@contextmanager
def borrowed(layer: Layer) -> Iterator[None]:
    """Undo what a check does to a layer and to the global random state."""
    layers = with_inner_layers(layer)
    parameters = (blob for inner in layers for blob in inner.blobs)
    with preserved_randomness(layers), preserved_blobs(parameters), np.errstate(all="ignore"):
        attributes = Attributes(layers)
        try:
            yield
        finally:
            attributes.rewind()


@contextmanager
def preserved_randomness(layers: Sequence[Layer]) -> Iterator[None]:
    numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()
    generators = [(layer.rng.bit_generator, layer.rng.bit_generator.state) for layer in layers]
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
        for bits, state in generators:
            bits.state = state


@contextmanager
def preserved_blobs(blobs: Iterable[Blob]) -> Iterator[None]:
    """Restore each blob's shape, dtype, buffers and contents on the way out."""
    saved = [(blob, dict(vars(blob)), blob.data.copy(), blob.diff.copy()) for blob in blobs]
    try:
        yield
    finally:
        for blob, attributes, data, diff in saved:
            vars(blob).update(attributes)
            blob.data[...], blob.diff[...] = data, diff


class Attributes:
    """The attributes of some layers, to return to. Most changes in place are not undone."""

    def __init__(self, layers: Iterable[Layer]) -> None:
        self._saved = [(layer, dict(vars(layer)), list(layer.blobs)) for layer in layers]
        # Layers keep their caches in dicts that start empty.
        values = (value for _, attributes, _ in self._saved for value in attributes.values())
        self._caches = [value for value in values if type(value) is dict and not value]

    def rewind(self) -> None:
        for cache in self._caches:
            cache.clear()
        for layer, attributes, blobs in self._saved:
            vars(layer).clear()
            vars(layer).update(attributes)
            layer.blobs[:] = blobs


def with_inner_layers(layer: Layer) -> list[Layer]:
    """`layer` and the layers that it is built from, which have randomness and state too."""
    found = [layer]
    for outer in found:
        for value in vars(outer).values():
            items = value.values() if isinstance(value, dict) else value
            for item in items if isinstance(value, (dict, list, tuple)) else [value]:
                if isinstance(item, Layer) and not any(item is known for known in found):
                    found.append(item)
    return found
