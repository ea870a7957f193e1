"""caffe.pb.h for a schema: protobuf's names, over the one dynamic message of message.hpp."""

from collections.abc import Iterator

from .schema import NUMBERS, STRINGS, Field, Schema

_FLOATS = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}


def generated_header(schema: Schema) -> str:
    lines = ["#pragma once", '#include "layerkit/accessors.hpp"', "namespace caffe {"]
    lines += [f"class {_flat(name)};" for name in schema.messages]
    for name, values in schema.enums.items():
        lines += _enum(name, values) if values else ()
    for name in schema.messages:
        lines += _message(schema, name)
    return "\n".join([*lines, "}", ""])


def _flat(name: str) -> str:
    return name.replace(".", "_")


def _prefix(enum: str) -> str:
    return f"{_flat(enum)}_" if "." in enum else ""


def _enum(name: str, values: dict[str, int]) -> Iterator[str]:
    flat, prefix = _flat(name), _prefix(name)
    constants = (f"{prefix}{key} = {number}" for key, number in values.items())
    yield f"enum {flat} {{ {', '.join(constants)} }};"
    names = "".join(f'value == {number} ? "{key}" : ' for key, number in values.items())
    yield f'inline ::std::string {flat}_Name({flat} value) {{ return {names}""; }}'


def _message(schema: Schema, name: str) -> Iterator[str]:
    yield f"class {_flat(name)} : public ::google::protobuf::Message {{ public:"
    yield f'static constexpr const char* layerkit_type = "{name}";'
    yield f"static const auto& default_instance() {{ return layerkit_empty<{_flat(name)}>(); }}"
    for inner in (*schema.messages, *filter(schema.enums.get, schema.enums)):
        outer, _, short = inner.rpartition(".")
        if outer == name:
            yield f"using {short} = {_flat(inner)};"
            for key in schema.enums.get(inner, ()):
                yield f"static constexpr {short} {key} = {_prefix(inner)}{key};"
            if inner in schema.enums:
                yield f"static constexpr auto {short}_Name = {_flat(inner)}_Name;"
    fields = schema.messages[name].values()
    yield from (_accessors(schema, each) for each in {f.accessor: f for f in fields}.values())
    if all(each.type == "float" and not each.is_repeated for each in fields):
        listed = (f'{{"{each.accessor}", {_default(schema, each)}}}' for each in fields)
        yield f"LAYERKIT_DESCRIPTOR({', '.join(listed)})"
    yield "};"


def _accessors(schema: Schema, field: Field) -> str:
    if field.type in STRINGS:
        kind, c_type = "STRING", "::std::string"
    elif field.type in NUMBERS:
        kind, c_type = "NUMBER", NUMBERS[field.type][0]
    else:
        kind, c_type = "NUMBER" if field.type in schema.enums else "MESSAGE", _flat(field.type)
    if field.is_repeated or kind == "MESSAGE":
        return f"LAYERKIT_{kind}{'S' * field.is_repeated}({c_type}, {field.accessor})"
    return f"LAYERKIT_{kind}({c_type}, {field.accessor}, {_default(schema, field)})"


def _default(schema: Schema, field: Field) -> str:
    if field.type in schema.enums:
        return _prefix(field.type) + (field.default or next(iter(schema.enums[field.type])))
    if field.type not in STRINGS:
        number = (field.default or "0").lower()
        return _FLOATS.get(number, number)
    if (text := field.default or '""').startswith("'"):
        return '"' + text[1:-1].replace('\\"', '"').replace('"', '\\"') + '"'
    return text
