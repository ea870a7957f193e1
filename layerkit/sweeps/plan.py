"""Which cases to run: combinatorial testing around a base case.

The full product of the axes is far too large, and most bugs need only one or two things at once.
So the plan starts, as base-choice testing does, from one base case: a few dozen plain values, in
sizes that all differ. A situation departs from the base in one respect: its sizes (all 1, equal,
falling, one of them long, ...) or its values (large, tied, zero, ...). The plan then holds

- at the base, every combination of the options and of the sizes that the user listed; or if those
  are over 64, every pair of their values, which is a covering array of strength 2;
- in each situation, every value of every option.

What must be covered is a list of goals, each of which fixes some axes. Cases are built greedily,
one at a time: take the first goal that is left, and add each later one that does not conflict.

The layer's constraints are not known in advance. They are learnt by running a forward, and a case
that is refused covers nothing. So a goal that is refused at the base is tried near it.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, combinations, count, product
from typing import NamedTuple

import numpy as np

from .space import ANY_SIZE, Axis, Goal, Point, Space, nearest
from .trials import Trials

_BASE_ELEMENTS = 30  # elements: enough that a branch which one in ten takes is as a rule taken
_MANY = 1025  # elements: more than the largest CUDA block has threads
_EQUAL = 4  # the size of every letter in the case where all are equal: small, and none of 1 to 3
_ROUND = 32  # a whole number of warps and of vectors, which fast paths ask for
_LONG = 263  # a prime, so that no last tile is full; and more than a byte can index
_LONG_ON_A_GPU = 1031  # the same beyond a block, for a kernel with a thread for each sample
_TOO_MANY = 2**17  # elements: no case is made larger than this, unless the user asks
_EVERY_COMBINATION = 64  # of the options, if there are no more; and else every pair of values
_NEAR_SIZES, _NEAR_CHOICES = 8, 16  # on each axis, so many are tried for a goal that is refused


class _Situation(NamedTuple):
    fixed: Goal
    preferred: Sequence[Goal] = ()  # sizes for the other letters, to try before those of the base


class Plan:
    """The cases of a sweep, found as they are asked for."""

    def __init__(self, trials: Trials, seed: int, has_gpu: bool) -> None:
        self._accepts, self._space = trials.accepts, trials.space
        self._rng = np.random.default_rng(seed)
        self._long = _LONG_ON_A_GPU if has_gpu else _LONG
        # If the layer refuses this base, the nearest case that it accepts becomes the base.
        self._base = self._space.smallest.but(ascending(self._space))
        self._size_rows = self._other_sizes()
        self._base = self._placed({})
        self._size_rows = self._other_sizes()

    def __iter__(self) -> Iterator[Point]:
        """Give the cases, each situation once before any comes again, so a cap loses least."""
        space, seen = self._space, set()
        given = [axis for axis in space.letters if axis.choices is not ANY_SIZE]
        choices: list[Goal] = [
            {axis: k} for axis in (*space.options, *given) for k in range(len(axis.choices))
        ]
        refused = [goal for goal in choices if not self._accepts(self._placed(goal))]
        choices = [goal for goal in choices if goal not in refused]
        options = [goal for goal in choices if goal.keys() <= {*space.options}]
        smallest, *situations = self._situations()
        streams = [
            self._covering(*smallest, options),
            self._covering({}, (), _combined(choices)),
            *(self._covering(*each, self._shuffled(options)) for each in situations),
        ]
        for point in chain(_in_turn(streams), map(self._placed, refused)):
            if point not in seen:
                seen.add(point)
                yield point

    def _situations(self) -> list[_Situation]:
        """List the situations, the smallest first."""
        space, base = self._space, self._base
        base_sizes = {letter: base.at(letter) for letter in space.letters}
        goals = [_row(space, [1] * len(base_sizes)), *self._size_rows]
        goals += [base_sizes | {letter: 0} for letter in space.letters]
        goals += [{space.values: k} for k in range(len(space.values.choices))]
        found = [_Situation(goal) for goal in goals]
        # One long letter, with the others short so that the case stays cheap.
        thin = [_row(space, [size] * len(base_sizes)) for size in (2, 3)]
        for letter, size in product(space.letters, (_ROUND, self._long)):
            found.append(_Situation({letter: nearest(letter, size)}, thin))

        def elements(situation: _Situation) -> int:
            start = base.but(situation.preferred[0]) if situation.preferred else base
            return space.elements(start.but(situation.fixed))

        most = max(_TOO_MANY, space.elements(base))
        return sorted((each for each in found if elements(each) <= most), key=elements)

    def _other_sizes(self) -> list[Goal]:
        """List sizes that rise, fall, are equal, differ from the base's in parity, or are large."""
        letters = self._space.letters
        rising, equal = range(2, len(letters) + 2), [_EQUAL] * len(letters)
        rows = rising, rising[::-1], equal, _other_parity([self._base.of(a) for a in letters])
        return [*(_row(self._space, row) for row in rows), ascending(self._space, _MANY)]

    def _covering(
        self, fixed: Goal, preferred: Sequence[Goal], goals: list[Goal]
    ) -> Iterator[Point]:
        """Give cases that all meet `fixed`, and that between them meet every goal.

        A case that is refused is given too, so that the report counts it.
        """
        point = self._placed(fixed, preferred)
        if not (goals and self._accepts(point)):
            yield point
            return
        while goals:
            held = {**fixed, **goals[0]}
            point, goals = self._placed(held, preferred), goals[1:]
            if self._accepts(point):
                for goal in goals:
                    is_free = all(held.get(axis, k) == k for axis, k in goal.items())
                    if is_free and self._accepts(point.but(goal)):
                        point, held = point.but(goal), {**held, **goal}
                goals = [goal for goal in goals if not point.meets(goal)]
            yield point

    def _placed(self, goal: Goal, preferred: Sequence[Goal] = ()) -> Point:
        """Find an accepted case that meets the goal, or else give the base with that goal.

        It tries the preferred sizes, the base, the other rows of sizes, and then the base with one
        more axis changed.
        """
        space = self._space
        axes = *space.options, space.values, *space.letters[::-1]
        steps = ({axis: k} for axis in axes for k in range(len(axis.choices))[: _near(axis)])
        points = (
            self._base.but(each).but(goal)
            for each in chain(preferred, [{}], self._size_rows, steps)
        )
        return next(filter(self._accepts, points), self._base.but(goal))

    def _shuffled(self, goals: list[Goal]) -> list[Goal]:
        """Shuffle goals, so that each situation combines the options in another way."""
        return [goals[k] for k in self._rng.permutation(len(goals))]


def ascending(space: Space, elements: int = _BASE_ELEMENTS) -> Goal:
    """Give the least run of sizes, such as 3, 4, 5, that makes so many elements if any does."""
    for first in range(2, elements + 1):
        row = _row(space, count(first))
        if space.elements(space.smallest.but(row)) >= elements:
            break
    return row


def _row(space: Space, sizes: Iterable[int]) -> dict[Axis, int]:
    """Give the goal in which the letters have these sizes, or the nearest that are allowed."""
    return {axis: nearest(axis, n) for axis, n in zip(space.letters, sizes, strict=False)}


def _other_parity(sizes: list[int]) -> list[int]:
    """Swap the sizes in pairs, and add 1 to one left over. In a run, that changes each parity."""
    swapped = [size + 1 for size in sizes]
    for k in range(1, len(sizes), 2):
        swapped[k - 1], swapped[k] = sizes[k], sizes[k - 1]
    return swapped


def _in_turn(streams: list[Iterator[Point]]) -> Iterator[Point]:
    """Take a case from each stream, round robin, and only when asked: each costs forwards."""
    waiting = deque(streams)
    while waiting:
        stream = waiting.popleft()
        point = next(stream, None)
        if point is not None:
            waiting.append(stream)
            yield point


def _near(axis: Axis) -> int:
    """Say how many of an axis's choices to try for a goal that is refused."""
    return _NEAR_SIZES if axis.choices is ANY_SIZE else _NEAR_CHOICES


def _combined(choices: list[Goal]) -> list[Goal]:
    """Combine goals on single axes: in every way if those are few, and else in every pair."""
    by_axis: dict[Axis, list[tuple[Axis, int]]] = {}
    for axis, k in (item for goal in choices for item in goal.items()):
        by_axis.setdefault(axis, []).append((axis, k))
    groups = [each for each in by_axis.values() if len(each) > 1]
    if len(groups) < 2 or math.prod(map(len, groups)) <= _EVERY_COMBINATION:
        return list(map(dict, product(*groups)))
    return [dict(pair) for two in combinations(groups, 2) for pair in product(*two)]
