"""Options that are declared as annotated class attributes, and checked against the annotation."""

import math
import numbers
from collections.abc import Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NewType, Union, get_args, get_origin, get_type_hints

import numpy as np

from .wording import suggestion

# Annotated[type, least]. Caffe's integers have 32 bits, which also keeps index sums from wrapping.
Positive = Annotated[int, 1]
NonNegative = Annotated[int, 0]
# Caffe's BlobShape, given as a sequence or as {"dim": [...]}.
Dims = NewType("Dims", tuple[int, ...])
_LARGEST_INT = 2**31 - 1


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
