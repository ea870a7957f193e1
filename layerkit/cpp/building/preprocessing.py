"""The user's files as the compiler sees them: each #if decided, and each macro expanded.

reading/ can only estimate that. An estimate serves to find candidates, but whatever decides a
verdict, such as which class a file defines or which gradients a backward gives, is read from here.
"""

import json
import re
from contextlib import suppress
from pathlib import Path

from ...native.cache import cached, digest
from ...native.errors import CompileError
from ...native.gcc import write_source
from ...native.lexer import DIRECTIVE, bare_code
from ..reading.outline import CppFile
from ..reading.tree import Tree
from . import prebuilt
from .unit import MAIN, Unit, heeds_cpu_only

# Caffe's macros that reading/ knows by name. Each is defined as itself, and so stays.
_UNEXPANDED = (
    *("CHECK", "CHECK_EQ", "CHECK_NE", "DLOG", "LOG", "NO_GPU", "NOT_IMPLEMENTED"),
    *("INSTANTIATE_CLASS", "REGISTER_LAYER_CLASS", "REGISTER_LAYER_CREATOR"),
)
_FOR_KERNELS = "#define __CUDACC__ 1\n#define __CUDA_ARCH__ 900\n"  # as on the emulator
_LINE_MARKER = re.compile(r'^# \d+ "(.*)"([ \d]*)$', re.M)


class Preprocessor:
    """Runs g++ -E on the sources of a tree, through the cache."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._seen: dict[tuple[CppFile, bool], tuple[CppFile, ...]] = {}

    def files(self, source: CppFile, cpu_only: bool = False) -> tuple[CppFile, ...]:
        """Give a source, and then the user's headers that it includes.

        One that the preprocessor rejects is given as it is. Compiling it will say why.
        """
        if (source, cpu_only) not in self._seen:
            unit = Unit(self.tree, source, "", "", cpu_only)
            files = tuple(unit.sources)
            with suppress(CompileError):
                files = _expanded(unit)
            for build in [cpu_only] if any(map(heeds_cpu_only, unit.sources)) else [False, True]:
                self._seen[source, build] = files
        return self._seen[source, cpu_only]


def _expanded(unit: Unit) -> tuple[CppFile, ...]:
    flags, prelude = prebuilt.host_flags(), prebuilt.runtime_folder() / "prelude.hpp"
    own = {name: file for name, file in unit.origins.items() if file in unit.sources}
    copies = {name: _prepared(text, name in own) for name, text in unit.files.items()}
    start = "".join(f"#undef {name}\n#define {name} {name}\n" for name in _UNEXPANDED)
    copies[MAIN] = start + (_FOR_KERNELS if unit.is_cuda else "") + copies[MAIN]

    def build(folder: Path) -> None:
        for name, text in copies.items():
            write_source(folder / name, text)
        inputs = "-fpch-preprocess", "-include", prelude, "-xc++", MAIN
        prebuilt.gcc().run(folder, *flags, "-E", *inputs, "-o", "unit.ii")
        texts = _by_file((folder / "unit.ii").read_text("utf-8", "surrogateescape"))
        for name in (*copies, "unit.ii"):
            (folder / name).unlink()
        kept = {name: text for name, text in texts.items() if name in own}
        (folder / "texts.json").write_text(json.dumps(kept))

    name = digest(str(prelude), *prebuilt.installed(unit.not_found), *own, *copies.values())
    texts = json.loads((cached("cpp", f"expanded-{name}", build) / "texts.json").read_bytes())
    return tuple(CppFile.of(own[name].path, text) for name, text in texts.items())


def _prepared(text: str, is_the_users: bool) -> str:
    """Drop #line, so that the output names the copies, and the stand-in's `_UNEXPANDED`."""

    def replacement(directive: re.Match[str]) -> str:
        name = "".join(re.findall(r"\w+", directive["rest"])[:1])
        is_kept = directive["word"] in ("define", "undef") and name in _UNEXPANDED
        return "" if directive["word"] == "line" or (is_kept and not is_the_users) else directive[0]

    return DIRECTIVE.sub(replacement, text)


def _by_file(output: str) -> dict[str, str]:
    """Part g++'s output by its line markers. What is included within braces stays in its place."""
    texts = {MAIN: ""}
    owners: list[str] = []  # for each open file, the one that gets its text
    _, *pieces = _LINE_MARKER.split(output)
    for name, flags, text in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        owner = owners[-1] if owners else MAIN
        if "1" in flags.split():  # a file is entered
            is_copy = "/" not in name.removeprefix("./")
            stays = is_copy and owner and _is_within_braces(texts[owner])
            owners.append(owner if stays else Path(name).name if is_copy else "")
        elif "2" in flags.split():  # it is left
            del owners[-1:]
        owner = owners[-1] if owners else MAIN
        if owner:
            texts[owner] = texts.get(owner, "") + text
    return texts


def _is_within_braces(text: str) -> bool:
    code = bare_code(text)
    return code.count("{") > code.count("}")
