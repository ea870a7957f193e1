"""All the cases that a sweep could run: its axes, and the points on them.

A case is a `Point`: for each axis, the number of one of its choices. Number 0 is always the
smallest or plainest, so to shrink a case is to lower its numbers. A point fixes the layer, the
arrays and the seed, so its result can be cached and its failure replayed.
"""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ..blob import MAX_COUNT
from ..support.streams import SEEDS
from ..support.wording import listed, suggestion
from .bottoms import Bottoms, Sizes
from .values import ValueSetting

ANY_SIZE = range(1, MAX_COUNT + 1)
_CHOICES = list, tuple, range


@dataclass(frozen=True, eq=False)
class Axis:
    """One thing that varies: a letter's size, an option, the value setting or the draw."""

    name: str
    choices: Sequence[Any] = field(repr=False)
    position: int  # in a Point


Goal = Mapping[Axis, int]  # some of a point's choices


class Point(tuple[int, ...]):
    """One case: the number of its choice on each axis."""

    def at(self, axis: Axis) -> int:
        """Give the number of the choice on an axis."""
        return self[axis.position]

    def of(self, axis: Axis) -> Any:
        """Give the choice itself, such as a size."""
        return axis.choices[self[axis.position]]

    def but(self, goal: Goal) -> Self:
        """Give this point with the goal's choices in place of its own."""
        numbers = list(self)
        for axis, number in goal.items():
            numbers[axis.position] = number
        return type(self)(numbers)

    def meets(self, goal: Goal) -> bool:
        return all(self[axis.position] == number for axis, number in goal.items())


class Space:
    """The axes, in the order of a point's numbers: letters, options, values, draw."""

    def __init__(
        self,
        bottoms: Bottoms,
        sizes: Mapping[str, Any],
        options: Mapping[str, Sequence[Any]],
        seed: int,
    ) -> None:
        self.bottoms, self._seed = bottoms, seed
        self.axes: list[Axis] = []
        self.letters = [self._add(*each) for each in _size_choices(bottoms, sizes).items()]
        self.options = [self._add(*each) for each in options.items()]
        self.values = self._add("values", bottoms.values)
        self.draw = self._add("draw", range(SEEDS))
        self.smallest = Point([0] * len(self.axes))

    def _add(self, name: str, choices: Sequence[Any]) -> Axis:
        self.axes.append(Axis(name, choices, len(self.axes)))
        return self.axes[-1]

    def sizes_at(self, point: Point) -> Sizes:
        return Sizes({axis.name: point.of(axis) for axis in self.letters})

    def options_at(self, point: Point) -> dict[str, Any]:
        return {axis.name: point.of(axis) for axis in self.options}

    def seed_at(self, point: Point) -> int:
        """Give a case's seed. Another draw is just another seed, so a replay needs only that."""
        return (self._seed + point.at(self.draw)) % SEEDS

    def arrays_at(self, point: Point) -> list[Any]:
        """Make a case's bottoms.

        They do not depend on the options, so a change of option is a controlled experiment.
        """
        sizes = self.sizes_at(point)
        numbers = *(sizes[k] for k in sorted(sizes)), point.at(self.values), self.seed_at(point)
        return self.bottoms.drawn(np.random.default_rng(numbers), sizes, point.of(self.values))

    def elements(self, point: Point) -> int:
        """Count the elements of the largest bottom, as far as the letters tell.

        A user's function is taken to make the product of the letters that no pattern has.
        """
        sizes = self.sizes_at(point)
        unknown = math.prod(n for letter, n in sizes.items() if letter not in self.bottoms.letters)
        return max([unknown, *self.bottoms.counts(sizes).values()])

    def rank(self, point: Point) -> tuple[int, Point]:
        """Give the key that orders cases for shrinking: by size, and then by plainness."""
        return self.elements(point), point

    def case_at(self, point: Point) -> dict[str, Any]:
        """Describe a case as the report does."""
        values: ValueSetting = point.of(self.values)
        return {
            "sizes": dict(self.sizes_at(point)),
            "options": self.options_at(point),
            "scale": values.scale,
            "values": values.kind.value,
            "seed": self.seed_at(point),
        }


def nearest(letter: Axis, size: int) -> int:
    """Give the number of the allowed size that is nearest to `size`."""
    if letter.choices is ANY_SIZE:
        return size - 1
    return min(range(len(letter.choices)), key=lambda k: abs(letter.choices[k] - size))


def choices_of(label: str, given: Any) -> list[Any]:
    """Read an axis's choices: those of a list, a tuple or a range, or else the one value."""
    choices = list(given) if isinstance(given, _CHOICES) else [given]
    if not choices:
        raise ValueError(f"{label} has no choices; an empty list as its one value is written [[]]")
    return choices


def as_choices(value: Any) -> Any:
    """Write one value so that `choices_of` takes it for one."""
    return [value] if isinstance(value, _CHOICES) else value


def _size_choices(bottoms: Bottoms, sizes: Mapping[str, Any]) -> dict[str, Sequence[int]]:
    """Give each letter's sizes in ascending order: the user's, or else any."""
    found: dict[str, Sequence[int]] = dict.fromkeys(bottoms.letters, ANY_SIZE)
    for letter, given in sizes.items():
        if letter not in found and not bottoms.has_function:
            known = f"the bottoms have {listed(found)}" if found else "the bottoms have no letter"
            hint = suggestion(str(letter), found, likeness=1)
            raise ValueError(f"sizes names {letter!r}, but {known}.{hint}")
        try:
            found[letter] = sorted(set(map(operator.index, choices_of(f"size {letter}", given))))
        except TypeError:
            raise TypeError(f"size {letter} must be whole numbers, not {given!r}") from None
        if found[letter][0] < 1:
            raise ValueError(f"size {letter} must be at least 1, not {found[letter][0]}")
    return found
