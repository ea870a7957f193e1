"""Exhaustive mode: every entry of the Jacobian.

One backward pass for each output gives a row of J, and two forward passes for each input give a
column. Columns that disagree, are loose or may have a kink get a step search. Then the rule of
entries.py judges each entry. Two more tests cover what single entries cannot: tied inputs are
perturbed together, and a dense top diff must give the sum of the rows.

Bound. A value that passes is within its tolerance of an interval that holds the true derivative.
So it is off by at most 2 radius + tolerance. A blob's bound is the largest of these, over its
largest entry. Where that is above 1/4, the value's real distance from the interval takes the place
of its tolerance. Two kinds of entry are counted and left out: those at a kink, and those that are
lost in noise and for which backward claims no gradient, as under a mask.
"""

from collections.abc import Sequence

import numpy as np

from ...support.streams import signed
from ..flat import Array, FlatBlob, chunks, largest, typical
from ..intervals import Intervals
from ..measure.gradients import Rows
from ..measure.jacobian import NARROW_KINK, Jacobian
from ..observation import Observation
from ..run.function import OneHot
from .entries import Entries, Judge
from .faults import Fault, NonFinite, NotAdditive, WrongEntries
from .outcome import LOOSEST_BOUND, Coverage, Limit, Outcome
from .ties import BadTie

_TIGHT = 2**-20  # of a blob's largest entry: a tighter error bound is not worth more calls
_AIM = _TIGHT / 4  # a step search aims lower, so that both sides together are still tight
_CUT_SHORT = 8  # a bound this many times the median, and over 1/8 of the largest entry, met a kink
_MOSTLY = 0.5  # a blob is in doubt if more of its inputs than this never settle


def check_exhaustively(
    judge: Judge, jacobian: Jacobian, loss_weight: float, blobs: Sequence[FlatBlob]
) -> Outcome:
    """Judge every entry of `blobs`. Backward's one-hot top diffs have the size `loss_weight`."""
    backward = judge.gradients.rows(OneHot(np.arange(judge.outputs.size), loss_weight))
    given, computed, rounding, _ = backward
    given /= loss_weight
    if judge.gradients.reference:
        computed /= loss_weight
        rounding /= abs(loss_weight)
    outcome = Outcome()
    for blob in blobs:
        outcome.extend(_check_blob(judge, jacobian, blob, backward.of(blob.span)))
    if outcome.kinks:
        sound = judge.inputs.per_element(not outcome.is_faulty(blob) for blob in judge.inputs) > 0
        if tie := _first_bad_tie(judge, computed, jacobian.intervals.transposed(), sound):
            outcome.add(tie)
    sound_entries = [each for each in outcome.entries if not outcome.is_faulty(each.blob)]
    outcome.faults += _not_additive(judge, jacobian, sound_entries)
    return outcome


def _check_blob(judge: Judge, jacobian: Jacobian, blob: FlatBlob, backward: Rows) -> Outcome:
    """Judge one blob's columns, given backward's part of J for them."""
    size = largest(backward.computed)
    jacobian.measure(blob)
    all_agree = _refine_doubtful(judge, jacobian, blob, backward.computed, size)
    rows, columns = np.arange(judge.outputs.size), np.arange(blob.span.start, blob.span.stop)
    entries = Entries(blob, rows, columns, backward, jacobian.intervals[blob.span].transposed())

    outcome = Outcome(entries=[entries])
    if all_agree and size > 0 and len(judge.outputs) == 1:  # the full rule would only repeat that
        noise = float(jacobian.loosest[blob.span].max() / size)
        rounding = largest(backward.rounding) / size if judge.gradients.reference else 0
        resolution = 2 * noise + judge.gradients.rtol + judge.floor + rounding
        if resolution <= LOOSEST_BOUND and not (rounding and backward.other_branch.any()):
            outcome.coverage[blob.name] = Coverage(resolution, noise, factor_bound=noise)
            return outcome
    judge.mark_wrong(entries)
    outcome.faults, outcome.doubts = _faults(judge, entries), _doubts(judge, entries)
    outcome.coverage[blob.name] = _coverage(judge, entries)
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
    """Report inputs for which no step gave a number, or estimates that never settled.

    Those count for most of a blob's inputs, or wherever backward claims a gradient.
    """
    if not entries.numerical.kink.any():  # both kinds are marked as kinks
        return []
    blob, radius = entries.blob, entries.numerical.radius
    unmeasured = np.flatnonzero(np.isnan(radius).any(axis=0))
    if len(unmeasured):
        facts = {"inputs": len(unmeasured), "element": blob.element(unmeasured[0])}
        refusal = judge.differences.function.refusal
        return [Observation("no-usable-step", failure=refusal, **facts)]
    holds_anything = np.isinf(entries.numerical.low) & np.isinf(entries.numerical.high)
    if entries.computed[holds_anything].any() or np.isinf(radius).any(axis=0).mean() > _MOSTLY:
        return [Observation("unsettled", blob.name)]
    return []


def _coverage(judge: Judge, entries: Entries) -> Coverage:
    """Work out the bound on a blob's entries, and how many it leaves out."""
    kink = entries.numerical.kink
    radius, size = entries.numerical.radius, np.abs(entries.numerical.middle)
    other_branch = entries.backward.other_branch
    near_kink = _near_kink(kink, radius, size) | other_branch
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
    covered = 2 * radius <= unit * np.where(near_kink, NARROW_KINK, LOOSEST_BOUND)
    covered |= ~near_kink & (np.abs(entries.computed) > entries.tolerance)
    covered &= ~other_branch
    accepted, proven, in_float64 = (
        largest((2 * radius + distance) * covered) / unit
        for distance in (
            entries.tolerance,
            entries.numerical.distance(entries.given),
            entries.numerical.distance(entries.computed),
        )
    )
    smooth = visible & ~kink
    return Coverage(
        resolution=max(proven, min(accepted, LOOSEST_BOUND)),
        limit=_limit(judge, largest(2 * radius * covered) / unit, in_float64, proven),
        noise_bound=noise_bound,
        factor_bound=float((radius[smooth] / size[smooth]).min()) if smooth.any() else 0,
        uncovered=int(np.count_nonzero(~covered)),
        kinks=kinks,
    )


def _limit(judge: Judge, of_differences: float, in_float64: float, whole: float) -> Limit:
    """Name the largest part of a bound, given it with more and more counted in."""
    parts: dict[Limit, float] = {
        "differences": of_differences,
        "rtol" if judge.gradients.user_rtol else "backward": in_float64 - of_differences,
        "format": whole - in_float64,
    }
    return max(parts, key=lambda name: parts[name])


def _near_kink(kink: Array, radius: Array, size: Array) -> Array:
    """Mark the entries on a kink, and those whose steps one seems to have cut short.

    Where noise calls for long steps, a kink does that from far away, and leaves a wide interval.
    An output whose intervals are all wide is only noisy.
    """
    if not kink.any():
        return kink
    measured = ~kink & (size > radius)
    if not measured.any():
        return kink
    wide = max(largest(size) / _CUT_SHORT, _CUT_SHORT * np.median(radius[measured]))
    least_in_row = np.fmin.reduce(radius, axis=1, keepdims=True)
    return np.asarray(kink | (radius > np.maximum(wide, _CUT_SHORT * least_in_row)))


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
    noise = judge.gradients.own_noise
    gradient, weights = judge.gradients.rows([top_diff]).computed[0], np.abs(top_diff)

    def fails(entries: Entries) -> bool:
        span = entries.blob.span
        error = np.abs(gradient[span] - top_diff @ entries.computed)
        # Each row may be off by what the test of its entries allowed.
        error -= judge.gradients.rtol * (weights @ np.abs(entries.computed))
        error -= 2 * weights.sum() * typical(jacobian.loosest[span])
        if judge.gradients.reference:
            error -= weights @ entries.backward.rounding
        size = largest(entries.computed) * weights.sum()
        measured = noise.allowance(span, max(size, largest(gradient[span])), largest(weights))
        return bool((error > np.fmax(judge.floor * size, measured)).any())

    if any(map(fails, sound)):
        noise.measure()
        return [NotAdditive(entries.blob) for entries in sound if fails(entries)]
    return []
