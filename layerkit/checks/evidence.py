"""The numbers that a report keeps for its picture: plain arrays, and nothing of the layer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..blob import Array
from .ladder import Slopes
from .numeric import Numeric
from .ports import Ports

ENTRIES_KEPT = 2**22
_STEPS = 10


@dataclass(frozen=True)
class Block:
    """Part of a Jacobian, as the check left it. Arrays are (rows, columns)."""

    rows: Array  # positions in the flat outputs
    columns: Array  # positions in the flat inputs
    computed: Array
    estimated: Array | Slopes
    wrong: Array | None  # None if no entry is

    def estimates(self) -> Array:
        """On a kink, the acceptable value nearest to backward's."""
        if not isinstance(slopes := self.estimated, Slopes):
            return slopes
        nearest = np.clip(np.nan_to_num(self.computed), slopes.low, slopes.high)
        return np.where(slopes.kink, nearest, slopes.middle)

    def part(self, rows: Array, columns: Array) -> Block:
        """A copy, which lets the whole be freed."""
        index = np.ix_(rows, columns)
        wrong = None if self.wrong is None else self.wrong[index]
        tables = self.computed[index], self.estimated[index], wrong
        return Block(self.rows[rows], self.columns[columns], *tables)


@dataclass(frozen=True)
class Sweep:
    """One entry's central difference at several steps."""

    computed: float
    steps: Array
    estimates: Array
    step: float | None  # the fixed one of Caffe's rule
    allowed: float | None  # the error that Caffe's rule accepts


@dataclass
class Evidence:
    outputs: Ports
    inputs: Ports
    weight: float = 1  # the factor from the blocks' values to the report's
    blocks: list[Block] = field(default_factory=list)
    sweep: Sweep | None = None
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


def position(ports: Ports, number: int, offset: int) -> int:
    """Where an element that Caffe's ids name lies in the flat vector."""
    return next(int(port.span.start) for port in ports if port.id == number) + offset


def sweep_steps(
    numeric: Numeric,
    column: int,
    objective: Callable[[Array], Array],
    computed: float,
    step: float | None = None,
    allowed: float | None = None,
) -> Sweep:
    """From steps that drown in rounding to steps that feel the curvature, with `step` among them.

    `objective` takes a stack of tops to one number for each.
    """
    size = max(numeric.scale[column], numeric.typical[column])
    largest = min(size, numeric.reach[column]) / 4
    ends = [largest * numeric.eps**0.7, largest, step or largest]
    steps = np.geomspace(min(ends), max(ends), _STEPS)
    if step:
        steps[np.abs(np.log(steps / step)).argmin()] = step
    (up, above), (down, below) = (
        numeric.moved(np.full(_STEPS, column), moves) for moves in (steps, -steps)
    )
    estimates = (objective(above) - objective(below)) / (up - down)[:, 0]
    return Sweep(computed, steps, estimates, step, allowed)
