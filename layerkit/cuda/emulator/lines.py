"""From a module's code addresses to the lines of its author."""

import os
import re
import subprocess
from functools import lru_cache
from pathlib import Path

from .build import BUILD_FOLDER, SOURCES

_PLACE = re.compile(r"(?P<file>.+):(?P<line>[1-9]\d*)( \(discriminator \d+\))?")
_STANDARD_HEADER = re.compile(r"/include/(.+/)?c\+\+/|^/usr/include/")


@lru_cache(maxsize=1024)  # a check meets the same fault again and again
def source_line(module: Path, calls: tuple[int, ...], ours: tuple[Path, ...] = (SOURCES,)) -> str:
    """The innermost "file:line" outside the folders that are `ours` and the standard headers."""
    if not calls:
        return ""
    command = ["addr2line", "--inlines", f"--exe={module}", *map(hex, calls)]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    for place in filter(None, map(_PLACE.fullmatch, os.fsdecode(output).splitlines())):
        file = place["file"].removeprefix(f"{BUILD_FOLDER}/")
        if not (any(map(Path(file).is_relative_to, ours)) or _STANDARD_HEADER.search(file)):
            return f"{file}:{place['line']}"
    return ""
