"""Options that are declared as annotated class attributes, and checked against the annotation."""

import inspect
import math
import numbers
from collections.abc import Iterable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    NewType,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from .wording import suggestion

# Annotated[type, least]. Caffe's integers have 32 bits, which also keeps index sums from wrapping.
Positive = Annotated[int, 1]
NonNegative = Annotated[int, 0]
# Caffe's BlobShape, given as a sequence or as {"dim": [...]}.
Dims = NewType("Dims", tuple[int, ...])
_LARGEST_INT = 2**31 - 1


class Option(NamedTuple):
    """One option of a layer, by the name that `--option` takes. A dot reaches into a block."""

    name: str
    kind: type  # bool, int, float or str; `object` for any other, such as a filler
    default: Any = None  # None if it has none of its own
    choices: tuple[Any, ...] = ()  # of a boolean or an enum
    is_repeated: bool = False
    block: str = ""  # the `*_param` block of a prototxt that has it, if that is known


def options_of(cls: type[Any], base: type) -> list[Option]:
    """List what a class takes as keywords: its constructor's own, or else what it declares."""
    keywords = list(inspect.signature(cls.__init__).parameters.values())[1:]
    found = [
        _option(each.name, each.annotation, None if each.default is each.empty else each.default)
        for each in keywords
        if each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD)
        and not hasattr(base, each.name)
    ]
    if found or not hasattr(cls, "_check_options"):  # only built-in layers take what they declare
        return found
    kind: type = cls
    declared = declared_options(kind, base).items()
    return [_option(name, hint, getattr(cls, name, None)) for name, hint in declared]


def nested(options: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Turn options whose names have dots into dicts within dicts."""
    whole: dict[str, Any] = {}
    for name, value in options:
        outer, *_ = *blocks, field = name.split(".")
        group = whole
        for block in blocks:
            group = group.setdefault(block, {}) if isinstance(group, dict) else group
        if not isinstance(group, dict) or field in group:
            raise ValueError(f"--option {outer} is given twice; for a list, write {outer}=1,2")
        group[field] = value
    return whole


def _option(name: str, hint: Any, default: Any) -> Option:
    if hint is inspect.Parameter.empty:
        hint = int if default is None else type(default)
    choices, is_repeated = enumerated(hint), False
    while get_origin(hint) in (Union, UnionType, Annotated, tuple):
        is_repeated |= get_origin(hint) is tuple
        hint = get_args(hint)[0]
    kind = hint if hint in (bool, int, float, str) else str if choices else object
    return Option(name, kind, None if is_repeated else default, choices, is_repeated)


@cache
def declared_options(cls: type, base: type = object) -> dict[str, Any]:
    """The public annotations that `cls` adds to those of `base`."""
    inherited = get_type_hints(base)
    hints = get_type_hints(cls, include_extras=True)
    return {name: hint for name, hint in hints.items() if name[0] != "_" and name not in inherited}


def checked_options(cls: type, given: Mapping[str, Any], base: type = object) -> dict[str, Any]:
    """`given`, each value in its declared type. Unknown and missing options are errors."""
    declared = declared_options(cls, base)
    for name in given:
        if name not in declared:
            hint = suggestion(name, [*declared, *declared_options(base)])
            raise TypeError(f"{cls.__name__} has no option {name!r}.{hint}")
    for name in declared:
        if name not in given and not hasattr(cls, name):
            raise TypeError(f"{cls.__name__} needs the option {name}")
    return {
        name: checked(f"{cls.__name__}: {name}", declared[name], value)
        for name, value in given.items()
    }


def checked(label: str, hint: Any, value: Any) -> Any:
    """`value` as the type `hint`, or an error that starts with `label`."""
    if hint is float and type(value) is float and not math.isnan(value):  # the usual case, quickly
        return value
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        (only,) = (argument for argument in arguments if argument is not NoneType)
        return None if value is None else checked(label, only, value)
    if origin is Annotated:
        number = checked(label, arguments[0], value)
        if number < arguments[1]:
            raise ValueError(f"{label} must be at least {arguments[1]}, not {number}")
        return number
    if origin is Literal:
        if not isinstance(value, str) or value not in arguments:
            raise ValueError(f"{label} must be one of {', '.join(arguments)}, not {value!r}")
        return str(value)
    if hint is Dims:
        return _checked_dims(label, value)
    if origin is tuple and arguments[0] is Dims and not _holds_shapes(value):
        return (_checked_dims(label, value),)
    if origin is tuple:  # a repeated field, which takes a lone value too
        values = value if isinstance(value, (list, tuple, np.ndarray)) else [value]
        return tuple(checked(label, arguments[0], item) for item in values)
    if hasattr(hint, "_from_option"):
        return hint._from_option(label, value)
    return _checked_scalar(label, hint, value)


def enumerated(hint: Any) -> tuple[Any, ...]:
    """All the values of a boolean or an enum, and none of another type."""
    if get_origin(hint) in (Union, UnionType):
        return tuple(value for each in get_args(hint) for value in enumerated(each))
    return (False, True) if hint is bool else get_args(hint) if get_origin(hint) is Literal else ()


def finite(name: str, value: float) -> float:
    number: float = checked(name, float, value)
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, not {value}")
    return number


def non_negative(name: str, value: float) -> float:
    if finite(name, value) < 0:
        raise ValueError(f"{name} must not be negative, and is {value}")
    return float(value)


def _holds_shapes(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and not any(np.isscalar(item) for item in value)


def _checked_dims(label: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        for field in value.keys() - {"dim"}:
            raise TypeError(f"{label} has no field {field!r}. Did you mean 'dim'?")
        value = value.get("dim", ())
    return checked(label, tuple[int, ...], value)


def _checked_scalar(label: str, kind: type, value: Any) -> Any:
    is_bool = isinstance(value, (bool, np.bool_))
    if kind is bool and (is_bool or (isinstance(value, int) and value in (0, 1))):
        return bool(value)
    if kind is int and isinstance(value, numbers.Integral) and not is_bool:
        if abs(int(value)) > _LARGEST_INT:
            raise ValueError(f"{label} must fit in 32 bits, and {value} does not")
        return int(value)
    if kind is float and isinstance(value, numbers.Real) and not is_bool:
        if math.isnan(value):
            raise ValueError(f"{label} must be a number, not NaN")
        return float(value)
    if kind is str and isinstance(value, str):
        return str(value)
    wanted = {bool: "true or false", int: "an integer", float: "a number", str: "text"}[kind]
    raise TypeError(f"{label} must be {wanted}, not {value!r}")
