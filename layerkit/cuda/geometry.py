"""The grid and block of a launch, held to the limits that every CUDA GPU has."""

import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

from .backend import Dim3

Extent = SupportsIndex | Sequence[SupportsIndex]

DEFAULT_BLOCK = (256, 1, 1)
MAX_THREADS_PER_BLOCK = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_SHARED_BYTES = 48 * 1024


def grid_and_block(
    kernel: str, threads: SupportsIndex | None, grid: Extent | None, block: Extent | None
) -> tuple[Dim3, Dim3]:
    if (threads is None) == (grid is None) or (threads is None and block is None):
        raise TypeError(f"kernel {kernel}: give either threads=, or grid= and block=")
    sides = DEFAULT_BLOCK if block is None else _block(kernel, block)
    if grid is not None:
        return _dim3(kernel, "grid", grid, MAX_GRID), sides
    if sides[1] * sides[2] != 1:
        raise ValueError(f"kernel {kernel}: threads= needs a block of one dimension; use grid=")
    count = bounded(kernel, "threads", threads, MAX_GRID[0] * sides[0])
    return (-(-count // sides[0]), 1, 1), sides


def bounded(kernel: str, name: str, value: Any, limit: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"kernel {kernel}: {name} must be an integer, not {value!r}") from None
    if not 0 <= number <= limit:
        raise ValueError(f"kernel {kernel}: {name} must be from 0 to {limit:,}, not {number:,}")
    return number


def _block(kernel: str, block: Extent) -> Dim3:
    x, y, z = _dim3(kernel, "block", block, MAX_BLOCK)
    if not 1 <= x * y * z <= MAX_THREADS_PER_BLOCK:
        raise ValueError(
            f"kernel {kernel}: a block has 1 to {MAX_THREADS_PER_BLOCK:,} threads, "
            f"and block={block} has {x * y * z:,}"
        )
    return x, y, z


def _dim3(kernel: str, name: str, extent: Extent, limits: Dim3) -> Dim3:
    if not isinstance(extent, (tuple, list)):
        return bounded(kernel, name, extent, limits[0]), 1, 1
    if not 1 <= len(extent) <= 3:
        raise ValueError(f"kernel {kernel}: {name} has 1 to 3 dimensions, not {len(extent)}")
    x, y, z = (*extent, 1, 1)[:3]
    return (
        bounded(kernel, name + ".x", x, limits[0]),
        bounded(kernel, name + ".y", y, limits[1]),
        bounded(kernel, name + ".z", z, limits[2]),
    )
