"""The first forward and backward, against which the probes compare."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ...blob import Array
from ..harness import Harness
from ..ports import Ports, largest, listed


@dataclass
class Baseline:
    harness: Harness
    top_diff: Array
    gradient: Array
    rng: np.random.Generator
    wobble: Array | float = 0.0  # by how much rounding alone moves the gradient

    def changed(
        self, gradient: Array, expected: Array | None = None, slack: Array | float = 0
    ) -> Array:
        """Where `gradient` differs from the first one, or from `expected`, beyond rounding."""
        expected = self.gradient if expected is None else expected
        size = self.harness.inputs.largest(self.gradient)
        relative = 2**-12 * np.abs(expected) + 2**-16 * size
        return np.asarray(np.abs(gradient - expected) > relative + 16 * self.wobble + slack)

    def blobs_in(self, marked: Array) -> list[str]:
        return [port.name for port in self.harness.inputs if marked[port.span].any()]


def differing(ports: Ports, first: Array, second: Array, eps: float) -> list[str]:
    """The blobs that differ by more than the order of additions could explain."""
    names = []
    for port in ports:
        a, b = first[port.span], second[port.span]
        if not np.array_equal(a, b, equal_nan=True):
            single = eps > 1e-10 or bool((a == a.astype(np.float32)).all())
            close = np.abs(a - b) <= (2**-15 if single else 2**-34) * largest(a)
            if not (close | (a == b) | (np.isnan(a) & np.isnan(b))).all():
                names.append(port.name)
    return names


def gradient_of(names: Iterable[str]) -> str:
    return f"the gradient of {listed(names)}"


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0]}".rstrip(":. ")
