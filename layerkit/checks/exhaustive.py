"""Exhaustive mode: every entry of the Jacobian."""

from functools import cached_property

import numpy as np

from ..blob import Array
from ..errors import counted
from . import diagnosis
from .analytic import OneHot
from .judge import Entries, Judge
from .ladder import Slopes
from .numeric import Numeric
from .outcome import Outcome
from .ports import Port, largest

_ENTRIES_AT_ONCE = 2**15  # so that temporaries stay in the cache
_FINE_ENOUGH = 2**-20  # of a blob's largest gradient


class Jacobian:
    """The numeric Jacobian, measured once and refined where a backward calls for it."""

    def __init__(self, numeric: Numeric) -> None:
        self.numeric = numeric
        self._refined = np.zeros(len(numeric.x), bool)
        self._bent = np.zeros(len(numeric.x), bool)
        self.widest = np.zeros(len(numeric.x))  # each column's largest error bar

    @cached_property
    def slopes(self) -> Slopes:
        """Arrays of shape (inputs, outputs), from one central difference for each input."""
        numeric = self.numeric
        shape = len(numeric.x), len(numeric.y)
        slopes = Slopes(np.empty(shape), np.empty(shape), np.zeros(shape, bool))
        for columns in self._chunks(np.arange(shape[0])):
            steps = np.minimum(2 * numeric.step * numeric.scale[columns], numeric.reach[columns])
            (up, above), (down, below) = (numeric.moved(columns, s) for s in (steps, -steps))
            bend = above + below
            bend -= 2 * numeric.y
            middle = np.subtract(above, below, out=above)
            middle /= up - down
            bar = np.multiply(numeric.noise.level, 4 / up, out=below)
            part = slice(columns[0], columns[-1] + 1)
            np.subtract(middle, bar, out=slopes.low[part])
            np.add(middle, bar, out=slopes.high[part])
            # The gap between the two sides' slopes, beyond what noise explains.
            gap = (np.abs(bend, out=bend) - 16 * numeric.noise.level).max(axis=1) / up[:, 0]
            self._bent[part] = ~(gap <= 2**-10 * np.abs(middle).max(axis=1))
            self.widest[part] = numeric.noise.level.max() * 4 / up[:, 0]
        return slopes

    def refine(self, port: Port, computed: Array, size: float, judge: Judge) -> bool:
        """Take the ladder over a blob's doubtful columns. Says if all then agree, and are sharp."""
        columns = np.arange(port.span.start, port.span.stop)
        doubtful = self._doubtful(columns, port, computed, size, judge) | self._bent[port.span]
        if not doubtful.any():
            return True
        steady = self.slopes[port.span][~self._bent[port.span]]
        measured = max(np.nanmax(steady.low, initial=0), -np.nanmin(steady.high, initial=0))
        wanted = _FINE_ENOUGH / 4 * min(size, measured or size)
        for chunk in self._chunks(columns[doubtful & ~self._refined[port.span]]):
            better = self.numeric.columns(chunk, np.full(len(chunk), wanted))
            self.slopes.low[chunk], self.slopes.high[chunk] = better.low, better.high
            self.slopes.kink[chunk], self._refined[chunk] = better.kink, True
            self.widest[chunk] = better.bar.max(axis=1)
        columns = columns[doubtful]
        left = self._doubtful(columns, port, computed, size, judge)
        return not (left.any() or self.slopes.kink[columns].any())

    def _doubtful(
        self, columns: Array, port: Port, computed: Array, size: float, judge: Judge
    ) -> Array:
        agree = []
        for chunk in self._chunks(columns):
            given = computed.T[chunk - port.span.start]
            tolerance = np.abs(given)
            tolerance *= judge.analytic.rtol
            tolerance += judge.floor(size)
            inside = (given + tolerance >= self.slopes.low[chunk]) & (
                given - tolerance <= self.slopes.high[chunk]
            )
            agree.append(inside.all(axis=1))
        sharp: Array = self.widest[columns] <= _FINE_ENOUGH * size
        return np.asarray(~(sharp & np.concatenate(agree)))

    def _chunks(self, columns: Array) -> list[Array]:
        size = max(1, _ENTRIES_AT_ONCE // len(self.numeric.y))
        return [columns[start : start + size] for start in range(0, len(columns), size)]


def check_exhaustively(judge: Judge, jacobian: Jacobian, loss_weight: float) -> Outcome:
    outcome = Outcome()
    rows = np.arange(judge.outputs.size)
    given, computed = judge.analytic.gradients(OneHot(len(rows), loss_weight))
    given /= loss_weight
    if computed is not given:
        computed /= loss_weight
    unsettled = []
    for port in judge.inputs:
        if port.count:
            own = computed[:, port.span]
            size, columns = largest(own), np.arange(port.span.start, port.span.stop)
            plain = jacobian.refine(port, own, size, judge) and size > 0 and len(judge.outputs) == 1
            raw = own if computed is given else given[:, port.span]
            parts = port, rows, columns, raw, own, _transposed(jacobian.slopes[port.span])
            if plain:  # the usual case, in which the rest would only repeat the comparison
                entries = Entries(*parts, np.zeros((1, 1)), np.zeros(own.shape, bool))
                outcome.spread[port.name] = float(jacobian.widest[port.span].max() / size)
                allowed = judge.analytic.rtol + float(judge.floor(1))
                outcome.resolution[port.name] = outcome.spread[port.name] + allowed
            else:
                unsettled.append(entries := judge.entries(*parts))
            outcome.entries.append(entries)
    for entries in unsettled:
        if entries.wrong.any():
            outcome.causes += diagnosis.of_whole_blob(entries, outcome.entries, judge.outputs)
        _take_stock(entries, judge, outcome)
    if outcome.kinks:
        _move_ties_together(computed, _transposed(jacobian.slopes), judge, outcome)
    return outcome


def _move_ties_together(computed: Array, slopes: Slopes, judge: Judge, outcome: Outcome) -> None:
    sound = judge.inputs.per_element(not outcome.is_faulty(port) for port in judge.inputs) > 0
    slopes = Slopes(slopes.low, slopes.high, slopes.kink & sound)
    for row in np.flatnonzero(slopes.kink.sum(axis=1) > 1):
        if tie := judge.ties.check_together(int(row), computed[row], slopes[row]):
            outcome.bad_ties.append(tie)
            outcome.causes.append(diagnosis.of_tie(tie, judge.inputs, judge.outputs))
            return


def _take_stock(entries: Entries, judge: Judge, outcome: Outcome) -> None:
    """Record how much of a blob was really put to the test."""
    port, slopes = entries.port, entries.slopes
    bar, size = slopes.bar, np.abs(slopes.middle)
    near_kink = slopes.kink
    if near_kink.any():
        # Where noise calls for long steps, a kink cuts them short from further away.
        if (measured := ~near_kink & (size > bar)).any():
            near_kink = near_kink | (bar > max(largest(size) / 8, 8 * np.median(bar[measured])))
        outcome.kinks[port.name] = int(near_kink.any(axis=0).sum())
        unmeasured = np.flatnonzero(np.isnan(bar).any(axis=0))
        if len(unmeasured):
            outcome.doubts.append(
                f"No step in either direction is usable at {counted(len(unmeasured), 'input')}, "
                f"such as {port.element(unmeasured[0])}: {diagnosis.failure(judge.numeric)}"
            )
        elif np.isinf(bar).any(axis=0).mean() > 0.5:
            outcome.doubts.append(
                f"The slopes along {port.name} do not settle at any step. Try other inputs."
            )
    # A kink that is too small to see tells as little as a slope that is.
    visible = (size > bar) | (
        slopes.kink & (bar > 2 * np.abs(entries.tolerance)) & (size > bar / 2)
    )
    if not visible.any():
        outcome.invisible.append(port)
        return
    worst = 0.0
    for top in judge.outputs:
        if visible[top.span].any():
            # An output that no step moved, and that has no gradient, does not depend on the input.
            tested = ~near_kink[top.span] & (
                (size[top.span] + np.abs(entries.computed[top.span])) > 0
            )
            margin = largest((bar[top.span] + entries.tolerance[top.span]) * tested)
            worst = max(worst, margin / largest(size[top.span] * visible[top.span]))
    outcome.resolution[port.name] = worst
    smooth = visible & ~slopes.kink
    outcome.spread[port.name] = float((bar[smooth] / size[smooth]).min()) if smooth.any() else 0


def _transposed(slopes: Slopes) -> Slopes:
    return Slopes(slopes.low.T, slopes.high.T, slopes.kink.T)
