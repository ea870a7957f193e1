"""Fitting a number to a few entries, and confirming it on all the others.

The number comes from the one entry that is known best. Every other entry must then agree, within
its own slack and the number's error. An entry that agrees to a share 2^-b of its error gives b
bits of evidence. A fit is confirmed by 20 bits from at least two entries, if most are sharp.
"""

import math
from typing import NamedTuple

import numpy as np

from ..flat import Array
from .table import SHARP, Table

_BITS = 20  # a few thousand fits are tried, so one in a million may pass by chance
_LEAST_WITNESSES = 2
_MOST_DIGITS = 7


class Fit(NamedTuple):
    """One number for each group, and its error bound."""

    values: Array
    bounds: Array

    @property
    def value(self) -> float:
        """The first number, with no more digits than are known."""
        return roundest(self.values[0] - self.bounds[0], self.values[0] + self.bounds[0])


def fit_multiple(
    table: Table, target: Array, basis: Array, groups: Array | None = None, slack: Array | float = 1
) -> Fit | None:
    """Confirm that target = c * basis, with one c, or one for each of some `groups`.

    `slack` is that of target - c * basis, in units of the table's.
    """
    if not (len(table) and np.isfinite(basis).all()):
        return None
    slack = slack * table.slack
    groups = np.zeros(len(table), int) if groups is None else groups
    order = np.lexsort((-np.abs(basis) / slack, groups))
    keys, starts = np.unique(groups[order], return_index=True)
    pivots, group = order[starts], keys.searchsorted(groups)
    values, bounds = target[pivots] / basis[pivots], slack[pivots] / np.abs(basis[pivots])
    allowed = slack + bounds[group] * np.abs(basis)
    if is_confirmed(table, target - values[group] * basis, allowed, pivots):
        return Fit(values, bounds)
    return None


def fit_ratio(table: Table, groups: Array | None = None, times: Array | float = 1) -> Fit | None:
    """Confirm that computed = c * times * true. No c is 0, and none makes something of a true 0."""
    if not (np.abs(table.true) > table.slack).any():
        return None
    gain = np.abs(table.computed) / np.maximum(np.abs(table.true), table.slack)
    fit = fit_multiple(table, table.computed, times * table.true, groups, np.maximum(gain, 1))
    if fit is None or (np.abs(fit.values) <= fit.bounds).any():
        return None
    # An entry's own gain excuses any value where the true one is 0. The fitted gain does not.
    group = 0 if groups is None else np.unique(groups, return_inverse=True)[1]
    most = (np.abs(fit.values) + fit.bounds)[group] * np.abs(times)
    is_reached = np.abs(table.computed) <= most * (np.abs(table.true) + table.slack) + table.slack
    return fit if is_reached.all() else None


def is_confirmed(table: Table, residual: Array, allowed: Array, used: Array) -> bool:
    """Apply the rule to what a fit leaves, given the entries that were `used` to make it."""
    if not (np.abs(residual) <= allowed).all():
        return False
    sharpness = np.delete(np.abs(table.error) / allowed, used)
    sharp = sharpness[sharpness >= SHARP]
    is_enough = len(sharp) >= max(_LEAST_WITNESSES, len(sharpness) / 2, len(used) / 2)
    return bool(is_enough and np.log2(sharp).sum() >= _BITS)


def roundest(low: float, high: float) -> float:
    """Give the number with the fewest digits from `low` to `high`, nearest to their middle."""
    middle = float(low + high) / 2
    if low <= 0 <= high or not math.isfinite(middle):
        return 0.0 if math.isfinite(middle) else middle
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, _MOST_DIGITS))
    return next((value for value in rounded if low <= value <= high), middle)
