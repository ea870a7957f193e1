"""The lines of C++ and of emulated kernels that passes run. native/marks.py has the method."""

import linecache
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...native.lexer import LITERAL
from ...native.marks import MarkedLibrary, marking_flags
from ...support.recorder import Tracer
from .own import Line, OwnFiles

# Every forward starts with a reshape, which is no part of it.
_RESHAPE = re.compile(r"::Reshape\(")
# Statements that compute nothing. Those that refuse are left out, as a case that runs them is.
_IDLE = re.compile(
    rf"""^[ \t]*(?: [{{}}; \t]* (?:(?:else|break|continue|return|default:)[{{}}; \t]*)? (?://.*)?
    | (?:D?CHECK\w*|D?LOG|NOT_IMPLEMENTED|NO_GPU|throw|assert)\b (?:{LITERAL}|[^;"])*+ ;.*
    )$""",
    re.M | re.X,
)


class NativeLines:
    """Gathers the lines that passes have run, and those that they could have.

    A function's lines count once a pass enters it. Until then, only the line of its call does.
    """

    def __init__(self, own: OwnFiles) -> None:
        self._own = own
        self._marked: defaultdict[MarkedLibrary, set[int]] = defaultdict(set)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Note what runs meanwhile, in the code that was set up or launched under TRACER."""
        for library in _libraries.values():
            library.marks[:] = False
        try:
            yield
        finally:
            for library in _libraries.values():
                if addresses := np.flatnonzero(library.marks).tolist():
                    self._marked[library].update(addresses)

    def counted(self) -> tuple[set[Line], set[Line]]:
        """Give the lines that count, and those that ran."""
        lines, ran = set[Line](), set[Line]()
        for library, addresses in self._marked.items():
            marked = [block for at, block in library.blocks.items() if at in addresses]
            entered = {block.function for block in marked if not _RESHAPE.search(block.function)}
            ran.update(*(block.lines for block in marked))
            lines.update(*(b.lines for b in library.blocks.values() if b.function in entered))
        idle = {
            file: _idle_lines(file) for file in {file for file, _ in lines} if self._own.has(file)
        }
        return {(file, n) for file, n in lines if file in idle and n not in idle[file]}, ran


def _idle_lines(file: str) -> set[int]:
    """Give the numbers of the lines that compute nothing."""
    linecache.checkcache(file)
    text, found = "".join(linecache.getlines(file)), set[int]()
    for match in _IDLE.finditer(text):
        first = text.count("\n", 0, match.start()) + 1
        found.update(range(first, first + match[0].count("\n") + 1))
    return found


def _adopt(library: Path) -> Path:
    """Watch a library from now on, and give the path by which to load it."""
    if library not in _libraries:
        _libraries[library] = MarkedLibrary(library, name=str(len(_libraries)))
    return _libraries[library].path


_libraries: dict[Path, MarkedLibrary] = {}  # they stay loaded, so they outlast a sweep
TRACER = Tracer(marking_flags, _adopt)
