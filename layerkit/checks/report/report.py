"""The Report, and the one rule that gives it its verdict."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, get_args

from ...errors import GradientError, InconclusiveError
from ..flat import Array
from ..observation import has_error
from ..sentences.findings import Severity
from .details import Details, Finding, Mismatch, finding_of
from .evidence import Block
from .html import report_html
from .json import report_json
from .text import report_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Verdict = Literal["pass", "fail", "inconclusive"]
MISMATCHES_KEPT = 50


@dataclass(repr=False, eq=False)
class Report:
    """The result of a check. `print(report)` explains it, and a notebook shows it as HTML.

    Test its verdict, and not the report: `bool(report)` is true for any verdict, and warns unless
    it passed. Only the report of `gradcheck` is false when it did not.

    verdict: "pass", "fail" or "inconclusive".
    findings: a list of `Finding`, the errors first.
    mismatches: a list of `Mismatch`. `check` keeps the 50 worst, and `GradientChecker` all.
    mismatch_count: how many there are in all.
    forward_calls, backward_calls: how often the layer ran.
    """

    verdict: Verdict
    findings: list[Finding]
    mismatches: list[Mismatch]
    mismatch_count: int
    forward_calls: int
    backward_calls: int
    _details: Details

    @property
    def case(self) -> dict[str, Any] | None:
        """A sweep's smallest failure: its "sizes", "options", "scale", "values" and "seed"."""
        swept = self._details.swept
        return swept.failures[0].case if swept and swept.failures else None

    @property
    def unreached(self) -> list[tuple[str, int]]:
        """The path and number of each line of forward and backward that no case of a sweep ran."""
        return list(self._details.swept.unreached) if self._details.swept else []

    def __bool__(self) -> bool:
        """Be true, as any object is. Unless it passed, warn: `assert report` would hide that."""
        if self.verdict != "pass":
            warnings.warn(
                f"a Report is true whatever its verdict, and this one's is {self.verdict!r}. "
                'Test report.verdict == "pass", or report is not None.',
                stacklevel=2,
            )
        return True

    def __str__(self) -> str:
        return report_text(self)

    __repr__ = __str__

    @property
    def computed(self) -> Array | None:
        """From a `GradientChecker` on one layer, pass or fail: all that backward gave. Else None.

        It has a row for each objective, and a column for each element of the parameters and then
        the checked bottoms. An entry is NaN if it was left out, or not kept: of more than 2^22, an
        even sample is.
        """
        evidence = self._details.by_caffes_rule
        return evidence.table(attrgetter("computed")) if evidence else None

    @property
    def estimated(self) -> Array | None:
        """The central differences that `computed` was held against."""
        evidence = self._details.by_caffes_rule
        return evidence.table(Block.estimates) if evidence else None

    def to_json(self) -> str:
        """The report as JSON text. Numbers that are not finite become null."""
        return report_json(self)

    def plot(self, path: str | PathLike[str] | None = None) -> Figure:
        """A matplotlib Figure of the evidence, also saved if `path` is given. No display is needed.

        It shows estimated against computed, the error against the step for the worst mismatch,
        and the two Jacobians with their difference. Wrong values are also shown where they lie in
        their blob, and against the value that explains them. For a net, these are of its first
        layer with the net's verdict. It needs the `plot` extra.
        """
        from .plot.figure import draw

        figure = draw(self)
        if path is not None:
            figure.savefig(path)
        return figure

    def _repr_html_(self) -> str:
        return report_html(self)


def build_report(
    details: Details,
    calls: Iterable[tuple[int, int]],
    mismatches: Sequence[Mismatch] = (),
    mismatch_count: int = 0,
) -> Report:
    """Word the findings. An error or a mismatch is a fail, and else a doubt is inconclusive.

    `calls` are counts of forwards and backwards, which are added up.
    """
    by_severity = sorted(details.observations, key=lambda o: get_args(Severity).index(o.severity))
    details = replace(details, observations=by_severity)
    verdict: Verdict = "pass"
    if has_error(by_severity) or mismatch_count:
        verdict = "fail"
    elif details.doubts:
        verdict = "inconclusive"
    findings = [finding_of(seen) for seen in by_severity]
    forward, backward = map(sum, zip((0, 0), *calls, strict=True))
    return Report(verdict, findings, list(mismatches), mismatch_count, forward, backward, details)


def details_of(report: Report) -> Details:
    return report._details


def amended(report: Report, **details: Any) -> Report:
    """Copy a report with other details, of those that decide no verdict and no finding."""
    return replace(report, _details=replace(report._details, **details))


def without_evidence(report: Report) -> Report:
    """Copy a report without the Jacobian that its picture needs, so that this can be freed."""
    return amended(report, tested=replace(report._details.tested, evidence=None))


def conclude(report: Report, raise_exception: bool) -> Report:
    """End a public check: return its report, or raise unless it passed."""
    __tracebackhide__ = True
    for seen, finding in zip(report._details.observations, report.findings, strict=True):
        if seen.kind == "no-kernel-ran":  # a test suite reads no report that has passed
            warnings.warn(finding.message, stacklevel=3)
    if raise_exception and report.verdict == "fail":
        raise GradientError(report)
    if raise_exception and report.verdict == "inconclusive":
        raise InconclusiveError(report)
    return report


def require_plotting() -> None:
    """Raise an ImportError that says what to install, if a report cannot be drawn."""
    from . import plot  # noqa: F401
