"""A backward that gives another result in each run, which torch's `nondet_tol` allows.

The jitter is measured, as the largest gap between runs for one grad_output of norm 1. If there is
none the tolerance is not needed, and loosens nothing. If it is within the tolerance, backward is no
longer seeded alike, so that the check sees the jitter as noise, and counts it into its bound.
"""

import math
from collections.abc import Callable, Mapping
from itertools import count

import numpy as np

from ..blob import Array
from .call import Tape

_RUNS = 3  # two may well agree by chance


class Jitter:
    """Runs the pull-backs of one check."""

    size: float | None = None  # until the first

    def __init__(self, tolerance: float) -> None:
        self.tolerance, self._seeds = tolerance, count(1)

    @property
    def is_allowed_for(self) -> bool:
        return bool(self.size and self.size <= self.tolerance)

    def measure(self, forward: Callable[[], Tape], grad_outputs: Mapping[int, Array]) -> None:
        norm = math.hypot(*(np.linalg.norm(v.ravel()) for v in grad_outputs.values())) or 1
        runs = []
        for _ in range(_RUNS):
            unit = {k: np.asarray(v / norm) for k, v in grad_outputs.items()}
            gradients = [g for g in forward().pull_back(unit, next(self._seeds)) if g is not None]
            runs.append(np.concatenate([[0], *gradients], axis=None))
        self.size = float(np.nanmax(np.ptp(runs, axis=0)))

    def pull_back(self, tape: Tape, grad_outputs: Mapping[int, Array]) -> list[Array | None]:
        """Give the VJP. The tolerance is absolute, so tiny grad_outputs are scaled up for it."""
        largest = max((float(np.abs(v).max(initial=0)) for v in grad_outputs.values()), default=0)
        if not 0 < largest < 1:
            return tape.pull_back(grad_outputs, next(self._seeds))
        scale = 2.0 ** math.floor(math.log2(largest))
        scaled = {k: np.asarray(v / scale) for k, v in grad_outputs.items()}
        return [g if g is None else g * scale for g in tape.pull_back(scaled, next(self._seeds))]
