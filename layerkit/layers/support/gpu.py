"""What the layers' GPU hooks share: their kernels, scratch memory, sums and matrix products."""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ...blob import Array, Blob
from ...cuda import DeviceArray, Kernels

_TILE, _SIDE = 64, 16  # kTile and kSide in gpu.cu
_TERMS_PER_BLOCK = 8192


@cache
def kernels_beside(python_file: str) -> Kernels:
    """The .cu file that has a module's stem."""
    return Kernels(Path(python_file).with_suffix(".cu"))


_kernels = kernels_beside(__file__)


def scratch(like: Blob | DeviceArray, count: int, dtype: DTypeLike | None = None) -> DeviceArray:
    """Memory with undefined contents, on the device and by default in the dtype of `like`."""
    return DeviceArray._empty(count, like.dtype if dtype is None else dtype, like.device)


def zeros(like: Blob | DeviceArray, count: int, dtype: DTypeLike | None = None) -> DeviceArray:
    array = scratch(like, count, dtype)
    array.fill(0)
    return array


def copy_of(source: DeviceArray) -> DeviceArray:
    array = scratch(source, source.size)
    array.set(source)
    return array


def integers(like: Blob | DeviceArray, values: Array | list[int]) -> DeviceArray:
    array = scratch(like, np.size(values), np.int32)
    array.set(values)
    return array


def block_for(terms: int) -> int:
    """A block size for a reduction: whole warps, and no more of them than have work."""
    return min(256, max(32, -(-terms // 32) * 32))


def axpby(a: float, x: DeviceArray, b: float, y: DeviceArray) -> None:
    """y = a * x + b * y."""
    _kernels.launch("axpby", y.size, a, x, b, y, threads=y.size)


def scale_channels(
    x: DeviceArray,
    inner: int,
    y: DeviceArray,
    scale: DeviceArray | None = None,
    bias: DeviceArray | None = None,
) -> None:
    """y = x * scale[c] + bias[c], for x of shape (outer, channels, inner)."""
    channels = max(array.size for array in (scale, bias) if array is not None)
    _kernels.launch("scale_channels", y.size, channels, inner, x, scale, bias, y, threads=y.size)


def add_channel_sums(
    a: DeviceArray,
    inner: int,
    sums: DeviceArray,
    times: DeviceArray | None = None,
    weight: float = 1,
) -> None:
    """sums[c] += weight * the sum of a * times, for a of shape (outer, channels, inner)."""
    if not a.size:
        return
    length = a.size // sums.size
    if inner == 1 and (sums.size >= 32 or length <= 32):
        _kernels.launch("sum_columns", length, sums.size, weight, a, times, sums, threads=sums.size)
    else:
        grid = sums.size, min(256, -(-length // _TERMS_PER_BLOCK))
        arguments = length // inner, inner, weight, a, times, sums
        _kernels.launch("sum_channels", *arguments, grid=grid, block=block_for(length))


def total(
    a: DeviceArray, result: DeviceArray, weight: float, times: DeviceArray | None = None
) -> None:
    """result = weight * the sum of a * times."""
    result.fill(0)
    add_channel_sums(a, a.size, result, times, weight)


def scale_by_top_diff(gradient: DeviceArray, weight: float, top: Blob, bottom: Blob) -> None:
    """For a loss: bottom diff = top diff * weight * gradient."""
    factor = scratch(gradient, 1)
    axpby(weight, top.gpu_diff, 0, factor)
    scale_channels(gradient, 1, bottom.gpu_diff, factor)


def multiply(
    a: DeviceArray,
    b: DeviceArray,
    c: DeviceArray,
    sizes: tuple[int, int, int],
    transposed: str = "",
    add: bool = False,
    samples: int = 1,
    groups: int = 1,
    shared: str = "",
) -> None:
    """c (m, n) = a (m, k) times b (k, n), with `sizes` m, n, k, for each sample and group.

    `transposed` names the operands that are stored so. `shared` names one that all samples have
    in common: a, or c, which then gets their sum.
    """
    m, n, k = sizes
    tiles = -(-m // _TILE) * -(-n // _TILE) * samples * groups
    operands = a, "a" in transposed, shared != "a", b, "b" in transposed, c, shared != "c"
    _kernels.launch("multiply", m, n, k, groups, *operands, add, grid=tiles, block=(_SIDE, _SIDE))
