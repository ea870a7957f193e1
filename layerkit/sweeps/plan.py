"""Which cases to run.

Home is a case of a few dozen plain values, with sizes that all differ. A situation differs from it
in its sizes or in its values. At home the options meet each other, and in each situation every
value of every option is met. A case that the layer refuses covers nothing, so a goal that is
refused at home is tried near it.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, combinations, count, product

import numpy as np

from .space import ANY_SIZE, Axis, Goal, Point, Space, nearest
from .trials import Trials

_HOME = 30  # elements: enough that a branch which one in ten takes is as a rule taken
_MANY = 1025  # elements: more than the largest CUDA block has threads
_ROUND = 32  # a whole number of warps and of vectors, which fast paths ask for
_LONG = 263  # a prime, so that no last tile is full; and more than a byte can index
_LONG_ON_A_GPU = 1031  # the same beyond a block, for a kernel with a thread for each sample
_TOO_MANY = 2**17  # elements: no case is made larger than this, unless the user asks
_EVERY_COMBINATION = 64  # of the options, if there are no more; and else every pair of values
_NEAR_SIZES, _NEAR_CHOICES = 8, 16  # on each axis, so many are tried for a goal that is refused


class Plan:
    def __init__(self, trials: Trials, seed: int, has_gpu: bool) -> None:
        self._accepts, self._space = trials.accepts, trials.space
        self._rng = np.random.default_rng(seed)
        self._long = _LONG_ON_A_GPU if has_gpu else _LONG
        # The layer may refuse the first home, and then that moves to the nearest it accepts.
        self._home = self._space.smallest.but(ascending(self._space))
        self._rows = self._other_sizes()
        self._home = self._placed({})
        self._rows = self._other_sizes()

    def __iter__(self) -> Iterator[Point]:
        """Every situation comes once before any comes again, so that a cap loses least."""
        space, seen = self._space, set()
        given = [axis for axis in space.letters if axis.choices is not ANY_SIZE]
        choices: list[Goal] = [
            {axis: k} for axis in (*space.options, *given) for k in range(len(axis.choices))
        ]
        refused = [goal for goal in choices if not self._accepts(self._placed(goal))]
        choices = [goal for goal in choices if goal not in refused]
        options = [goal for goal in choices if goal.keys() <= {*space.options}]
        smallest, *situations = self._situations()
        rows = [
            self._covering(*smallest, options),
            self._covering({}, (), _combined(choices)),
            *(self._covering(*each, self._shuffled(options)) for each in situations),
        ]
        for point in chain(_in_turn(rows), map(self._placed, refused)):
            if point not in seen:
                seen.add(point)
                yield point

    def _situations(self) -> list[tuple[Goal, Sequence[Goal]]]:
        """Each has its goal, and the sizes that it would rather have than those of home."""
        space, home = self._space, self._home
        at_home = {letter: home.at(letter) for letter in space.letters}
        goals = [_row(space, [1] * len(at_home)), *self._rows]
        goals += [at_home | {letter: 0} for letter in space.letters]
        goals += [{space.values: k} for k in range(len(space.values.choices))]
        found: list[tuple[Goal, Sequence[Goal]]] = [(goal, ()) for goal in goals]
        thin = [_row(space, [size] * len(at_home)) for size in (2, 3)]
        for letter, size in product(space.letters, (_ROUND, self._long)):
            found.append(({letter: nearest(letter, size)}, thin))

        def elements(situation: tuple[Goal, Sequence[Goal]]) -> int:
            goal, rather = situation
            return space.elements(home.but(rather[0] if rather else {}).but(goal))

        most = max(_TOO_MANY, space.elements(home))
        return sorted((each for each in found if elements(each) <= most), key=elements)

    def _other_sizes(self) -> list[Goal]:
        """Sizes that rise, fall, are equal, are odd where home's are even, and are many."""
        letters = self._space.letters
        rising, home = range(2, len(letters) + 2), [self._home.of(letter) for letter in letters]
        swapped = [home[k ^ 1] if k ^ 1 < len(home) else home[k] + 1 for k in range(len(home))]
        rows = rising, rising[::-1], [4] * len(letters), swapped
        return [*(_row(self._space, row) for row in rows), ascending(self._space, _MANY)]

    def _covering(self, fixed: Goal, rather: Sequence[Goal], goals: list[Goal]) -> Iterator[Point]:
        """Give cases that all meet `fixed`, and that between them meet every goal."""
        point = self._placed(fixed, rather)
        if not (goals and self._accepts(point)):
            yield point
            return
        while goals:
            held = {**fixed, **goals[0]}
            point, goals = self._placed(held, rather), goals[1:]
            if self._accepts(point):
                for goal in goals:
                    is_free = all(held.get(axis, k) == k for axis, k in goal.items())
                    if is_free and self._accepts(point.but(goal)):
                        point, held = point.but(goal), {**held, **goal}
                goals = [goal for goal in goals if not point.meets(goal)]
            yield point

    def _placed(self, goal: Goal, rather: Sequence[Goal] = ()) -> Point:
        """Give the first case near home that meets the goal and is accepted, or else home's."""
        space = self._space
        axes = *space.options, space.values, *space.letters[::-1]
        steps = ({axis: k} for axis in axes for k in range(len(axis.choices))[: _near(axis)])
        points = (self._home.but(each).but(goal) for each in chain(rather, [{}], self._rows, steps))
        return next(filter(self._accepts, points), self._home.but(goal))

    def _shuffled(self, goals: list[Goal]) -> list[Goal]:
        """So each situation combines the options in another way."""
        return [goals[k] for k in self._rng.permutation(len(goals))]


def ascending(space: Space, elements: int = _HOME) -> Goal:
    """Give the least run of sizes, such as 3, 4, 5, that makes so many elements if any does."""
    for first in range(2, elements + 1):
        row = _row(space, count(first))
        if space.elements(space.smallest.but(row)) >= elements:
            break
    return row


def _row(space: Space, sizes: Iterable[int]) -> dict[Axis, int]:
    return {axis: nearest(axis, n) for axis, n in zip(space.letters, sizes, strict=False)}


def _in_turn(rows: list[Iterator[Point]]) -> Iterator[Point]:
    """Take one from each, round after round. Finding one costs forwards, so none comes early."""
    waiting = deque(rows)
    while waiting:
        if (point := next(row := waiting.popleft(), None)) is not None:
            waiting.append(row)
            yield point


def _near(axis: Axis) -> int:
    return _NEAR_SIZES if axis.choices is ANY_SIZE else _NEAR_CHOICES


def _combined(choices: list[Goal]) -> list[Goal]:
    by_axis: dict[Axis, list[tuple[Axis, int]]] = {}
    for axis, k in (item for goal in choices for item in goal.items()):
        by_axis.setdefault(axis, []).append((axis, k))
    groups = [each for each in by_axis.values() if len(each) > 1]
    if len(groups) < 2 or math.prod(map(len, groups)) <= _EVERY_COMBINATION:
        return list(map(dict, product(*groups)))
    return [dict(pair) for two in combinations(groups, 2) for pair in product(*two)]
