"""What a check found."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..errors import GradientError, InconclusiveError
from .evidence import Evidence
from .html_form import report_html
from .json_form import report_json
from .ports import Ports
from .text import report_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Verdict = Literal["pass", "fail", "inconclusive"]
Severity = Literal["error", "warning", "note"]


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


@dataclass(frozen=True)
class Finding:
    """One cause, or one thing worth knowing, in plain words."""

    code: str
    severity: Severity
    blob: str | None
    message: str


def error(code: str, blob: str | None, message: str) -> Finding:
    return Finding(code, "error", blob, message)


def warning(code: str, blob: str | None, message: str) -> Finding:
    return Finding(code, "warning", blob, message)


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

    def __str__(self) -> str:
        return report_text(self)

    __repr__ = __str__

    def to_json(self) -> str:
        """The report as JSON text. Numbers that are not finite become null."""
        return report_json(self)

    def plot(self, path: str | PathLike[str] | None = None) -> Figure:
        """A matplotlib Figure of the evidence, also saved if `path` is given. No display is needed.

        It shows estimated against computed, the error against the step for the worst mismatch,
        and the two Jacobians with their difference. For a net, these are of its first layer with
        the net's verdict. It needs the `plot` extra.
        """
        from .picture.figure import draw

        figure = draw(self)
        if path is not None:
            figure.savefig(path)
        return figure

    def _repr_html_(self) -> str:
        return report_html(self)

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


@dataclass
class Details:
    """What the printed forms of a report need beyond its public fields."""

    layer: str
    method: str
    replay: str
    inputs: Ports
    outputs: Ports
    entries: int  # 0 when they were not visited one by one
    skipped: Mapping[str, str]  # each name, and why
    remarks: Sequence[str] = ()
    doubts: Sequence[str] = ()  # what could not be decided
    parts: Sequence[Part] = ()  # for a net, whose ports are those of its first faulty part
    columns: tuple[str, str] = ("computed", "estimated")
    resolution: float | None = None  # the smallest error that the check would have seen
    evidence: Evidence | None = None

    def names(self, mismatch: Mismatch) -> tuple[str, str]:
        """The output and the input of an entry, with n-d indices."""
        tops = [port for port in self.outputs if port.id == mismatch.top_id]
        blobs = [port for port in self.inputs if port.id == mismatch.blob_id]
        whole = "sum of squares / 2" if self.columns[1] == "estimated" else "all tops"
        return (
            tops[0].element(mismatch.top_data_id) if tops else whole,
            blobs[0].element(mismatch.feat_id) if blobs else "(its value)",
        )
