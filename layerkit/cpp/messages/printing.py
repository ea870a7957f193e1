"""A message from the child in protobuf's text format, which is what DebugString gives."""

import struct
from collections.abc import Iterator
from io import BytesIO

import numpy as np

from .schema import NUMBERS, STRINGS, Field, Schema

_ESCAPES = {9: r"\t", 10: r"\n", 13: r"\r", 34: r"\"", 39: r"\'", 92: r"\\"}
# Protobuf prints the first number of digits if that gives the value back, and else the second.
_DIGITS = {"float": (np.float32, 6, 9), "double": (np.float64, 15, 17)}


def debug_string(schema: Schema, type_name: str, encoded: bytes, on_one_line: bool) -> str:
    """Write a message that is `encoded` as by `fields.encode`."""
    lines = _lines(schema, type_name, BytesIO(encoded))
    if on_one_line:
        return " ".join(line.lstrip() for line in lines)
    return "".join(f"{line}\n" for line in lines)


def _lines(schema: Schema, type_name: str, stream: BytesIO) -> list[str]:
    """Read one message, and give the lines of its fields in the order of their numbers."""
    by_accessor = {each.accessor: each for each in schema.messages[type_name].values()}
    found = {}
    for _ in range(_count(stream)):
        field = by_accessor[_text(stream).decode()]
        found[field] = list(_field_lines(schema, field, stream))
    return [line for field in sorted(found, key=lambda each: each.number) for line in found[field]]


def _field_lines(schema: Schema, field: Field, stream: BytesIO) -> Iterator[str]:
    _count(stream)  # whether it is repeated, which the text does not show
    code = NUMBERS.get(field.type, NUMBERS["int32"])[1]
    for (number,) in struct.iter_unpack(f"={code}", _text(stream)):
        yield f"{field.name}: {_number(schema, field, number)}"
    for _ in range(_count(stream)):
        text = _text(stream)
        if field.type in STRINGS:
            _count(stream)  # of an empty message
            yield f'{field.name}: "{"".join(map(_escaped, text))}"'
        else:
            yield f"{field.name} {{"
            yield from (f"  {line}" for line in _lines(schema, field.type, stream))
            yield "}"


def _number(schema: Schema, field: Field, value: float) -> str:
    if field.type in schema.enums:
        names = (name for name, number in schema.enums[field.type].items() if number == value)
        return next(names, str(value))
    if field.type not in _DIGITS:
        return str(value).lower()
    kind, few, enough = _DIGITS[field.type]
    short = f"{value:.{few}g}"
    return short if kind(short) == value else f"{value:.{enough}g}"


def _escaped(byte: int) -> str:
    return _ESCAPES.get(byte) or (chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}")


def _count(stream: BytesIO) -> int:
    return int(struct.unpack("=I", stream.read(4))[0])


def _text(stream: BytesIO) -> bytes:
    return stream.read(_count(stream))
