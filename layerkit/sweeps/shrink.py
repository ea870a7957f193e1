"""Experiments on one symptom: the smallest case that shows it, and which of its neighbours do."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, combinations, islice

from .conditions import Evidence
from .space import Axis, Goal, Point, nearest
from .trials import Symptom, Trials

_DRAWS = 12  # a branch that one element in three takes is missed by all of them one time in 130
_RELIABLE = 3  # if fewer of them show it, then that other sizes pass says nothing
_SURE, _DRAWS_IF_SURE = 8, 2  # a failure that so many draws in a row show needs few elsewhere
_TINY = 2  # elements: such a case is cheap, and hides most, so it always gets every draw
_SMALL = 4  # every size up to this is tried, since what fails at one need not fail at the next


@dataclass
class Experiments:
    trials: Trials
    symptom: Symptom
    is_known: Callable[[Point], bool]  # another bug shows the symptom there, so that tells nothing

    def evidence(self, failure: Point) -> Evidence:
        """Shrink a failure, and then change one thing at a time."""
        space = self.trials.space
        point = self._shrunk(failure, 1)
        point = self._shrunk(point, self._draws_for(point))
        draws = self._draws_for(point)
        found = Evidence([point], [], self._hits(point) >= _RELIABLE, draws == _DRAWS_IF_SURE)
        needed = 2 if found.is_reliable and not found.is_sure else 1

        def is_settled(*alike: Point, can_clear: bool = True) -> bool:
            """The first is cleared if it is decided, and none of them fails. Once may be luck."""
            failing = list(islice(self._showing(alike, draws), needed))
            if len(failing) == needed:
                found.failing.append(failing[0])
            elif can_clear and not failing and self._is_decided(alike[0], draws):
                found.passing.append(alike[0])
            else:
                return False
            return True

        values_matter = point.at(space.values) or not found.is_sure
        for axis in (*space.options, *[space.values] * bool(values_matter)):
            for k in range(len(axis.choices)):
                # The smallest case may be too small for another choice, or flat with it.
                any(is_settled(each.but({axis: k})) for each in (point, failure))
        showing = dict.fromkeys(each.at(space.values) for each in found.failing)
        for goal in self._resized(point) if found.is_reliable else ():
            alike = (point.but(goal).but({space.values: k}) for k in showing)
            is_settled(*alike, can_clear=len(goal) == 1)
        return found

    def _shrunk(self, point: Point, draws: int) -> Point:
        rank = self.trials.space.rank

        def is_tiny(each: Point) -> bool:
            return self.trials.space.elements(each) <= _TINY

        while True:
            others = (p for p in map(point.but, self._simpler(point)) if rank(p) < rank(point))
            tries = (self._showing([p], _DRAWS if is_tiny(p) else draws) for p in others)
            if (smaller := next(chain.from_iterable(tries), None)) is None:
                return point
            point = smaller

    def _shows(self, point: Point) -> bool:
        return self.symptom in self.trials.run(point).symptoms

    def _showing(self, points: Iterable[Point], draws: int) -> Iterator[Point]:
        drawn = (each for p in points if not self.is_known(p) for each in self._drawn(p, draws))
        return filter(self._shows, drawn)

    def _is_decided(self, point: Point, draws: int) -> bool:
        trials = map(self.trials.run, self._drawn(point, draws))
        return not self.is_known(point) and any(trial.is_decided for trial in trials)

    def _hits(self, point: Point) -> int:
        """Count the draws that show it, up to _RELIABLE."""
        return len(list(islice(filter(self._shows, self._drawn(point, _DRAWS)), _RELIABLE)))

    def _draws_for(self, point: Point) -> int:
        return _DRAWS_IF_SURE if all(map(self._shows, self._drawn(point, _SURE))) else _DRAWS

    def _drawn(self, point: Point, draws: int) -> list[Point]:
        """The point's own draw comes first."""
        others = (point.but({self.trials.space.draw: k}) for k in range(draws))
        return list(dict.fromkeys([point, *others]))[:draws]

    def _simpler(self, point: Point) -> Iterator[Goal]:
        """The longest steps come first."""
        space = self.trials.space
        pairs = list(combinations(space.letters, 2))
        yield dict.fromkeys(space.letters, 0)
        for letter in space.letters:
            yield from ({letter: k} for k in _below(point.at(letter)))
        for a, b in pairs:
            if point.of(a) == point.of(b):  # which the failure may need
                yield from ({a: k, b: nearest(b, a.choices[k])} for k in _below(point.at(a)))
            yield {a: 0, b: nearest(b, point.of(a) * point.of(b))}  # or it may need their product
        for axis in (*space.options, space.values):
            yield from ({axis: k} for k in range(point.at(axis)))

    def _resized(self, point: Point) -> list[Goal]:
        def sized(letter: Axis, size: int) -> dict[Axis, int]:
            return {letter: nearest(letter, max(size, 1))}

        letters, goals = self.trials.space.letters, list[Goal]()
        for letter in letters:
            size = point.of(letter)
            goals += [
                sized(letter, n) for n in (*range(1, _SMALL + 1), size - 1, size + 1, 2 * size)
            ]
            goals += [{letter: k} for k in range(min(len(letter.choices), _SMALL))]
        goals += [
            sized(a, point.of(b)) | sized(b, point.of(a)) for a, b in combinations(letters, 2)
        ]
        return goals


def _below(number: int) -> list[int]:
    """The first few numbers, and then halves of the way that is left."""
    halves = (number - (number >> shift) for shift in range(1, number.bit_length()))
    return sorted({*range(min(number, _SMALL)), *halves})
