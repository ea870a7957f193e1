"""Protobuf's messages, read from a caffe.proto, a fragment of one, or a README that quotes one.

A loose layer seldom has a schema that protoc would take. So `parse` picks out whatever looks like
a message, an enum or a field, and passes over the rest. `merged_schema` lays all such texts over
each other, field by field, and `resolved` then finds the type that each field names.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path

from ...native.lexer import decode
from ..reading.tree import Tree

LAYER = "LayerParameter"

# Each scalar type, with its C++ type and its code for `struct`.
NUMBERS = {
    "bool": ("bool", "?"),
    "float": ("float", "f"),
    "double": ("double", "d"),
    **dict.fromkeys(("int32", "sint32", "sfixed32"), ("int32_t", "i")),
    **dict.fromkeys(("int64", "sint64", "sfixed64"), ("int64_t", "q")),
    **dict.fromkeys(("uint32", "fixed32"), ("uint32_t", "I")),
    **dict.fromkeys(("uint64", "fixed64"), ("uint64_t", "Q")),
}
STRINGS = ("string", "bytes")

_PROTO_FILE = re.compile(r"(?i)\.proto\b|(^|_)proto$|proto(?!txt).*\.(txt|md|patch|diff)$")
# Protobuf's, which unlike C++'s may be in single quotes.
_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
# What a web page leaves in a copied text: no-break and zero-width spaces, also in Latin-1.
_SPACE = r"[^\S\n]|[\u200b\ufeff\udca0]"
_ODD_SPACE = re.compile(rf"=(?:{_SPACE})*(?P<string>{_STRING})|{_SPACE}")
# What matches none of these is passed over, such as prose and the "..." of a quotation.
_PIECE = re.compile(
    rf"""//[^\n]* | /\*(?s:.*?)\*/ | (?P<fence>```)
    | \b(?P<keyword>message|enum|extend|oneof) \s+ (?P<scope>[\w.]+) (?:\s|//[^\n]*)* \{{
    | \b(?:(?P<label>optional|required|repeated) \s+)? (?P<type>[\w.]+) [ \t]+ (?P<name>\w+) \s* =
      \s* (?P<number>\w*) (?P<options>\s* \[ (?:{_STRING}|[^\]])* \])?
    | \b(?P<constant>\w+) \s* = \s* (?P<value>-?(?:0x[0-9a-fA-F]+|\d+))
    | (?P<brace>[{{}}])""",
    re.VERBOSE,
)
_KEYWORDS = re.compile(
    "and|auto|bool|break|case|class|const|default|delete|do|double|else|enum|float|for|if|int|long"
    "|namespace|new|not|operator|or|private|public|return|short|signed|static|switch|template"
    "|this|union|unsigned|while|xor"
)


@dataclass(frozen=True)
class Field:
    """One field of a message."""

    name: str
    type: str  # a scalar type, or the full name of an enum or a message
    is_repeated: bool = False
    default: str | None = None  # as it is written
    number: int = field(default=0, compare=False)  # orders printed text; 0 if it is left open

    @property
    def accessor(self) -> str:
        """Its name in C++, as protoc spells it."""
        name = self.name.lower()
        return f"{name}_" if _KEYWORDS.fullmatch(name) else name


@dataclass
class Schema:
    """Each message with its fields, and each enum with its constants. Nested names are dotted."""

    messages: dict[str, dict[str, Field]] = field(default_factory=dict)
    enums: dict[str, dict[str, int]] = field(default_factory=dict)


def merged_schema(tree: Tree, proto: Path | None) -> Schema:
    """Gather all messages of a tree, with each field's type as it is written.

    The later wins: core.proto, the READMEs, the proto files from far to near, and then `proto`.
    """
    files = [file for files in tree.files_by_root.values() for file in files][::-1]
    readmes = [file for file in files if file.name.lower().startswith("readme")]
    protos = [file for file in files if _PROTO_FILE.search(file.name)]
    texts = [_core_text(), *(tree.text(file) for file in (*readmes, *protos))]
    if proto:
        if not parse(tree.text(proto)).messages:
            raise ValueError(f"proto is {proto}, which defines no message")
        texts.append(tree.text(proto))
    schema = Schema()
    for part in map(parse, texts):
        schema.enums |= part.enums
        for name, fields in part.messages.items():
            schema.messages[name] = schema.messages.get(name, {}) | fields
    return schema


def unlisted_blocks(schema: Schema, blocks: Iterable[str]) -> tuple[Field, ...]:
    """Make the fields that LayerParameter lacks for the `blocks` that a layer reads.

    A fragment may define FooBarParameter, and leave the line for `foo_bar_param` to its reader.
    """
    by_block = {name.lower().removesuffix("eter"): name for name in schema.messages}
    fields = []
    for block in blocks:
        message = by_block.get(block.replace("_", ""))
        if message and block not in schema.messages[LAYER]:
            fields.append(Field(block, message))
    return tuple(fields)


def resolved(merged: Schema, blocks: Iterable[Field]) -> Schema:
    """Add `blocks` to LayerParameter, and give each field's type its full name.

    A field whose type is defined nowhere is dropped. It is missed only if the code reads it.
    """
    messages = dict(merged.messages)
    messages[LAYER] = messages[LAYER] | {block.name: block for block in blocks}
    for name, fields in messages.items():
        found = (_with_full_type(merged, name, each) for each in fields.values())
        messages[name] = {each.name: each for each in found if each}
    return Schema(messages, merged.enums)


def used_by(schema: Schema, code: str) -> Schema:
    """Drop the layers' blocks and the messages that neither `code` nor the stand-in can reach."""
    core = parse(_core_text()).messages
    general = {
        name: each
        for name, each in schema.messages[LAYER].items()
        if not name.endswith("_param") or name in core[LAYER] or each.accessor in code
    }
    messages = schema.messages | {LAYER: general}
    families: dict[str, list[Field]] = {}  # the fields of a message, and of those within it
    for name, fields in messages.items():
        families.setdefault(_outermost(name), []).extend(fields.values())
    kept = [name for name in families if name in core or name in code]
    for name in kept:
        types = dict.fromkeys(_outermost(each.type) for each in families[name])
        kept += [each for each in types if each in families and each not in kept]
    return Schema(
        {name: fields for name, fields in messages.items() if _outermost(name) in kept},
        {
            name: x
            for name, x in schema.enums.items()
            if "." not in name or _outermost(name) in kept
        },
    )


def _outermost(name: str) -> str:
    return name.partition(".")[0]


@cache
def _core_text() -> str:
    return decode(Path(__file__).with_name("core.proto").read_bytes())


@lru_cache(maxsize=64)
def parse(text: str) -> Schema:
    """Read the messages and enums in any text. A field in no message is LayerParameter's."""
    schema = Schema()
    scopes: list[str] = []  # the full name of what each open brace is in
    plain = _ODD_SPACE.sub(lambda each: f"= {each['string']}" if each["string"] else " ", text)
    for piece in _PIECE.finditer(plain):
        scope = scopes[-1] if scopes else ""
        if piece["keyword"] in ("message", "enum"):
            scopes.append(f"{scope}.{piece['scope']}".lstrip("."))
            types = schema.enums if piece["keyword"] == "enum" else schema.messages
            types.setdefault(scopes[-1], {})
        elif piece["keyword"] == "extend":
            scopes.append(piece["scope"].split(".")[-1])
        elif piece["keyword"] == "oneof" or piece["brace"] == "{":
            scopes.append(scope)
        elif piece["brace"] == "}":
            del scopes[-1:]
        elif piece["fence"]:  # a README's quotation may leave braces open
            scopes.clear()
        elif piece["constant"] and scope in schema.enums:
            base = 16 if "x" in piece["value"] else 10
            schema.enums[scope][piece["constant"]] = int(piece["value"], base)
        elif piece["label"] or (piece["name"] and scope in schema.messages):
            default = re.search(rf"default\s*=\s*({_STRING}|[^\s,\]]+)", piece["options"] or "")
            schema.messages.setdefault(scope or LAYER, {})[piece["name"]] = Field(
                piece["name"],
                piece["type"],
                piece["label"] == "repeated",
                default and default[1],
                int(piece["number"]) if piece["number"].isdecimal() else 0,
            )
    return schema


def _with_full_type(schema: Schema, scope: str, found: Field) -> Field | None:
    """Look a field's type up from the message `scope` outwards. None if it is nowhere."""
    if found.type in NUMBERS or found.type in STRINGS:
        return found
    parts, name = scope.split("."), found.type.lstrip(".").removeprefix("caffe.")
    for depth in range(len(parts), -1, -1):
        full_name = ".".join([*parts[:depth], name])
        if full_name in schema.messages or schema.enums.get(full_name):
            return replace(found, type=full_name)
    return None
