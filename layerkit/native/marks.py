"""Which lines of a library have run, even if it runs in another process, or crashes.

With `marking_flags`, g++ starts each basic block with a call of `__sanitizer_cov_trace_pc`. Ours,
in marks.c, sets the byte at its return address in a file that Python maps too. A disassembly then
says which source lines belong to the block that each such address starts.
"""

import os
import re
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .cache import cached, folder_until_exit
from .gcc import Gcc, find_tool, run_tool

_WHO_NEEDS = "counting the lines that ran needs"
_HOOK = Path(__file__).with_name("marks.c")
# In objdump's listing: a function's start, an instruction, or the source line of those that follow.
_ROW = re.compile(
    r"^(?:[0-9a-f]+ <(?P<function>.*)>:"
    r"| +(?P<address>[0-9a-f]+):\t(?P<instruction>.*)"
    r"|(?P<file>.+):(?P<line>\d+)(?: \(discriminator \d+\))?)$",
    re.M,
)
_JUMP = re.compile(r"(notrack )?(jmp|b|br|ret|ud2)q?\b")  # what follows is another block's


class BasicBlock(NamedTuple):
    function: str
    lines: set[tuple[str, int]]  # each a file and a number


@cache
def marking_flags() -> tuple[str, ...]:
    """Give the flags, for both compiler and linker, of a library that marks its blocks."""
    gcc = Gcc.find(_WHO_NEEDS)

    def build(folder: Path) -> None:
        gcc.run(folder, "-xc", "-c", "-O2", "-fPIC", "-fno-stack-protector", _HOOK)

    folder = cached(
        "emulator", f"marks-{gcc.fingerprint([_HOOK, Path(__file__)])}", build, keep=True
    )
    # An optimiser would merge the lines of branches.
    return "-O0", "-fsanitize-coverage=trace-pc", "-Xlinker", str(folder / "marks.o"), "-Wl,-ldl"


class MarkedLibrary:
    """A library that was built with `marking_flags`, and the marks that it leaves.

    Load it by `path`. That is a link in a folder of this process's own, because the library looks
    for the file of its marks beside itself, and the cache is shared.
    """

    def __init__(self, library: Path, name: str) -> None:
        self.path = _folder() / f"{name}.so"
        self.path.symlink_to(library)
        self.marks = np.memmap(f"{self.path}.marks", np.bool_, "w+", shape=library.stat().st_size)

    @cached_property
    def blocks(self) -> dict[int, BasicBlock]:
        """Every block, by the address that it marks."""
        options = "--disassemble", "--line-numbers", "--demangle", "--no-show-raw-insn"
        return _blocks_in(run_tool([find_tool("objdump", _WHO_NEEDS), *options, self.path]))


def _blocks_in(listing: str) -> dict[int, BasicBlock]:
    """Cut a disassembly into blocks. One ends at a jump, or at the next block's call of the hook.

    Instructions between a jump and the next such call, as in a function's prologue, go to the
    block that follows. Jumps and padding count for no line.
    """
    found: dict[int, BasicBlock] = {}
    block, place = BasicBlock("", set()), None
    has_mark = False  # `block` is in `found`
    calls_hook = False  # the latest instruction does
    for row in _ROW.finditer(listing):
        if row["function"]:
            block, place, has_mark = BasicBlock(row["function"], set()), None, False
        elif row["file"]:
            place = os.path.normpath(row["file"]), int(row["line"])
        else:
            if calls_hook:  # so this is its return address
                found[int(row["address"], 16)] = block
                has_mark = True
            calls_hook = "<__sanitizer_cov_trace_pc>" in row["instruction"]
            is_jump = _JUMP.match(row["instruction"])
            if has_mark and (calls_hook or is_jump):
                block, has_mark = BasicBlock(block.function, set()), False
            if place and not is_jump and not row["instruction"].startswith("nop"):
                block.lines.add(place)
    return found


_folder = cache(folder_until_exit)
