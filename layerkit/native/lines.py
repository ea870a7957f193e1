"""From code addresses in a library to the line of its author, by the debug information."""

import os
import re
import subprocess
from functools import lru_cache
from pathlib import Path

from .gcc import find_tool

# What debug information should call the folder that g++ ran in, whose real name is temporary.
BUILD_FOLDER = "/@build"

_PLACE = re.compile(r"(?P<file>.+):(?P<line>[1-9]\d*)( \(discriminator \d+\))?")
_STANDARD_HEADER = re.compile(r"/include/(.+/)?c\+\+/|^/usr/include/")


@lru_cache(maxsize=1024)  # a check meets the same fault again and again
def source_line(library: Path, calls: tuple[int, ...], ours: tuple[Path, ...]) -> str:
    """Give the innermost "file:line" of a call stack that is the user's, or "" if none is.

    `calls` are offsets into `library`, innermost first. Lines in the standard headers, and in the
    folders that are `ours`, are passed over.
    """
    if not calls:
        return ""
    tool = find_tool("addr2line", "finding a fault's line needs")
    command = [tool, "--inlines", f"--exe={library}", *map(hex, calls)]
    output = subprocess.run(command, capture_output=True, check=False).stdout
    for row in os.fsdecode(output).splitlines():
        place = _PLACE.fullmatch(row)
        if place is None:
            continue
        file = place["file"].removeprefix(f"{BUILD_FOLDER}/")
        is_ours = any(Path(file).is_relative_to(folder) for folder in ours)
        if not is_ours and not _STANDARD_HEADER.search(file):
            return f"{file}:{place['line']}"
    return ""
