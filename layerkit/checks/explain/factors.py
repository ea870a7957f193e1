"""Saying what a wrong factor on a gradient equals, where one meaning stands out."""

import math
from collections.abc import Iterator

import numpy as np

from ..judge.faults import Factor
from ..observation import Observation
from .features import holds_integers
from .fitting import Fit
from .table import Scene

_NAMES_OF_A_SIZE = 3  # in a small blob, many sizes are equal
_PRINTED = 1e-5  # factors closer than this print alike
_WELL_KNOWN = 1e-3  # a factor that is known less well could be many of the rarer numbers
_LEAST_N = 12  # a fraction of smaller whole numbers, as 6 / 5 is, has many other causes
_LEAST_SQUARE = 16  # up to it, the root of a square is just a small whole number
_OF_A_SIZE = ("size", "two", "two-and-size", "root-of-size")
_LEAST_SIZE = 5  # in part of a blob, a smaller factor equals a size by chance too often
_IGNORED = 255  # labels from here up, if rare, and those below 0, are there to be ignored


def with_meaning(fit: Fit, scene: Scene, is_term: bool = False) -> Observation:
    """Give "0.25 times the true one", with the number's meaning if it has one."""
    factor = Factor(fit.value, 2 * float(fit.bounds[0] / abs(fit.values[0] or 1)), support=2)
    if meaning := meaning_of(factor, scene, is_term, _LEAST_SIZE):
        return Observation("times-with-meaning", factor=factor.value, meaning=meaning)
    return Observation("times", factor=factor.value)


def meaning_of(
    factor: Factor, scene: Scene, is_term: bool = False, least: int = 2
) -> Observation | None:
    """Find the one number that a factor equals, up to its sign and its reciprocal.

    `is_term` says that it is on the term that couples a row, where n / (n - 1) is a usual slip.
    No size below `least` is named.
    """
    error = max(factor.error, _PRINTED)

    def equals(value: float) -> bool:
        return abs(abs(factor.value) / value - 1) <= error

    if equals(1):
        return Observation("wrong-sign") if factor.value < 0 and error < 1 / 2 else None
    numbers = [*_sizes(scene, least), *(_rarer(scene, is_term) if error < _WELL_KNOWN else ())]
    fitting = [
        (value, name, power)
        for value, name in numbers
        for power in (1, -1)
        if value > 0 and equals(value**power)
    ]
    # What is counted from a mask or read from a blob often just repeats a size.
    fitting = [each for each in fitting if each[1].kind in _OF_A_SIZE] or fitting
    if len({(name, power) for _, name, power in fitting}) != 1:
        return None
    _, name, power = fitting[0]
    if name.kind in ("two", "two-and-size"):
        meaning = Observation("multiplied-by" if power > 0 else "divided-by", number=name)
    elif any(equals(rival**power) for rival in _rivals(scene, name)):
        return None
    else:
        meaning = Observation("equals" if power > 0 else "equals-one-over", number=name)
    return Observation("wrong-sign-and", how=meaning) if factor.value < 0 else meaning


def _rivals(scene: Scene, name: Observation) -> list[float]:
    """List what the other blobs' shapes offer in place of a size, or of the root of one."""
    sizes = {n for values in scene.values.values() for n in values.shape if n > _LEAST_SQUARE}
    if name.kind == "size":
        return [math.sqrt(size) for size in sizes]
    if name.kind == "root-of-size":
        return [size for values in scene.values.values() for size in values.shape if size]
    return []


def _sizes(scene: Scene, least: int) -> Iterator[tuple[float, Observation]]:
    named = _named_sizes(scene)
    for size in sorted(size for size in {2, *(n for _, n in named)} if size >= least):
        names = " or ".join([name for name, n in named if n == size][:_NAMES_OF_A_SIZE])
        # 2 is a slip of its own, as in the derivative of a square.
        kind = "size" if size != 2 else "two-and-size" if names else "two"
        yield size, Observation(kind, name=names, size=size)


def _rarer(scene: Scene, is_term: bool) -> Iterator[tuple[float, Observation]]:
    axes = {size: name for name, size in _named_sizes(scene)[::-1] if size > 2}
    for size, name in axes.items():
        if is_term or size >= _LEAST_N:
            yield size / (size - 1), Observation("n-over-n-less-one", name=name, size=size)
        if math.isqrt(size) ** 2 != size or size > _LEAST_SQUARE:
            yield math.sqrt(size), Observation("root-of-size", name=name, size=size)
    if len(scene.blob.shape) > 3:
        height, width = scene.blob.shape[-2:]
        if max(height, width) >= _LEAST_N * math.gcd(height, width) and min(height, width) > 1:
            yield width / height, Observation("width-over-height", width=width, height=height)
    for base in (2, 10):
        yield math.log(base), Observation("logarithm", base=base)
    for name, values in scene.values.items():
        if values.size == 1 and name != scene.blob.name:
            yield abs(values.item()), Observation("value-of", name)
        elif name != scene.blob.name and holds_integers(values):
            is_mask = np.isin(values, (0, 1)).all()
            is_ignored = (values < 0) | ((values == _IGNORED) & (max(axes, default=0) <= _IGNORED))
            count = int(np.count_nonzero(values if is_mask else ~is_ignored))
            if 1 < count < values.size:
                facts = {"count": count, "size": values.size}
                yield count, Observation("count-kept", name, **facts)
                yield count / values.size, Observation("share-kept", name, **facts)


def _named_sizes(scene: Scene) -> list[tuple[str, int]]:
    blob, sizes = scene.blob, []
    if blob.shape:
        first = "the batch size" if blob.role == "bottom" else "the size of axis 0"
        sizes += [(first, blob.shape[0]), ("the count", blob.count)]
        sizes += [(f"the size of axis {k}", n) for k, n in enumerate(blob.shape) if k]
    if len(blob.shape) > 2:
        sizes.append(("the count of one sample", math.prod(blob.shape[1:])))
    if len(blob.shape) > 3:
        sizes.append(("the count of one channel of a sample", math.prod(blob.shape[2:])))
        sizes.append(("the count of one channel", blob.count // blob.shape[1]))
    if blob.role == "param":
        sizes += [("the batch size", top.shape[0]) for top in scene.outputs if top.shape]
    return list(dict.fromkeys(sizes))
