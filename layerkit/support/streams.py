"""A check's own random numbers. Each purpose has a stream, so that none shifts another's."""

from enum import Enum
from functools import lru_cache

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
    CONTRACT = (3,)
    COMPARISON = (4,)
    COMMAND_LINE = (5,)

    def of(self, seed: int) -> np.random.Generator:
        return np.random.Generator(np.random.PCG64(_hashed(seed, *self.value)))


@lru_cache(maxsize=256)
def _hashed(*numbers: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(numbers)


def signed(rng: np.random.Generator, count: int) -> NDArray[np.float64]:
    """Draw numbers of either sign and of sizes from 1 to 2, so that none hides its element."""
    values = rng.uniform(-1, 1, count)
    values += np.copysign(1, values)
    return values
