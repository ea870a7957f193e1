"""The lines of Python that a pass runs, also in numba's functions, which are interpreted for it."""

import dis
import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from types import CodeType, FunctionType
from typing import Any

import coverage
import numpy as np

from ...support.attempt import Refusal, attempt
from ...support.wording import few
from .own import Line, OwnFiles

_MOST_INTERPRETED = 4096  # elements in one array: a loop over more takes too long without numba
_real_path = cache(os.path.realpath)  # as coverage.py names files


class PythonLines:
    """Watches Python with coverage.py.

    A function's lines count once a pass enters it. Until then, only the line of its call does.
    """

    def __init__(self, own: OwnFiles) -> None:
        self._own = own
        self._opaque: set[CodeType] = set()  # numba's functions that run only when compiled
        self._is_on = False
        self._thread_hook: Any = None
        # It reads none of the user's settings and writes no file. Theirs pauses while it runs.
        self._coverage = coverage.Coverage(data_file=None, config_file=False, include="*")
        self._coverage.set_option("run:disable_warnings", ["no-data-collected", "trace-changed"])

    @contextmanager
    def watching(self) -> Iterator[None]:
        with self._uncompiled(), self._switched(True):
            yield

    def paused(self) -> AbstractContextManager[None]:
        return self._switched(False)

    @contextmanager
    def _switched(self, is_on: bool) -> Iterator[None]:
        was_on = self._is_on
        try:
            self._switch(is_on)
            yield
        finally:
            self._switch(was_on)

    def _switch(self, is_on: bool) -> None:
        if is_on != self._is_on:
            self._is_on = is_on
            if is_on:
                self._thread_hook = threading.gettrace()
                self._coverage.start()
            else:
                self._coverage.stop()  # which clears a debugger's hook for new threads
                threading.settrace(self._thread_hook)

    @property
    def remarks(self) -> Iterator[str]:
        if names := few(sorted(code.co_name for code in self._opaque)):
            yield f"The lines of {names} were not counted, since only numba can run them."

    def counted(self) -> tuple[set[Line], set[Line]]:
        """Give the lines that count, and those that ran."""
        data = self._coverage.get_data()
        files = set(filter(self._own.has, data.measured_files()))
        ran = {(file, line) for file in files for line in data.lines(file) or ()}
        lines = set[Line]()
        for file, code in _functions_in(files):
            body = _lines_of(code)
            # A line that holds a lambda may have run though the code around it was never entered.
            own = body.difference(*map(_lines_of, _inner(code))) or body
            if code not in self._opaque and any((file, line) in ran for line in own):
                lines |= {(file, line) for line in body}
        for file in {file for file, _ in lines - ran}:
            with suppress(coverage.CoverageException):  # a notebook's cell, or Python 2
                _, _, excluded, *_ = self._coverage.analysis2(file)  # by "pragma: no cover"
                lines -= {(file, line) for line in excluded}
        return lines, ran

    @contextmanager
    def _uncompiled(self) -> Iterator[None]:
        """Make JAX and numba run the user's functions as Python, where lines can be seen."""
        with ExitStack() as stack:
            if jax := sys.modules.get("jax"):
                stack.enter_context(jax.disable_jit())
            if numba := sys.modules.get("numba.core.dispatcher"):
                stack.enter_context(self._interpreting(numba.Dispatcher))
            yield

    @contextmanager
    def _interpreting(self, dispatchers: Any) -> Iterator[None]:
        """Make numba call the Python original of each of the user's functions that can run so."""
        compiled = dispatchers.__call__

        def call(dispatcher: Any, *arguments: Any, **keywords: Any) -> Any:
            code = dispatcher.py_func.__code__
            is_wanted = self._is_on and self._own.has(code.co_filename)
            is_large = any(
                isinstance(x, np.ndarray) and x.size > _MOST_INTERPRETED for x in arguments
            )
            if is_wanted and not is_large and code not in self._opaque:
                result = attempt(lambda: dispatcher.py_func(*arguments, **keywords))
                if not isinstance(result, Refusal):
                    return result
                self._opaque.add(code)
            return compiled(dispatcher, *arguments, **keywords)

        dispatchers.__call__ = call
        try:
            yield
        finally:
            del dispatchers.__call__


def _functions_in(files: set[str]) -> Iterator[tuple[str, CodeType]]:
    """Give the code of every function in these files, inner ones too.

    It comes from memory, since neither a notebook's cell nor Python 2 is a file to parse.
    """
    codes = [each.__code__ for each in gc.get_objects() if type(each) is FunctionType]
    found = [(file, code) for code in codes if (file := _real_path(code.co_filename)) in files]
    for file, code in found:
        found += [(file, inner) for inner in _inner(code)]
        yield file, code


def _inner(code: CodeType) -> list[CodeType]:
    return [each for each in code.co_consts if isinstance(each, CodeType)]


def _lines_of(code: CodeType) -> set[int]:
    """Give a function's lines, but no `raise`: a case that runs one is refused."""
    lines = {line for *_, line in code.co_lines() if line}
    lines = lines - {code.co_firstlineno} or lines  # that is the `def`, unless it is all there is
    for each in dis.get_instructions(code):
        if each.opname == "RAISE_VARARGS" and (at := each.positions) and at.lineno:
            lines -= set(range(at.lineno, (at.end_lineno or 0) + 1))
    return lines
