"""The exceptions that checks raise."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .checks import Report


class _CheckError(AssertionError):
    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


class GradientError(_CheckError):
    """The layer failed its check. `report` says why."""


class InconclusiveError(_CheckError):
    """The check could not decide. `report` says why, and what would let it."""
