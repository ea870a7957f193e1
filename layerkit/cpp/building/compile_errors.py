"""A compile error as its reader wants it: the compiler's first messages, and what is missing."""

import re
from collections.abc import Iterator

from ...native.errors import CompileError
from ...support.wording import listed
from ..messages.schema import LAYER, Schema
from ..reading.stand_in import INCLUDE, stand_in
from ..reading.tree import Tree
from .prebuilt import installed
from .repairs import WORDS
from .unit import LIBRARIES, SHADOWED, Unit

_MOST_LINES, _MOST_COLUMNS = 24, 300
# The libraries whose headers are shadowed, or often behind an #ifdef.
_NEVER_INCLUDED = ("OpenCV", "the rest of Boost", "CUDA's libraries", "Caffe's databases")


def explained(error: CompileError, unit: Unit, tree: Tree, schema: Schema) -> CompileError:
    """Shorten a compiler's output, and add advice by the words that its error lines have."""
    lines = [line for line in str(error).splitlines() if "-fmax-errors" not in line]
    errors = " ".join(line.partition("error")[2].partition("did you mean")[0] for line in lines)
    words = set(re.findall(r"\w+", errors))
    variables = re.findall(r"(\w+_param). was not declared", errors)  # of a type that is missing
    advice = [
        *_missing_headers(unit, tree),
        *_missing_messages(words.difference(variables), tree, schema),
        *_missing_from_the_stand_in(words, tree),
    ]
    uses_opencv = any(word == "cv" or word.startswith("CV_") for word in words)
    if uses_opencv and "OpenCV" not in "".join(advice):  # its headers are behind an #ifdef
        advice.append(
            "This needs OpenCV. Install it, and give its flags in LAYERKIT_CXXFLAGS, with "
            "-DUSE_OPENCV, and in LAYERKIT_LDFLAGS."
        )
    shown = (line[:_MOST_COLUMNS] for line in lines[:_MOST_LINES])
    return CompileError("\n".join([f"{unit.path} does not compile:", *shown, *advice]))


def _missing_headers(unit: Unit, tree: Tree) -> Iterator[str]:
    """Name the headers that were not found. They were left empty, as most are never used."""
    headers = _absent(unit)
    if caffes := [name for name in headers if name.startswith("caffe/")]:
        yield (
            f"Not found in {listed(map(str, tree.roots))}: {listed(caffes)}. Put your own header "
            "beside the source. For one of Caffe's, name a tree with caffe_root (--caffe-root)."
        )
    others = _libraries(headers)
    if "Thrust" in others:
        others.remove("Thrust")
        yield 'Thrust runs only on the device "cuda".'
    if others:
        yield (
            f"Not installed: {listed(others)}. If the code needs that, install it, and give its "
            "flags in LAYERKIT_CXXFLAGS and LAYERKIT_LDFLAGS."
        )


def missing_libraries(unit: Unit, errors: str) -> list[str]:
    """Name the libraries whose headers are absent, or whose names a compiler's `errors` have."""
    named = [name for name in _NEVER_INCLUDED if re.search(f"error: .*({WORDS[name]})", errors)]
    found = [*_libraries(_absent(unit)), *named]
    return [name for name in dict.fromkeys(found) if name != "Thrust"]  # which nvcc has


def _absent(unit: Unit) -> list[str]:
    present = installed(unit.not_found)
    return [name for name in unit.not_found if name not in present]


def _libraries(headers: list[str]) -> list[str]:
    others = (name for name in headers if not name.startswith("caffe/"))
    return list(dict.fromkeys(LIBRARIES.get(name.split("/")[0], name) for name in others))


def _missing_messages(words: set[str], tree: Tree, schema: Schema) -> Iterator[str]:
    """Name the messages, or the fields of one, that the errors mention and the schema lacks."""
    known = {*schema.messages, *schema.messages[LAYER], "layer_param"}
    wanted = (re.sub("^(has|mutable)_", "", word) for word in sorted(words))
    missing = [
        w for w in wanted if re.fullmatch(r"\w+_param|[A-Z]\w+Parameter", w) and w not in known
    ]
    messages = [word for word in sorted(words) if word in schema.messages]
    if missing:
        yield (
            f"No caffe.proto, fragment or README in {listed(map(str, tree.roots))} defines "
            f"{listed(dict.fromkeys(missing))}. Name the file that does with proto (--proto), or "
            "for Caffe's own messages a tree with caffe_root (--caffe-root)."
        )
    elif messages and "member" in words:
        yield f"If {listed(messages)} lacks a field, name a file that has it with proto (--proto)."


def _missing_from_the_stand_in(words: set[str], tree: Tree) -> Iterator[str]:
    """Name what the errors mention that real Caffe or its libraries would have supplied."""
    ours = " ".join(stand_in(str(path)).text for path in INCLUDE.rglob("*.hpp"))
    absent = words.difference(re.findall(r"\w+", ours))
    for name in SHADOWED:
        theirs = tree.header(name, by_base_name=False) if name.startswith("caffe/") else None
        if theirs is None:
            continue
        lost = sorted(absent & {each.name for each in tree.file(theirs).declarations})
        if lost:
            yield (
                f"{listed(lost)}: {theirs} has that, but layerkit puts a header of its own in "
                "that one's place. Move it to a header that the layer includes."
            )
    if "boost" in words:
        yield "layerkit stands in for Boost's pointers, random numbers and text, and little else."
    if any(word.lower().startswith(("cublas", "curand", "cudnn", "cufft")) for word in words):
        yield "layerkit has no cuBLAS, cuRAND, cuDNN or cuFFT. Caffe's caffe_gpu_* functions work."
    layer = tree.header("caffe/layer.hpp", by_base_name=False)
    if layer and re.search(r"\*\s*>\s*\*\s*top\b|\bFtype\b", tree.text(layer)):
        yield f"{layer} is not BVLC Caffe's of October 2014 or later, which layerkit stands in for."
