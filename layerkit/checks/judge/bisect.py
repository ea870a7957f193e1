"""From a projection that disagrees to one wrong entry, by bisection."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...support.streams import signed
from ..flat import Array, FlatBlob, largest
from ..measure.dot_product import DotProductTest
from ..measure.stencil import Stencil
from ..run.function import Function, OneHot, gradient_of
from .entries import Entries, Judge
from .faults import Fault, LocatedEntry, NonFinite, NotAdditive

_ENOUGH = 1 / 8  # of the error that is sought: a narrower bar would not help to choose a half


def locate(judge: Judge, stencil: Stencil, projection: DotProductTest) -> Fault | None:
    """Find the fault behind a disagreement. Only an entry that the judge confirms is one."""
    moved = judge.inputs.locate(int(np.argmax(projection.direction != 0)))[0]
    if fault := non_finite(moved, projection.gradient):
        return fault
    narrowed = one_output(stencil.function, projection)
    if narrowed is None:
        return NotAdditive(moved)
    row = int(np.argmax(narrowed.top_diff != 0))
    return confirm(judge, row, _one_input(stencil.of_row(row), row, narrowed), projection)


def non_finite(blob: FlatBlob, gradient: Array) -> NonFinite | None:
    broken = np.flatnonzero(~np.isfinite(gradient[blob.span]))
    return NonFinite(blob, broken) if len(broken) else None


def one_output(function: Function, projection: DotProductTest) -> DotProductTest | None:
    """Halve the top diff down to one output, by backward passes alone.

    Gives None if the halves' gradients do not add up.
    """
    rows = np.flatnonzero(projection.top_diff)
    while len(rows) > 1:
        halves = np.array_split(rows, 2)
        first, second = (only(projection.top_diff, half) for half in halves)
        one = replace(projection, top_diff=first, gradient=gradient_of(function, first))
        rest = replace(one, top_diff=second, gradient=projection.gradient - one.gradient)
        if one.excess() >= rest.excess():
            rows, projection = halves[0], one
            continue
        rows, whole = halves[1], projection
        projection = replace(rest, gradient=gradient_of(function, second))
        if abs(projection.computed - rest.computed) > max(rest.error / 2, whole.bar):
            return None
    return projection


def one_output_of(error: Callable[[Array], float], top_diff: Array) -> int:
    """Halve a top diff down to one output, by an `error` that is linear in it."""
    rows, whole = np.flatnonzero(top_diff), error(top_diff)
    while len(rows) > 1:
        first, second = np.array_split(rows, 2)
        part = error(only(top_diff, first))
        rows, whole = (first, part) if abs(part) >= abs(whole - part) else (second, whole - part)
    return int(rows[0])


def _one_input(stencil: Stencil, row: int, projection: DotProductTest) -> int:
    """Halve the move down to one input."""
    direction, weight = projection.direction, projection.top_diff[row]
    terms = projection.gradient * direction / weight

    def error_of(part: Array) -> tuple[float, float]:
        slope, bar = stencil.search(only(direction, part), _ENOUGH * abs(error))
        return terms[part].sum() - slope[0], bar[0]

    columns = np.flatnonzero(direction)
    error = (projection.computed - projection.estimated) / weight
    # An output has few inputs as a rule, and backward probably knows which.
    claimed = terms[columns] != 0
    halves = [columns[claimed], columns[~claimed]] if 0 < claimed.mean() < 1 else None
    while len(columns) > 1:
        first, second = halves or np.array_split(columns, 2)
        part, bar = error_of(first)
        if bar > 2 * _ENOUGH * abs(error):  # that half meets a kink, and the other may not
            other, other_bar = error_of(second)
            part = error - other if other_bar < bar else part
        columns, error = (first, part) if abs(part) >= abs(error - part) else (second, error - part)
        halves = None
    return int(columns[0])


def confirm(judge: Judge, row: int, column: int, projection: DotProductTest) -> Fault | None:
    """Judge one entry as exhaustive mode would. Mends are then tested on `projection`."""
    blob, _ = judge.inputs.locate(column)
    rows, columns = np.array([row]), np.array([column])
    given, computed = judge.gradients.rows(OneHot(rows, 1))
    direction = np.zeros(judge.inputs.size)
    scale = direction[column] = judge.differences.scale[column]
    wanted = judge.gradients.rtol * largest(computed[0, blob.span]) * scale
    slopes = judge.differences.along(direction, wanted, rows=rows).times(1 / scale)[None]
    dense = only(signed(judge.rng, judge.outputs.size) / 2, judge.outputs.locate(row)[0].span)
    elsewhere = largest(gradient_of(judge.gradients.exact, dense)[blob.span])
    given, computed = given[:, columns], computed[:, columns]
    entries = judge.judge(Entries(blob, rows, columns, given, computed, slopes, elsewhere))
    if not entries.wrong.any():
        return None
    return LocatedEntry(entries, judge.outputs, entries.wrong, entries.wrong, projection)


def only(values: Array, positions: Array | slice) -> Array:
    kept = np.zeros(len(values))
    kept[positions] = values[positions]
    return kept
