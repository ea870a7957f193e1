"""A file that a command is to write when its work is done."""

import os
from pathlib import Path


def checked_output_file(flag: str, given: Path) -> Path:
    """Refuse now what would fail after a long check. Absolute, as a layer may change folder."""
    path = given.expanduser().absolute()
    if path.is_dir():
        raise ValueError(f"cannot write {flag} {given}: it is a folder")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {flag} {given}: there is no folder {given.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ValueError(f"cannot write {flag} {given}: permission denied")
    return path
