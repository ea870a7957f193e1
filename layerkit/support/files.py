"""Listing the files under a folder, and telling the user's from those of libraries."""

import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from itertools import takewhile
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def files_under(
    folder: Path, enters: Callable[[Path], bool], is_strict: bool = False
) -> Iterator[Path]:
    """Yield the files that are not hidden: level by level, and by name within a folder.

    enters: whether to list an inner folder too, which may be a link.
    is_strict: raise for a folder that cannot be read, which otherwise counts as empty.
    """
    folders = deque([folder])
    while folders:
        parent = folders.popleft()
        try:
            entries = sorted(os.scandir(parent), key=lambda entry: entry.name)
        except OSError:
            if is_strict:
                raise
            continue
        for entry in (each for each in entries if not each.name.startswith(".")):
            path = parent / entry.name
            if entry.is_file(follow_symlinks=False) or os.path.isfile(path):  # the first is free
                yield path
            elif os.path.isdir(path) and enters(path):
                folders.append(path)


def folders_above(folder: Path, levels: int) -> Iterator[Path]:
    """Yield those that may be of one project with it: not home, the temporary one, or the root."""
    everyones = Path(os.path.expanduser("~")), Path(tempfile.gettempdir()), Path(folder.anchor)
    if folder not in everyones:
        yield from takewhile(lambda each: each not in everyones, folder.parents[:levels])


@cache
def is_the_users(file: str) -> bool:
    """Say whether a traceback's file is none of layerkit's, Python's or an installed library's."""
    path, libraries = Path(file), (PACKAGE, Path(os.__file__).parent)
    is_installed = {"site-packages", "dist-packages"} & set(path.parts)
    return not (is_installed or file.startswith("<") or any(map(path.is_relative_to, libraries)))
