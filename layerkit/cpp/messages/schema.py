"""Protobuf's messages, read from a caffe.proto, a fragment of one, or a README that quotes one."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from ..reading.outline import decode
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

_PROTO_FILE = re.compile(r"(?i)\.proto\b|proto(?!txt).*\.(txt|md|patch|diff)$")
_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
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
    name: str
    type: str  # a scalar type, or the full name of an enum or a message
    is_repeated: bool = False
    default: str | None = None  # as it is written

    @property
    def accessor(self) -> str:
        name = self.name.lower()
        return f"{name}_" if _KEYWORDS.fullmatch(name) else name


@dataclass
class Schema:
    """Nested types have dotted names."""

    messages: dict[str, dict[str, Field]] = field(default_factory=dict)
    enums: dict[str, dict[str, int]] = field(default_factory=dict)


def schema_for(tree: Tree, proto: Path | None, blocks: Iterable[str] = ()) -> Schema:
    """All messages near the layer. `blocks` are the fields of LayerParameter that it may read."""
    files = [file for files in tree.files_by_root.values() for file in files][::-1]
    readmes = [file for file in files if file.name.lower().startswith("readme")]
    protos = [file for file in files if _PROTO_FILE.search(file.name)]
    texts = [decode(Path(__file__).with_name("core.proto").read_bytes())]
    texts += [tree.text(file) for file in (*readmes, *protos, *filter(None, [proto]))]
    if proto and not parse(tree.text(proto)).messages:
        raise ValueError(f"proto is {proto}, which defines no message")
    schema = Schema()
    for part in map(parse, texts):  # each goes over those before it
        schema.enums |= part.enums
        for name, fields in part.messages.items():
            schema.messages[name] = schema.messages.get(name, {}) | fields
    # A fragment may give a message, and leave its line in LayerParameter to the reader.
    by_block = {name.lower().removesuffix("eter"): name for name in schema.messages}
    for block in blocks:
        if message := by_block.get(block.replace("_", "")):
            schema.messages[LAYER].setdefault(block, Field(block, message))
    for name, fields in schema.messages.items():
        resolved = (_resolved(schema, name, each) for each in fields.values())
        schema.messages[name] = {each.name: each for each in resolved if each}
    return schema


@lru_cache(maxsize=64)
def parse(text: str) -> Schema:
    """A field that is in no message is taken as LayerParameter's."""
    schema = Schema()
    scopes: list[str] = []  # the full name of what each open brace is in
    for piece in _PIECE.finditer(text):
        scope = scopes[-1] if scopes else ""
        if piece["keyword"] in ("message", "enum"):
            scopes.append(f"{scope}.{piece['scope']}".lstrip("."))
            types = schema.enums if piece["keyword"] == "enum" else schema.messages
            types.setdefault(scopes[-1], {})
        elif piece["keyword"] or piece["brace"] == "{":
            scopes.append(piece["scope"].split(".")[-1] if piece["keyword"] == "extend" else scope)
        elif piece["brace"] or piece["fence"]:
            del scopes[0 if piece["fence"] else -1 :]
        elif piece["constant"] and scope in schema.enums:
            base = 16 if "x" in piece["value"] else 10
            schema.enums[scope][piece["constant"]] = int(piece["value"], base)
        elif piece["label"] or (piece["name"] and scope in schema.messages):
            default = re.search(rf"default\s*=\s*({_STRING}|[^\s,\]]+)", piece["options"] or "")
            schema.messages.setdefault(scope or LAYER, {})[piece["name"]] = Field(
                piece["name"], piece["type"], piece["label"] == "repeated", default and default[1]
            )
    return schema


def _resolved(schema: Schema, scope: str, found: Field) -> Field | None:
    """Give the field its type's full name. None if that type is defined nowhere."""
    if found.type in NUMBERS or found.type in STRINGS:
        return found
    parts, name = scope.split("."), found.type.lstrip(".").removeprefix("caffe.")
    for depth in range(len(parts), -1, -1):
        full_name = ".".join([*parts[:depth], name])
        if full_name in schema.messages or schema.enums.get(full_name):
            return replace(found, type=full_name)
    return None
