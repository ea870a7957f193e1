"""What a fork adds to Caffe's core: its own files, less all that the stand-in defines."""

import re
from functools import cache
from pathlib import Path

from .outline import DIRECTIVE, Declaration, Source, blank, decode

INCLUDE = Path(__file__).resolve().parents[1] / "include"

# The stem of each core file, with its class and the stand-in's headers that take its place.
_CLASSES = {"blob": "Blob", "layer": "Layer", "common": "Caffe", "math_functions": ""}
_STAND_INS = {
    "blob": ("caffe/blob.hpp", "layerkit/blob_base.hpp"),
    "layer": ("caffe/layer.hpp", "layerkit/layer_base.hpp"),
    "common": ("caffe/common.hpp", "caffe/util/device_alternate.hpp"),
    "math_functions": ("caffe/util/math_functions.hpp",),
}
CARRIED_HEADERS = ("caffe/blob.hpp", "caffe/common.hpp", "caffe/layer.hpp")


@cache
def stand_in(name: str) -> Source:
    return Source.of(INCLUDE / name, decode((INCLUDE / name).read_bytes()))


def is_core_source(path: Path) -> bool:
    return path.stem in _CLASSES and path.parent.name in ("caffe", "util")


def additions(source: Source) -> Source:
    """In a header, the class becomes an #include of the stand-in's, which takes `added_members`."""
    known, core = _known(source.path.stem), _core_class(source)
    in_class = core.body if core else slice(0, 0)
    spans = [
        each.span
        for each in source.declarations
        if each.kind != "macro" and not in_class.start <= each.span.start < in_class.stop
        if each.name in known and not source.code.startswith("template class", each.span.start)
    ]
    text = _without(source.text, spans, known)
    if core is None:
        return Source(source.path, text)
    before, after = text[: core.span.start], text[core.span.stop :]
    switch = f'}}\n#include "stand-in/caffe/{source.path.name}"\nnamespace caffe {{\n'
    line = source.text.count("\n", 0, core.span.stop) + 1
    return Source(source.path, f"{before}{switch}#line {line}\n{after}")


def added_members(header: Source) -> Source:
    known, core = _known(header.path.stem) | {"public", "protected", "private"}, _core_class(header)
    if core is None:
        return Source(header.path, "")
    spans = [
        each.span
        for each in header.declarations
        if each.owner == core.name and (each.name in known or each.kind == "macro")
    ]
    text = _without(header.text, spans, known)
    return Source(header.path, blank(text[: core.body.start]) + text[core.body])


def _core_class(source: Source) -> Declaration | None:
    name = _CLASSES[source.path.stem]
    return next((d for d in source.declarations if d.kind == "class" and d.name == name), None)


@cache
def _known(stem: str) -> frozenset[str]:
    """The second pattern is for functions that a macro declares, and members that share a line."""
    sources = [stand_in(name) for name in _STAND_INS[stem]]
    declared = {each.name for source in sources for each in source.declarations}
    pattern = r"(?<=#define )\w+|\b(?:caffe_\w+|[a-z]\w*_)\b"
    return frozenset(declared.union(*(re.findall(pattern, source.text) for source in sources)))


def _without(text: str, spans: list[slice], macros: frozenset[str]) -> str:
    """Blank the spans and the definitions of `macros`. Other directives stay, to stay paired."""
    letters = list(text)
    for span in spans:
        letters[span] = blank(text[span])
    for match in DIRECTIVE.finditer(text):
        name = re.findall(r"\w+", match["rest"])[:1]
        is_known = match["word"] == "define" and macros.issuperset(name)
        letters[match.start() : match.end()] = blank(match[0]) if is_known else match[0]
    return "".join(letters)
