"""The terminal: errors, warnings, and keeping standard output for the report."""

import ctypes
import os
import sys
import sysconfig
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from ..cuda import CompileError, DeviceUnavailableError
from ..pycaffe.errors import LoadError

_NOT_THE_USERS = (
    Path(__file__).parents[1],
    *(Path(sysconfig.get_path(n)) for n in ("stdlib", "purelib")),
)
_BAD_INPUT = (
    ValueError,
    TypeError,
    OSError,
    ImportError,
    NotImplementedError,
    MemoryError,
    DeviceUnavailableError,
)


def explain_failure(error: BaseException) -> None:
    """One line, or a traceback if the fault is in the user's code or in layerkit's."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if _is_the_users(frame.filename)]
    if isinstance(error, (CompileError, LoadError)) or (isinstance(error, _BAD_INPUT) and not own):
        lines = [str(error), *getattr(error, "__notes__", ())]
        text = "\n".join(lines) if isinstance(error, CompileError) else _one_line(lines)
        print(f"layerkit: {text}", file=sys.stderr)
    else:
        shown = frames[frames.index(own[0]) :] if own else frames
        lines = [*traceback.format_list(shown), *traceback.format_exception_only(error)]
        print("Traceback (most recent call last):\n", *lines, sep="", end="", file=sys.stderr)


def _one_line(texts: list[str]) -> str:
    lines = [line.strip() for text in texts for line in text.splitlines() if line.strip()]
    return " ".join(
        line if line[-1] in ".?:" or line is lines[-1] else f"{line}." for line in lines
    )


def _is_the_users(filename: str) -> bool:
    return not (filename.startswith("<") or any(map(Path(filename).is_relative_to, _NOT_THE_USERS)))


@contextmanager
def reserved_stdout(reserved: bool) -> Iterator[None]:
    """Send what a layer prints to standard error, from Python and from compiled code alike."""
    if not reserved:
        yield
        return
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)


@contextmanager
def short_warnings() -> Iterator[None]:
    """Show layerkit's own warnings as one line each, with no source code."""
    with warnings.catch_warnings():
        usual = warnings.showwarning

        def show(message: Warning | str, category: Any, filename: str, *rest: Any) -> None:
            if Path(filename).is_relative_to(_NOT_THE_USERS[0]) and category is UserWarning:
                print(f"layerkit: warning: {message}", file=sys.stderr)
            else:
                usual(message, category, filename, *rest)

        warnings.showwarning = show  # type: ignore[assignment]
        yield
