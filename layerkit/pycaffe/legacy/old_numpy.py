"""What numpy took until 1.11 and refuses now, for the indexing and the calls of an old file.

Each runs as it is written. Only if that raises is it tried again, with its arguments mended.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from . import python2_runtime

Mend = Callable[[Any], Any]

_REFUSALS = (IndexError, TypeError, ValueError)
_MAX_AXES = 32  # of old numpy
_FLOAT = "a float as an index or a size"
_ONE_ELEMENT = "an array of one element as a number"
_MASK = "a mask of another shape than its array"
_LIST = "a list as an index of several axes"

# The positions at which a function takes sizes or indices. A method's own array counts as 0.
_SIZES = {
    **dict.fromkeys(("zeros", "ones", "empty", "full", "ndarray", "identity"), range(1)),
    **dict.fromkeys(("random", "random_sample", "standard_normal"), range(1)),
    **dict.fromkeys(("range", "xrange", "eye", "rand", "randn"), range(_MAX_AXES)),
    **dict.fromkeys(("reshape", "resize", "split", "array_split", "delete"), range(1, _MAX_AXES)),
    **dict.fromkeys(("tile", "choice"), range(1, 2)),
    **dict.fromkeys(("linspace", "normal", "uniform", "randint", "binomial"), range(2, 3)),
}
_SIZE_KEYWORDS = {"shape", "size", "reps", "num", "N", "M", "axis"}
_TAKE_NUMBERS = {"float", "int", "long", "round", "arange", "fill"}
_TAKE_LISTS = {"array", "asarray", "sum", "mean", "max", "min", "argmax", "argmin", "argsort"}

FUNCTIONS = {*_SIZES, *_TAKE_NUMBERS, *_TAKE_LISTS}
MATH_FUNCTIONS = {name for name in dir(math) if not name.startswith("_")}


class OldNumpy:
    """The operations of one file. `note` gets what was allowed, and the line."""

    def __init__(self, note: Callable[[str, int], None]) -> None:
        self._note = note

    def item(self, line: int, owner: Any, key: Any) -> Any:
        if type(key) is list:
            key = self._as_axes(line, owner, key)
        try:
            return owner[key]
        except _REFUSALS:
            if (mended := self._key(line, owner, key)) is key:
                raise
        return owner[mended]

    def set_item(self, line: int, owner: Any, key: Any, value: Any) -> None:
        if type(key) is list:
            key = self._as_axes(line, owner, key)
        try:
            owner[key] = value
            return
        except _REFUSALS:
            mend = _numbers if isinstance(owner, np.ndarray) else None
            mended = self._key(line, owner, key), self._mended(line, value, mend)
            if _same(mended, (key, value)):
                raise
        owner[mended[0]] = mended[1]

    def target(self, line: int, owner: Any) -> "_Target":
        return _Target(self, line, owner)

    def modulo(self, line: int, text: Any, values: Any) -> Any:
        try:
            return text % values
        except TypeError:
            if not isinstance(text, str):
                raise
        return text % self._mended(line, values, _numbers)

    def call(self, line: int, name: str, function: Any, /, *given: Any, **named: Any) -> Any:
        try:
            return function(*given, **named)
        except _REFUSALS:
            if not _is_of_a_library(function):  # the user's own must not run twice
                raise
            is_method = isinstance(getattr(function, "__self__", None), np.ndarray)
            places = enumerate(given, int(is_method))
            arguments = [self._mended(line, x, _mend_for(name, place)) for place, x in places]
            keywords = {k: self._mended(line, x, _mend_for(name, k)) for k, x in named.items()}
            if _same([*arguments, *keywords.values()], [*given, *named.values()]):
                raise
        return function(*arguments, **keywords)

    def _mended(self, line: int, value: Any, mend: Mend | None) -> Any:
        mended = mend(value) if mend else value
        if mended is not value:
            self._note(_ONE_ELEMENT if _numbers(value) is not value else _FLOAT, line)
        return mended

    def _as_axes(self, line: int, owner: Any, key: list[Any]) -> Any:
        """This alone cannot wait for an error: today such a list often picks other elements."""
        axes = (list, tuple, range, slice, np.ndarray, type(None), type(...))
        if isinstance(owner, np.ndarray) and len(key) < _MAX_AXES:
            if any(isinstance(part, axes) and getattr(part, "ndim", 1) for part in key):
                self._note(_LIST, line)
                return tuple(key)
        return key

    def _key(self, line: int, owner: Any, key: Any) -> Any:
        if not isinstance(owner, np.ndarray):
            return self._mended(line, key, _numbers if isinstance(owner, list | tuple) else None)
        given = key if isinstance(key, tuple) else (key,)
        # An array of floats was never an index.
        parts = [p if isinstance(p, np.ndarray) else self._mended(line, p, _whole) for p in given]
        if any(map(_is_mask, parts)) and not _is_index(owner, tuple(parts)):
            self._note(_MASK, line)  # only a True that lay outside was an error
            parts = [axis for p in parts for axis in (p.nonzero() if _is_mask(p) else [p])]
        return key if _same(parts, given) else tuple(parts)


class _Target:
    """Stands for the `a` of `a[key] = value` and `a[key] += value`."""

    __slots__ = ("_line", "_numpy", "_owner")

    def __init__(self, numpy: OldNumpy, line: int, owner: Any) -> None:
        self._numpy, self._line, self._owner = numpy, line, owner

    def __getitem__(self, key: Any) -> Any:
        return self._numpy.item(self._line, self._owner, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._numpy.set_item(self._line, self._owner, key, value)


def _is_of_a_library(function: Any) -> bool:
    owner = type(getattr(function, "__self__", None))  # a method of C code has no module
    module = getattr(function, "__module__", None) or owner.__module__
    is_python2 = module == python2_runtime.__name__
    return is_python2 or module.partition(".")[0] in ("numpy", "math", "builtins")


def _mend_for(function: str, argument: int | str) -> Mend | None:
    if argument in _SIZE_KEYWORDS or argument in _SIZES.get(function, ()):
        return _whole
    if function in _TAKE_LISTS:
        return partial(_each, _numbers)
    return None if function in _SIZES else _numbers


def _is_mask(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.dtype == bool and part.ndim > 0


def _is_index(array: Any, key: tuple[Any, ...]) -> bool:
    try:
        array[key]
    except IndexError:
        return False
    return True


def _numbers(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.size == 1:
        return value.item()
    return _each(_numbers, value)


def _whole(value: Any) -> Any:
    """Floats were cut toward zero."""
    if isinstance(value, np.ndarray) and (value.size == 1 or value.dtype.kind == "f"):
        value = value.item() if value.size == 1 else value.tolist()
    return int(value) if isinstance(value, float | np.floating) else _each(_whole, value)


def _each(mend: Mend, value: Any) -> Any:
    """Mend the parts of a slice, list or tuple. Like each `Mend`, give `value` if none changes."""
    if type(value) not in (slice, list, tuple):
        return value
    parts = (value.start, value.stop, value.step) if isinstance(value, slice) else value
    if _same(mended := [mend(part) for part in parts], parts):
        return value
    return slice(*mended) if isinstance(value, slice) else type(value)(mended)


def _same(these: Any, those: Any) -> bool:
    return [*map(id, these)] == [*map(id, those)]
