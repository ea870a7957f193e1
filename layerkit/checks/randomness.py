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
        generators = [layer.rng.bit_generator for layer in layers]
        np.random.seed(seed)
        random.seed(seed)
        streams: list[tuple[Callable[[], Any], Callable[[Any], None]]] = [
            (_numpy_state, np.random.set_state),
            (random.getstate, random.setstate),
        ]
        for offset, bits in enumerate(generators):
            bits.state = type(bits)(seed + offset).state
            streams.append((partial(getattr, bits, "state"), partial(setattr, bits, "state")))
        self._unused = [(get, put, get()) for get, put in streams]
        self.rewinds: list[Callable[[], None]] = []

    def notice_use(self) -> None:
        """Add the streams that have moved to `rewinds`.

        Seeding takes longer than a small layer's forward, so unused streams are left alone.
        """
        streams, self._unused = self._unused, []
        for get, put, seeded in streams:
            if _same(get(), seeded):
                self._unused.append((get, put, seeded))
            else:
                self.rewinds.append(partial(put, seeded))


@contextmanager
def preserved_randomness(layers: Sequence[Layer]) -> Iterator[None]:
    numpy_state, python_state = _numpy_state(), random.getstate()
    generators = [(layer.rng.bit_generator, layer.rng.bit_generator.state) for layer in layers]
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
