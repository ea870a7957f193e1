"""One blob's wrong entries, accounted for: where they lie, and what is wrong with them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..flat import Array, largest
from ..observation import Observation
from ..report.evidence import Spread
from .features import features_of
from .hypotheses import LAST_RESORTS, first_that_holds
from .lab import Lab
from .place_words import describe, one_element
from .places import Place, find_place
from .table import SHARP, Table

_NEARLY_ALL = 0.9


class Account(NamedTuple):
    """What is confirmed of a blob's errors. `what` goes on from "There it "."""

    table: Table
    where: Observation
    what: Observation | None = None
    place: Place | None = None

    @property
    def how(self) -> Observation:
        """All of it, to go on from "The gradient of bottom[0] "."""
        table, where, what = self.table, self.where, self.what
        if what is None:
            error = largest(table.error[table.wrong])
            share = error / (largest(table.true) or error)
            kind = "wrong-sampled-entries" if table.is_sample else "wrong-entries"
            return Observation(kind, where=where, share=share)
        if what.kind == "is-zero":
            return Observation("missing", where=where)
        if (
            what.kind == "should-be-zero"
            and where.kind.endswith("everywhere")
            and table.wrong.all()
        ):
            return Observation("forward-is-flat", table.scene.blob.name)
        kind = "wrong-throughout" if where.kind.endswith("everywhere") else "wrong-there"
        return Observation(kind, where=where, what=what)

    @property
    def spread(self) -> Spread:
        """What a picture needs: each entry's error, its input, and the value that explains it."""
        table, blob = self.table, self.table.scene.blob
        features = [test.feature for test in self.place.tests] if self.place else []
        feature = next((f for f in features if f.kind in ("value", "size", "label")), None)
        name, values = blob.name, table.scene.x.flat[table.columns]
        if feature:
            name, values = feature.name, feature.on(table)
        return Spread(blob, table.columns, table.error, table.wrong, name, values)


def account_for(whole: Table, lab: Lab | None, is_thorough: bool = True) -> Account:
    """Answer both questions for a table that has wrong entries.

    Unless `is_thorough`, only the plain facts are given, which is many times quicker.
    """
    table = whole.of_the_wrong_top()
    if not is_thorough:
        return Account(table, _plain_place(whole, table) or _count(table))
    place, where = None, _plain_place(whole, table)
    if where is None:
        place, table = find_place(table, lab)
        where = describe(place, table) if place else _plain_place(whole, table) or _count(table)
        if place and not place.is_exact:
            where = Observation("in-part", where=where)
    wrong = table[table.wrong]
    what = first_that_holds(wrong, lab) or _in_two_parts(wrong)
    what = what or first_that_holds(wrong, lab, LAST_RESORTS)
    return Account(table, where, what, place)


def _plain_place(whole: Table, table: Table) -> Observation | None:
    """Give the place if it is everywhere, one top, one side of the diagonal, or one element."""
    wrong, diagonal = table.wrong, table.on_diagonal
    live = wrong | (np.abs(table.true) > SHARP * table.slack)
    if (wrong == live).all():
        if len(table) < len(whole) and table.scene.top:
            return Observation("from-one-top", table.scene.top.name)
        is_all = not len(table.quiet) or table.is_zero[wrong].all()
        return Observation("everywhere" if is_all else "nonzero-everywhere")
    if diagonal is not None:
        for kind, side in (("on-the-diagonal", diagonal), ("off-the-diagonal", ~diagonal)):
            if (wrong == (live & side)).all() and len(np.unique(table.columns[wrong])) > 1:
                return Observation(kind)
    return None


def _count(table: Table) -> Observation:
    """Say how many inputs have wrong entries, where no place is confirmed."""
    blob, offsets = table.scene.blob, np.unique(table.columns[table.wrong])
    first, last = blob.element(offsets[0]), blob.element(offsets[-1])
    if np.count_nonzero(table.wrong) >= _NEARLY_ALL * len(table):
        return Observation("nearly-everywhere")
    if table.is_sample:
        sampled = len(np.unique(table.columns))
        return Observation("at-some-sampled", count=len(offsets), inputs=sampled, first=first)
    if len(offsets) == 1:
        return one_element(blob, int(offsets[0]))
    return Observation("at-several", count=len(offsets), inputs=blob.count, first=first, last=last)


def _in_two_parts(table: Table) -> Observation | None:
    """Try the hypotheses on each side of the natural divisions, as a layer's branches make them."""
    for names, side in _divisions(table):
        if side.any() and not side.all():
            if one := first_that_holds(table[side], None):
                if other := first_that_holds(table[~side], None):
                    here, there = names
                    return Observation("two-parts", here=here, one=one, there=there, other=other)
    return None


def _divisions(table: Table) -> Iterator[tuple[tuple[Observation, Observation], Array]]:
    for feature in features_of(table.scene):
        name = feature.name
        if feature.kind == "at-label":
            names = Observation("at-label", name), Observation("off-label", name)
            yield names, feature.on(table) > 0
        elif feature.kind == "value" and not feature.is_output and feature.source is None:
            yield (
                (Observation("above", name, low=0), Observation("elsewhere")),
                feature.on(table) > 0,
            )
    if table.on_diagonal is not None:
        yield (Observation("on-the-diagonal"), Observation("elsewhere")), table.on_diagonal
    yield (Observation("in-some"), Observation("in-the-others")), table.is_zero
