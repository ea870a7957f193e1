"""Misplaced values, sought in the whole rows and columns of a sample.

Where the Jacobian was measured, `rearrangements` decides this from all of it.
"""

import numpy as np

from ..observation import Observation
from .lab import Lab
from .table import SHARP, Table

KINDS = ("of-the-transposed-map", "sent-elsewhere", "taken-from-elsewhere")

_LINES = 6  # wrong rows that must each equal a column
_LEAST_MOVED = 16  # a value has just one match by chance at most 1 in e times, so this is 23 bits
_MOST_MOVED = 128  # more would only take time


def map_is_transposed(table: Table, lab: Lab | None) -> Observation | None:
    """Row i of backward is column i of the Jacobian: backward applies J in place of J.T."""
    scene = table.scene
    if not (lab and lab.has_sampled and scene.outputs.size == scene.blob.count):
        return None
    rows = lab.rng.permutation(np.unique(table.rows[~table.is_zero]))[:_LINES]
    for k in map(int, rows):
        ours, true = lab.row(k), lab.column(k)
        if ours is None or true is None:
            return None
        here, positions = table[table.rows == k], np.union1d(ours.positions, true.positions)
        (computed, _), (values, bounds) = ours.at(positions), true.at(positions)
        allowed = min(2 * table.slack.max(), np.abs(here.error).max() / SHARP)
        if not (np.abs(computed - values) <= bounds + allowed).all():
            return None
    return Observation("of-the-transposed-map") if len(rows) == _LINES else None


def values_are_moved(table: Table, lab: Lab | None) -> Observation | None:
    """Each true value is in backward once: at another input of its row, or another output."""
    if not (lab and lab.has_sampled and table.scene.outputs.size):
        return None
    sought = table[np.minimum(np.abs(table.true), np.abs(table.error)) > SHARP * table.slack]
    sought = sought[lab.rng.permutation(len(sought))[:_MOST_MOVED]]
    if len(sought) < _LEAST_MOVED:
        return None
    return _to_other_inputs(sought, lab) or _from_other_outputs(sought, table)


def _to_other_inputs(sought: Table, lab: Lab) -> Observation | None:
    found = []
    for row, true, slack in zip(sought.rows, sought.true, sought.slack, strict=True):
        line = lab.row(int(row))
        matches = line.positions[np.abs(line.values - true) <= slack] if line else []
        if len(matches) != 1:
            return None
        found.append(int(matches[0]))
    k, scene = int(np.argmax(np.abs(sought.true))), sought.scene
    there = lab.column(found[k])
    # The value may belong there too, as in a sum that has lost one of two equal terms.
    if not there or abs(there.at(sought.rows[[k]])[0, 0] - sought.true[k]) <= 2 * sought.slack[k]:
        return None
    return Observation(
        "sent-elsewhere",
        output=scene.outputs.element(int(sought.rows[k])),
        element=scene.blob.element(int(sought.columns[k])),
        other=scene.blob.element(found[k]),
    )


def _from_other_outputs(sought: Table, table: Table) -> Observation | None:
    found = []
    for column, true, slack in zip(sought.columns, sought.true, sought.slack, strict=True):
        matches = table.rows[(table.columns == column) & (np.abs(table.computed - true) <= slack)]
        if len(matches) != 1:
            return None
        found.append(int(matches[0]))
    k, scene = int(np.argmax(np.abs(sought.true))), sought.scene
    return Observation(
        "taken-from-elsewhere",
        output=scene.outputs.element(int(sought.rows[k])),
        element=scene.blob.element(int(sought.columns[k])),
        other=scene.outputs.element(found[k]),
    )
