"""Caffe's rule: central differences with a fixed step, held to a fixed threshold.

For each objective L and each input, with h the step, an entry is right if

    estimated = (L(x + h) - L(x - h)) / 2h
    |computed - estimated| <= threshold * max(|computed|, |estimated|, 1).

This is GradientChecker's rule, and no part of `check`. It measures no noise and knows no kinks.

Invariant. Perturbed inputs and objectives are rounded in the layer's own dtype, as Caffe's are. The
only saving is that one perturbed forward serves all objectives.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..flat import Array, FlatLayout, Slot, chunks
from ..measure.differences import Differences
from ..report.details import Mismatch, badness
from ..report.evidence import Block, Evidence, StepCurve
from ..run.function import Function, OneAtATime, OneHot, TopDiffs


@dataclass(frozen=True)
class Objectives:
    """Scalar functions of the tops, each of which is one row of the check."""

    labels: Sequence[tuple[int, int]]  # top_id, top_data_id
    top_diffs: TopDiffs
    values: Callable[[Array], Array]  # from a stack of tops, which it may change, to objectives


def chosen_elements(function: Function, positions: range, loss_weight: float) -> Objectives:
    """Take `loss_weight` times one top element, for each of the positions."""
    rows, part = np.array(positions), slice(positions.start, positions.stop)
    ids = [top.id for top in function.outputs]
    return Objectives(
        [(ids[number], offset) for number, offset in function.outputs.locate_all(rows)],
        OneHot(rows, loss_weight),
        lambda tops: np.multiply(tops[:, part], loss_weight, out=tops[:, part]),
    )


def half_sum_of_squares(function: Function) -> Objectives:
    """Take the one objective |y|^2 / 2, whose top diff is y."""
    return Objectives([(-1, -1)], [function.y], lambda y: np.square(y).sum(1, keepdims=True) / 2)


def mismatches(
    function: Function,
    objectives: Objectives,
    columns: Array,
    stepsize: float,
    threshold: float,
    eltwise: bool,
) -> tuple[list[Mismatch], Evidence]:
    """Find the entries of the given input columns that break the rule, in Caffe's order.

    If `eltwise`, an output is taken to depend only on the inputs at its own offset, and all other
    estimates are 0. Also gives every entry that was compared, for the report's pictures.
    """
    computed = function.pull_back(objectives.top_diffs).astype(function.precision.name, copy=False)
    found, rows = [], np.arange(len(computed))
    evidence = Evidence(_row_names(function, objectives), function.inputs, threshold=threshold)
    for chunk in chunks(columns, function.outputs.size):
        plus = objectives.values(_perturbed_tops(function, chunk, stepsize))
        minus = objectives.values(_perturbed_tops(function, chunk, -stepsize))
        if eltwise:
            offsets = [function.inputs.locate(column)[1] for column in chunk]
            diagonal = np.equal.outer(offsets, [offset for _, offset in objectives.labels])
            plus, minus = np.where(diagonal, plus, 0), np.where(diagonal, minus, 0)
        estimated = plus - minus
        estimated /= 2 * stepsize
        # A view where no kink leaves gaps, since the evidence would keep a copy alive.
        gapless = chunk[-1] - chunk[0] < len(chunk)
        given = computed.T[slice(chunk[0], chunk[-1] + 1) if gapless else chunk]
        error = given - estimated
        if np.abs(error, out=error).max() <= threshold:  # the scale is at least 1
            evidence.add(Block(rows, chunk, given.T, estimated.T, None))
            continue
        scale = np.maximum(np.maximum(np.abs(given), np.abs(estimated)), 1)
        close = np.isfinite(scale) & (error <= threshold * scale)
        evidence.add(Block(rows, chunk, given.T, estimated.T, ~close.T))
        for k, row in zip(*np.nonzero(~close), strict=True):
            blob, offset = function.inputs.locate(chunk[k])
            values = (float(table[k, row]) for table in (given, estimated, plus, minus))
            found.append(Mismatch._make((*objectives.labels[row], blob.id, offset, *values)))
    return sorted(found), evidence


def worst_curve(
    function: Function,
    objectives: Objectives,
    found: list[Mismatch],
    stepsize: float,
    threshold: float,
) -> StepCurve:
    """Estimate the worst mismatch at other steps, for the report's picture."""
    worst = max(found, key=badness)
    row = objectives.labels.index((worst.top_id, worst.top_data_id))
    allowed = threshold * max(1, abs(worst.computed), abs(worst.estimated))
    return Differences(function).step_curve(
        function.inputs.position(worst.blob_id, worst.feat_id),
        lambda tops: objectives.values(tops)[:, row],
        worst.computed,
        stepsize,
        allowed if np.isfinite(allowed) else None,
    )


def _row_names(function: Function, objectives: Objectives) -> FlatLayout:
    """Name the objectives for the report: as the tops, or as one scalar if there is only one."""
    if len(objectives.labels) > 1:
        return function.outputs
    top_id, offset = objectives.labels[0]
    names = (top.element(offset) for top in function.outputs if top.id == top_id)
    return FlatLayout([(Slot(next(names, "sum of squares / 2"), "top", 0), top_id, ())])


def _perturbed_tops(function: Function, columns: Array, step: float) -> Array:
    """Give the tops with each of these inputs perturbed alone, all in the layer's own dtype."""
    dtype = np.dtype(function.precision.name)
    values = function.x[columns].astype(dtype) + dtype.type(step)
    return function.evaluate(OneAtATime(columns, values)).astype(dtype, copy=False)
