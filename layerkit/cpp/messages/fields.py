"""A message's values: checked against the schema, and encoded for runtime/message.cpp.

They come from Python's keywords (`layer_fields`) or from a prototxt (`text_fields`). Only those
that are set are sent: the defaults are in the generated accessors.
"""

import ast
import numbers
import struct
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ...prototxt.message import Message
from ...support.options import Option, checked
from ...support.wording import listed, suggestion
from .schema import LAYER, NUMBERS, STRINGS, Field, Schema

# For each field its list of values, even if it takes one. An enum is a number.
Fields = dict[str, list[Any]]

_TYPES = {"bool": bool, "float": float, "double": float, "string": str, "bytes": str}
_OTHER_PROTO = " If another caffe.proto has it, give proto (--proto) or caffe_root (--caffe-root)."


def layer_fields(
    schema: Schema, blocks: Sequence[str], name: str, options: Mapping[str, Any]
) -> Fields:
    """Check the options of the layer `name`, and give them as the fields of a LayerParameter.

    An option is a field of one of the `blocks` that the layer reads, or of LayerParameter itself.
    """
    general = schema.messages[LAYER]
    inner = {block: schema.messages[general[block].type] for block in blocks}
    nested: dict[str, Any] = {}
    of_blocks = []
    for option, value in options.items():
        homes = [block for block in blocks if option in inner[block]]
        if len(homes) > 1:
            raise TypeError(
                f"{name}: {option} is a field of {listed(homes)}; say which, as in "
                f"{homes[0]}={{{option!r}: ...}}, or -o {homes[0]}.{option}=..."
            )
        if homes:
            of_blocks.append((homes[0], option, value))
        elif option in general:
            nested[option] = value
        else:
            own = [field for fields in inner.values() for field in fields]
            hint = suggestion(option, own) or suggestion(option, [*blocks, "loss_weight", "phase"])
            known = f" Its options are {listed(own)}." if own else " It reads no *_param block."
            raise TypeError(f"{name} has no option {option!r}.{hint or known}")
    fields = _checked_message(schema, LAYER, nested, f"{name}: ")
    for block, option, value in of_blocks:
        (values,) = fields.setdefault(block, [{}])
        if option in values:
            raise TypeError(f"{name}: {option} is given twice, alone and in {block}")
        values |= _checked_message(schema, general[block].type, {option: value}, f"{name}: ")
    return fields


def open_choices(schema: Schema, blocks: Sequence[str], given: Fields) -> dict[str, list[Any]]:
    """Give the values of each boolean and enum that is not `given`, its default first, for a sweep.

    A field that several blocks have is left out, since its name alone is no option.
    """
    inner = {block: schema.messages[schema.messages[LAYER][block].type] for block in blocks}
    found: dict[str, list[Any]] = {}
    for block, fields in inner.items():
        for name, field in fields.items():
            is_plain = sum(name in each for each in inner.values()) == 1 and not field.is_repeated
            if not is_plain or name in (*given.get(block, [{}])[0], "engine"):
                continue
            if field.type == "bool":
                found[name] = [field.default == "true", field.default != "true"]
            elif constants := schema.enums.get(field.type):
                found[name] = sorted(constants, key=lambda each: each != field.default)
    return found


def unset_options(schema: Schema, blocks: Sequence[str], given: Fields) -> list[Option]:
    """List the fields of `blocks` that are not `given`. One that several have takes its block."""
    inner = {block: schema.messages[schema.messages[LAYER][block].type] for block in blocks}
    options = []
    for block, fields in inner.items():
        for name, field in fields.items():
            if name in given.get(block, [{}])[0]:
                continue
            is_shared = sum(name in each for each in inner.values()) > 1
            option = _as_option(schema, field)
            options.append(
                option._replace(name=f"{block}.{name}" if is_shared else name, block=block)
            )
    return options


def _as_option(schema: Schema, field: Field) -> Option:
    kind: type = object if field.type in schema.messages else _TYPES.get(field.type, int)
    choices: tuple[Any, ...] = tuple(schema.enums.get(field.type, ()))
    default: Any = field.default
    if choices:
        kind, default = str, default or choices[0]
    elif kind is bool:
        choices, default = (False, True), default == "true"
    elif default is not None:
        with suppress(ValueError, SyntaxError):  # as for inf, which stays as it is written
            default = ast.literal_eval(default)
    return Option(field.name, kind, default, choices, field.is_repeated)


def _checked_message(
    schema: Schema, type_name: str, given: Mapping[str, Any], prefix: str
) -> Fields:
    """Check a dict as a message of this type. An error starts with `prefix`."""
    known, fields = schema.messages[type_name], {}
    for name, value in given.items():
        if name not in known:
            hint = suggestion(str(name), known)
            raise TypeError(f"{prefix.rstrip('.')} has no field {name!r}.{hint}")
        if value is None:
            continue
        is_list = known[name].is_repeated and isinstance(value, (list, tuple, np.ndarray))
        values = value if is_list else [value]
        fields[name] = [_checked(schema, known[name], each, prefix + name) for each in values]
    return {name: values for name, values in fields.items() if values}


def _checked(schema: Schema, field: Field, value: Any, label: str) -> Any:
    """Check one value of a field, and give it as `Fields` holds it."""
    if field.type in schema.messages:
        if field.type == "BlobShape" and isinstance(value, (list, tuple)):
            value = {"dim": value}
        if not isinstance(value, Mapping):
            raise TypeError(f"{label} is a {field.type}, and must be a dict, not {value!r}")
        return _checked_message(schema, field.type, value, f"{label}.")
    if constants := schema.enums.get(field.type):
        if not isinstance(value, str) or value not in constants:
            raise ValueError(f"{label} must be one of {', '.join(constants)}, not {value!r}")
        return constants[value]
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    wanted = _TYPES.get(field.type, int)
    value = int(value) if wanted is int and is_integer else checked(label, wanted, value)
    if not _fits(field, value):
        raise ValueError(f"{label} is a {field.type}, which cannot hold {value}")
    return value


def _fits(field: Field, value: Any) -> bool:
    """Whether a value is within the range of the field's C++ type."""
    if field.type in STRINGS:
        return True
    try:
        struct.pack(f"={NUMBERS[field.type][1]}", value)
    except (struct.error, OverflowError):
        return False
    return True


def text_fields(
    schema: Schema, type_name: str, text: Message, without: Collection[str] = ()
) -> Fields:
    """Read a block of a prototxt, but for the fields in `without`. An error names its line."""
    known, fields = schema.messages[type_name], {}
    text.require_known([*known, *without], _OTHER_PROTO)
    for name in text.fields:
        if name in without:
            continue
        field = known[name]
        if not field.is_repeated:
            text.require_lone(name)
        if field.type in schema.messages:
            values: list[Any] = [
                text_fields(schema, field.type, m) for m in text.all(name, Message)
            ]
        elif constants := schema.enums.get(field.type):
            names = {number: key for key, number in constants.items()}
            values = [constants[key] for key in text.all_enums(name, names)]
        else:
            values = text.all(name, _TYPES.get(field.type, int))
            for value in values:
                if not _fits(field, value):
                    raise text.error(f"{name} is a {field.type}, which cannot hold {value}", name)
        fields[name] = values
    return fields


def encode(schema: Schema, type_name: str, fields: Fields) -> bytes:
    """Write a message for Message::decode in runtime/message.cpp. It is not protobuf's format.

        message = count, field...
        field   = text (its name), is_repeated, text (its numbers, packed), count, item...
        item    = text, message      (a string with an empty message, or the reverse)
        text    = length, bytes

    Counts, lengths and flags are uint32, in the machine's byte order.
    """
    parts = [_number(len(fields))]
    for name, values in fields.items():
        field, packed, items = schema.messages[type_name][name], b"", []
        if field.type in schema.messages:
            items = [_text(b"") + encode(schema, field.type, value) for value in values]
        elif field.type in STRINGS:
            items = [_text(value.encode(errors="surrogateescape")) + _number(0) for value in values]
        else:
            code = NUMBERS.get(field.type, NUMBERS["int32"])[1]
            packed = struct.pack(f"={len(values)}{code}", *values)
        parts += [_text(field.accessor.encode()), _number(field.is_repeated), _text(packed)]
        parts += [_number(len(items)), *items]
    return b"".join(parts)


def _number(value: int) -> bytes:
    return struct.pack("=I", value)


def _text(value: bytes) -> bytes:
    return _number(len(value)) + value
