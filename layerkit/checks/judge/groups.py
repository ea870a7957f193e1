"""Sparse top diffs, which tighten a bound that the noise of many outputs has loosened.

The rounding of a sum over M outputs grows as sqrt(M), and one wrong entry's share of it does not.
So a top diff on one of k groups of the outputs shows an error that is sqrt(k) times smaller. The
groups are random, since a stride may line up with an axis and leave some sums as long as they were.
"""

import math

import numpy as np

from ..flat import Array
from .outcome import LOOSEST_BOUND

AIM = LOOSEST_BOUND / 4  # leaves room for the worst of many groups, and for a blob with less effect
MOST_GROUPS = 1024  # each costs a backward


def groups_needed(bound: float, outputs: int, aim: float = AIM) -> int:
    """Count the groups that bring a relative `bound` down to `aim`. 0 if none can give a pass."""
    most = min(outputs, MOST_GROUPS)
    if not bound <= LOOSEST_BOUND * math.sqrt(MOST_GROUPS) * (MOST_GROUPS / most):
        return 0
    return min(math.ceil((bound / aim) ** 2), most)


def split(rows: Array, count: int, rng: np.random.Generator) -> list[Array]:
    """Deal some outputs into `count` groups at random. One group would be no new test."""
    return np.array_split(rng.permutation(rows), count) if count > 1 else []
