"""Writing caffe.pb.h for a schema, with protoc's names and without libprotobuf.

Each class derives from the one dynamic Message of include/layerkit/message.hpp, which holds values
by their fields' names. It adds no data, only a line for each field, which a macro of accessors.hpp
expands: `LAYERKIT_NUMBER(float, slope, 0)` gives `slope()`, `has_slope()`, `set_slope()` and so on.
"""

from collections.abc import Iterator

from .schema import NUMBERS, STRINGS, Field, Schema

_FLOATS = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}


def generated_header(schema: Schema) -> str:
    """Write the text of caffe.pb.h."""
    lines = ["#pragma once", '#include "layerkit/accessors.hpp"', "namespace caffe {"]
    lines += [f"class {_flat(name)};" for name in schema.messages]
    for name, values in schema.enums.items():
        if values:
            lines += _enum(name, values)
    for name in schema.messages:
        lines += _message(schema, name)
    return "\n".join([*lines, "}", ""])


def _flat(name: str) -> str:
    """Give a nested type's name in C++, such as PoolingParameter_PoolMethod."""
    return name.replace(".", "_")


def _prefix(enum: str) -> str:
    """Give what comes before an enum's constants outside its message."""
    return f"{_flat(enum)}_" if "." in enum else ""


def _enum(name: str, values: dict[str, int]) -> Iterator[str]:
    flat, prefix = _flat(name), _prefix(name)
    constants = (f"{prefix}{key} = {number}" for key, number in values.items())
    yield f"enum {flat} {{ {', '.join(constants)} }};"
    listed = " ".join(f"{key} {number}" for key, number in values.items())
    yield f'LAYERKIT_ENUM({flat}, "{listed}")'
    short = prefix + name.rpartition(".")[2]
    low, high = min(values.values()), max(values.values())
    yield f"const {flat} {short}_MIN = {flat}({low}), {short}_MAX = {flat}({high});"
    yield f"const int {short}_ARRAYSIZE = {high + 1};"


def _message(schema: Schema, name: str) -> Iterator[str]:
    yield f"class {_flat(name)} : public ::google::protobuf::Message {{ public:"
    yield f'LAYERKIT_CLASS({_flat(name)}, "{name}")'
    yield from _nested_names(schema, name)
    fields = schema.messages[name].values()
    by_accessor = {each.accessor: each for each in fields}  # names may differ only in their case
    yield from (_accessors(schema, each) for each in by_accessor.values())
    # Reflection, by which some layers go through their coefficients, is only for plain floats.
    if all(each.type == "float" and not each.is_repeated for each in fields):
        listed = (f'{{"{each.accessor}", {_default(schema, each)}}}' for each in fields)
        yield f"LAYERKIT_DESCRIPTOR({', '.join(listed)})"
    yield "};"


def _nested_names(schema: Schema, message: str) -> Iterator[str]:
    """Declare in a message's class the short names of its inner types and of their constants."""
    enums = [name for name, constants in schema.enums.items() if constants]
    for inner in (*schema.messages, *enums):
        outer, _, short = inner.rpartition(".")
        if outer != message:
            continue
        yield f"using {short} = {_flat(inner)};"
        if inner in schema.enums:
            for key in schema.enums[inner]:
                yield f"static constexpr {short} {key} = {_prefix(inner)}{key};"
            for end in ("Name", "IsValid", "Parse"):
                yield f"static constexpr auto {short}_{end} = {_flat(inner)}_{end};"
            for end in ("MIN", "MAX", "ARRAYSIZE"):
                yield f"static constexpr auto {short}_{end} = {_prefix(inner)}{short}_{end};"


def _accessors(schema: Schema, field: Field) -> str:
    """Write the macro call that declares a field's accessors."""
    if field.type in STRINGS:
        macro, c_type = "LAYERKIT_STRING", "::std::string"
    elif field.type in NUMBERS:
        macro, c_type = "LAYERKIT_NUMBER", NUMBERS[field.type][0]
    elif field.type in schema.enums:
        macro, c_type = "LAYERKIT_NUMBER", _flat(field.type)
    else:
        macro, c_type = "LAYERKIT_MESSAGE", _flat(field.type)
    if field.is_repeated:
        return f"{macro}S({c_type}, {field.accessor})"
    if macro == "LAYERKIT_MESSAGE":
        return f"{macro}({c_type}, {field.accessor})"
    return f"{macro}({c_type}, {field.accessor}, {_default(schema, field)})"


def _default(schema: Schema, field: Field) -> str:
    """Write a field's default as a C++ expression."""
    if field.type in schema.enums:
        return _prefix(field.type) + (field.default or next(iter(schema.enums[field.type])))
    if field.type not in STRINGS:
        number = (field.default or "0").lower()
        return _FLOATS.get(number, number)
    text = field.default or '""'
    if text.startswith("'"):
        return '"' + text[1:-1].replace('\\"', '"').replace('"', '\\"') + '"'
    return text
