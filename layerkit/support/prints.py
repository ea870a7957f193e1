"""Keeping what a layer prints in thousands of passes from burying its report."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from .wording import counted

_LINES = 6  # at each end: enough for the last frame of a traceback that a layer logs
_CHARACTERS = 200 * _LINES  # for output with no line ends
# The modules that write warnings and the progress line.
_NOT_THE_LAYER = ("warnings", "_py_warnings", "layerkit.cli.console", "rich.console")


@contextmanager
def few_prints() -> Iterator[None]:
    """Show the first and last lines that this thread prints, and say how many lie between."""
    with ExitStack() as stack:
        if os.environ.get("LAYERKIT_PRINTS") != "all":
            for stream in (sys.stdout, sys.stderr):
                if hasattr(stream, "__dict__") and not isinstance(stream.write, _Shortener):
                    _shorten(stream, stack)
        yield


def _shorten(stream: Any, stack: ExitStack) -> None:
    """Replace `write` and not the stream, which a logging handler or the layer may hold."""
    shortener, own = _Shortener(stream.write), vars(stream)
    stack.callback(shortener.finish)
    if "write" in own:
        stack.callback(own.update, write=own["write"])
    stack.callback(own.pop, "write")
    own["write"] = shortener


class _Shortener:
    def __init__(self, write: Callable[[str], object]) -> None:
        self._write, self._thread = write, threading.get_ident()
        self._shown = self._held = ""
        self._dropped_lines = 0
        self._has_dropped = self._is_finished = False

    def __call__(self, text: str) -> int:
        caller = sys._getframe(1).f_globals.get("__name__")
        if caller == "pdb":  # someone is at a breakpoint, and needs to see everything
            self.finish()
        if self._is_finished or caller in _NOT_THE_LAYER or threading.get_ident() != self._thread:
            self._write(text)
        else:
            self._hold(self._show(text))
        return len(text)

    def finish(self) -> None:
        if self._is_finished:
            return
        self._is_finished, last = True, self._shown
        if self._has_dropped:
            lines = counted(max(self._dropped_lines, 1), "line")
            last = f"[{lines} of the layer's output left out; LAYERKIT_PRINTS=all shows them]\n"
            self._write(last if self._shown.endswith("\n") else f"\n{last}")
        if last := self._held or last:
            self._write(self._held if last.endswith("\n") else f"{self._held}\n")

    def _show(self, text: str) -> str:
        """Write what there is still room for, and give the rest."""
        room = _LINES - self._shown.count("\n")
        rest = text.split("\n", room)[room:]
        size = min(len(text) - len("".join(rest)), _CHARACTERS - len(self._shown))
        if size:
            self._shown += text[:size]
            self._write(text[:size])
        return text[size:]

    def _hold(self, text: str) -> None:
        held = self._held + text
        self._held = "\n".join(held[-_CHARACTERS:].split("\n")[-_LINES - 1 :])
        self._dropped_lines += held.count("\n") - self._held.count("\n")
        self._has_dropped |= len(self._held) < len(held)
