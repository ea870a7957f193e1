"""Exhaustive mode: every entry of the Jacobian."""

from collections.abc import Sequence

import numpy as np

from ...support.streams import signed
from ..flat import Array, FlatBlob, chunks, largest, typical
from ..intervals import Intervals
from ..measure.jacobian import Jacobian
from ..observation import Observation
from ..run.function import OneHot
from .entries import Entries, Judge
from .faults import NonFinite, NotAdditive, WrongEntries
from .outcome import LEAST_RESOLUTION, Outcome

_FINE_ENOUGH = 2**-20  # of a blob's largest gradient: a narrower bar is not worth more calls
_NARROW_KINK = 2**-10  # a wider interval at a kink is counted, and kept out of the bound
_CUT_SHORT = 8  # a bar this many times the usual one has had its steps cut short by a kink


def check_exhaustively(
    judge: Judge, jacobian: Jacobian, loss_weight: float, blobs: Sequence[FlatBlob]
) -> Outcome:
    outcome = Outcome()
    rows = np.arange(judge.outputs.size)
    given, computed = judge.gradients.rows(OneHot(rows, loss_weight))
    given /= loss_weight
    if computed is not given:
        computed /= loss_weight
    for blob in blobs:
        jacobian.measure(blob)
        own, coverage = computed[:, blob.span], outcome.coverage[blob.name]
        size, columns = largest(own), np.arange(blob.span.start, blob.span.stop)
        agrees = _refine(jacobian, judge, blob, own, size)
        raw = own if computed is given else given[:, blob.span]
        entries = Entries(blob, rows, columns, raw, own, jacobian.slopes[blob.span].transposed())
        outcome.entries.append(entries)
        if agrees and size > 0 and len(judge.outputs) == 1:  # the rest would only repeat that
            coverage.spread = coverage.sharpness = float(jacobian.widest[blob.span].max() / size)
            coverage.resolution = 2 * coverage.spread + judge.gradients.rtol + judge.floor
        else:
            _add_faults(judge.judge(entries), judge, outcome)
            _take_stock(entries, judge, outcome)
        if raw is not own and coverage.resolution is not None and size:
            # What was put down to rounding may hide a fault.
            coverage.resolution = max(coverage.resolution, 2 * largest(raw - own) / size)
    if outcome.kinks:
        _move_ties_together(computed, jacobian.slopes.transposed(), judge, outcome)
    _try_a_dense_top_diff(judge, jacobian, outcome)
    return outcome


def _try_a_dense_top_diff(judge: Judge, jacobian: Jacobian, outcome: Outcome) -> None:
    """A backward may be right for every one-hot top diff, and wrong for their sum."""
    top_diff = signed(judge.rng, judge.outputs.size)
    gradient, weights = judge.gradients.of(top_diff), np.abs(top_diff)
    for entries in outcome.entries:
        blob, size = entries.blob, largest(entries.computed)
        if not outcome.is_faulty(blob):
            error = np.abs(gradient[blob.span] - top_diff @ entries.computed)
            error -= judge.gradients.rtol * (weights @ np.abs(entries.computed))
            error -= 2 * weights.sum() * typical(jacobian.widest[blob.span])
            if not judge.backward_explains(np.nanmax(error, initial=0), size * weights.sum()):
                outcome.faults.append(NotAdditive(blob))


def _refine(jacobian: Jacobian, judge: Judge, blob: FlatBlob, computed: Array, size: float) -> bool:
    """Measure a blob's doubtful columns better. Says if all then agree, and are sharp."""
    slopes = jacobian.slopes

    def are_doubtful(columns: Array) -> Array:
        agree = []
        for chunk in chunks(columns, len(computed)):
            given = computed.T[chunk - blob.span.start]
            tolerance = np.abs(given)
            tolerance *= judge.gradients.rtol
            tolerance += judge.floor * size
            high_enough = given + tolerance >= slopes.low[chunk]
            agree.append((high_enough & (given - tolerance <= slopes.high[chunk])).all(axis=1))
        return np.asarray(~((jacobian.widest[columns] <= _FINE_ENOUGH * size) & np.hstack(agree)))

    columns = np.arange(blob.span.start, blob.span.stop)
    columns = columns[are_doubtful(columns) | jacobian.bent[blob.span]]
    if not len(columns):
        return True
    steady = slopes[blob.span][~jacobian.bent[blob.span]]
    measured = max(np.nanmax(steady.low, initial=0), -np.nanmin(steady.high, initial=0))
    jacobian.refine(columns, _FINE_ENOUGH / 4 * min(size, measured or size))
    return not (are_doubtful(columns).any() or slopes.kink[columns].any())


def _add_faults(entries: Entries, judge: Judge, outcome: Outcome) -> None:
    broken = ~np.isfinite(entries.computed).all(axis=0)
    if broken.any():
        outcome.faults.append(NonFinite(entries.blob, np.flatnonzero(broken)))
    if (wrong := entries.wrong & ~broken).any():
        judged = np.broadcast_to(~broken, wrong.shape)
        outcome.faults.append(WrongEntries(entries, judge.outputs, wrong, judged))


def _move_ties_together(computed: Array, slopes: Intervals, judge: Judge, outcome: Outcome) -> None:
    sound = judge.inputs.per_element(not outcome.is_faulty(blob) for blob in judge.inputs) > 0
    slopes = Intervals(slopes.low, slopes.high, slopes.kink & sound)
    for row in np.flatnonzero(slopes.kink.sum(axis=1) > 1):
        if tie := judge.ties.check_together(int(row), computed[row], slopes[row]):
            outcome.faults.append(tie)
            return


def _take_stock(entries: Entries, judge: Judge, outcome: Outcome) -> None:
    """Record how much of a blob was really put to the test."""
    blob, slopes, coverage = entries.blob, entries.numerical, outcome.coverage[entries.blob.name]
    bar, size, near_kink = slopes.radius, np.abs(slopes.middle), slopes.kink
    if near_kink.any():
        # Where noise calls for long steps, a kink cuts them short from further away.
        if (measured := ~near_kink & (size > bar)).any():
            wide = max(largest(size) / _CUT_SHORT, _CUT_SHORT * np.median(bar[measured]))
            near_kink = near_kink | (bar > wide)
        coverage.kinks = int(near_kink.any(axis=0).sum())
        if len(unmeasured := np.flatnonzero(np.isnan(bar).any(axis=0))):
            facts = {"inputs": len(unmeasured), "element": blob.element(unmeasured[0])}
            refusal = judge.differences.function.refusal
            outcome.doubts.append(Observation("no-usable-step", failure=refusal, **facts))
        elif np.isinf(bar).any(axis=0).mean() > 0.5:
            outcome.doubts.append(Observation("unsettled", blob.name))
    # A kink that is too small to see tells as little as a slope that is.
    visible = (size > bar) | (slopes.kink & (bar > 2 * entries.tolerance) & (size > bar / 2))
    if not visible.any():
        coverage.is_invisible = True
        return
    for rows in (top.span for top in judge.outputs if visible[top.span].any()):
        # An output that no step moved, and that has no gradient, hardly depends on the input.
        tested = ~near_kink[rows] & ((size[rows] + np.abs(entries.computed[rows])) > 0)
        sharpness = largest(bar[rows] * tested) / largest(size[rows] * visible[rows])
        coverage.sharpness = max(coverage.sharpness, sharpness)
    unit = largest(size * visible)
    covered = 2 * bar <= unit * np.where(near_kink, _NARROW_KINK, LEAST_RESOLUTION)
    coverage.resolution = largest((2 * bar + entries.tolerance) * covered) / unit
    coverage.uncovered = int(np.count_nonzero(~covered))
    smooth = visible & ~slopes.kink
    coverage.spread = float((bar[smooth] / size[smooth]).min()) if smooth.any() else 0
