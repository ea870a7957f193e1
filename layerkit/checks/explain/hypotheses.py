"""What is wrong with the wrong entries: the hypotheses, in the order in which they are tried.

A hypothesis is a callable. It gets a table of wrong entries, and a lab if experiments can be run.
It gives an observation that goes on from "There it ", or None. To add one:

1. Guess from a few entries, and confirm on the others, by `fitting` or by an experiment.
2. Word its kind in sentences/causes.py, and put it in `HYPOTHESES` after all that say more.
3. Plant its error in tests/checks/explain/test_planted.py. That file also holds that no
   hypothesis explains an error with no pattern.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ..flat import Array, largest
from ..observation import Observation
from . import coupling, formulas
from .factors import with_meaning
from .features import features_of
from .fitting import Fit, fit_multiple, fit_ratio
from .lab import Lab
from .table import SHARP, Table

Hypothesis = Callable[[Table, Lab | None], Observation | None]

_RESCALING = 4  # a power of two, so that the inputs keep their digits
_INVARIANT = 1 / 8  # of the largest output: a normalisation changes by less when x is rescaled
_SAME_POWER = 0.2  # an exponent that is measured is within this of a whole number
_FACTORS_SHOWN = 4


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
        if (fit := fit_ratio(table, groups)) and len(fit.values) > 1:
            pairs = zip(fit.values[:, None], fit.bounds[:, None], strict=True)
            factors = list(dict.fromkeys(f"{Fit(*pair).value:.4g}" for pair in pairs))
            return Observation("ratio-for-each", each=each, names=factors[:_FACTORS_SHOWN])
    return None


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
    coupling.error_is_a_row_term,
    formulas.error_is_a_formula,
    formulas.backward_is_a_formula,
]


def first_that_holds(table: Table, lab: Lab | None) -> Observation | None:
    """Try the hypotheses on a table of wrong entries."""
    return next(filter(None, (hypothesis(table, lab) for hypothesis in HYPOTHESES)), None)
