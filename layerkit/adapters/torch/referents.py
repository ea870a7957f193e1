"""Finding the objects that a function refers to, such as the model that a lambda calls.

Their state must be given back after a check, though they are no arguments. The search is a
depth-first walk through containers, closures and partials. Of a module's globals and an object's
attributes it follows only those whose names stand in the user's code, and it reads no library's
code. That keeps it small. It is a heuristic: an object behind `getattr(x, name)` is not found.
"""

import sys
from collections.abc import Collection, Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_LIBRARIES = {*sys.stdlib_module_names, "layerkit", "numpy", "torch"}
_PLAIN = (int, float, str, bytes, type, type(None), ModuleType)


def referents(roots: list[Any], kinds: tuple[type, ...]) -> list[Any]:
    """List the instances of `kinds` that `roots` refer to, without looking inside those."""
    found, seen = [], {}
    todo: list[tuple[Any, Collection[str]]] = [(root, ()) for root in roots]
    while todo:
        value, names = todo.pop()
        if isinstance(value, _PLAIN) or id(value) in seen:
            continue
        seen[id(value)] = value  # which keeps its id its own
        if isinstance(value, kinds):
            found.append(value)
        else:
            names = _names_in(value) or names
            todo += [(part, names) for part in _parts(value, names)]
    return found


def _parts(value: Any, names: Collection[str]) -> Iterator[Any]:
    """Give what a value refers to directly. Of an object's attributes, only those in `names`."""
    if isinstance(value, (tuple, list, dict)):
        yield from value.values() if isinstance(value, dict) else value
    elif isinstance(value, partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, MethodType):
        yield from (value.__self__, value.__func__)
    elif isinstance(value, FunctionType):
        for cell in value.__closure__ or ():
            try:
                yield cell.cell_contents
            except ValueError:  # it is yet to be assigned
                continue
        if names_own := _names_in(value):
            yield from (value.__defaults__, value.__kwdefaults__)
            yield from map(value.__globals__.get, names_own)
    else:
        yield from map(getattr(value, "__dict__", {}).get, names)


def _names_in(value: Any) -> list[str]:
    """List the globals and attributes that a user's function or callable object names."""
    function = value.__func__ if isinstance(value, MethodType) else value
    if callable(function) and not isinstance(function, FunctionType):
        function = type(function).__call__
    if not isinstance(function, FunctionType):
        return []
    if str(function.__module__).partition(".")[0] in _LIBRARIES:
        return []
    codes = [function.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return [name for code in codes for name in code.co_names]
