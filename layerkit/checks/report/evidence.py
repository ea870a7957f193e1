"""The numbers that a report keeps for its picture: plain arrays, and nothing of the layer."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..flat import Array, FlatLayout
from ..slopes import Slopes

ENTRIES_KEPT = 2**22  # more than a picture has pixels


@dataclass(frozen=True)
class Block:
    """Part of a Jacobian, as the check left it. Arrays are (rows, columns)."""

    rows: Array  # positions in the flat outputs
    columns: Array  # positions in the flat inputs
    computed: Array
    estimated: Array | Slopes
    wrong: Array | None  # None if no entry is

    def estimates(self) -> Array:
        slopes = self.estimated
        return slopes.nearest(self.computed) if isinstance(slopes, Slopes) else slopes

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


@dataclass
class Evidence:
    outputs: FlatLayout
    inputs: FlatLayout
    weight: float = 1  # the factor from the blocks' values to the report's
    blocks: list[Block] = field(default_factory=list)
    curve: StepCurve | None = None
    projected: bool = False  # then the blocks hold only what a search for a fault visited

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
