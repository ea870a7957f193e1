"""What is wrong with the wrong entries: the hypotheses, in the order in which they are tried.

A hypothesis is a callable. It gets a table of wrong entries, and a lab if experiments can be run.
It gives an observation that goes on from "There it ", or None. To add one:

1. Guess from a few entries, and confirm on the others, by `fitting` or by an experiment.
2. Word its kind in sentences/causes.py, and put it in `HYPOTHESES` after all that say more.
3. Plant its error in tests/checks/explain/test_planted.py. That file also holds that no
   hypothesis explains an error with no pattern.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..flat import Array, Shape, largest
from ..observation import Observation
from . import coupling, formulas, misplacement
from .factors import with_meaning
from .features import features_of
from .fitting import Fit, fit_multiple, fit_ratio, is_confirmed
from .lab import Lab
from .table import SHARP, Table

Hypothesis = Callable[[Table, Lab | None], Observation | None]

_RESCALING = 4  # a power of two, so that the inputs keep their digits
_INVARIANT = 1 / 8  # of the largest output: a normalisation changes by less when x is rescaled
_SAME_POWER = 0.2  # an exponent that is measured is within this of a whole number
_FACTORS_SHOWN = 4
_SHIFTED_ENTRIES = 2**11  # on which each shift is tried
_MANY = 1 / 8  # of the wrong entries
_ONE_SIDED = 16  # entries that all lie on one side of the diagonal do not do so by chance


def true_is_zero(table: Table, lab: Lab | None) -> Observation | None:
    """Forward does not depend on these inputs at all."""
    is_sharp = SHARP * table.slack < np.abs(table.computed)
    if (np.abs(table.true) <= table.bound).all() and is_sharp.mean() >= 1 / 2:
        return Observation("should-be-zero")
    return None


def backward_is_zero(table: Table, lab: Lab | None) -> Observation | None:
    """Backward leaves these entries out."""
    return Observation("is-zero") if table.is_zero.all() else None


def eps_is_mishandled(table: Table, lab: Lab | None) -> Observation | None:
    """Forward is a normalisation, and the error goes as 1 / x or 1 / x^2, as an eps does."""
    if lab is None:
        return None
    worst = int(np.argmax(np.abs(table.error) / table.slack))
    row, column, y = table.rows[worst], table.columns[worst], table.scene.y
    for scale in (1 / _RESCALING, _RESCALING):
        other = lab.at(scale * table.scene.x)
        if other is None or largest(other.scene.y - y) > _INVARIANT * largest(y):
            continue
        there = other.measure([column], [row])
        errors = there.error[there.wrong & (there.rows == row) & (there.columns == column)]
        # The gradient of a normalisation itself goes as 1 / x.
        powers = -np.log(errors / table.error[worst]) / np.log(scale) - 1
        if any(abs(power - whole) < _SAME_POWER for power in powers for whole in (1, 2)):
            return Observation("mishandles-eps", table.scene.blob.name)
    return None


def one_ratio(table: Table, lab: Lab | None) -> Observation | None:
    """computed / true is one number."""
    ratio = fit_ratio(table)
    if not (ratio and ratio.value):
        return None
    if true := fit_multiple(table, table.true, np.ones(len(table))):
        ours = Fit(true.values * ratio.values, true.bounds * np.abs(ratio.values))
        return Observation("two-numbers", ours=ours.value, true=true.value, factor=ratio.value)
    return Observation("one-ratio", times=with_meaning(ratio, table.scene))


def ratio_for_each(table: Table, lab: Lab | None) -> Observation | None:
    """computed / true is one number for each label, channel, sample, row, output or input."""
    for each, groups in _groupings(table):
        if (fit := fit_ratio(table, groups)) and _differ_in_earnest(table, each, groups, fit):
            pairs = zip(fit.values[:, None], fit.bounds[:, None], strict=True)
            factors = list(dict.fromkeys(f"{Fit(*pair).value:.4g}" for pair in pairs))
            return Observation("ratio-for-each", each=each, names=factors[:_FACTORS_SHOWN])
    return None


def _differ_in_earnest(table: Table, each: Observation, groups: Array, fit: Fit) -> bool:
    """Test that two different factors each hold for several elements.

    Otherwise one odd element, such as a corner, would pass for a whole index of an axis.
    """
    if each.kind in ("each-output", "each-input"):
        return len(fit.values) > 1
    group = np.unique(groups, return_inverse=True)[1]
    top = table.scene.top
    members = table.rows if top and each.blob == top.name else table.columns
    is_shared = np.bincount(np.unique([group, members], axis=1)[0]) > 1
    low, high = (fit.values - fit.bounds)[is_shared], (fit.values + fit.bounds)[is_shared]
    return bool(low.max(initial=-np.inf) > high.min(initial=np.inf))


def _groupings(table: Table) -> Iterator[tuple[Observation, Array]]:
    blob = table.scene.blob
    for feature in features_of(table.scene):
        if feature.kind in ("label", "index"):
            kind = "each-label" if feature.kind == "label" else "each-index"
            groups = feature.on(table)
            # Labels that never repeat only number the samples.
            samples = (
                np.unique(feature.source(feature.offsets(table))) if feature.source else groups
            )
            if feature.kind == "index" or len(samples) > len(np.unique(groups)) + 1:
                yield Observation(kind, feature.name, axis=feature.axis), groups
    yield Observation("each-output"), table.rows
    for axis in reversed(range(len(blob.shape)) if len(blob.shape) > 2 else ()):
        groups = coupling.group_of(table.columns, blob.shape, (axis,))
        yield Observation("each-row", blob.name, axis=axis), groups
    yield Observation("each-input"), table.columns


def outputs_are_shifted(table: Table, lab: Lab | None) -> Observation | None:
    """Each entry is the true one of a neighbouring output, as when the padding differs."""
    top = table.scene.top
    if top is None or top.count == 1:
        return None
    shape, count = np.array(top.shape)[:, None], table.scene.blob.count
    index = np.array(np.unravel_index(table.rows - top.span.start, top.shape))
    known = dict(zip((table.rows * count + table.columns).tolist(), table.true, strict=True))
    for shift in _shifts(top.shape):
        moved = index + np.array(shift)[:, None]
        inside = ((moved >= 0) & (moved < shape)).all(axis=0) & ~table.is_zero
        part = table[np.flatnonzero(inside)[:_SHIFTED_ENTRIES]]
        rows = part.rows + int(np.dot(shift, top.count // np.cumprod(top.shape)))
        if lab and lab.has_sampled:
            true = lab.true_at(rows, part.columns)
        else:
            true = np.array([known.get(key, np.nan) for key in rows * count + part.columns])
        part, true = part[~np.isnan(true)], true[~np.isnan(true)]
        is_most = 2 * len(part) >= min(int((~table.is_zero).sum()), _SHIFTED_ENTRIES)
        allowed = 2 * np.full(len(part), table.slack.max())
        if is_most and is_confirmed(part, part.computed - true, allowed, np.zeros(0, int)):
            return Observation("shifted-outputs", top.name, shift=str(list(shift)))
    return None


def _shifts(shape: Shape) -> list[tuple[int, ...]]:
    """List the shifts by a step or two along one axis, or along the last two together."""
    axes: list[Shape] = [(axis,) for axis, size in enumerate(shape) if size > 1]
    if len(shape) > 1:
        axes.append((len(shape) - 2, len(shape) - 1))
    return [
        tuple(step * (axis in moved) for axis in range(len(shape)))
        for step in (1, -1, 2, -2)
        for moved in axes
    ]


def gradient_leaks(table: Table, lab: Lab | None) -> Observation | None:
    """Many entries are between an output and an input that it does not depend on."""
    top, blob = table.scene.top, table.scene.blob
    leaks = (np.abs(table.true) <= table.bound) & (SHARP * table.slack < np.abs(table.computed))
    if top is None or leaks.mean() < _MANY or leaks.sum() < 2:
        return None
    offsets = table.rows[leaks] - top.span.start, table.columns[leaks]
    example = {"output": top.element(offsets[0][0]), "element": blob.element(offsets[1][0])}
    if top.shape == blob.shape and leaks.sum() >= _ONE_SIDED:
        ours, theirs = (np.array(np.unravel_index(each, blob.shape)) for each in offsets)
        for axis in np.flatnonzero((theirs > ours).all(axis=1)):
            return Observation("leaks-forward", axis=axis, **example)
    return Observation("leaks", **example)


def keeps_one_output(table: Table) -> bool:
    """Test that inputs with several outputs each get the gradient of one alone."""
    _, column, entries = np.unique(table.columns, return_inverse=True, return_counts=True)
    kept = np.bincount(column, ~table.is_zero)[entries > 1]
    is_own = table.on_diagonal is not None and (table.on_diagonal == ~table.is_zero).all()
    return bool(not is_own and kept.max(initial=0) == 1 and kept.sum() >= max(3, len(kept) / 2))


HYPOTHESES: list[Hypothesis] = [
    true_is_zero,
    backward_is_zero,
    eps_is_mishandled,
    one_ratio,
    formulas.ratio_is_a_value,
    formulas.error_is_constant,
    formulas.both_sides_are_formulas,
    coupling.coupling_is_scaled,
    ratio_for_each,
    misplacement.map_is_transposed,
    outputs_are_shifted,
    misplacement.values_are_moved,
    coupling.error_is_a_row_term,
    formulas.error_is_a_formula,
    formulas.backward_is_a_formula,
]
# These say less, and are tried once no two parts of a table have a hypothesis each.
LAST_RESORTS: list[Hypothesis] = [gradient_leaks]


def first_that_holds(
    table: Table, lab: Lab | None, hypotheses: Sequence[Hypothesis] = HYPOTHESES
) -> Observation | None:
    """Try the hypotheses on a table of wrong entries."""
    return next(filter(None, (hypothesis(table, lab) for hypothesis in hypotheses)), None)
