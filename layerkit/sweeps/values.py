"""The values that a sweep gives its bottoms. Each setting shows bugs that the others hide."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from ..blob import Array, Shape
from ..inputs.drawing import draw
from ..inputs.patterns import Pattern
from ..support.wording import listed

_ZEROS = 3  # one element in this many, so that a row has both zeros and others
_LEVELS = (-1.0, 0.5, 1.0, 2.0)  # few, to tie often; round, as the seams of formulas are


class ValueKind(StrEnum):
    """What is special about a case's values. The names are those of the JSON report."""

    NORMAL = "normal"
    POSITIVE = "positive"
    NEGATIVE = "negative"
    ZEROS = "zeros"
    TIES = "ties"
    CONSTANT_ROW = "constant row"
    ZERO_ROW = "zero row"
    REPEATED_LABELS = "repeated labels"
    EQUAL_LABELS = "equal labels"


class ValueSetting(NamedTuple):
    """How a case's bottoms differ from a plain draw: in kind, and by a factor."""

    kind: ValueKind
    scale: float = 1

    def drawn(
        self,
        pattern: Pattern,
        rng: np.random.Generator,
        sizes: Mapping[str, int],
        first: Shape = (),
    ) -> Array:
        """Draw a bottom in this setting. One that is about labels leaves floats plain.

        `first` is the shape of the first bottom. Boxes and probabilities stay what they are.
        """
        if pattern.kind:
            return draw(pattern, rng, sizes, first)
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
            case ValueKind.POSITIVE:
                x = np.abs(x)
            case ValueKind.NEGATIVE:
                x = -np.abs(x)
            case ValueKind.ZEROS:
                x.flat[rng.permutation(x.size)[::_ZEROS]] = 0
            case ValueKind.TIES:
                x = rng.choice(_LEVELS, x.shape)
            case (
                ValueKind.CONSTANT_ROW
            ):  # the same in every bottom, so that their difference is zero
                x[:1] = 1
            case ValueKind.ZERO_ROW:
                x[:1] = 0
        return np.asarray(self.scale * x).reshape(plain.shape)

    def _labels(self, rng: np.random.Generator, shape: Shape, classes: int) -> Array:
        """Draw labels. Plain ones repeat only if they must, so a bug can be put down to repeats."""
        count = int(np.prod(shape))
        distinct = {ValueKind.REPEATED_LABELS: max(count // 2, 1), ValueKind.EQUAL_LABELS: 1}
        used = rng.choice(classes, min(distinct.get(self.kind, count), classes), replace=False)
        return rng.permutation(np.resize(used, count)).reshape(shape)

    def __str__(self) -> str:
        if self == PLAIN:
            return "plain inputs"
        if self.scale == 1:
            return _WORDS[self.kind]
        if self.scale < 1:
            return f"{_WORDS[self.kind]} {1 / self.scale:g} times smaller"
        return _larger(self.kind, [self.scale])


def any_of(settings: list[ValueSetting]) -> str:
    """Join settings with "or", as in 'inputs 10 or 100 times larger or ties'."""
    larger = [each for each in settings if each.kind is ValueKind.NORMAL and each.scale > 1]
    parts = [str(each) for each in settings if each not in larger]
    if larger:
        parts.insert(0, _larger(ValueKind.NORMAL, [each.scale for each in larger]))
    return listed(parts, "or")


def _larger(kind: ValueKind, scales: list[float]) -> str:
    return f"{_WORDS[kind]} {listed(map(str, scales), 'or')} times larger"


_WORDS = {
    ValueKind.NORMAL: "inputs",
    ValueKind.POSITIVE: "positive inputs",
    ValueKind.NEGATIVE: "negative inputs",
    ValueKind.ZEROS: "exact zeros",
    ValueKind.TIES: "ties",
    ValueKind.CONSTANT_ROW: "a constant row",
    ValueKind.ZERO_ROW: "a row of zeros",
    ValueKind.REPEATED_LABELS: "repeated labels",
    ValueKind.EQUAL_LABELS: "labels that are all the same",
}
# The plainest come first.
PLAIN = ValueSetting(ValueKind.NORMAL)
FOR_FLOATS = (
    *(ValueSetting(ValueKind.NORMAL, scale) for scale in (10, 100, 0.01)),
    *map(ValueSetting, (ValueKind.POSITIVE, ValueKind.NEGATIVE, ValueKind.ZEROS, ValueKind.TIES)),
    *map(ValueSetting, (ValueKind.CONSTANT_ROW, ValueKind.ZERO_ROW)),
    # For a layer whose domain has one sign, and for exponentials that all underflow.
    *(
        ValueSetting(ValueKind.POSITIVE, 100),
        ValueSetting(ValueKind.POSITIVE, 0.01),
        ValueSetting(ValueKind.NEGATIVE, 100),
    ),
)
FOR_LABELS = ValueSetting(ValueKind.REPEATED_LABELS), ValueSetting(ValueKind.EQUAL_LABELS)
