"""Exhaustive mode: every entry of the Jacobian.

One backward pass for each output gives a row of J, and two forward passes for each input give a
column. Columns that disagree, are loose or may have a kink get a step search. Then the rule of
entries.py judges each entry. Two more tests cover what single entries cannot: tied inputs are
perturbed together, and a dense top diff must give the sum of the rows.

Bound. A value that passes is within its tolerance of an interval that holds the true derivative.
So it is off by at most 2 radius + tolerance. A blob's bound is the largest of these, over its
largest entry. Entries with a wide interval, as at a kink, are counted and left out.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...support.streams import signed
from ..flat import Array, FlatBlob, chunks, largest, typical
from ..intervals import Intervals
from ..measure.jacobian import Jacobian
from ..observation import Observation
from ..run.function import OneHot
from .entries import Entries, Judge
from .faults import Fault, NonFinite, NotAdditive, WrongEntries
from .outcome import LOOSEST_BOUND, Coverage, Outcome
from .ties import BadTie

_TIGHT = 2**-20  # of a blob's largest entry: a tighter error bound is not worth more calls
_AIM = _TIGHT / 4  # a step search aims lower, so that both sides together are still tight
_NARROW_KINK = 2**-10  # of a blob's largest entry: a wider interval at a kink is left out
_CUT_SHORT = 8  # a bound this many times the median, and over 1/8 of the largest entry, met a kink
_MOSTLY = 0.5  # a blob is in doubt if more of its inputs than this never settle


def check_exhaustively(
    judge: Judge, jacobian: Jacobian, loss_weight: float, blobs: Sequence[FlatBlob]
) -> Outcome:
    """Judge every entry of `blobs`. Backward's one-hot top diffs have the size `loss_weight`."""
    given, computed = judge.gradients.rows(OneHot(np.arange(judge.outputs.size), loss_weight))
    given /= loss_weight
    if computed is not given:
        computed /= loss_weight
    outcome = Outcome()
    for blob in blobs:
        outcome.extend(_check_blob(judge, jacobian, blob, given, computed))
    if outcome.kinks:
        sound = judge.inputs.per_element(not outcome.is_faulty(blob) for blob in judge.inputs) > 0
        if tie := _first_bad_tie(judge, computed, jacobian.intervals.transposed(), sound):
            outcome.add(tie)
    sound_entries = [each for each in outcome.entries if not outcome.is_faulty(each.blob)]
    outcome.faults += _not_additive(judge, jacobian, sound_entries)
    return outcome


def _check_blob(
    judge: Judge, jacobian: Jacobian, blob: FlatBlob, given: Array, computed: Array
) -> Outcome:
    """Judge one blob's columns. `given` and `computed` are all of J, as in `Gradients.rows`."""
    has_reference = computed is not given
    computed = computed[:, blob.span]
    given = given[:, blob.span] if has_reference else computed
    size = largest(computed)
    jacobian.measure(blob)
    all_agree = _refine_doubtful(judge, jacobian, blob, computed, size)
    rows, columns = np.arange(len(computed)), np.arange(blob.span.start, blob.span.stop)
    numerical = jacobian.intervals[blob.span].transposed()
    entries = Entries(blob, rows, columns, given, computed, numerical)

    outcome = Outcome(entries=[entries])
    if all_agree and size > 0 and len(judge.outputs) == 1:  # the full rule would only repeat that
        noise = float(jacobian.loosest[blob.span].max() / size)
        resolution = 2 * noise + judge.gradients.rtol + judge.floor
        coverage = Coverage(resolution, noise_bound=noise, factor_bound=noise)
    else:
        judge.mark_wrong(entries)
        outcome.faults, outcome.doubts = _faults(judge, entries), _doubts(judge, entries)
        coverage = _coverage(judge, entries)
    if has_reference and coverage.resolution is not None and size:
        hidden = 2 * largest(given - computed) / size  # what was put down to rounding
        coverage = replace(coverage, resolution=max(coverage.resolution, hidden))
    outcome.coverage[blob.name] = coverage
    return outcome


def _refine_doubtful(
    judge: Judge, jacobian: Jacobian, blob: FlatBlob, computed: Array, size: float
) -> bool:
    """Run the step search on a blob's doubtful columns. True if all are then smooth and agree.

    `computed` is backward's part of J for the blob, and `size` its largest entry.
    """
    intervals = jacobian.intervals

    def disagree_or_are_loose(columns: Array) -> Array:
        agree = []
        for chunk in chunks(columns, len(computed)):
            values = computed.T[chunk - blob.span.start]
            tolerance = np.abs(values)
            tolerance *= judge.gradients.rtol
            tolerance += judge.floor * size
            inside = values + tolerance >= intervals.low[chunk]
            inside &= values - tolerance <= intervals.high[chunk]
            agree.append(inside.all(axis=1))
        return np.asarray(~(np.hstack(agree) & (jacobian.loosest[columns] <= _TIGHT * size)))

    columns, may_have_kink = np.arange(blob.span.start, blob.span.stop), jacobian.may_have_kink
    doubtful = columns[disagree_or_are_loose(columns) | may_have_kink[blob.span]]
    if not len(doubtful):
        return True
    # A backward that is far too large must not loosen the aim, so the differences have a say.
    smooth = intervals[blob.span][~may_have_kink[blob.span]]
    measured_size = max(np.nanmax(smooth.low, initial=0), -np.nanmin(smooth.high, initial=0))
    jacobian.refine(doubtful, _AIM * min(size, measured_size or size))
    return not (disagree_or_are_loose(doubtful).any() or intervals.kink[doubtful].any())


def _faults(judge: Judge, entries: Entries) -> list[Fault]:
    """Part the wrong entries into the columns that are not finite, and the rest."""
    faults: list[Fault] = []
    finite = np.isfinite(entries.computed).all(axis=0)
    if not finite.all():
        faults.append(NonFinite(entries.blob, np.flatnonzero(~finite)))
    wrong = entries.wrong & finite
    if wrong.any():
        judged = np.broadcast_to(finite, wrong.shape)
        faults.append(WrongEntries(entries, judge.outputs, wrong, judged))
    return faults


def _doubts(judge: Judge, entries: Entries) -> list[Observation]:
    """Report inputs for which no step gave a number, or a blob whose estimates never settled."""
    if not entries.numerical.kink.any():  # both kinds are marked as kinks
        return []
    blob, radius = entries.blob, entries.numerical.radius
    unmeasured = np.flatnonzero(np.isnan(radius).any(axis=0))
    if len(unmeasured):
        facts = {"inputs": len(unmeasured), "element": blob.element(unmeasured[0])}
        refusal = judge.differences.function.refusal
        return [Observation("no-usable-step", failure=refusal, **facts)]
    if np.isinf(radius).any(axis=0).mean() > _MOSTLY:
        return [Observation("unsettled", blob.name)]
    return []


def _coverage(judge: Judge, entries: Entries) -> Coverage:
    """Work out the bound on a blob's entries, and how many it leaves out."""
    kink = entries.numerical.kink
    radius, size = entries.numerical.radius, np.abs(entries.numerical.middle)
    near_kink = _near_kink(kink, radius, size)
    kinks = int(near_kink.any(axis=0).sum())
    # An entry shows if its interval excludes 0. A kink's may end at 0, as ReLU's does, but must be
    # wider than the tolerance.
    visible = (size > radius) | (kink & (radius > 2 * entries.tolerance) & (size > radius / 2))
    if not visible.any():
        return Coverage(kinks=kinks, is_invisible=True)

    noise_bound = 0.0  # top by top, so that a large one does not hide a noisy small one
    for top in judge.outputs:
        rows = top.span
        if visible[rows].any():
            # An entry that is exactly 0 on both sides says nothing of the noise.
            tested = ~near_kink[rows] & ((size[rows] + np.abs(entries.computed[rows])) > 0)
            share = largest(radius[rows] * tested) / largest(size[rows] * visible[rows])
            noise_bound = max(noise_bound, share)
    unit = largest(size * visible)
    covered = 2 * radius <= unit * np.where(near_kink, _NARROW_KINK, LOOSEST_BOUND)
    smooth = visible & ~kink
    return Coverage(
        resolution=largest((2 * radius + entries.tolerance) * covered) / unit,
        noise_bound=noise_bound,
        factor_bound=float((radius[smooth] / size[smooth]).min()) if smooth.any() else 0,
        uncovered=int(np.count_nonzero(~covered)),
        kinks=kinks,
    )


def _near_kink(kink: Array, radius: Array, size: Array) -> Array:
    """Mark the entries on a kink, and those whose steps one seems to have cut short.

    Where noise calls for long steps, a kink does that from far away, and leaves a wide interval.
    """
    if not kink.any():
        return kink
    measured = ~kink & (size > radius)
    if not measured.any():
        return kink
    wide = max(largest(size) / _CUT_SHORT, _CUT_SHORT * np.median(radius[measured]))
    return np.asarray(kink | (radius > wide))


def _first_bad_tie(
    judge: Judge, computed: Array, numerical: Intervals, sound: Array
) -> BadTie | None:
    """Test each output that has kinks on several of the `sound` inputs, until one fails."""
    numerical = Intervals(numerical.low, numerical.high, numerical.kink & sound)
    for row in np.flatnonzero(numerical.kink.sum(axis=1) > 1):
        if tie := judge.ties.check_together(int(row), computed[row], numerical[row]):
            return tie
    return None


def _not_additive(judge: Judge, jacobian: Jacobian, sound: list[Entries]) -> list[Fault]:
    """Test that backward(v) is v times the rows that one-hot top diffs gave, for a dense v."""
    top_diff = signed(judge.rng, judge.outputs.size)
    gradient, weights = judge.gradients.of(top_diff), np.abs(top_diff)
    faults: list[Fault] = []
    for entries in sound:
        span = entries.blob.span
        error = np.abs(gradient[span] - top_diff @ entries.computed)
        # Each row may be off by what the test of its entries allowed.
        error -= judge.gradients.rtol * (weights @ np.abs(entries.computed))
        error -= 2 * weights.sum() * typical(jacobian.loosest[span])
        size = largest(entries.computed) * weights.sum()
        if not judge.backward_explains(np.nanmax(error, initial=0), size):
            faults.append(NotAdditive(entries.blob))
    return faults
