"""Values in nested containers, with the names by which Python reaches them."""

import copy
import dataclasses
import json
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any


def mapped(change: Callable[[str, Any], Any], name: str, value: Any) -> Any:
    """Replace each leaf by `change(name, leaf)`. Only containers whose leaves change are copied."""
    if isinstance(value, Mapping):
        parts, label = dict(value), subscript
    elif isinstance(value, (tuple, list)):
        parts, label = dict(enumerate(value)), subscript
    elif isinstance(value, SimpleNamespace):
        parts, label = vars(value), _attribute
    elif dataclasses.is_dataclass(type(value)):
        parts = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        label = _attribute
    else:
        return change(name, value)
    new = {key: mapped(change, name + label(key), part) for key, part in parts.items()}
    if all(new[key] is part for key, part in parts.items()):
        return value
    if isinstance(value, (tuple, list)):
        return getattr(value, "_make", type(value))(new.values())
    other = dict(value) if not hasattr(value, "__setitem__") and label is subscript else value
    other = copy.copy(other)
    for key, part in new.items():
        if label is subscript:
            other[key] = part
        else:
            object.__setattr__(other, key, part)  # even if it is frozen
    return other


def leaves(name: str, value: Any) -> list[tuple[str, Any]]:
    found = []

    def note(name: str, leaf: Any) -> Any:
        found.append((name, leaf))
        return leaf

    mapped(note, name, value)
    return found


def subscript(key: object) -> str:
    return f"[{json.dumps(key, ensure_ascii=False) if isinstance(key, str) else repr(key)}]"


def _attribute(key: object) -> str:
    return f".{key}"
