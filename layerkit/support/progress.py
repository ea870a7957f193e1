"""A line on the terminal that shows how far a check has come."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from .recorder import Recorder, recording


@dataclass
class Status:
    doing: str = "Checking"


_shown: ContextVar[Status | None] = ContextVar("status", default=None)


@contextmanager
def progress() -> Iterator[Status]:
    """On a terminal, count the passes as they run. Within another, use that one's line."""
    if _shown.get() or not sys.stderr.isatty():
        yield _shown.get() or Status()
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    status, recorder, spinner = Status(), Recorder(), Spinner("dots")

    def line() -> Spinner:
        forwards, backwards = map(
            sum, zip((0, 0), *(c.counts for c in recorder.calls), strict=True)
        )
        passes = f"{forwards:,} forward and {backwards:,} backward passes"
        spinner.update(text=Text(f"{status.doing}: {passes}"))
        return spinner

    live = Live(
        console=Console(stderr=True), transient=True, redirect_stdout=False, get_renderable=line
    )
    token = _shown.set(status)
    try:
        with recording(recorder), live:
            yield status
    finally:
        _shown.reset(token)
