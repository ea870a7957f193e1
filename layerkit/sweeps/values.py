"""The values that a sweep gives its bottoms. Each setting shows bugs that the others hide."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from ..blob import Array, Shape
from ..inputs.drawing import draw
from ..inputs.patterns import Pattern

_ZEROS = 3  # one element in this many, so that a row has both zeros and others
_LEVELS = (-1.0, 0.5, 1.0, 2.0)  # few, to tie often; round, as the seams of formulas are


class Kind(StrEnum):
    NORMAL = "normal"
    POSITIVE = "positive"
    NEGATIVE = "negative"
    ZEROS = "zeros"
    TIES = "ties"
    CONSTANT_ROW = "constant row"
    ZERO_ROW = "zero row"
    REPEATED_LABELS = "repeated labels"
    EQUAL_LABELS = "equal labels"


class Values(NamedTuple):
    kind: Kind
    scale: float = 1

    def drawn(self, pattern: Pattern, rng: np.random.Generator, sizes: Mapping[str, int]) -> Array:
        """Draw a bottom in this setting. A setting for floats leaves labels plain, and so back."""
        if classes := pattern.class_count(sizes):
            return self._labels(rng, pattern.checked_shape(sizes), classes)
        plain = draw(pattern, rng, sizes)
        altered = self._altered(plain, rng)
        if not pattern.bounds:
            return altered
        low, high = pattern.bounds  # an element stays plain if the setting would take it outside
        return np.where((low <= altered) & (altered <= high), altered, plain)

    def _altered(self, plain: Array, rng: np.random.Generator) -> Array:
        x = np.array(plain, ndmin=1)
        match self.kind:
            case Kind.POSITIVE:
                x = np.abs(x)
            case Kind.NEGATIVE:
                x = -np.abs(x)
            case Kind.ZEROS:
                x.flat[rng.permutation(x.size)[::_ZEROS]] = 0
            case Kind.TIES:
                x = rng.choice(_LEVELS, x.shape)
            case Kind.CONSTANT_ROW:  # the same in every bottom, so that their difference is zero
                x[:1] = 1
            case Kind.ZERO_ROW:
                x[:1] = 0
        return np.asarray(self.scale * x).reshape(plain.shape)

    def _labels(self, rng: np.random.Generator, shape: Shape, classes: int) -> Array:
        """Plain labels repeat only when they must, so that a bug can be put down to repeats."""
        count = int(np.prod(shape))
        distinct = {Kind.REPEATED_LABELS: max(count // 2, 1), Kind.EQUAL_LABELS: 1}
        used = rng.choice(classes, min(distinct.get(self.kind, count), classes), replace=False)
        return rng.permutation(np.resize(used, count)).reshape(shape)

    def __str__(self) -> str:
        if self == PLAIN:
            return "plain inputs"
        sizes = {1: "", 0.01: " 100 times smaller"}
        return _WORDS[self.kind] + sizes.get(self.scale, f" {self.scale} times larger")


_WORDS = {
    Kind.NORMAL: "inputs",
    Kind.POSITIVE: "positive inputs",
    Kind.NEGATIVE: "negative inputs",
    Kind.ZEROS: "exact zeros",
    Kind.TIES: "ties",
    Kind.CONSTANT_ROW: "a constant row",
    Kind.ZERO_ROW: "a row of zeros",
    Kind.REPEATED_LABELS: "repeated labels",
    Kind.EQUAL_LABELS: "labels that are all the same",
}
# The plainest come first.
PLAIN = Values(Kind.NORMAL)
FOR_FLOATS = (
    *(Values(Kind.NORMAL, scale) for scale in (10, 100, 0.01)),
    *map(Values, (Kind.POSITIVE, Kind.NEGATIVE, Kind.ZEROS, Kind.TIES)),
    *map(Values, (Kind.CONSTANT_ROW, Kind.ZERO_ROW)),
    # For a layer whose domain has one sign, and for exponentials that all underflow.
    *(Values(Kind.POSITIVE, 100), Values(Kind.POSITIVE, 0.01), Values(Kind.NEGATIVE, 100)),
)
FOR_LABELS = Values(Kind.REPEATED_LABELS), Values(Kind.EQUAL_LABELS)
