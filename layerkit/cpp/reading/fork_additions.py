"""What a fork adds to Caffe's core: its own files, less all that the stand-in defines.

The stand-in must supply Blob, Layer, Caffe and the math functions, since the runtime is built on
them. But forks add members and functions to those, and their layers use them. So the fork's core
files are compiled too, with each declaration blanked whose name the stand-in has:

    the fork's blob.hpp                  what the compiler sees
    const int kMaxBlobAxes = 32;         (blank)
    void Helper();                       void Helper();                         `additions`
    class Blob {                         the stand-in's class Blob {
      int count() const;                   its own members
      void Negate();                       void Negate();                       `added_members`
    };                                   };

Declarations are matched by name alone. So a fork's change to the body of one of Caffe's own
functions is lost, and so is a new overload of one. Every line keeps its number.
"""

import re
from functools import cache
from pathlib import Path

from ...native.lexer import DIRECTIVE, blank
from .outline import CppFile, Declaration
from .stand_in import stand_in

# The stem of each core file, with its class and the stand-in's headers that take its place.
_CLASSES = {"blob": "Blob", "layer": "Layer", "common": "Caffe", "math_functions": ""}
_STAND_INS = {
    "blob": ("caffe/blob.hpp", "layerkit/blob_base.hpp"),
    "layer": ("caffe/layer.hpp", "layerkit/layer_base.hpp"),
    "common": ("caffe/common.hpp", "caffe/util/device_alternate.hpp"),
    "math_functions": ("caffe/util/math_functions.hpp",),
}
# The headers whose class takes the members that a fork adds.
CARRIED_HEADERS = ("caffe/blob.hpp", "caffe/common.hpp", "caffe/layer.hpp")


def is_core_source(path: Path) -> bool:
    """Whether it is a file such as src/caffe/blob.cpp, of which only the additions are built."""
    return path.stem in _CLASSES and path.parent.name in ("caffe", "util")


def additions(source: CppFile) -> CppFile:
    """Reduce one of a fork's core files to what it adds outside the core class.

    In a header that class becomes an #include of the stand-in's, which takes `added_members`.
    """
    known, core = core_names(source.path.stem), _core_class(source)
    in_class = core.body if core else slice(0, 0)
    spans = []
    for each in source.declarations:
        is_member = in_class.start <= each.span.start < in_class.stop
        # These two must stay, since they instantiate the added members too.
        instantiates = each.kind == "macro" or source.code.startswith(
            "template class", each.span.start
        )
        if each.name in known and not is_member and not instantiates:
            spans.append(each.span)
    text = _without(source.text, spans, known)
    if core is None:
        return CppFile(source.path, text)
    before, after = text[: core.span.start], text[core.span.stop :]
    switch = f'}}\n#include "stand-in/caffe/{source.path.name}"\nnamespace caffe {{\n'
    line = source.text.count("\n", 0, core.span.stop) + 1
    return CppFile(source.path, f"{before}{switch}#line {line}\n{after}")


def added_members(header: CppFile) -> CppFile:
    """Reduce a fork's core header to the members that it adds to the class. All become public."""
    known, core = (
        core_names(header.path.stem) | {"public", "protected", "private"},
        _core_class(header),
    )
    if core is None:
        return CppFile(header.path, "")
    spans = [
        each.span
        for each in header.declarations
        if each.owner == core.name and (each.name in known or each.kind == "macro")
    ]
    text = _without(header.text, spans, known)
    return CppFile(header.path, blank(text[: core.body.start]) + text[core.body])


def _core_class(source: CppFile) -> Declaration | None:
    name = _CLASSES[source.path.stem]
    return next((d for d in source.declarations if d.kind == "class" and d.name == name), None)


@cache
def core_names(stem: str) -> frozenset[str]:
    """Give the names that the stand-in has for the core file of this stem."""
    sources = [stand_in(name) for name in _STAND_INS[stem]]
    declared = {each.name for source in sources for each in source.declarations}
    # The outline lacks macros, functions that a macro declares, and members that share a line.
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
