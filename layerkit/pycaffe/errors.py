"""How loading fails, what becomes of `exit()`, and what only real pycaffe refuses."""

import os
import sys
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from ..support.recorder import recorders

T = TypeVar("T")


class LoadError(ValueError):
    """A file, class or import is missing, or the syntax is wrong. The message is one line."""


def without_exit(name: str, function: Callable[..., T], *arguments: Any) -> T:
    """Call the user's code, which may fail but must not end the process."""
    try:
        return function(*arguments)
    except SystemExit as stop:
        code = "" if stop.code is None else repr(stop.code)
        error = RuntimeError(f"{name} called exit({code})")
        raise error.with_traceback(stop.__traceback__) from None


def refused_by_pycaffe(what: str, remedy: str) -> None:
    """Warn at the user's line: with a finding in a check, and else as Python does."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("layerkit."):
        frame = frame.f_back
    file, line = frame.f_code.co_filename, frame.f_lineno
    detail = f"{what} works here, but raises in pycaffe. {remedy}"
    if not recorders():
        seen = frame.f_globals.setdefault("__warningregistry__", {})
        warnings.warn_explicit(detail, UserWarning, file, line, registry=seen)
    for recorder in recorders():
        recorder.not_pycaffe[f"{frame.f_code.co_name}, at {os.path.basename(file)}:{line}"] = detail
