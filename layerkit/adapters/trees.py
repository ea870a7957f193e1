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
    return _with_parts(value, new, are_items=label is subscript)


def _with_parts(container: Any, parts: dict[Any, Any], are_items: bool) -> Any:
    """Copy a container with other parts, which are its items or else its attributes."""
    if isinstance(container, (tuple, list)):
        return getattr(container, "_make", type(container))(parts.values())  # a named tuple's too
    is_read_only = are_items and not hasattr(container, "__setitem__")
    other = dict(container) if is_read_only else copy.copy(container)
    for key, part in parts.items():
        if are_items:
            other[key] = part
        else:
            object.__setattr__(other, key, part)  # even if it is frozen
    return other


def leaves(name: str, value: Any) -> list[tuple[str, Any]]:
    """List the leaves, each with its path from `name`, such as `args[0]["w"].bias`."""
    found = []

    def note(name: str, leaf: Any) -> Any:
        found.append((name, leaf))
        return leaf

    mapped(note, name, value)
    return found


def subscript(key: object) -> str:
    """Write a key as in source code: `[0]` or `["w"]`."""
    return f"[{json.dumps(key, ensure_ascii=False) if isinstance(key, str) else repr(key)}]"


def _attribute(key: object) -> str:
    return f".{key}"
