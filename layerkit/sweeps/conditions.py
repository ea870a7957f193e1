"""What a failure depends on: a few statements that part the failing cases from the passing.

The candidates come from a fixed list of forms, such as "with axis=1", "when N is odd" or "when H is
not W". Only those that hold in every failing case are kept. Each of these rules out some passing
cases, and the aim is to rule out all of them with the fewest statements. That is set cover, and it
is solved greedily: take the candidate that rules out most of those that are left, until none rules
out any.

So the conditions hold in every failing case that was seen, and each is backed by a case that
passed. They claim nothing about cases that did not run.
"""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations, permutations
from typing import NamedTuple

from ..support.wording import counted, listed
from .space import Axis, Point, Space
from .values import PLAIN, ValueSetting, any_of


class Evidence(NamedTuple):
    """The cases that showed a symptom, and those near them that did not."""

    failing: list[Point]
    passing: list[Point]
    is_reproducible: bool  # false if only a rare draw fails
    always_fails: bool  # at every draw that was tried


@dataclass(frozen=True)
class Condition:
    """A statement about a case, the axes that it speaks of, and its words."""

    axes: frozenset[Axis]
    holds: Callable[[Point], bool]
    words: str  # go on from "only "


def conditions_of(space: Space, failing: list[Point], passing: list[Point]) -> list[Condition]:
    """Choose the conditions. Of two that rule out as much, the earlier candidate is taken."""
    candidates = [*_on_choices(space, failing, passing), *_on_sizes(space, failing, passing)]
    candidates = [each for each in candidates if all(map(each.holds, failing))]
    found = []
    while candidates:
        best = min(candidates, key=lambda each: sum(map(each.holds, passing)))
        if all(map(best.holds, passing)):
            break
        found.append(best)
        passing = list(filter(best.holds, passing))
    return sorted(found, key=candidates.index)


def _on_choices(space: Space, failing: list[Point], passing: list[Point]) -> Iterator[Condition]:
    """Give a candidate for each option and for the values: any choice that is not cleared."""

    def among(axis: Axis, numbers: list[int], words: str) -> Condition:
        return Condition(frozenset([axis]), lambda point: point.at(axis) in numbers, words)

    for axis in (*space.options, space.values):
        failed = {point.at(axis) for point in failing}
        cleared = {point.at(axis) for point in passing} - failed
        left = [k for k in range(len(axis.choices)) if k not in cleared]
        if axis is not space.values:
            values = listed((repr(axis.choices[k]) for k in left), "or")
            yield among(axis, left, f"with {axis.name}={values}")
        elif 0 not in failed:  # if plain values show it, then others hide it only by chance
            shown = [axis.choices[k] for k in sorted(failed)]
            plainest = [each for each in shown if not _has_plainer(each, shown)]
            yield among(axis, left, f"with {any_of(plainest)}")


def _has_plainer(values: ValueSetting, others: list[ValueSetting]) -> bool:
    """Say whether `others` has this setting's kind alone, or its scale alone."""
    halves = {ValueSetting(values.kind), ValueSetting(PLAIN.kind, values.scale)} - {values}
    return not halves.isdisjoint(others)


def _on_sizes(space: Space, failing: list[Point], passing: list[Point]) -> Iterator[Condition]:
    """Give the candidates about sizes, the simplest first."""

    def when(words: str, test: Callable[..., bool], *letters: Axis) -> Condition:
        return Condition(frozenset(letters), lambda p: test(*map(p.of, letters)), f"when {words}")

    def count_above(i: int) -> Condition:
        def count(point: Point) -> int:
            return space.bottoms.counts(space.sizes_at(point))[i]

        bound = _largest_below(list(map(count, failing)), list(map(count, passing)))
        words = f"when bottom[{i}] has more than {counted(bound, 'element')}"
        return Condition(frozenset(space.letters), lambda point: count(point) > bound, words)

    for a in space.letters:
        failed, passed = ([point.of(a) for point in points] for points in (failing, passing))
        low = _largest_below(failed, passed)
        high = min((n for n in passed if n > max(failed)), default=0)
        if low:
            yield when(f"{a.name} is more than {low}", partial(operator.lt, low), a)
        if len(set(failed)) == 1:
            yield when(f"{a.name} is {failed[0]}", partial(operator.eq, failed[0]), a)
        if high:
            yield when(f"{a.name} is less than {high}", partial(operator.gt, high), a)
    yield from map(count_above, space.bottoms.counts(space.sizes_at(failing[0])))
    for a, b in combinations(space.letters, 2):
        yield when(f"{a.name} is not {b.name}", operator.ne, a, b)
        yield when(f"{a.name} equals {b.name}", operator.eq, a, b)
    for a, b in permutations(space.letters, 2):
        yield when(f"{a.name} is more than {b.name}", operator.gt, a, b)
    for a in space.letters:
        yield when(f"{a.name} is odd", lambda n: n % 2 == 1, a)
        factor = math.gcd(*(point.of(a) for point in failing))
        if factor > 1:
            words = "even" if factor == 2 else f"a multiple of {factor}"
            yield when(f"{a.name} is {words}", lambda n, factor=factor: n % factor == 0, a)


def _largest_below(failed: list[int], passed: list[int]) -> int:
    """Give the largest number that passed and lies below all that failed, or else 0."""
    return max((n for n in passed if n < min(failed)), default=0)
