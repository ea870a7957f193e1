"""How loading fails, and what becomes of `exit()`."""

from collections.abc import Callable
from typing import Any, TypeVar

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
