"""Making a layer's random draws the same in every pass."""

import random
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..layer import Layer
from ..support.streams import SEEDS


class _Source(NamedTuple):
    rewind: Callable[[], None]
    is_unused: Callable[[], bool]  # since `rewind`; asking may draw from it


def reseed(layers: Sequence[Layer], seed: int) -> None:
    for source in _sources(layers, seed):
        source.rewind()


class Draws:
    """What one kind of call may draw from: the layers' `rng`, `numpy.random` and `random`.

    Seeding takes longer than a small layer's forward. So the first call is watched, and later
    ones have only those generators seeded that it used.
    """

    rewinds: list[Callable[[], None]]  # to run before each call

    def __init__(self, seed: int, watching: bool = True) -> None:
        self._seed = seed % SEEDS
        self._unused: set[int] = set()
        self.watching = watching

    def bind(self, layers: Sequence[Layer]) -> None:
        """Take up the generators of layers that were just set up."""
        if len(self._unused) == 2 + len(layers):  # it draws from none
            self.rewinds = []
        else:
            self._sources = _sources(layers, self._seed)
            self._choose()

    def notice_use(self) -> None:
        """Call this after the first call, while `watching`."""
        self._unused = {i for i, source in enumerate(self._sources) if source.is_unused()}
        self.watching = False
        self._choose()

    def of_all(self) -> "Draws":
        """Give the same draws with every generator seeded, for inputs that may use others."""
        return Draws(self._seed, watching=False)

    def _choose(self) -> None:
        self.rewinds = [s.rewind for i, s in enumerate(self._sources) if i not in self._unused]


class Randomness(NamedTuple):
    setup: Draws
    forward: Draws
    backward: Draws

    @classmethod
    def of(cls, seed: int) -> "Randomness":
        # Backward has its own seed, or one that draws its mask anew would seem to reuse it.
        return cls(Draws(seed), Draws(seed), Draws(seed + 1))


def _sources(layers: Sequence[Layer], seed: int) -> list[_Source]:
    own = [_own(layer.rng.bit_generator, seed + SEEDS * i) for i, layer in enumerate(layers)]
    return [*_global_sources(seed), *own]


def _own(bits: np.random.BitGenerator, seed: int) -> _Source:
    state, first = _seeded(type(bits), seed)
    return _Source(partial(setattr, bits, "state", state), lambda: bits.random_raw() == first)


@lru_cache(maxsize=1024)
def _seeded(kind: Any, seed: int) -> tuple[Any, int]:
    bits = kind(seed)
    return bits.state, bits.random_raw()


@lru_cache(maxsize=64)
def _global_sources(seed: int) -> tuple[_Source, _Source]:
    # Reading the global generators' states is slow, so they are known by their next number.
    numpy_first, python_first = np.random.RandomState(seed).random(), random.Random(seed).random()
    return (
        _Source(partial(np.random.seed, seed), lambda: np.random.random() == numpy_first),
        _Source(partial(random.seed, seed), lambda: random.random() == python_first),
    )
