"""From a projection that disagrees to one wrong entry, by bisection, and on to its cause."""

from dataclasses import replace

import numpy as np

from ..blob import Array
from . import diagnosis
from .analytic import OneHot
from .judge import Entries
from .numeric import signed
from .outcome import Cause, Outcome
from .patterns import factor_meaning, where_in_blob
from .ports import largest
from .projection import Projection, Projector
from .rearrangements import rearrangements
from .ties import NEAR_TIE, BadTie


class Locator:
    def __init__(self, projector: Projector, outcome: Outcome) -> None:
        self._projector, self._judge, self._outcome = projector, projector.judge, outcome

    def examine(self, projection: Projection, keeps_ties: bool = False) -> None:
        """Record the fault behind a disagreement. Only a confirmed entry or tie counts as one."""
        judge, outcome = self._judge, self._outcome
        broken = ~np.isfinite(projection.gradient) & (projection.direction != 0)
        if broken.any():
            port, _ = judge.inputs.locate(int(np.argmax(broken)))
            outcome.causes.append(diagnosis.non_finite(port, np.flatnonzero(broken[port.span])))
            return
        if projection.excess(judge.analytic.user_rtol) <= 1:
            return
        row, narrowed = self._one_output(projection)
        columns, narrowed = self._fewest_inputs(row, narrowed, keeps_ties)
        if len(columns) > 1 and keeps_ties and narrowed.excess(judge.analytic.rtol) > 1:
            if np.ptp(judge.numeric.x[columns]) <= NEAR_TIE * largest(judge.numeric.x[columns]):
                unit = narrowed.direction[columns[0]] * narrowed.top_diff[0]
                claimed = columns[narrowed.gradient[columns] != 0]
                group = claimed if len(claimed) > 1 else columns
                tie = BadTie(row, group, narrowed.computed / unit, narrowed.estimated / unit)
                outcome.bad_ties.append(tie)
                outcome.causes.append(diagnosis.of_tie(tie, judge.inputs, judge.outputs))
                return
        entries = self._judge_entry(row, int(columns[0]))
        if entries.wrong.any():
            outcome.entries.append(entries)
            outcome.causes.append(self._cause(entries, projection))
        elif entries.slopes.kink.any() or judge.ties.tied[columns].any():
            outcome.kinks[entries.port.name] = int(max(1, judge.ties.tied[entries.port.span].sum()))
        elif projection.excess(judge.analytic.rtol) > 1:
            outcome.unlocated.append(entries.port)

    def _one_output(self, projection: Projection) -> tuple[int, Projection]:
        """Halve the top diff. The slopes are known, so this takes backward passes alone."""
        rows = np.flatnonzero(projection.top_diff)
        while len(rows) > 1:
            first, second = np.array_split(rows, 2)
            top_diff = _only(projection.top_diff, first)
            one = self._projector.project(projection.direction, projection.slopes, top_diff)
            # Backward is linear in the top diff, so the other half needs no call.
            rest = _only(projection.top_diff, second)
            other = replace(one, top_diff=rest, gradient=projection.gradient - one.gradient)
            rows, projection = (first, one) if self._worse(one, other) else (second, other)
        fresh = self._projector.project(
            projection.direction, projection.slopes, projection.top_diff
        )
        return int(rows[0]), replace(
            fresh, top_diff=fresh.top_diff[rows], slopes=fresh.slopes[rows]
        )

    def _fewest_inputs(
        self, row: int, projection: Projection, keeps_ties: bool
    ) -> tuple[Array, Projection]:
        """Halve the direction, by value so that tied inputs stay together as long as they can."""
        x = self._judge.numeric.x
        columns = np.flatnonzero(projection.direction)
        columns = columns[np.argsort(x[columns], kind="stable")]
        # An output has few inputs as a rule, and backward probably knows which.
        claimed = projection.gradient[columns] != 0
        if keeps_ties:
            claimed = np.isin(x[columns], x[columns[claimed]])
        split = (columns[claimed], columns[~claimed]) if 0 < claimed.mean() < 1 else None
        while len(columns) > 1:
            cut = len(columns) // 2
            if x[columns[0]] != x[columns[-1]]:
                cut = int(np.searchsorted(x[columns], x[columns[cut]])) or int(
                    np.searchsorted(x[columns], x[columns[0]], "right")
                )
            first, second = split or (columns[:cut], columns[cut:])
            split = None
            one = self._part(row, projection, first)
            if (
                one.excess(self._judge.analytic.user_rtol) > 1
                and _error(one) > _error(projection) / 4
            ):
                columns, projection = first, one
                continue
            other = self._part(row, projection, second)
            if not max(one.excess(), other.excess()) > 1:
                break
            columns, projection = (first, one) if self._worse(one, other) else (second, other)
        return columns, projection

    def _part(self, row: int, projection: Projection, columns: Array) -> Projection:
        direction = _only(projection.direction, columns)
        wanted = _error(projection) / abs(projection.top_diff[0]) / 8
        slopes = self._judge.numeric.along(direction, wanted, rows=np.array([row]))
        return replace(projection, direction=direction, slopes=slopes)

    def _worse(self, one: Projection, other: Projection) -> bool:
        rtol = self._judge.analytic.user_rtol
        return one.excess(rtol) >= other.excess(rtol)

    def _judge_entry(self, row: int, column: int) -> Entries:
        judge = self._judge
        port, _ = judge.inputs.locate(column)
        rows, columns = np.array([row]), np.array([column])
        given, computed = judge.analytic.gradients(OneHot(judge.outputs.size, 1)[row][None])
        direction = np.zeros(judge.inputs.size)
        scale = direction[column] = judge.numeric.scale[column]
        wanted = 2**-22 * largest(computed[0, port.span]) * scale
        along = judge.numeric.along(direction, wanted, rows=rows)
        slopes = along.times(1 / scale)[None]
        top, _ = judge.outputs.locate(row)
        dense = _only(signed(self._projector.rng, judge.outputs.size) / 2, top.span)
        elsewhere = largest(judge.numeric.harness.gradient(dense)[port.span])
        given, computed = given[:, columns], computed[:, columns]
        return judge.entries(port, rows, columns, given, computed, slopes, elsewhere)

    def _cause(self, entries: Entries, projection: Projection) -> Cause:
        """Guess from the entry, and confirm on the projection of its whole blob."""
        port, outputs = entries.port, self._judge.outputs
        computed, true = float(entries.computed[0, 0]), float(entries.estimated[0, 0])
        gradient = projection.gradient[port.span]

        def explains(candidate: Array) -> bool:
            whole = projection.gradient.copy()
            whole[port.span] = candidate
            mended = replace(projection, gradient=whole)
            return mended.excess(2**-20) <= 1 and _error(mended) < _error(projection) / 16

        element = port.element(int(entries.columns[0]) - port.span.start)
        if not gradient.any():
            return diagnosis.missing_gradient(port, "in the whole blob")
        if computed and true and projection.computed and projection.estimated:
            factor = projection.computed / projection.estimated
            error = float(entries.slopes.bar[0, 0] / abs(true)) + 2**-18
            error += projection.bar / abs(projection.estimated)
            telling = np.count_nonzero(gradient) > 1 or factor_meaning(factor, error, port, outputs)
            if telling and abs(computed / true / factor - 1) <= min(error, abs(factor - 1) / 8):
                return diagnosis.wrong_scale(port, factor, error, outputs)
        for how, order in rearrangements(port.shape):
            if explains(gradient[order]):
                return diagnosis.misplaced_gradient(port, how)
        for other in self._judge.inputs:
            if other != port and other.count == port.count:
                if explains(projection.gradient[other.span]):
                    pair = " and ".join(sorted((port.name, other.name)))
                    return diagnosis.misplaced_gradient(port, f"those of {pair} are swapped")
        if computed == 0:
            silent = gradient == 0
            if silent[entries.columns[0] - port.span.start] and silent.mean() < 0.25:
                where = where_in_blob(port, silent, np.ones(port.count, bool))
                if (
                    not where.endswith(port.element(np.flatnonzero(silent)[-1]))
                    or silent.sum() == 1
                ):
                    return diagnosis.missing_gradient(port, where)
            return diagnosis.missing_gradient(port, f"at {element}, and perhaps elsewhere")
        text = f"is wrong at {element}, and perhaps elsewhere: {computed:.6g} for {true:.6g}."
        return Cause("wrong-gradient", port, "", text)


def _only(values: Array, positions: Array | slice) -> Array:
    kept = np.zeros(len(values))
    kept[positions] = values[positions]
    return kept


def _error(projection: Projection) -> float:
    return abs(projection.computed - projection.estimated)
