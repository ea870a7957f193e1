"""Experiments on one symptom: the smallest case that shows it, and which of its neighbours do.

Shrinking is greedy descent, as in QuickCheck: try simpler cases, the boldest first, go to the first
that still shows the symptom, and start again. Every step lowers `Space.rank`, so it ends, at a
local minimum. The symptom is held fixed, or the case could slip to another bug.

Then one factor at a time is changed around that minimum, and each neighbour is noted as failing or
passing. conditions.py draws its conclusions from those.

A failure may depend on the random inputs, so "does not fail" means at several draws. If each
element takes the wrong branch with probability p, then d draws of n elements all miss it with
probability (1 - p)^(n d). The numbers of draws below are heuristics from that.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, combinations, islice

from .conditions import Evidence
from .space import Axis, Goal, Point, nearest
from .trials import Symptom, Trials

_DRAWS = 12  # a branch that one element in three takes is missed by all of them one time in 130
_REPRODUCIBLE = 3  # if fewer of them show it, then that other sizes pass says nothing
_ALWAYS, _DRAWS_IF_ALWAYS = 8, 2  # a failure that so many draws in a row show needs few elsewhere
_TINY = 2  # elements: such a case is cheap, and hides most, so it always gets every draw
_SMALL = 4  # every size up to this is tried, since what fails at one need not fail at the next


@dataclass
class Experiments:
    """The cases that are run to understand one symptom."""

    trials: Trials
    symptom: Symptom
    is_known: Callable[[Point], bool]  # another bug shows the symptom there, so that tells nothing

    def evidence(self, failure: Point) -> Evidence:
        """Shrink a failure, and then change one thing at a time."""
        point = self._shrunk(failure, draws=1)  # most of the way, cheaply
        point = self._shrunk(point, self._draws_for(point))
        always_fails = self._always_fails(point)
        found = Evidence([point], [], self._is_reproducible(point), always_fails)
        self._vary_choices(found, point, failure)
        if found.is_reproducible:
            self._vary_sizes(found, point)
        return found

    def _vary_choices(self, found: Evidence, smallest: Point, original: Point) -> None:
        """Try every value of each option, and every value setting if the values may matter."""
        space = self.trials.space
        axes = list(space.options)
        if smallest.at(space.values) or not found.always_fails:
            axes.append(space.values)
        for axis in axes:
            for k in range(len(axis.choices)):
                # The smallest case may be too small for another choice, or flat with it.
                if not self._classify(found, [smallest.but({axis: k})]):
                    self._classify(found, [original.but({axis: k})])

    def _vary_sizes(self, found: Evidence, smallest: Point) -> None:
        """Try other sizes, each in all the value settings that have shown the symptom."""
        values = self.trials.space.values
        settings = dict.fromkeys(each.at(values) for each in found.failing)
        for goal in self._resized(smallest):
            alike = [smallest.but(goal).but({values: k}) for k in settings]
            self._classify(found, alike, may_pass=len(goal) == 1)  # two changes prove neither

    def _classify(self, found: Evidence, alike: list[Point], may_pass: bool = True) -> bool:
        """Add a neighbour to the failing or the passing cases, and say whether it could be added.

        `alike` holds the neighbour, in one or more value settings. It passes if no draw of any
        fails, and the first is decided. If the bug comes and goes, one failing draw is too few.
        """
        draws = _DRAWS_IF_ALWAYS if found.always_fails else _DRAWS
        needed = 2 if found.is_reproducible and not found.always_fails else 1
        failing = list(islice(self._showing(alike, draws), needed))
        if len(failing) == needed:
            found.failing.append(failing[0])
            return True
        if may_pass and not failing and self._is_decided(alike[0], draws):
            found.passing.append(alike[0])
            return True
        return False

    def _shrunk(self, point: Point, draws: int) -> Point:
        """Descend to a case that shows the symptom, while no simpler one does in `draws` draws."""
        rank = self.trials.space.rank

        def is_tiny(each: Point) -> bool:
            return self.trials.space.elements(each) <= _TINY

        while True:
            others = (p for p in map(point.but, self._simpler(point)) if rank(p) < rank(point))
            tries = (self._showing([p], _DRAWS if is_tiny(p) else draws) for p in others)
            smaller = next(chain.from_iterable(tries), None)
            if smaller is None:
                return point
            point = smaller

    def _shows(self, point: Point) -> bool:
        return self.symptom in self.trials.run(point).symptoms

    def _showing(self, points: Iterable[Point], draws: int) -> Iterator[Point]:
        """Give the draws of these points that show the symptom, running each only when asked."""
        drawn = (each for p in points if not self.is_known(p) for each in self._drawn(p, draws))
        return filter(self._shows, drawn)

    def _is_decided(self, point: Point, draws: int) -> bool:
        """Say whether some draw of a point gets a verdict, where no known bug is in the way."""
        trials = map(self.trials.run, self._drawn(point, draws))
        return not self.is_known(point) and any(trial.is_decided for trial in trials)

    def _is_reproducible(self, point: Point) -> bool:
        showing = filter(self._shows, self._drawn(point, _DRAWS))
        return len(list(islice(showing, _REPRODUCIBLE))) == _REPRODUCIBLE

    def _always_fails(self, point: Point) -> bool:
        return all(map(self._shows, self._drawn(point, _ALWAYS)))

    def _draws_for(self, point: Point) -> int:
        return _DRAWS_IF_ALWAYS if self._always_fails(point) else _DRAWS

    def _drawn(self, point: Point, draws: int) -> list[Point]:
        """Give a point at so many draws, its own first."""
        others = (point.but({self.trials.space.draw: k}) for k in range(draws))
        return list(dict.fromkeys([point, *others]))[:draws]

    def _simpler(self, point: Point) -> Iterator[Goal]:
        """Give the changes that may make a case simpler, the boldest first."""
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
        """List the sizes to try around a case: small, adjacent, doubled, and two swapped."""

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
    """List numbers below this one: the first few, and then a bisection towards it."""
    halves = (number - (number >> shift) for shift in range(1, number.bit_length()))
    return sorted({*range(min(number, _SMALL)), *halves})
