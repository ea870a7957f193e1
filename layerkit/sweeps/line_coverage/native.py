"""The lines of C++ and of emulated kernels that a pass runs, in a build that marks its blocks."""

import linecache
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...cuda.errors import DeviceUnavailableError
from ...native.cache import cached, digest, folder_until_exit, gcc_version, run_compiler
from ...support.recorder import Tracer
from .own import Line, OwnFiles

_MARKS = Path(__file__).with_name("marks.c")
# In objdump's listing: a function's start, the place of what follows, or an instruction.
_ROW = re.compile(
    r"^(?:[0-9a-f]+ <(?P<function>.*)>:"
    r"| +(?P<address>[0-9a-f]+):\t(?P<instruction>.*)"
    r"|(?P<file>.+):(?P<line>\d+)(?: \(discriminator \d+\))?)$",
    re.M,
)
_LEAVES = re.compile(r"(notrack )?(jmp|b|br|ret|ud2)q?\b")  # what follows is another block's
# Every forward starts with a reshape, which is no part of it.
_RESHAPE = re.compile(r"::Reshape\(")
# Statements that compute nothing. Those that refuse are left out, as a case that runs them is.
_IDLE = re.compile(
    r"""^[ \t]*(?: [{}; \t]* (?:(?:else|break|continue|return|default:)[{}; \t]*)? (?://.*)?
    | (?:D?CHECK\w*|D?LOG|NOT_IMPLEMENTED|NO_GPU|throw|assert)\b (?:"(?:\\.|[^"\\])*"|[^;"])* ;.*
    )$""",
    re.M | re.X,
)


class Block(NamedTuple):
    function: str
    lines: set[Line]


class Library:
    """It is loaded by a link in a folder of this process's own, beside the file of its marks."""

    def __init__(self, target: Path) -> None:
        self.path = _folder() / f"{len(_libraries)}.so"
        self.path.symlink_to(target)
        self.marks = np.memmap(f"{self.path}.marks", np.bool_, "w+", shape=target.stat().st_size)

    @cached_property
    def blocks(self) -> dict[int, Block]:
        """By the address that each marks, which is the one after its call."""
        options = "--disassemble", "--line-numbers", "--demangle", "--no-show-raw-insn"
        listing = run_compiler([_tool("objdump"), *options, self.path])
        found: dict[int, Block] = {}
        block, place, is_marked, follows_call = Block("", set()), None, False, False
        for row in _ROW.finditer(listing):
            if row["function"]:
                block, place, is_marked = Block(row["function"], set()), None, False
            elif row["file"]:
                place = os.path.normpath(row["file"]), int(row["line"])
            else:
                if follows_call:
                    found[int(row["address"], 16)], is_marked = block, True
                follows_call = "<__sanitizer_cov_trace_pc>" in row["instruction"]
                leaves = _LEAVES.match(row["instruction"])
                if is_marked and (follows_call or leaves):
                    block, is_marked = Block(block.function, set()), False
                if place and not (leaves or row["instruction"].startswith("nop")):
                    block.lines.add(place)
        return found


class NativeLines:
    """A function's lines count once a pass enters it. Until then, the line of its call does."""

    def __init__(self, own: OwnFiles) -> None:
        self._own = own
        self._marked: defaultdict[Library, set[int]] = defaultdict(set)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """It sees only what was set up or launched under TRACER."""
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
    linecache.checkcache(file)
    text, found = "".join(linecache.getlines(file)), set[int]()
    for match in _IDLE.finditer(text):
        first = text.count("\n", 0, match.start()) + 1
        found.update(range(first, first + match[0].count("\n") + 1))
    return found


@cache
def _flags() -> tuple[str, ...]:
    """An optimiser would merge the lines of branches."""
    command = [_tool("g++"), "-xc", "-c", "-O2", "-fPIC", "-fno-stack-protector", str(_MARKS)]
    name = digest(gcc_version(command[0]), *command, _MARKS.read_text("utf-8"))

    def build(folder: Path) -> None:
        run_compiler(command, folder)

    folder = cached("emulator", f"marks-{name}", build)
    return "-O0", "-fsanitize-coverage=trace-pc", "-Xlinker", str(folder / "marks.o"), "-Wl,-ldl"


def _adopt(path: Path) -> Path:
    if path not in _libraries:
        _libraries[path] = Library(path)
    return _libraries[path].path


def _tool(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise DeviceUnavailableError(f"a sweep needs {name} to count lines; install g++ and binutils")


_folder = cache(folder_until_exit)
_libraries: dict[Path, Library] = {}  # they stay loaded, so they outlast a sweep
TRACER = Tracer(_flags, _adopt)
