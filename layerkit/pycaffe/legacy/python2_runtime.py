"""What Python 2's builtins, methods and division did."""

import decimal
import functools
import importlib
import itertools
import operator
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np


def _map(function: Any, *iterables: Any) -> list[Any]:
    rows = itertools.zip_longest(*iterables)
    if function is None:
        return list(rows if len(iterables) > 1 else iterables[0])
    return [function(*row) for row in rows]


def _filter(function: Any, iterable: Any) -> Any:
    kept = list(filter(function, iterable))
    if isinstance(iterable, str):
        return "".join(kept)
    return tuple(kept) if isinstance(iterable, tuple) else kept


def _round(number: Any, ndigits: int = 0) -> float:
    """Halves go away from zero, which decides the edges of an ROI, and the result is a float."""
    exact = decimal.Decimal(float(number))
    if not exact.is_finite():
        return float(number)
    context = decimal.Context(prec=decimal.MAX_PREC, rounding=decimal.ROUND_HALF_UP)
    return float(exact.quantize(decimal.Decimal(1).scaleb(-ndigits), context=context))


def _reload(module: Any) -> Any:
    return module if module is sys else importlib.reload(module)  # sys: for setdefaultencoding


REMOVED_BUILTINS: dict[str, Any] = {
    "xrange": range,
    "long": int,
    "unicode": str,
    "basestring": str,
    "unichr": chr,
    "raw_input": input,
    "reduce": functools.reduce,
    "reload": _reload,
    "cmp": lambda a, b: int(a > b) - int(a < b),
    "StandardError": Exception,
}
CHANGED_BUILTINS: dict[str, Any] = {
    "range": lambda *limits: list(range(*limits)),
    "zip": lambda *iterables: list(zip(*iterables, strict=False)),
    "map": _map,
    "filter": _filter,
    "round": _round,
}
DICT_METHODS: dict[str, Callable[..., Any]] = {
    "keys": lambda mapping: list(mapping.keys()),
    "values": lambda mapping: list(mapping.values()),
    "items": lambda mapping: list(mapping.items()),
    "iterkeys": lambda mapping: iter(mapping.keys()),
    "itervalues": lambda mapping: iter(mapping.values()),
    "iteritems": lambda mapping: iter(mapping.items()),
    "has_key": operator.contains,
}


def method(owner: Any, name: str) -> Any:
    """`owner.name`, where `name` is "next" or one of `DICT_METHODS`."""
    if name == "next":
        if isinstance(owner, Iterator) and not hasattr(owner, name):
            return owner.__next__
    elif isinstance(owner, Mapping):
        if name in ("keys", "values", "items") or not hasattr(owner, name):
            return functools.partial(DICT_METHODS[name], owner)
    return getattr(owner, name)


class Division:
    """The `/` of one file. `on_rounding` gets the line where a remainder is dropped."""

    def __init__(self, on_rounding: Callable[[int], None]) -> None:
        self._on_rounding = on_rounding

    def divide(self, a: Any, b: Any, line: int) -> Any:
        return a // b if self._floors(a, b, line) else a / b

    def divide_in_place(self, a: Any, b: Any, line: int) -> Any:
        if self._floors(a, b, line):
            a //= b
        else:
            a /= b
        return a

    def _floors(self, a: Any, b: Any, line: int) -> bool:
        if not (_is_integer(a) and _is_integer(b)):
            return False
        with np.errstate(all="ignore"):
            if np.any(a % b):
                self._on_rounding(line)
        return True


def _is_integer(value: Any) -> bool:
    if isinstance(value, (list, tuple)):  # beside an array, numpy makes one of it
        value = np.asarray(value)
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in "biu"
    return isinstance(value, int)
