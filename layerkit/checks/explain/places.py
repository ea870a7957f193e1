"""Where the wrong entries lie: one test of a feature, or two together.

A place holds every wrong entry, and no entry that is surely right. Failing that, it holds every
input, or every output, that has a wrong entry, and no other. The cheapest place is tried first.

A place may fit by chance. If k of n elements are wrong, a given one does so once in C(n, k) times.
So it is named only if log2 C(n, k) exceeds its cost by 10 bits. A small blob has too few elements
for that, and gets more by shuffling its values, which also tells a value from an index.

A place that was guessed from a sample must hold on fresh elements too: in it, outside it, and
between the two. Then a dot-product test of all that lies outside it must pass.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..flat import Array, looks_like_labels
from .features import Feature, features_of
from .lab import Lab
from .table import Table

_SURE = 10  # bits beyond a place's cost
_SURE_OF_A_FACT = 1  # the same for indices, which are true of a whole table even by chance
_THRESHOLD, _SECOND_TEST = 3, 3  # the costs in bits of an edge that is not at 0, and of "and"
_TRIED = 4  # places, of those that fit
_SHUFFLES = 3
_ROUNDS = 6  # of fresh samples: each narrows an edge fivefold
_KEPT_CALLS = 32  # from those rounds, for the dot-product tests and the hypotheses
_PROBES = 4  # elements between the wrong and the right, in each round
_NARROW = 0.02  # of its value: an edge that is known this well is just stated
BY_VALUE = ("value", "size")


@dataclass(frozen=True)
class Test:
    """A feature lies from `low` to `high`, or if `is_negated`, it does not.

    The nearest entries of the other kind are at `below` and `above`, which may be infinite.
    """

    feature: Feature
    below: float
    low: float
    high: float
    above: float
    is_negated: bool = False

    def surely(self, values: Array, holds: bool) -> Array:
        """Mark the values for which it surely holds, or surely does not."""
        if holds != self.is_negated:
            return np.asarray((self.low <= values) & (values <= self.high))
        return np.asarray((values <= self.below) | (values >= self.above))

    @property
    def edges(self) -> list[tuple[float, float]]:
        pairs = (self.below, self.low), (self.high, self.above)
        return [pair for pair in pairs if math.isfinite(pair[0] + pair[1])]

    @property
    def cost(self) -> float:
        if self.feature.kind not in BY_VALUE:
            return self.feature.cost + len(self.edges) - 1 + self.is_negated
        return self.feature.cost + sum(1 if a <= 0 <= b else _THRESHOLD for a, b in self.edges)


class Place(NamedTuple):
    tests: tuple[Test, ...]
    is_exact: bool  # all its entries are wrong, and not only some in each row or column

    @property
    def cost(self) -> float:
        return sum(test.cost + _SECOND_TEST for test in self.tests) - _SECOND_TEST

    def is_contradicted_by(self, table: Table) -> bool:
        sides = [(test, test.feature.on(table)) for test in self.tests]
        inside = np.all([test.surely(values, True) for test, values in sides], axis=0)
        outside = np.any([test.surely(values, False) for test, values in sides], axis=0)
        right = table.right if self.is_exact else _right_lines(table, self.tests[0].feature)
        return bool((outside & table.wrong).any() or (inside & right).any())


def find_place(table: Table, lab: Lab | None) -> tuple[Place | None, Table]:
    """Find a place that is confirmed. Also gives the table, with what was sampled on the way."""
    features = features_of(table.scene)
    if not (table.is_sample and lab):
        places = _fitting(table, features)[:_TRIED]
        return next((place for place in places if _is_no_chance(place, table, lab)), None), table
    for _ in range(_ROUNDS):
        place = next(iter(_fitting(table, features)), None)
        if place is None:
            break
        columns, rows, is_settled = _probes(place, table, lab.rng)
        known, fresh = len(table), lab.measure(columns, rows, _KEPT_CALLS).of_the_wrong_top()
        if fresh.scene.top is not table.scene.top or not fresh.wrong.any():
            break
        table = fresh
        if not place.is_contradicted_by(table) and (is_settled or len(table) == known):
            break
    for place in _fitting(table, features)[:2]:
        if _is_no_chance(place, table, None) and _is_right_elsewhere(place, lab):
            return place, table
    return None, table


def _fitting(table: Table, features: Sequence[Feature]) -> list[Place]:
    """List the places that fit the table, the cheapest first."""
    places = list(_parting(table, features, table.right, True))
    for is_output in (False, True):
        if side := [feature for feature in features if feature.is_output == is_output]:
            right = _right_lines(table, side[0])
            if (right != table.right).any():
                places += _parting(table, side, right, False)
    return sorted(places, key=lambda place: place.cost + (0 if place.is_exact else _SECOND_TEST))


def _right_lines(table: Table, feature: Feature) -> Array:
    """Mark the right entries of the rows, or the columns, that have no wrong one."""
    offsets = feature.offsets(table)
    return np.asarray(table.right & ~np.isin(offsets, offsets[table.wrong]))


def _parting(
    table: Table, features: Sequence[Feature], right: Array, is_exact: bool
) -> Iterator[Place]:
    """Give the tests, or else the pairs of them, that part the wrong entries from these."""
    if not right.any():
        return
    partial = []
    for feature in features:
        values = feature.on(table)
        ours, theirs = values[table.wrong], values[right]
        if not np.isfinite(values).all():
            continue
        for test in _tests(feature, ours, theirs):
            left = test.surely(theirs, True)
            if not left.any():
                yield Place((test,), is_exact)
            elif not left.all():
                partial.append((test, ours, theirs, left))
    for (one, *of_one, left), (other, *of_other, other_left) in combinations(partial, 2):
        if one.feature is not other.feature and not (left & other_left).any():
            # Each edge is known only from the entries that the other test lets through.
            first = hull_of(one.feature, of_one[0], of_one[1][other_left])
            second = hull_of(other.feature, of_other[0], of_other[1][left])
            if first.edges and second.edges and _is_plain(first) and _is_plain(second):
                yield Place((first, second), is_exact)


def _tests(feature: Feature, wrong: Array, right: Array) -> Iterator[Test]:
    """Give the range of the wrong values, and all but the range of the right ones if that fits."""
    hull = hull_of(feature, wrong, right)
    if _is_plain(hull):
        yield hull
    rest = replace(hull_of(feature, right, wrong), is_negated=True)
    is_new = len(rest.edges) == 2 or not _is_plain(hull)
    if is_new and _is_plain(rest) and rest.surely(wrong, True).all():
        yield rest


def hull_of(feature: Feature, values: Array, others: Array) -> Test:
    low, high = values.min(), values.max()
    below, above = others[others < low].max(initial=-np.inf), others[others > high]
    test = Test(feature, below, low, high, above.min(initial=np.inf))
    if feature.kind in BY_VALUE and low < high:  # it goes on where nothing is known against it
        low, high = low if below > -np.inf else below, high if test.above < np.inf else np.inf
    return replace(test, low=low, high=high)


def _is_plain(test: Test) -> bool:
    """Say whether a test can be put into words: labels have no order, and a border is outermost."""
    if test.feature.kind == "border":
        return test.low == 0 and not test.is_negated
    if test.feature.kind in BY_VALUE and test.low == test.high and test.low % 1:
        # No code branches on a value that one element happens to have.
        values = test.feature.at(np.arange(test.feature.of.count))
        return bool(np.count_nonzero(values == test.low) > 1)
    return test.low == test.high or test.feature.kind not in ("label", "at-label", "phase")


def _is_no_chance(place: Place, table: Table, lab: Lab | None) -> bool:
    features = [test.feature for test in place.tests]
    if all(feature.kind in ("index", "offset", "border") for feature in features):
        return table.is_sample or _bits(place, table) >= place.cost + _SURE_OF_A_FACT
    if all(_is_special(test, table) for test in place.tests):
        return True
    if all(f.kind in BY_VALUE for f in features) and np.count_nonzero(table.right) < 2:
        return False  # one entry may just be too faint, wherever a shuffle puts it
    bits, x = _bits(place, table), table.scene.x
    # Shuffling says nothing of what is broadcast from another blob, and would spoil indices.
    if lab and not (looks_like_labels(x) or any(feature.source for feature in features)):
        for _ in range(_SHUFFLES):
            if bits >= place.cost + _SURE:
                break
            other = lab.at(lab.rng.permutation(x.ravel()))
            fresh = other.first_sample().of_the_wrong_top() if other else None
            if fresh is None or (fresh.wrong.any() and fresh.scene.top is not table.scene.top):
                break
            twins = {_key(f): f for f in features_of(fresh.scene)[::-1]}
            tests = (
                replace(t, feature=twins.get(_key(t.feature), t.feature))
                if t.feature.kind in BY_VALUE
                else t
                for t in place.tests
            )
            moved = place._replace(tests=tuple(tests))
            if moved.is_contradicted_by(fresh):
                return False
            bits += _bits(moved, fresh)
    is_label = all(feature.kind in ("label", "at-label") for feature in features)
    return bits >= place.cost + (_SECOND_TEST if is_label else _SURE)


def _key(feature: Feature) -> tuple[str, str, int, bool]:
    return feature.kind, feature.name, feature.axis, feature.is_output


def _is_special(test: Test, table: Table) -> bool:
    """Say whether a test picks a label that is no class, as one that is to be ignored."""
    is_no_class = not 0 <= test.low <= max(table.scene.blob.shape, default=0)
    return test.feature.kind == "label" and is_no_class


def _bits(place: Place, table: Table) -> float:
    """Give log2 C(n, k), for the n independent elements that a place sorts, of which k are in."""
    keys = [(t.feature.source or np.asarray)(t.feature.offsets(table)) for t in place.tests]
    units = np.unique(keys, axis=1, return_inverse=True)[1].ravel()
    k, n = (len(np.unique(units[each])) for each in (table.wrong, table.wrong | table.right))
    return (math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)) / math.log(2)


def _probes(
    place: Place, table: Table, rng: np.random.Generator
) -> tuple[list[int], list[int], bool]:
    """Choose fresh columns and rows that put a place to the test. True if its edges are known."""
    chosen: dict[bool, list[int]] = {False: [], True: []}
    is_settled = True
    for test in place.tests:
        feature, offsets = test.feature, np.arange(test.feature.of.count)
        for other in place.tests:
            if other is not test and other.feature.is_output == feature.is_output:
                offsets = offsets[other.surely(other.feature.at(offsets), True)]
        values = feature.at(offsets)
        inside, outside = test.surely(values, True), test.surely(values, False)
        picks = [rng.choice(np.flatnonzero(each), 2) for each in (inside, outside) if each.any()]
        gaps = [(test.below, test.low), (test.high, test.above)]
        for start, end in gaps:
            between = np.flatnonzero((start < values) & (values < end))
            if len(between) and not (feature.kind in BY_VALUE and is_narrow(start, end)):
                is_settled = False
                between = rng.permutation(between)[: 2**12]  # enough to choose from
                ranks = np.linspace(0, len(between) - 1, _PROBES + 2)[1:-1].round().astype(int)
                picks.append(between[np.argsort(values[between], kind="stable")[ranks]])
        first = feature.of.span.start if feature.is_output else 0
        chosen[feature.is_output] += [first + int(offsets[k]) for each in picks for k in each]
    return chosen[False], chosen[True], is_settled


def _is_right_elsewhere(place: Place, lab: Lab) -> bool:
    for test in place.tests:
        of = test.feature.of
        values = test.feature.at(np.arange(of.count))
        outside = test.surely(values, False)
        if test.feature.kind in ("index", "offset"):  # these are stated with no bracket
            outside = ~test.surely(values, True)
        if test.feature.is_output:
            rows = np.ones(lab.scene.outputs.size, bool)
            rows[of.span] = outside
            if lab.finds_error(None, rows):
                return False
        elif lab.finds_error(outside, None):
            return False
    return True


def is_narrow(start: float, end: float) -> bool:
    return end - start <= _NARROW * (min(abs(start), abs(end)) if start * end > 0 else 1)
