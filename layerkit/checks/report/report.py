"""What a check found."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from ...errors import GradientError, InconclusiveError
from ..flat import Array, FlatLayout
from .evidence import Block, Entry, Evidence
from .html import report_html
from .json import report_json
from .text import ENTRIES_SHOWN, report_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Verdict = Literal["pass", "fail", "inconclusive"]
Severity = Literal["error", "warning", "note"]

MISMATCHES_KEPT = 50


class Mismatch(NamedTuple):
    """One entry of the Jacobian, in Caffe's terms. A top_id of -1 is the sum of squares.

    From `compare`, it is a top's value, with a blob_id of -1, or a gradient, with a top_id of -1.
    """

    top_id: int
    top_data_id: int
    blob_id: int
    feat_id: int
    computed: float
    estimated: float
    objective_plus: float
    objective_minus: float

    @property
    def _badness(self) -> float:
        error = abs(self.computed - self.estimated)
        return math.inf if math.isnan(error) else error


badness = attrgetter("_badness")


@dataclass(frozen=True)
class Finding:
    """One cause, or one thing worth knowing, in plain words."""

    code: str
    severity: Severity
    blob: str | None
    message: str


@dataclass(repr=False, eq=False)
class Report:
    """The result of a check. `print(report)` explains it."""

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

    def __str__(self) -> str:
        return report_text(self)

    __repr__ = __str__

    @property
    def computed(self) -> Array | None:
        """From a `GradientChecker` on one layer, pass or fail: all that backward gave. Else None.

        It has a row for each objective, and a column for each element of the parameters and then
        the checked bottoms. Entries that were left out are NaN.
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
        and the two Jacobians with their difference. For a net, these are of its first layer with
        the net's verdict. It needs the `plot` extra.
        """
        from .plot.figure import draw

        figure = draw(self)
        if path is not None:
            figure.savefig(path)
        return figure

    def _repr_html_(self) -> str:
        return report_html(self)

    def _nearest(self) -> list[Entry]:
        """What a pass by Caffe's rule shows in place of mismatches."""
        evidence = self._details.by_caffes_rule
        return evidence.nearest(ENTRIES_SHOWN) if evidence and self.verdict == "pass" else []

    def _amend(self, **details: Any) -> None:
        self._details = replace(self._details, **details)

    def _conclude(self, raise_exception: bool) -> Report:
        __tracebackhide__ = True
        if raise_exception and self.verdict != "pass":
            raise (GradientError if self.verdict == "fail" else InconclusiveError)(self)
        return self


@dataclass(frozen=True)
class Part:
    """One line of a net's report."""

    name: str
    kind: str
    report: Report | None
    why_not: str = ""
    is_layer: bool = True
    cells: Mapping[str, str] = field(default_factory=dict)  # in a comparison, by column


class Failure(NamedTuple):
    """One bug that a sweep found, at its smallest."""

    finding: Finding
    case: dict[str, Any]
    conditions: Sequence[str]
    replay: str


class Swept(NamedTuple):
    counts: Mapping[str, int]  # of the cases, by how they ended
    failures: Sequence[Failure]
    unreached: Sequence[tuple[str, int]]


@dataclass(frozen=True)
class Details:
    """What the printed forms of a report need beyond its public fields."""

    layer: str
    method: str
    replay: str
    inputs: FlatLayout = field(default_factory=FlatLayout)
    outputs: FlatLayout = field(default_factory=FlatLayout)
    entries: int = 0  # 0 when they were not visited one by one
    skipped: Mapping[str, str] = field(default_factory=dict)  # each name, and why
    unwritten: Sequence[str] = ()  # blobs that backward gave no gradient at all
    remarks: Sequence[str] = ()
    doubts: Sequence[str] = ()  # what could not be decided
    parts: Sequence[Part] = ()  # for a net, whose blobs are those of its first faulty part
    is_comparison: bool = False
    noun: str = "blob"
    resolution: float | None = None  # the smallest error that the check would have seen
    uncovered: int = 0  # entries that `resolution` leaves out
    evidence: Evidence | None = None
    swept: Swept | None = None  # then the blobs are those of its smallest failure

    @property
    def replays(self) -> list[str]:
        others = (failure.replay for failure in self.swept.failures) if self.swept else ()
        return list(dict.fromkeys([self.replay, *others]))

    @property
    def by_caffes_rule(self) -> Evidence | None:
        """The evidence, if it is all of one layer's entries at a fixed step."""
        is_caffes = self.evidence and self.evidence.threshold is not None and not self.parts
        return self.evidence if is_caffes else None

    @property
    def columns(self) -> tuple[str, str]:
        return ("layer", "reference") if self.is_comparison else ("computed", "estimated")

    def names(self, mismatch: Mismatch) -> tuple[str, str]:
        """The output and the input of an entry, with n-d indices."""
        tops = [blob for blob in self.outputs if blob.id == mismatch.top_id]
        blobs = [blob for blob in self.inputs if blob.id == mismatch.blob_id]
        whole = "all tops" if self.is_comparison else "sum of squares / 2"
        return (
            tops[0].element(mismatch.top_data_id) if tops else whole,
            blobs[0].element(mismatch.feat_id) if blobs else "(its value)",
        )


def build_report(
    details: Details,
    findings: Iterable[Finding],
    calls: Iterable[tuple[int, int]],
    mismatches: Sequence[Mismatch] = (),
    mismatch_count: int = 0,
) -> Report:
    """Make every report. An error or a mismatch is a fail, and else a doubt is inconclusive."""
    findings = sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))
    verdict: Verdict = "inconclusive" if details.doubts else "pass"
    if has_error(findings) or mismatch_count:
        verdict = "fail"
    forward, backward = map(sum, zip((0, 0), *calls, strict=True))
    return Report(verdict, findings, list(mismatches), mismatch_count, forward, backward, details)


def has_error(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)
