"""The terminal: progress, errors, and keeping standard output for the report."""

import ctypes
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from ..cuda import CompileError, DeviceUnavailableError
from ..pycaffe.errors import LoadError
from ..recorder import Recorder, recording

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
def progress() -> Iterator[None]:
    """On a terminal, count the passes as they run."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner

    recorder = Recorder()
    calls = recorder.calls
    spinner = Spinner("dots")

    def status() -> Spinner:
        forwards, backwards = sum(c.forward for c in calls), sum(c.backward for c in calls)
        spinner.update(text=f"Checking: {forwards:,} forward and {backwards:,} backward passes")
        return spinner

    live = Live(
        console=Console(stderr=True), transient=True, redirect_stdout=False, get_renderable=status
    )
    with recording(recorder), live:
        yield
