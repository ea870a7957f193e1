"""Reading the value of --plot."""

import os
from pathlib import Path

from ..checks import require_plotting
from ..support.wording import listed

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg")


def checked_plot_file(given: Path) -> Path:
    """Refuse now what would fail after a long check. Absolute, as a layer may change folder."""
    path = given.expanduser().absolute()
    if path.suffix.lower() not in _SUFFIXES:
        raise ValueError(f"cannot write --plot {given}: the formats are {listed(_SUFFIXES)}")
    if path.is_dir():
        raise ValueError(f"cannot write --plot {given}: it is a folder")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write --plot {given}: there is no folder {given.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ValueError(f"cannot write --plot {given}: permission denied")
    require_plotting()
    return path
