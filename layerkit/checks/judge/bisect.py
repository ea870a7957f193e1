"""From a projection that disagrees to one wrong entry, by bisection."""

from dataclasses import replace

import numpy as np

from ..flat import Array, largest
from ..measure.projection import Projection, Projector
from ..run.function import OneHot, gradient_of
from ..streams import signed
from .entries import Entries, Judge
from .faults import NonFinite, WrongProjection
from .outcome import Outcome
from .ties import NEAR_TIE, BadTie


class Locator:
    def __init__(self, judge: Judge, projector: Projector, outcome: Outcome) -> None:
        self._projector, self._judge, self._outcome = projector, judge, outcome

    def examine(self, projection: Projection, keeps_ties: bool = False) -> None:
        """Record the fault behind a disagreement. Only a confirmed entry or tie counts as one."""
        judge, outcome = self._judge, self._outcome
        broken = ~np.isfinite(projection.gradient) & (projection.direction != 0)
        if broken.any():
            blob, _ = judge.inputs.locate(int(np.argmax(broken)))
            outcome.faults.append(NonFinite(blob, np.flatnonzero(broken[blob.span])))
            return
        if projection.excess(judge.gradients.user_rtol) <= 1:
            return
        row, narrowed = self._one_output(projection)
        columns, narrowed = self._fewest_inputs(row, narrowed, keeps_ties)
        if len(columns) > 1 and keeps_ties and narrowed.excess(judge.gradients.rtol) > 1:
            if np.ptp(x := judge.differences.x[columns]) <= NEAR_TIE * largest(x):
                unit = narrowed.direction[columns[0]] * narrowed.top_diff[0]
                claimed = columns[narrowed.gradient[columns] != 0]
                group = claimed if len(claimed) > 1 else columns
                slopes = narrowed.computed / unit, narrowed.estimated / unit
                outcome.faults.append(BadTie(judge.inputs.locate(group[0])[0], row, group, *slopes))
                return
        entries = self._judge_entry(row, int(columns[0]))
        coverage = outcome.coverage[entries.blob.name]
        if entries.wrong.any():
            outcome.entries.append(entries)
            wrong = entries.wrong
            outcome.faults.append(WrongProjection(entries, judge.outputs, wrong, wrong, projection))
        elif entries.slopes.kink.any() or judge.ties.tied[columns].any():
            coverage.kinks = int(max(1, judge.ties.tied[entries.blob.span].sum()))
        elif projection.excess(judge.gradients.rtol) > 1:
            coverage.is_unlocated = True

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
        direction, slopes, top_diff = projection.direction, projection.slopes, projection.top_diff
        fresh = self._projector.project(direction, slopes, top_diff)
        return int(rows[0]), replace(fresh, top_diff=top_diff[rows], slopes=slopes[rows])

    def _fewest_inputs(
        self, row: int, projection: Projection, keeps_ties: bool
    ) -> tuple[Array, Projection]:
        """Halve the direction, by value so that tied inputs stay together as long as they can."""
        x = self._judge.differences.x
        columns = np.flatnonzero(projection.direction)
        columns = columns[np.argsort(x[columns], kind="stable")]
        # An output has few inputs as a rule, and backward probably knows which.
        claimed = projection.gradient[columns] != 0
        if keeps_ties:
            claimed = np.isin(x[columns], x[columns[claimed]])
        split = (columns[claimed], columns[~claimed]) if 0 < claimed.mean() < 1 else None
        while len(columns) > 1:
            cut, values = len(columns) // 2, x[columns]
            if values[0] != values[-1]:
                cut = int(values.searchsorted(values[cut]) or np.sum(values == values[0]))
            first, second = split or (columns[:cut], columns[cut:])
            split = None
            one = self._part(row, projection, first)
            if one.excess(self._judge.gradients.user_rtol) > 1 and one.error > projection.error / 4:
                columns, projection = first, one
                continue
            other = self._part(row, projection, second)
            if not max(one.excess(), other.excess()) > 1:
                break
            columns, projection = (first, one) if self._worse(one, other) else (second, other)
        return columns, projection

    def _part(self, row: int, projection: Projection, columns: Array) -> Projection:
        direction = _only(projection.direction, columns)
        wanted = projection.error / abs(projection.top_diff[0]) / 8
        slopes = self._judge.differences.along(direction, wanted, rows=np.array([row]))
        return replace(projection, direction=direction, slopes=slopes)

    def _worse(self, one: Projection, other: Projection) -> bool:
        rtol = self._judge.gradients.user_rtol
        return one.excess(rtol) >= other.excess(rtol)

    def _judge_entry(self, row: int, column: int) -> Entries:
        judge = self._judge
        blob, _ = judge.inputs.locate(column)
        rows, columns = np.array([row]), np.array([column])
        given, computed = judge.gradients.rows(OneHot(rows, 1))
        direction = np.zeros(judge.inputs.size)
        scale = direction[column] = judge.differences.scale[column]
        wanted = judge.gradients.rtol * largest(computed[0, blob.span]) * scale
        along = judge.differences.along(direction, wanted, rows=rows)
        slopes = along.times(1 / scale)[None]
        top, _ = judge.outputs.locate(row)
        dense = _only(signed(self._projector.rng, judge.outputs.size) / 2, top.span)
        elsewhere = largest(gradient_of(judge.differences.function, dense)[blob.span])
        given, computed = given[:, columns], computed[:, columns]
        return judge.judge(Entries(blob, rows, columns, given, computed, slopes, elsewhere))


def _only(values: Array, positions: Array | slice) -> Array:
    kept = np.zeros(len(values))
    kept[positions] = values[positions]
    return kept
