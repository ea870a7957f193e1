"""A check's own random numbers. Each purpose has a stream, so that none shifts another's."""

from enum import Enum

import numpy as np

from .flat import Array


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
        return np.random.default_rng([seed, *self.value])


def signed(rng: np.random.Generator, count: int) -> Array:
    """Draw numbers of either sign and of sizes from 1 to 2, so that none hides its element."""
    values = rng.uniform(-1, 1, count)
    return np.asarray(values + np.copysign(1, values))
