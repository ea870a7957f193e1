"""From a dot-product test that fails to one wrong entry, by bisection.

The test's error, <backward(v), u> - <v, J u>, is linear in v and in u. So if either is cut in two,
one half has at least half of the error. Halving v down to one output takes about log2(M) backward
passes, since J u is known. Halving u down to one input then takes about log2(N) stencils.

Invariant. Bisection only proposes. An entry is a fault when the step search and the rule of
entries.py confirm it, just as in exhaustive mode.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...support.streams import signed
from ..flat import Array, FlatBlob, largest, typical
from ..measure.dot_product import DotProductTest
from ..measure.stencil import Estimate, Stencil
from ..run.function import Function, OneHot, gradient_of
from .entries import Entries, Judge
from .faults import Fault, LocatedEntry, NonFinite, NotAdditive, is_slight

_TOO_LOOSE = 1 / 4  # of the error that is sought: with a looser bound, the wrong half may be chosen


def locate(judge: Judge, stencil: Stencil, test: DotProductTest) -> Fault | None:
    """Find the fault behind a failed test. None if the entry that it leads to is right."""
    blob, _ = judge.inputs.locate(first_nonzero(test.direction))
    if not_finite := non_finite(blob, test.gradient):
        return not_finite
    narrowed = narrow_to_one_output(stencil.function, test)
    if narrowed is None:
        return NotAdditive(blob)
    row = first_nonzero(narrowed.top_diff)
    stencil = stencil.of_row(row)
    fault = confirm_entry(judge, row, _worst_input(stencil, row, narrowed), test)
    if fault is None or is_slight(fault):
        # An rtol is relative to each entry, and a small one may be far more wrong than the worst.
        if small := _of_small_entries(judge, stencil, row, narrowed):
            other = confirm_entry(judge, row, _worst_input(stencil, row, small), test)
            return other if other and not is_slight(other) else fault or other
    return fault


def _of_small_entries(
    judge: Judge, stencil: Stencil, row: int, test: DotProductTest
) -> DotProductTest | None:
    """Repeat the test of one output for the smaller half of its entries. None if that passes."""
    sizes = np.abs(test.gradient) * (test.direction != 0)
    direction = test.direction * (sizes < typical(sizes))
    if not direction.any():
        return None
    value, bound = np.zeros((2, judge.outputs.size))
    value[[row]], bound[[row]] = stencil.search(direction, wanted=0)
    small = replace(test, direction=direction, jvp=Estimate(value, bound))
    return small if small.excess() > 1 else None


def non_finite(blob: FlatBlob, gradient: Array) -> NonFinite | None:
    """Give the fault of a gradient that is NaN or infinite somewhere in `blob`."""
    offsets = np.flatnonzero(~np.isfinite(gradient[blob.span]))
    return NonFinite(blob, offsets) if len(offsets) else None


def narrow_to_one_output(function: Function, test: DotProductTest) -> DotProductTest | None:
    """Halve v down to one output, each time keeping the half that fails by more.

    The second half's gradient is first inferred by subtraction, and pulled back only if that half
    is kept. Gives None if the two then differ, since backward is not additive in v.
    """
    rows = np.flatnonzero(test.top_diff)
    while len(rows) > 1:
        first_rows, second_rows = np.array_split(rows, 2)
        first_v, second_v = only(test.top_diff, first_rows), only(test.top_diff, second_rows)
        first = replace(test, top_diff=first_v, gradient=gradient_of(function, first_v))
        inferred = replace(test, top_diff=second_v, gradient=test.gradient - first.gradient)
        if first.excess() >= inferred.excess():
            rows, test = first_rows, first
            continue
        second = replace(inferred, gradient=gradient_of(function, second_v))
        if abs(second.computed - inferred.computed) > max(inferred.error / 2, test.error_bound):
            return None
        rows, test = second_rows, second
    return test


def dominant_output(linear: Callable[[Array], float], top_diff: Array) -> int:
    """Halve a top diff down to one output that has a large share in `linear(top_diff)`."""
    rows, whole = np.flatnonzero(top_diff), linear(top_diff)
    while len(rows) > 1:
        first, second = np.array_split(rows, 2)
        rows, whole = _larger_half(first, second, linear(only(top_diff, first)), whole)
    return int(rows[0])


def _worst_input(stencil: Stencil, row: int, test: DotProductTest) -> int:
    """Halve u down to one input, for a test and a stencil of the one output `row`."""
    direction, weight = test.direction, test.top_diff[row]
    terms = test.gradient * direction / weight

    def error_of(columns: Array, wanted: float) -> tuple[float, float]:
        """Give these inputs' share of the error, and its error bound."""
        derivative, bound = stencil.search(only(direction, columns), wanted)
        return terms[columns].sum() - derivative[0], bound[0]

    def halve(first: Array, second: Array, error: float) -> tuple[Array, float]:
        limit = _TOO_LOOSE * abs(error)
        share, bound = error_of(first, limit / 2)
        if bound > limit:  # that half meets a kink, and the other may not
            other_share, other_bound = error_of(second, limit / 2)
            if other_bound < bound:
                share = error - other_share
        return _larger_half(first, second, share, error)

    columns = np.flatnonzero(direction)
    error = (test.computed - test.estimated) / weight
    # An output has few inputs as a rule, and backward probably knows which. So cut there first.
    claimed = terms[columns] != 0
    if claimed.any() and not claimed.all():
        columns, error = halve(columns[claimed], columns[~claimed], error)
    while len(columns) > 1:
        first, second = np.array_split(columns, 2)
        columns, error = halve(first, second, error)
    return int(columns[0])


def _larger_half(first: Array, second: Array, share: float, whole: float) -> tuple[Array, float]:
    """Given the first half's `share` of a sum, give the half with the larger share, and that."""
    return (first, share) if abs(share) >= abs(whole - share) else (second, whole - share)


def confirm_entry(judge: Judge, row: int, column: int, test: DotProductTest) -> Fault | None:
    """Judge one entry as exhaustive mode would. The fault keeps `test`, to try corrections on."""
    blob, _ = judge.inputs.locate(column)
    rows, columns = np.array([row]), np.array([column])
    backward = judge.gradients.rows(OneHot(rows, 1))

    direction = np.zeros(judge.inputs.size)
    scale = direction[column] = judge.differences.scale[column]
    wanted = judge.gradients.rtol * largest(backward.computed[0, blob.span]) * scale
    numerical = judge.differences.along(direction, wanted, rows=rows).times(1 / scale)[None]

    # The rule needs the size of the blob's other entries. A dense top diff of at most 1 shows it.
    top, _ = judge.outputs.locate(row)
    dense = only(signed(judge.rng, judge.outputs.size) / 2, top.span)
    elsewhere = largest(gradient_of(judge.gradients.widest, dense)[blob.span])

    entries = Entries(blob, rows, columns, backward.of(columns), numerical, elsewhere)
    judge.mark_wrong(entries)
    if not entries.wrong.any():
        return None
    return LocatedEntry(entries, judge.outputs, entries.wrong, entries.wrong, test)


def only(values: Array, positions: Array | slice) -> Array:
    """Copy a vector, with zeros everywhere but at `positions`."""
    kept = np.zeros(len(values))
    kept[positions] = values[positions]
    return kept


def first_nonzero(values: Array) -> int:
    return int(np.argmax(values != 0))
