"""Saving and restoring what layers, blobs and random generators hold."""

import os
import random
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..blob import Blob
from ..layer import Layer
from ..support.prints import few_prints
from ..support.streams import Stream

_Undo = Callable[[], object]
_PLAIN = {int, float, bool, str, type(None)}
_CONTAINERS = dict, list, tuple, set, deque

# Checks share the global random generators, and perhaps a layer, so threads take turns.
_turn = threading.RLock()
if hasattr(os, "register_at_fork"):  # the thread that held it does not live on in the child
    os.register_at_fork(after_in_child=lambda: globals().update(_turn=threading.RLock()))


def my_turn() -> AbstractContextManager[object]:
    """Keep other threads' checks waiting."""
    return _turn


@contextmanager
def borrowed(layer: Layer) -> Iterator[None]:
    """Undo what a check does to a layer and to the global random state, and keep it quiet."""
    with _turn, np.errstate(all="ignore"), few_prints():
        layers = with_inner_layers(layer)
        steps = [_lent_generator(inner) for inner in layers if inner._layer_rng is None]
        steps += _saved_generators(layers)
        steps += [_saved_blob(blob) for inner in layers for blob in inner.blobs]
        yield from _undoing([*steps, Attributes(layers).rewind])


@contextmanager
def preserved_randomness(layers: Sequence[Layer]) -> Iterator[None]:
    """Restore the global random generators and those of `layers`. Other checks wait meanwhile."""
    with _turn:
        yield from _undoing(_saved_generators(layers))


@contextmanager
def preserved_blobs(blobs: Iterable[Blob]) -> Iterator[None]:
    """Restore each blob's shape, dtype, buffers and contents on the way out."""
    yield from _undoing([_saved_blob(blob) for blob in blobs])


class Attributes:
    """The attributes of some layers, and any `others`, to return to. Parameters' values are not.

    That takes in the contents of containers, arrays, Blobs and generators, and of objects whose
    class comes from the layer's own module. Other objects are only put back in their places.
    """

    def __init__(self, layers: Sequence[Layer], *others: object) -> None:
        self._steps: list[_Undo] = []
        self._seen = {id(item) for layer in layers for item in (layer, layer.rng, *layer.blobs)}
        self._modules = {type(layer).__module__ for layer in layers}
        for value in (*map(vars, layers), *others):
            self._save(value)

    def rewind(self) -> None:
        for step in self._steps:
            step()

    def _save(self, value: Any) -> None:
        if id(value) in self._seen:
            return
        self._seen.add(id(value))
        module = type(value).__module__
        if isinstance(value, _CONTAINERS):
            if not isinstance(value, tuple):
                self._steps.append(partial(_refill, value, value.copy()))
            for item in value.values() if isinstance(value, dict) else value:
                if type(item) not in _PLAIN:
                    self._save(item)
        elif isinstance(value, np.ndarray) and value.flags.writeable:
            self._steps.append(partial(np.copyto, value, value.copy()))
        elif isinstance(value, Blob):
            self._steps.append(_saved_blob(value))
        elif isinstance(value, np.random.Generator):
            self._steps.append(_saved_bits(value.bit_generator))
        elif isinstance(value, np.random.RandomState):
            self._steps.append(partial(value.set_state, value.get_state(legacy=False)))
        elif type(value) is random.Random:  # and no SystemRandom, which has no state
            self._steps.append(partial(value.setstate, value.getstate()))
        elif isinstance(value, SimpleNamespace) or (
            module in self._modules and not module.startswith("layerkit.")
        ):
            self._save(getattr(value, "__dict__", ()))


def with_inner_layers(layer: Layer) -> list[Layer]:
    """List `layer` and the layers that it is built from, which have randomness and state too."""
    found = [layer]
    for outer in found:
        for value in vars(outer).values():
            if type(value) in _PLAIN:
                continue
            items = value.values() if isinstance(value, dict) else value
            for item in items if isinstance(value, (dict, list, tuple)) else [value]:
                if isinstance(item, Layer) and not any(item is known for known in found):
                    found.append(item)
    return found


def _undoing(steps: list[_Undo]) -> Iterator[None]:
    try:
        try:
            yield
        finally:
            undo_all(steps)
    finally:
        undo_all(steps)  # in case Ctrl-C came just before the first had begun


def undo_all(steps: list[_Undo]) -> None:
    """Run the steps, last first. Ctrl-C only makes one start again, and is raised afterwards."""
    interrupt = None
    while steps:
        try:
            while steps:
                steps[-1]()
                steps.pop()
        except KeyboardInterrupt as error:
            interrupt = error
    if interrupt:
        raise interrupt


def _lent_generator(layer: Layer) -> _Undo:
    """Spare a layer the making of its `rng`, which is slow. Any will do, as a check reseeds it."""
    layer.rng = Stream.PARAMETERS.of(0)
    return partial(vars(layer).pop, "_layer_rng", None)


def _saved_generators(layers: Sequence[Layer]) -> list[_Undo]:
    state: Any = np.random.get_state(legacy=False)
    if "key" in state["state"]:  # numpy takes a list back twenty times faster than its own array
        state["state"]["key"] = state["state"]["key"].tolist()
    return [
        partial(np.random.set_state, state),
        partial(random.setstate, random.getstate()),
        *(_saved_bits(layer.rng.bit_generator) for layer in layers),
    ]


def _saved_bits(bits: np.random.BitGenerator) -> _Undo:
    return partial(setattr, bits, "state", bits.state)


def _saved_blob(blob: Blob) -> _Undo:
    attributes, data = dict(vars(blob)), blob.data.copy()
    diff = blob.diff.copy() if blob.diff.any() else 0  # as a rule it is zero, and needs no memory

    def restore() -> None:
        vars(blob).update(attributes)
        blob.data[...], blob.diff[...] = data, diff

    return restore


def _refill(container: Any, items: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, (list, deque)) else container.update)(items)
