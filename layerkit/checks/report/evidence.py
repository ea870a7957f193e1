"""The numbers that a report keeps beside its mismatches: plain arrays, and nothing of the layer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..flat import Array, FlatBlob, FlatLayout
from ..intervals import Intervals

ENTRIES_KEPT = 2**22  # more than a picture has pixels


@dataclass(frozen=True)
class Block:
    """Part of a Jacobian, as the check left it. Arrays are (rows, columns)."""

    rows: Array  # positions in the flat outputs
    columns: Array  # positions in the flat inputs
    computed: Array
    estimated: Array | Intervals
    wrong: Array | None  # None if no entry is

    def estimates(self) -> Array:
        if isinstance(self.estimated, Intervals):
            return self.estimated.nearest(self.computed)
        return self.estimated

    def part(self, rows: Array, columns: Array) -> Block:
        """A copy, which lets the whole be freed."""
        index = np.ix_(rows, columns)
        wrong = None if self.wrong is None else self.wrong[index]
        tables = self.computed[index], self.estimated[index], wrong
        return Block(self.rows[rows], self.columns[columns], *tables)


@dataclass(frozen=True)
class StepCurve:
    """One entry's central difference at several steps."""

    computed: float
    steps: Array
    estimates: Array
    step: float | None  # the fixed one of Caffe's rule
    allowed: float | None  # the error that Caffe's rule accepts


@dataclass(frozen=True)
class Spread:
    """How the errors are spread over one blob. Each array has an element for each entry."""

    blob: FlatBlob
    offsets: Array  # of the entry's input
    errors: Array
    wrong: Array
    name: str  # of the values
    values: Array  # those that explain where the errors are, or else the blob's own


class Entry(NamedTuple):
    output: str
    input: str
    computed: float
    estimated: float


@dataclass
class Evidence:
    outputs: FlatLayout
    inputs: FlatLayout
    weight: float = 1  # the factor from the blocks' values to the report's
    blocks: list[Block] = field(default_factory=list)
    curve: StepCurve | None = None
    spread: Spread | None = None
    projected: bool = False  # then the blocks hold only what a search for a fault visited
    threshold: float | None = None  # of Caffe's rule, if that was the judge

    @property
    def stride(self) -> int:
        """One entry in this many is kept."""
        entries = 0 if self.projected else self.outputs.size * self.inputs.size
        return max(1, -(-entries // ENTRIES_KEPT))

    def add(self, block: Block) -> None:
        """Keep a block. Of a large Jacobian, keep evenly spaced lines and the worst entry."""
        if (stride := self.stride) == 1:
            self.blocks.append(block)
            return
        by_rows = self.outputs.size > self.inputs.size
        rows = block.rows % (stride if by_rows else 1) == 0
        columns = block.columns % (1 if by_rows else stride) == 0
        self.blocks.append(block.part(rows, columns))
        if block.wrong is not None and block.wrong.any():
            errors = np.where(block.wrong, np.abs(block.computed - block.estimates()), -1)
            row, column = np.unravel_index([errors.argmax()], errors.shape)  # NaN comes first
            if not (rows[row] & columns[column]).all():
                self.blocks.append(block.part(row, column))

    def table(self, values: Callable[[Block], Array]) -> Array:
        """Lay the blocks out as one Jacobian, which is NaN where no entry was kept."""
        table = np.full((self.outputs.size, self.inputs.size), np.nan)
        for block in self.blocks:
            table[np.ix_(block.rows, block.columns)] = values(block)
        return table

    def nearest(self, count: int) -> list[Entry]:
        """Find the entries that use most of what Caffe's rule allows, and of equals the largest."""
        found = []
        for block in self.blocks:
            computed, estimated = block.computed.ravel(), block.estimates().ravel()
            size = np.maximum(np.abs(computed), np.abs(estimated))
            used = np.abs(computed - estimated) / np.maximum(size, 1)
            for k in np.lexsort((-size, -used))[:count]:
                row, column = divmod(k, len(block.columns))
                place = block.rows[row], block.columns[column]
                found.append((-used[k], -size[k], *place, float(computed[k]), float(estimated[k])))
        return [
            Entry(self.outputs.element(row), self.inputs.element(column), *values)
            for _, _, row, column, *values in sorted(found)[:count]
        ]
