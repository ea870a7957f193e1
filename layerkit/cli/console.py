"""The terminal: exit statuses, errors, warnings, and keeping standard output for the report."""

import ctypes
import faulthandler
import os
import shutil
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from ..cuda import CompileError, DeviceUnavailableError
from ..pycaffe.errors import LoadError
from ..pycaffe.legacy import old_numpy
from ..support.files import PACKAGE, is_the_users
from ..support.memory_file import memory_file
from ..support.prints import few_prints

EXIT_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}
BAD_INPUT = 2  # the exit status if there is no verdict
_WORDED_ERRORS = (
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
    own = [frame for frame in frames if is_the_users(frame.filename)]
    if isinstance(error, (CompileError, LoadError)) or (
        isinstance(error, _WORDED_ERRORS) and not own
    ):
        lines = [str(error), *getattr(error, "__notes__", ())]
        text = "\n".join(lines) if isinstance(error, CompileError) else _one_line(lines)
        print(f"layerkit: {text}", file=sys.stderr)
    else:
        shown = frames[frames.index(own[0]) :] if own else frames
        shown = [frame for frame in shown if frame.filename != old_numpy.__file__]
        lines = [*traceback.format_list(shown), *traceback.format_exception_only(error)]
        print("Traceback (most recent call last):\n", *lines, sep="", end="", file=sys.stderr)


def _one_line(texts: list[str]) -> str:
    lines = [line.strip() for text in texts for line in text.splitlines() if line.strip()]
    return " ".join(
        line if line[-1] in ".?:" or line is lines[-1] else f"{line}." for line in lines
    )


def locate_crashes() -> None:
    """If native code kills this process, as numba's may, print the line that called it."""
    if not faulthandler.is_enabled():
        faulthandler.enable(2, all_threads=False)


@contextmanager
def reserved_stdout(reserved: bool) -> Iterator[None]:
    """Shorten what a layer prints, in compiled code too. If `reserved`, it goes to standard error.

    Compiled code writes past `sys.stdout`, so its output waits in a file until the end.
    """
    usual = sys.stdout
    usual.flush()
    with (
        open(os.dup(1), "w", 1, usual.encoding, "backslashreplace") as original,
        open(memory_file("prints"), "w+", errors="replace") as waiting,
        redirect_stdout(sys.stderr if reserved else original),
        few_prints(),
    ):
        os.dup2(waiting.fileno(), 1)
        try:
            yield
        finally:
            usual.flush()
            if os.name == "posix":
                ctypes.CDLL(None).fflush(None)
            os.dup2(original.fileno(), 1)
            waiting.seek(0)
            shutil.copyfileobj(waiting, sys.stdout)


@contextmanager
def short_warnings() -> Iterator[None]:
    """Show layerkit's own warnings as one line each, with no source code."""
    with warnings.catch_warnings():
        usual = warnings.showwarning

        def show(message: Warning | str, category: Any, filename: str, *rest: Any) -> None:
            if Path(filename).is_relative_to(PACKAGE) and category is UserWarning:
                print(f"layerkit: warning: {message}", file=sys.stderr)
            else:
                usual(message, category, filename, *rest)

        warnings.showwarning = show  # type: ignore[assignment]
        yield
