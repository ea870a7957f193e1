"""Stock layers, which are Caffe's own: has a fork changed one, or is its copy only old?

stock.txt holds a short digest of every version of every layer in BVLC Caffe's history, so no Caffe
tree is needed. `digests_of` gives one file's share of that table, and docs/audit.md says which
files went in. A layer is unchanged if the table has its class, its sources and its defaults.
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .fork import Fork
from .messages.schema import LAYER, Field, parse
from .reading.layer_class import LayerClass
from .reading.outline import CppFile, Declaration
from .reading.tree import SOURCE_SUFFIXES

_DIGITS = 10  # hexadecimal: a changed file is taken for one of the table's once in 10^8 times
_CORE = "NeuronLayer", "LossLayer"  # forks add helpers to these, which change no other layer


class Changes(NamedTuple):
    """What a fork has made of a stock layer."""

    files: tuple[Path, ...]  # whose code for it is no version of Caffe's
    defaults: tuple[Field, ...]  # Caffe's options, with a default that they never had there
    options: tuple[Field, ...]  # that the code reads, and Caffe never had

    @property
    def is_changed(self) -> bool:
        return bool(self.files or self.defaults)


def changes_of(fork: Fork, layer_class: LayerClass) -> Changes | None:
    """Hold a class and its bases against the table. None if Caffe has no class of that name."""
    if not _is_known(f"class {layer_class.name}"):
        return None
    files: dict[Path, None] = {}
    code = []
    bases = [each for each in layer_class.lineage[1:] if each.name.endswith("Layer")]
    for each in (layer_class, *bases):  # and not a data layer's thread
        for file, text in _pieces(each):
            code.append(text)
            if each.name not in _CORE and not _is_known(_bare(text)):
                files[file.path] = None
    words, schema = set(re.findall(r"\w+", " ".join(code))), fork.schema(layer_class)
    general, defaults, options = schema.messages[LAYER], list[Field](), list[Field]()
    for message in (general[block].type for block in layer_class.blocks if block in general):
        for field in schema.messages.get(message, {}).values():
            name, with_default = _field_keys(message, field)
            if field.accessor in words and not _is_known(with_default):
                (defaults if _is_known(name) else options).append(field)
    return Changes(tuple(files), tuple(defaults), tuple(options))


def is_stock_script(text: str) -> bool:
    """Whether a Python file is one of Caffe's own, such as its example of a loss."""
    return _is_known(_bare_script(text))


def digests_of(path: Path, text: str) -> set[str]:
    """Give the lines that one version of a file of Caffe adds to the table."""
    keys: list[str] = []
    if path.suffix == ".py":
        keys.append(_bare_script(text))
    elif path.suffix == ".proto":
        for message, fields in parse(text).messages.items():
            keys += [key for field in fields.values() for key in _field_keys(message, field)]
    else:
        file = CppFile.of(path, text)
        if path.suffix in SOURCE_SUFFIXES:
            keys.append(_bare(file.text))
        for each in filter(_is_a_layer, file.declarations):
            keys += [f"class {each.name}", _bare(file.text[each.span])]
    return set(map(_digest, keys))


def _pieces(layer_class: LayerClass) -> Iterator[tuple[CppFile, str]]:
    """Yield a class's code: whole sources, for their kernels, but of a header only the class.

    Until 2015 one header declared many layers, and forks added their own to it.
    """
    for file in layer_class.sources:
        if file.path.suffix.lower() in SOURCE_SUFFIXES:
            yield file, file.text
        for each in file.declarations:
            if (each.kind, each.name) == ("class", layer_class.name):
                yield file, file.text[each.span]


def _is_a_layer(declaration: Declaration) -> bool:
    return declaration.kind == "class" and any(each.endswith("Layer") for each in declaration.bases)


def _field_keys(message: str, field: Field) -> tuple[str, str]:
    """Name a field, alone and with its default. All ways to write a number give one key."""
    default = "0" if field.default in (None, "false") else str(field.default).strip("\"'")
    with suppress(ValueError):
        default = repr(float(default))
    return f"{message}.{field.name}", f"{message}.{field.name}={default}"


def _bare(code: str) -> str:
    """Drop the includes and the white space of C++ that has no comments."""
    return re.sub(r"#\s*include.*|\\\n|\s", "", code)


def _bare_script(text: str) -> str:
    return re.sub(r"#.*|\s", "", text)


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()[:_DIGITS]


def _is_known(key: str) -> bool:
    return _digest(key) in _table()


@cache
def _table() -> frozenset[str]:
    return frozenset(Path(__file__).with_name("stock.txt").read_text().split())
