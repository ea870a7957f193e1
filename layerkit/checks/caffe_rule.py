"""Caffe's rule: central differences with a fixed step, held to a fixed threshold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..blob import Array
from .evidence import Block, Evidence, Sweep, position, sweep_steps
from .harness import Harness
from .numeric import Numeric
from .ports import Ports
from .report import Mismatch
from .text import badness

_ENTRIES_AT_ONCE = 2**15


@dataclass(frozen=True)
class Objectives:
    """Scalar functions of the tops, each of which is one row of the check."""

    labels: Sequence[tuple[int, int]]  # top_id, top_data_id
    gradients: Callable[[], Array]  # what backward gives, a row for each
    values: Callable[[Array], Array]  # from a stack of tops, which it may change, to objectives


def chosen_elements(harness: Harness, positions: range, loss_weight: float) -> Objectives:
    """`loss_weight` times one top element, for each of the positions."""
    rows, part = np.array(positions), slice(positions.start, positions.stop)
    ids = [port.id for port in harness.outputs]
    return Objectives(
        [(ids[number], offset) for number, offset in harness.outputs.locate_all(rows)],
        lambda: harness.jacobian(rows, loss_weight, bottom_diffs=False),
        lambda tops: np.multiply(tops[:, part], loss_weight, out=tops[:, part]),
    )


def half_sum_of_squares(harness: Harness) -> Objectives:
    return Objectives(
        [(-1, -1)],
        lambda: harness.backward(harness.forward(bottom_diffs=False))[None],
        lambda tops: np.square(tops).sum(1, keepdims=True) / 2,
    )


def mismatches(
    harness: Harness,
    objectives: Objectives,
    columns: Array,
    stepsize: float,
    threshold: float,
    eltwise: bool,
) -> tuple[list[Mismatch], Evidence]:
    """The entries of the given input columns that break the rule, in Caffe's order."""
    dtype = harness.dtype
    computed = objectives.gradients().astype(dtype, copy=False)
    found, rows = [], np.arange(len(computed))
    evidence = Evidence(_row_names(harness, objectives), harness.inputs)
    for chunk in _chunks(columns, max(1, _ENTRIES_AT_ONCE // harness.outputs.size)):
        plus, minus = (
            objectives.values(_moved_tops(harness, chunk, dtype.type(step)))
            for step in (stepsize, -stepsize)
        )
        if eltwise:
            offsets = [harness.inputs.locate(column)[1] for column in chunk]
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
            port, offset = harness.inputs.locate(chunk[k])
            values = (float(table[k, row]) for table in (given, estimated, plus, minus))
            found.append(Mismatch._make((*objectives.labels[row], port.id, offset, *values)))
    return sorted(found), evidence


def sweep_worst(
    harness: Harness,
    objectives: Objectives,
    found: list[Mismatch],
    stepsize: float,
    threshold: float,
) -> Sweep:
    """The worst mismatch at other steps, for the report's picture."""
    worst = max(found, key=badness)
    row = objectives.labels.index((worst.top_id, worst.top_data_id))
    allowed = threshold * max(1, abs(worst.computed), abs(worst.estimated))
    return sweep_steps(
        Numeric(harness),
        position(harness.inputs, worst.blob_id, worst.feat_id),
        lambda tops: objectives.values(tops)[:, row],
        worst.computed,
        stepsize,
        allowed if np.isfinite(allowed) else None,
    )


def _row_names(harness: Harness, objectives: Objectives) -> Ports:
    if len(objectives.labels) > 1:
        return harness.outputs
    top_id, offset = objectives.labels[0]
    names = (port.element(offset) for port in harness.outputs if port.id == top_id)
    return Ports([(next(names, "sum of squares / 2"), top_id, ())])


def _moved_tops(harness: Harness, columns: Array, step: float) -> Array:
    """One perturbed forward gives a whole column of the Jacobian."""
    values = harness.x[columns].astype(harness.dtype) + step
    return harness.forward_each(columns, values).astype(harness.dtype, copy=False)


def _chunks(items: Array, size: int) -> Iterator[Array]:
    return (items[start : start + size] for start in range(0, len(items), size))
