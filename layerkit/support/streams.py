"""A check's own random numbers. Each purpose has a stream, so that none shifts another's."""

from enum import Enum
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

SEEDS = 2**32  # numpy's global generator takes no more


class Stream(Enum):
    BOTTOMS = ()
    PARAMETERS = (1,)
    NOISE_LINE = (2, 0)
    NEARBY_INPUTS = (2, 1)
    BACKWARD_NOISE = (2, 2)
    FINDING_TIES = (2, 3)
    BREAKING_TIES = (2, 4)
    PROJECTIONS = (2, 5)
    ZERO_GRADIENTS = (2, 6)
    EXPLANATIONS = (2, 20)
    CONTRACT = (3,)
    COMPARISON = (4,)
    COMMAND_LINE = (5,)
    TRIALS = (5, 1)

    def of(self, seed: int) -> np.random.Generator:
        sequence: Any = _Seed((seed, *self.value))  # numpy takes it, though its stubs do not
        return np.random.Generator(np.random.PCG64(sequence))


class _Seed(np.random.bit_generator.ISeedSequence):
    """A SeedSequence that hashes its entropy once, and not for each generator that it starts."""

    def __init__(self, entropy: tuple[int, ...]) -> None:
        self._entropy = entropy

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> NDArray[Any]:
        return _hashed(self._entropy, n_words, dtype)


@lru_cache(maxsize=256)
def _hashed(entropy: tuple[int, ...], words: int, dtype: Any) -> NDArray[Any]:
    return np.random.SeedSequence(entropy).generate_state(words, dtype)


def signed(rng: np.random.Generator, count: int) -> NDArray[np.float64]:
    """Draw numbers of either sign and of sizes from 1 to 2, so that none hides its element."""
    values = rng.uniform(-1.0, 1.0, count)
    values += np.copysign(1.0, values)
    return values
