"""Reading the value of --plot."""

from pathlib import Path

from ..checks import require_plotting
from ..support.output_file import checked_output_file
from ..support.wording import listed

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg")


def checked_plot_file(given: Path) -> Path:
    """Refuse now what would fail after a long check."""
    if given.suffix.lower() not in _SUFFIXES:
        raise ValueError(f"cannot write --plot {given}: the formats are {listed(_SUFFIXES)}")
    path = checked_output_file("--plot", given)
    require_plotting()
    return path
