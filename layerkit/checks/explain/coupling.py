"""Errors in the terms that tie a row's elements together: a mean, a norm, or a softmax's sum.

Such a term adds a_i b_j to the entry (i, j), for all inputs j of one row. The b of a mean is 1,
that of a norm is x, that of a variance is x less its mean, and that of a softmax is the softmax.
"""

from collections.abc import Iterator

import numpy as np

from ..flat import Array, Shape
from ..observation import Observation
from .factors import with_meaning
from .fitting import Fit, fit_multiple, fit_ratio
from .lab import Lab
from .table import Table

_ROWS_FITTED = 24
_SAME_WEIGHT = 2**-10  # of its distance from 1: rows must agree this well on a term's weight


def coupling_is_scaled(table: Table, lab: Lab | None) -> Observation | None:
    """All that is off the diagonal is missing, or has one factor."""
    diagonal = table.on_diagonal
    if diagonal is None or diagonal.all() or not diagonal.any():
        return None
    coupling = table[~diagonal]
    if coupling.is_zero.all():
        return Observation("coupling-missing", along=_axes_of(coupling))
    if fit := fit_ratio(coupling):
        return Observation("coupling-scaled", times=with_meaning(fit, table.scene, is_term=True))
    return None


def error_is_a_row_term(table: Table, lab: Lab | None) -> Observation | None:
    """The error is one number for each row, times 1, x, x less its mean, softmax(x) or y."""
    shape = table.scene.blob.shape
    for axes in _reductions(shape):
        groups = table.rows * table.scene.blob.count + group_of(table.columns, shape, axes)
        if len(np.unique(groups)) == len(table):
            continue
        for kind, basis in _bases(table, axes):
            if fit := fit_multiple(table, table.error, basis, groups):
                names = table.scene.blob.name, getattr(table.scene.top, "name", "")
                term = Observation(f"term-of-{kind}", names[0], top=names[1])
                along = _varying(table.columns, groups, shape)
                if weight := _weight(table, basis, groups, fit):
                    times = with_meaning(weight, table.scene, is_term=True)
                    kind = "row-term-scaled" if weight.value else "row-term-missing"
                    return Observation(kind, term=term, along=along, times=times)
                return Observation("row-term", term=term, along=along)
    return None


def group_of(offsets: Array, shape: Shape, axes: tuple[int, ...]) -> Array:
    """Number elements so that those which differ only along `axes` are equal."""
    index = [0 * k if a in axes else k for a, k in enumerate(np.unravel_index(offsets, shape))]
    return np.asarray(np.ravel_multi_index(tuple(index), shape))


def _reductions(shape: Shape) -> list[tuple[int, ...]]:
    """List the sets of axes that layers reduce over, the largest first."""
    axes = tuple(axis for axis, size in enumerate(shape) if size > 1)
    sets = [axes, axes[1:], axes[:1] + axes[2:], axes[2:], *((axis,) for axis in axes[::-1])]
    return [each for each in dict.fromkeys(sets) if each]


def _bases(table: Table, axes: tuple[int, ...]) -> Iterator[tuple[str, Array]]:
    scene, x = table.scene, table.scene.x.astype(float)
    own = x.flat[table.columns]
    yield "mean", np.ones(len(table))
    yield "norm", own
    mean = np.broadcast_to(x.mean(axes, keepdims=True), x.shape)
    yield "variance", own - mean.flat[table.columns]
    most = np.broadcast_to(x.max(axes, keepdims=True), x.shape)
    yield "softmax", np.exp(own - most.flat[table.columns])
    if scene.top and scene.top.count == x.size and axes == _reductions(x.shape)[-1]:
        yield "output", scene.y[scene.top.span][table.columns]


def _weight(table: Table, basis: Array, groups: Array, fit: Fit) -> Fit | None:
    """Find the one factor that backward has on the term, by measuring the true term in each row.

    Off the diagonal, a row of a normalisation is a constant plus a multiple of x.
    """
    if table.on_diagonal is None:
        return None
    x, shape = table.scene.x.flat[table.columns].astype(float), table.scene.blob.shape
    lines = group_of(table.columns, shape, tuple(_varying(table.columns, groups, shape)))
    line_of = dict(zip(groups, lines, strict=True))
    by_row: dict[int, list[float]] = {}  # the weights that each row's outputs show
    keys, counts = np.unique(groups[~table.on_diagonal], return_counts=True)
    errors = dict(zip(np.unique(groups), fit.values, strict=True))
    keys = keys[np.argsort(-counts)]
    fullest = np.sort(np.unique([line_of[key] for key in keys], return_index=True)[1])  # one a row
    for key in dict.fromkeys([*keys[fullest[:_ROWS_FITTED]], *keys[:_ROWS_FITTED]]):
        row = (groups == key) & ~table.on_diagonal
        other = np.ones(row.sum()) if np.ptp(basis) else x[row] - _row_mean(table, row)
        terms = np.stack([basis[row], other], axis=1)
        if row.sum() > 2:
            found = np.linalg.lstsq(terms, table.true[row], rcond=None)[0]
            if (np.abs(terms @ found - table.true[row]) > 4 * table.slack[row].max()).any():
                return None
            by_row.setdefault(line_of[key], []).append(1 + errors[key] / found[0])
    weights = [weight for each in by_row.values() for weight in each]
    if len(weights) < 2 or len(by_row) < min(2, len(fullest)):
        return None
    middle = np.median(weights)
    spread = np.median(np.abs(np.array(weights) - middle))
    # The outputs of one row agree even on a weight that is the row's own, such as its norm.
    of_rows = np.array([np.median(each) for each in by_row.values()])
    spread = max(spread, np.median(np.abs(of_rows - np.median(of_rows))))
    bound = 8 * spread + 2**-20
    is_one = bound <= _SAME_WEIGHT * abs(middle - 1) and np.ptp(weights) < abs(middle - 1) / 16
    return Fit(np.array([middle]), np.array([bound])) if is_one else None


def _row_mean(table: Table, row: Array) -> float:
    """Give the mean of x over the whole of the row that these entries lie in."""
    x, part = table.scene.x, table[row]
    index = np.unravel_index(part.columns[0], x.shape)
    axes = _axes_of(part)
    return float(x[tuple(slice(None) if a in axes else k for a, k in enumerate(index))].mean())


def _axes_of(coupling: Table) -> list[int]:
    """Give the axes along which inputs lie apart from the outputs that they affect."""
    shape, top = coupling.scene.blob.shape, coupling.scene.top
    assert top is not None
    ours = np.array(np.unravel_index(coupling.columns, shape))
    theirs = np.array(np.unravel_index(coupling.rows - top.span.start, shape))
    return list(np.flatnonzero((ours != theirs).any(axis=1)).tolist())


def _varying(offsets: Array, groups: Array, shape: Shape) -> list[int]:
    """Give the axes along which the members of some group differ."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    index = np.array(np.unravel_index(offsets, shape))
    return list(np.flatnonzero((index != index[:, first[group]]).any(axis=1)).tolist())
