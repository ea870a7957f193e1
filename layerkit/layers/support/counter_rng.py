"""Random numbers that depend on a seed and a position alone.

So a layer draws the same in both dtypes, on any number of threads, and on a GPU.
"""

import numpy as np

from .loops import compiled


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**62))


@compiled
def uniform(seed: int, position: int) -> float:
    """A number from 0 up to 1, by the SplitMix64 hash."""
    z = np.uint64(seed) + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((z ^ (z >> np.uint64(31))) >> np.uint64(11)) / 2.0**53
