"""What a failure depends on: the fewest statements that part the failing cases from the passing."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import NamedTuple

from ..support.wording import counted, listed
from .space import Axis, Point, Space
from .values import PLAIN, Values

_BOTH_LARGER = r"(?<=inputs 10) times larger(?:,| or) inputs (?=100 times larger)"


class Evidence(NamedTuple):
    failing: list[Point]
    passing: list[Point]
    is_reliable: bool  # false if it takes a lucky draw to fail
    is_sure: bool  # every draw fails


@dataclass(frozen=True)
class Condition:
    axes: frozenset[Axis]
    holds: Callable[[Point], bool]
    words: str  # go on from "only "


def conditions_of(space: Space, failing: list[Point], passing: list[Point]) -> list[Condition]:
    """Each holds wherever it failed, and is the one that best explains some case that passed."""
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
    def among(axis: Axis, numbers: list[int], words: str) -> Condition:
        return Condition(frozenset([axis]), lambda point: point.at(axis) in numbers, words)

    for axis in (*space.options, space.values):
        failed = {point.at(axis) for point in failing}
        cleared = {point.at(axis) for point in passing} - failed
        left = [k for k in range(len(axis.choices)) if k not in cleared]
        if axis is not space.values:
            values = listed((repr(axis.choices[k]) for k in left), "or")
            yield among(axis, left, f"with {axis.name}={values}")
        elif 0 not in failed:  # other values hide what plain ones show only by chance
            shown = [axis.choices[k] for k in sorted(failed)]
            plainest = (each for each in shown if not _has_plainer(each, shown))
            words = listed(map(str, plainest), "or")
            yield among(axis, left, f"with {re.sub(_BOTH_LARGER, ' or ', words)}")


def _has_plainer(values: Values, others: list[Values]) -> bool:
    halves = {Values(values.kind), Values(PLAIN.kind, values.scale)} - {values}
    return not halves.isdisjoint(others)


def _on_sizes(space: Space, failing: list[Point], passing: list[Point]) -> Iterator[Condition]:
    """Of two that explain as much, the earlier is taken."""

    def when(words: str, test: Callable[..., bool], *letters: Axis) -> Condition:
        return Condition(frozenset(letters), lambda p: test(*map(p.of, letters)), f"when {words}")

    def count_above(i: int) -> Condition:
        def count(point: Point) -> int:
            return space.bottoms.counts(space.sizes_at(point))[i]

        bound = _bound(list(map(count, failing)), list(map(count, passing)))
        words = f"when bottom[{i}] has more than {counted(bound, 'element')}"
        return Condition(frozenset(space.letters), lambda point: count(point) > bound, words)

    for a in space.letters:
        failed, passed = ([point.of(a) for point in points] for points in (failing, passing))
        low, high = _bound(failed, passed), -_bound([-n for n in failed], [-n for n in passed])
        if low:
            yield when(f"{a.name} is more than {low}", low.__lt__, a)
        if len(set(failed)) == 1:
            yield when(f"{a.name} is {failed[0]}", failed[0].__eq__, a)
        if high:
            yield when(f"{a.name} is less than {high}", high.__gt__, a)
    yield from map(count_above, space.bottoms.counts(space.sizes_at(failing[0])))
    for a, b in combinations(space.letters, 2):
        yield when(f"{a.name} is not {b.name}", int.__ne__, a, b)
        yield when(f"{a.name} equals {b.name}", int.__eq__, a, b)
    for a, b in permutations(space.letters, 2):
        yield when(f"{a.name} is more than {b.name}", int.__gt__, a, b)
    for a in space.letters:
        yield when(f"{a.name} is odd", lambda n: n % 2 == 1, a)
        if (factor := math.gcd(*(point.of(a) for point in failing))) > 1:
            words = "even" if factor == 2 else f"a multiple of {factor}"
            yield when(f"{a.name} is {words}", lambda n, factor=factor: n % factor == 0, a)


def _bound(failed: list[int], passed: list[int]) -> int:
    """Give the largest number that passed and lies below all that failed, or else 0."""
    return max((n for n in passed if n < min(failed)), default=0)
