"""The lines of Python that a pass runs, also in numba's functions, which are interpreted for it."""

import dis
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

import numpy as np

from ...checks.run.function import Refusal, attempt
from ...layer import Layer
from ...wording import few
from .own import Line, OwnFiles

_PASSES = Layer.forward.__code__, Layer.backward.__code__
_MOST_INTERPRETED = 4096  # elements in one array: a loop over more takes too long without numba


class PythonLines:
    """A function's lines count once a pass enters it. Until then, the line of its call does."""

    def __init__(self, own: OwnFiles) -> None:
        self.ran: set[Line] = set()
        self._own = own
        self._entered: set[CodeType] = set()
        self._opaque: set[CodeType] = set()  # numba's functions that run only when compiled

    @property
    def lines(self) -> set[Line]:
        followed = self._entered - self._opaque
        return {(code.co_filename, line) for code in followed for line in _lines_of(code)}

    @property
    def remarks(self) -> Iterator[str]:
        if names := few(sorted(code.co_name for code in self._opaque)):
            yield f"The lines of {names} were not counted, since only numba can run them."

    def watch(self, run: Callable[[], None]) -> None:
        with self._interpreted():
            previous = sys.gettrace()
            sys.settrace(self._on_call)
            try:
                run()
            finally:
                sys.settrace(previous)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if not (self._own.has(frame.f_code.co_filename) and _is_in_a_pass(frame)):
            return None
        self._entered.add(frame.f_code)
        return self._on_line(frame, event, argument)

    def _on_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        self.ran.add((frame.f_code.co_filename, frame.f_lineno))
        return self._on_line

    @contextmanager
    def _interpreted(self) -> Iterator[None]:
        if not (module := sys.modules.get("numba.core.dispatcher")):
            yield
            return
        compiled = module.Dispatcher.__call__

        def call(dispatcher: Any, *arguments: Any, **keywords: Any) -> Any:
            code = dispatcher.py_func.__code__
            is_wanted = sys.gettrace() == self._on_call and self._own.has(code.co_filename)
            is_large = any(
                isinstance(x, np.ndarray) and x.size > _MOST_INTERPRETED for x in arguments
            )
            if is_wanted and not is_large and code not in self._opaque:
                result = attempt(lambda: dispatcher.py_func(*arguments, **keywords))
                if not isinstance(result, Refusal):
                    return result
                self._opaque.add(code)
            return compiled(dispatcher, *arguments, **keywords)

        module.Dispatcher.__call__ = call
        try:
            yield
        finally:
            del module.Dispatcher.__call__


def _is_in_a_pass(frame: FrameType | None) -> bool:
    """Every forward starts with a reshape, which is no part of it."""
    while frame and frame.f_code not in _PASSES and frame.f_code.co_name != "reshape":
        frame = frame.f_back
    return bool(frame and frame.f_code in _PASSES)


def _lines_of(code: CodeType) -> set[int]:
    """A `raise` is left out: it computes nothing, and a case that runs it is refused."""
    lines = {line for *_, line in code.co_lines() if line}
    for each in dis.get_instructions(code):
        if each.opname == "RAISE_VARARGS" and each.positions and each.positions.lineno:
            lines -= set(range(each.positions.lineno, (each.positions.end_lineno or 0) + 1))
    return lines
