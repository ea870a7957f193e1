"""Making a layer's random draws the same in every forward."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..layer import Layer


class Randomness:
    """The streams that a layer may draw from: its `rng`, `numpy.random` and `random`."""

    def __init__(self, layers: Sequence[Layer], seed: int) -> None:
        np.random.seed(seed)
        random.seed(seed)
        self._streams: list[tuple[Callable[[], Any], Callable[[Any], None]]] = [
            (_numpy_state, np.random.set_state),
            (random.getstate, random.setstate),
        ]
        for offset, layer in enumerate(layers):
            bits = layer.rng.bit_generator
            bits.state = type(bits)(seed + offset).state
            self._streams.append((partial(getattr, bits, "state"), partial(setattr, bits, "state")))
        self._seeded = [get() for get, _ in self._streams]
        self.rewinds: list[Callable[[], None]] = []

    def notice_use(self) -> None:
        """Rewind the streams that have moved, and from now on list them in `rewinds`.

        Seeding takes longer than a small layer's forward, so unused streams are left alone.
        """
        for (get, put), seeded in zip(self._streams, self._seeded, strict=True):
            if not _same(get(), seeded):
                put(seeded)
                self.rewinds.append(partial(put, seeded))


@contextmanager
def preserved_randomness(layers: Sequence[Layer]) -> Iterator[None]:
    generators = [(layer.rng.bit_generator, layer.rng.bit_generator.state) for layer in layers]
    numpy_state, python_state = _numpy_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
        for bits, state in generators:
            bits.state = state


def _numpy_state() -> Any:
    return np.random.get_state(legacy=False)


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, dict):
        return all(_same(a[key], b[key]) for key in a)
    return bool((a == b).all() if isinstance(a, np.ndarray) else a == b)
