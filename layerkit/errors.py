"""The exceptions that checks raise, and helpers for clear messages."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .checks.report import Report


class _CheckError(AssertionError):
    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


class GradientError(_CheckError):
    """The layer failed its check. `report` says why."""


class InconclusiveError(_CheckError):
    """The check could not decide. `report` says why, and what would let it."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or nothing."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def add_context(error: BaseException, context: str) -> None:
    """Add a line to an exception's message. Its type and traceback stay the user's own."""
    plain = type(error).__str__ is BaseException.__str__
    if plain and len(error.args) <= 1 and all(isinstance(arg, str) for arg in error.args):
        error.args = ("\n".join((*error.args, context)),)
    else:
        error.add_note(context)


def counted(number: int, noun: str, plural: str = "") -> str:
    """'1 top', '2 tops'."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
