"""Making a layer's random draws the same in every pass."""

import random
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ...layer import Layer


class _Stream(NamedTuple):
    rewind: Callable[[], None]
    is_unused: Callable[[], bool]  # since `rewind`; asking may draw from it


def reseed(layers: Sequence[Layer], seed: int) -> None:
    for stream in _streams(layers, seed):
        stream.rewind()


class Randomness:
    """The streams that one of a layer's passes may draw from: its `rng`, `numpy.random`, `random`.

    Seeding takes longer than a small layer's forward, so only the first pass seeds them all.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed % 2**32
        self._used: list[int] | None = None

    def bind(self, layers: Sequence[Layer]) -> None:
        self._streams = _streams(layers, self._seed)
        self.watching = self._used is None
        self.rewinds = [
            stream.rewind
            for i, stream in enumerate(self._streams)
            if self._used is None or i in self._used
        ]

    def notice_use(self) -> None:
        """Call this after the first pass, while `watching`."""
        self._used = [i for i, stream in enumerate(self._streams) if not stream.is_unused()]
        self.rewinds, self.watching = [self._streams[i].rewind for i in self._used], False


def _streams(layers: Sequence[Layer], seed: int) -> list[_Stream]:
    # Reading the global generators' states is slow, so they are known by their next number.
    numpy_first, python_first = _first_numbers(seed)
    return [
        _Stream(partial(np.random.seed, seed), lambda: np.random.random() == numpy_first),
        _Stream(partial(random.seed, seed), lambda: random.random() == python_first),
        *(_own_stream(layer.rng.bit_generator, seed + 2**32 * i) for i, layer in enumerate(layers)),
    ]


def _own_stream(bits: np.random.BitGenerator, seed: int) -> _Stream:
    state, first = _seeded(type(bits), seed)
    return _Stream(partial(setattr, bits, "state", state), lambda: bits.random_raw() == first)


@lru_cache(maxsize=1024)
def _seeded(kind: Any, seed: int) -> tuple[Any, int]:
    bits = kind(seed)
    return bits.state, bits.random_raw()


@lru_cache(maxsize=16)
def _first_numbers(seed: int) -> tuple[float, float]:
    return np.random.RandomState(seed).random(), random.Random(seed).random()
