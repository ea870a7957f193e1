"""A parsed block of fields. It has no schema: whoever reads a field says what it should be."""

from __future__ import annotations

import reprlib
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, TypeVar

from ..support.wording import suggestion
from .source import Source

T = TypeVar("T")

_BOOLEANS = {"true": True, "True": True, "t": True, "false": False, "False": False, "f": False}
NON_FINITE = ("inf", "infinity", "nan")


class Word(str):
    """A value without quotes: an enum, a boolean, inf or nan. Only a schema can say which."""


class Entry(NamedTuple):
    value: Word | str | int | float | Message
    offset: int


class Message:
    def __init__(
        self, source: Source, name: str = "", offset: int = 0, parent: Message | None = None
    ) -> None:
        self.source, self.name, self.offset, self.parent = source, name, offset, parent
        self.fields: dict[str, list[Entry]] = {}
        self.field_offsets: dict[str, int] = {}
        self.listed: set[str] = set()  # the fields that were written with [ ]
        self.label = ""  # such as "layer 'conv1'"; errors here and in inner blocks give it

    def all(self, field: str, kind: type[T]) -> list[T]:
        """The values of a repeated field."""
        return [self._as(kind, field, entry) for entry in self.fields.get(field, ())]

    def one(self, field: str, kind: type[T]) -> T | None:
        """The value of a field that may come at most once."""
        self.require_lone(field)
        return next(iter(self.all(field, kind)), None)

    def all_enums(self, field: str, names: Mapping[int, str]) -> list[str]:
        values = []
        for value, offset in self.fields.get(field, ()):
            name = names.get(value) if isinstance(value, int) else value
            if name not in names.values():
                wanted = ", ".join(names.values())
                raise self._error_at(offset, f"{field} must be one of {wanted}, not {_show(value)}")
            values.append(str(name))
        return values

    def enum(self, field: str, names: Mapping[int, str]) -> str | None:
        self.require_lone(field)
        return next(iter(self.all_enums(field, names)), None)

    def require_lone(self, field: str) -> None:
        entries = self.fields.get(field, ())
        if len(entries) > 1:
            problem = f"{field} is given {len(entries)} times, but takes one value"
            raise self._error_at(entries[1].offset, problem)

    def require_known(self, known: Collection[str], advice: str = "") -> None:
        for field in self.fields:
            if field not in known:
                place = f" in {self.name}" if self.name and not self.label else ""
                hint = suggestion(field, known)
                raise self.error(f"unknown field {field!r}{place}.{hint}{advice}", field)

    def where(self, offset: int | None = None) -> str:
        """The file, line and column, and the layer if this is a part of one."""
        holder = self
        while not holder.label and holder.parent:
            holder = holder.parent
        position = self.source.where(self.offset if offset is None else offset)
        return f"{position}: {holder.label}" if holder.label else position

    def error(self, problem: str, field: str = "") -> ValueError:
        return self._error_at(self.field_offsets.get(field), problem)

    def _error_at(self, offset: int | None, problem: str) -> ValueError:
        return ValueError(f"{self.where(offset)}: {problem}")

    def _as(self, kind: type, field: str, entry: Entry) -> Any:
        value = entry.value
        if kind is bool and isinstance(value, Word) and value in _BOOLEANS:
            return _BOOLEANS[value]
        if kind is bool and isinstance(value, int) and value in (0, 1):
            return bool(value)
        if kind is float and isinstance(value, Word) and value.lower() in NON_FINITE:
            return float(value)
        if kind is float and isinstance(value, int):
            return float(value)
        if isinstance(value, kind):
            return str(value) if kind is str else value
        raise self._error_at(entry.offset, f"{field} must be {_KINDS[kind]}, not {_show(value)}")


_KINDS: dict[type, str] = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "text",
    Message: "a block in { }",
}


def _show(value: object) -> str:
    if isinstance(value, Message):
        return "a block"
    return str(value) if isinstance(value, Word) else reprlib.repr(value)
