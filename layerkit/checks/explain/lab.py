"""Experiments on the function, within a budget of calls.

Where the Jacobian was not measured, a table is made from a sample. A column costs two forwards,
and a row one forward and one backward. An entry is known where the two cross. With s the noise,

    true = (f(x + h) - f(x - h)) / 2h  +-  (4 s + |f(x + h) - 2 f(x) + f(x - h)|) / h.

That bound spans both one-sided differences, so it covers curvature and a kink within the step.

Invariant. An experiment that the budget cannot pay for is not run, and confirms nothing.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...support.streams import Stream
from ..flat import Array, FlatBlob, largest
from ..judge.entries import Judge
from ..judge.sketch import random_test
from ..measure.jacobian import NOISE_GAIN
from ..measure.stencil import Stencil
from ..precision import FLOAT64
from ..run.function import Function, OneAtATime, OneHot, Shifted, gradient_of
from .table import Scene, Table

CALLS = 500  # for all the explanations of one check
_LINE_CALLS = 2  # for a row or a column
_TEST_CALLS = 8  # for a dot-product test
_FIRST_SHARE = 0.5  # of the budget goes to the first sample, and the rest to confirming
_ROOM = 2**21  # entries for whole lines, since a sample of only the largest entries is biased
_KEPT = 2**14  # entries of a line, its largest, once that room is used up
_TRUNCATION = 2**-20  # of an entry, at an inflection, where the second difference shows none
_CANCELLATION = 2**-30  # of a line's largest entry: what rounding may leave in the others
_FEW = 4  # elements that are sampled for any one reason


@dataclass
class Budget:
    calls: int

    def spend(self, calls: int) -> bool:
        """Take some calls, if that many are left."""
        if calls > self.calls:
            return False
        self.calls -= calls
        return True


class Line(NamedTuple):
    """A row or a column, by its largest entries."""

    positions: Array
    values: Array
    bounds: Array
    rest: float  # every other entry: 0, or NaN if some that are not zero were dropped

    @classmethod
    def of(cls, values: Array, bounds: Array, wanted: Iterable[int], room: int) -> "Line":
        positions, rest = np.flatnonzero((values != 0) | (bounds != 0)), 0.0
        if len(positions) > max(room, _KEPT):
            kept = np.argpartition(np.abs(values[positions]), -_KEPT)[-_KEPT:]
            positions, rest = np.union1d(positions[kept], np.fromiter(wanted, int)), np.nan
        return cls(positions, values[positions], bounds[positions], rest)

    def at(self, positions: Array) -> Array:
        """Give the values and the bounds at some positions, as two rows."""
        found = np.full((2, len(positions)), self.rest)
        ends = (self.positions.searchsorted(positions, side) for side in ("left", "right"))
        is_kept = np.not_equal(*ends)
        k = self.positions.searchsorted(positions[is_kept])
        found[:, is_kept] = self.values[k], self.bounds[k]
        return found

    def strongest(self, count: int) -> list[int]:
        return list(self.positions[np.argsort(-np.abs(self.values))[:count]].tolist())

    def any_of(self, count: int, rng: np.random.Generator) -> list[int]:
        return list(rng.permutation(self.positions[np.abs(self.values) > 0])[:count].tolist())


class Lab:
    """Measures one blob's Jacobian, a few lines at a time.

    If `is_summed`, backward is trusted only with a top diff of ones. The Jacobian then has one row,
    which is the sum of the real ones.
    """

    def __init__(self, judge: Judge, scene: Scene, budget: Budget, is_summed: bool = False) -> None:
        self._judge, self.scene, self._budget, self._is_summed = judge, scene, budget, is_summed
        self.function: Function = judge.gradients.widest
        self.rng = Stream.EXPLANATIONS.of(self.function.seed)
        self._scale = judge.differences.scale[scene.blob.span]
        self._rows: dict[int, Line] = {}
        self._columns: dict[int, Line] = {}
        self._steps: dict[int, float] = {}
        self._room = _ROOM

    def at(self, values: Array) -> "Lab | None":
        """Make a lab in which the blob has other values. None if forward does not take them."""
        blob, x = self.scene.blob, self.function.x.copy()
        if not self._budget.spend(1):
            return None
        x[blob.span] = values = self.function.precision.rounded(values.ravel().astype(float))
        function = Shifted(self.function, x)
        if not np.isfinite(function.y).all():
            return None
        known = {**self.scene.values, blob.name: values.reshape(blob.shape)}
        scene = replace(self.scene, values=known, y=function.y)
        other = Lab(self._judge, scene, self._budget, self._is_summed)
        other.function, other._scale = function, np.where(values, np.abs(values), self._scale)
        return other

    def first_sample(self, row: int | None = None, column: int | None = None) -> Table:
        """Sample around one entry, at the ends of the blob's axes and values, and at random."""
        blob, x = self.scene.blob, self.scene.x.ravel()
        pair = _LINE_CALLS if self._is_summed or self.scene.outputs.size == 1 else 2 * _LINE_CALLS
        most = int(_FIRST_SHARE * self._budget.calls / pair)
        row, column = row or 0, int(np.abs(x).argmax()) if column is None else column
        self.measure([column], [row])
        extremes = x.argmin(), x.argmax(), np.abs(x).argmin()
        reasons = [*_lines_through(blob, column), [int(k) for k in extremes]]
        if row in self._rows:
            reasons += [self._rows[row].strongest(_FEW), self._rows[row].any_of(2 * _FEW, self.rng)]
        at_random = self.rng.choice(blob.count, min(most, blob.count), replace=False)
        # Every other one lies on a coarse grid, so that each index of an axis comes up again.
        grid = [self.rng.choice(self.rng.choice(n, _FEW), len(at_random)) for n in blob.shape]
        if grid and blob.count > most:
            at_random[::2] = np.ravel_multi_index(tuple(grid), blob.shape)[::2]
        in_turn = [each[k] for k in range(2 * _FEW) for each in reasons if k < len(each)]
        columns = list(dict.fromkeys([*in_turn[: 2 * most // 3], *at_random]))
        rows = []
        if column in self._columns and not self._is_summed:
            top, offset = self.scene.outputs.locate(row)
            rows = [top.span.start + k for line in _lines_through(top, offset) for k in line[:2]]
            rows = [*self._columns[column].any_of(_FEW, self.rng), *rows][: most // 4]
        return self._filled_in(self.measure(columns[: most - len(rows)], rows), most // 16)

    def _filled_in(self, table: Table, count: int) -> Table:
        """Measure more of the row and the column of some wrong entries, to show what they share."""
        rows: list[int] = []
        columns: list[int] = []
        for k in self.rng.permutation(np.flatnonzero(table.wrong))[:count]:
            rows += self._columns[int(table.columns[k])].any_of(_FEW - 1, self.rng)
            columns += self._rows[int(table.rows[k])].any_of(2, self.rng)
        return self.measure(columns, rows)

    def measure(
        self, columns: Iterable[int] = (), rows: Iterable[int] = (), keep: int = 0
    ) -> Table:
        """Add some lines to the sample, each with one that crosses it, and give all of it.

        It stops when only `keep` calls are left.
        """
        columns = list(map(int, columns))
        for row in map(int, rows):
            if self._budget.calls > keep and self._add_row(row) and not self._crosses(row):
                columns += self._rows[row].strongest(1) or [self._column_near(row)]
        for k, column in enumerate(columns):
            if self._budget.calls > keep and self._add_column(column):
                line, is_alike = self._columns[column], self.scene.blob.count == len(self.scene.y)
                crossing = line.strongest(1) if is_alike or k % 2 else line.any_of(1, self.rng)
                self._add_row(crossing[0] if crossing else self._row_of(column))
        return self._table()

    def finds_error(self, columns: Array | None, rows: Array | None) -> bool:
        """Run one dot-product test of all entries in some columns, or in some rows.

        True if it fails, or cannot be paid for. Each is a mask, or None for all.
        """
        judge, function, span = self._judge, self.function, self.scene.blob.span
        if not self._budget.spend(_TEST_CALLS):
            return True
        direction = judge.differences.random_direction(self.rng, [self.scene.blob], True)
        if columns is not None:
            direction[span] *= columns
        stencil = Stencil(function, judge.differences.noise)
        jvp = stencil.at(direction, stencil.precision.first_step)
        if rows is not None:
            jvp.error_bound[~rows] = np.inf
        if not np.isfinite(jvp.error_bound).any():
            return False
        test = random_test(judge, stencil, direction, jvp)
        if self._is_summed:
            ones = np.ones(len(function.y))
            test = replace(test, top_diff=ones, gradient=gradient_of(function, ones))
        floor = max(test.floor, judge.gradients.noise.share_along(direction))
        return replace(test, floor=floor).excess(judge.gradients.user_rtol) > 1

    def true_at(self, rows: Array, columns: Array) -> Array:
        """Look up entries of any rows, in columns that were measured."""
        true = np.full(len(rows), np.nan)
        for column, line in self._columns.items():
            true[columns == column] = line.at(rows[columns == column])[0]
        return true

    def row(self, row: int) -> Line | None:
        """Give what backward makes of one output. None if that cannot be paid for."""
        self._add_row(row)
        return self._rows.get(row)

    def column(self, column: int) -> Line | None:
        """Give what one input truly does to the outputs. None if that cannot be paid for."""
        self._add_column(column)
        return self._columns.get(column)

    @property
    def has_sampled(self) -> bool:
        return bool(self._columns)

    def _crosses(self, row: int) -> bool:
        """True if backward gives a row some gradient in a column that was measured."""
        return bool(self._rows[row].at(np.fromiter(self._columns, int))[0].any())

    def _add_column(self, column: int) -> bool:
        if column in self._columns or not self._budget.spend(_LINE_CALLS):
            return False
        function, differences = self.function, self._judge.differences
        position = self.scene.blob.span.start + column
        scale = self._scale[column]
        if differences.precision is not FLOAT64:  # noise would drown a small input's own step
            scale = max(scale, differences.typical[position])
        step = min(differences.precision.first_step * scale, differences.max_step[position])
        ends = function.precision.rounded(function.x[position] + np.array([step, -step]))
        changes = function.evaluate(OneAtATime(np.full(2, position), ends)) - function.y
        above, below = changes.sum(axis=1, keepdims=True) if self._is_summed else changes
        step = self._steps[column] = (ends[0] - ends[1]) / 2
        true = (above - below) / (2 * step)
        self._columns[column] = Line.of(true, np.abs(above + below) / step, self._rows, self._room)
        self._room -= len(self._columns[column].positions)
        return True

    def _add_row(self, row: int) -> bool:
        if row in self._rows or not self._budget.spend(_LINE_CALLS):
            return False
        top_diffs = [np.ones(len(self.scene.y))] if self._is_summed else OneHot(np.array([row]), 1)
        computed = self.function.pull_back(top_diffs)[0, self.scene.blob.span]
        # A loss has one row, which every later column crosses.
        room = len(computed) if self._is_summed or len(self.scene.y) == 1 else self._room
        bounds = np.broadcast_to(0.0, computed.shape)
        self._rows[row] = Line.of(computed, bounds, self._columns, room)
        self._room -= len(self._rows[row].positions)
        return True

    def _column_near(self, row: int) -> int:
        """Guess an input that an output depends on, where backward names none."""
        if self._is_summed:
            return 0
        top, offset = self.scene.outputs.locate(row)
        return _counterpart(top, offset, self.scene.blob)

    def _row_of(self, column: int) -> int:
        """Find an output for which backward may give a gradient to an input that affects none."""
        if self._is_summed:
            return 0
        top = self.scene.top or next(iter(self.scene.outputs))
        return int(top.span.start) + _counterpart(self.scene.blob, column, top)

    def _table(self) -> Table:
        judge, blob = self._judge, self.scene.blob
        rows, columns = np.fromiter(self._rows, int), np.fromiter(self._columns, int)
        if not (len(rows) and len(columns)):
            zeros = np.zeros((0, 0))
            return Table.of_grid(self.scene, rows, columns, zeros, zeros, zeros, zeros, zeros > 0)
        computed = np.array([line.at(columns)[0] for line in self._rows.values()])
        true, bound = np.stack([line.at(rows) for line in self._columns.values()], axis=2)
        noise = judge.differences.noise.level
        noise = noise.sum(keepdims=True) if self._is_summed else noise[rows]
        bound += NOISE_GAIN * noise[:, None] / np.array([*self._steps.values()])
        greatest = max(largest(line.values) for line in self._rows.values())
        bound += _TRUNCATION * np.abs(true)
        slack = bound + np.fmax(
            max(judge.floor, _CANCELLATION) * greatest,
            judge.gradients.noise.allowance(blob.span.start + columns, greatest),
        )
        rtol = max(judge.gradients.user_rtol, self.function.precision.rtol)
        slack += rtol * np.fmax(np.abs(computed), np.abs(true))
        wrong = np.abs(computed - true) > slack
        is_whole = len(columns) == blob.count and len(rows) >= self.scene.outputs.size
        grids = computed, true, bound, slack, wrong
        return Table.of_grid(self.scene, rows, columns, *grids, is_sample=not is_whole)


def _lines_through(blob: FlatBlob, offset: int) -> list[list[int]]:
    """Give offsets along each axis through an element: the ends, its neighbours, and the middle."""
    lines, stride = [], blob.count
    for size, index in zip(blob.shape, map(int, np.unravel_index(offset, blob.shape)), strict=True):
        stride //= size
        indices = dict.fromkeys([0, size - 1, index + 1, index - 1, 1, size - 2, size // 2])
        lines.append([int(offset + (k - index) * stride) for k in indices if 0 <= k < size])
    return lines


def _counterpart(blob: FlatBlob, offset: int, other: FlatBlob) -> int:
    """Give the element of another blob that lies at the same share of each axis."""
    if len(blob.shape) != len(other.shape) or not blob.shape:
        return offset * other.count // blob.count
    index = np.array(np.unravel_index(offset, blob.shape)) * other.shape // blob.shape
    return int(np.ravel_multi_index(tuple(index), other.shape))
