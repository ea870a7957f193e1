"""A report as text: the verdict, the causes, then the evidence."""

from __future__ import annotations

import heapq
import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..errors import counted

if TYPE_CHECKING:
    from .report import Mismatch, Report

_WIDTH = 96
_ENTRIES_SHOWN = 5


def report_text(report: Report) -> str:
    details = report._details
    lines = [f"{report.verdict.upper()}: {details.layer} ({details.method})"]
    for doubt in details.doubts:
        lines += _wrap(f"undecided: {doubt}")
    for finding in report.findings:
        lines += _wrap(f"{finding.severity} {finding.code}: {finding.message}")
    if report.mismatches:
        lines += _wrap(f"{count_line(report)} The worst:")
        lines += _table(worst_entries(report))
    for line in coverage_lines(report):
        lines += _wrap(line)
    return "\n".join([*lines, f"  Replay: {details.replay}"])


def count_line(report: Report) -> str:
    found = counted(report.mismatch_count, "mismatch", "mismatches")
    entries = report._details.entries
    return f"{found} in {counted(entries, 'entry', 'entries')}." if entries else f"Located {found}."


def worst_entries(report: Report) -> list[Sequence[str]]:
    """A header, and a row of cells for each of the worst mismatches."""
    rows: list[Sequence[str]] = [("output", "input", "computed", "estimated", "ratio")]
    for entry in heapq.nlargest(_ENTRIES_SHOWN, report.mismatches, key=badness):
        ratio = f"{entry.estimated / entry.computed:.6g}" if entry.computed else "-"
        numbers = f"{entry.computed:.6g}", f"{entry.estimated:.6g}", ratio
        rows.append((*report._details.names(entry), *numbers))
    return rows


def coverage_lines(report: Report) -> list[str]:
    details = report._details
    inputs, outputs = (
        ", ".join(f"{port.name} {port.shape}" for port in ports)
        for ports in (details.inputs, details.outputs)
    )
    calls = counted(report.forward_calls, "forward"), counted(report.backward_calls, "backward")
    lines = [f"Checked {outputs} against {inputs}, in {' and '.join(calls)}."]
    if details.skipped:
        reasons = (f"{name} ({reason})" for name, reason in details.skipped.items())
        lines.append(f"Skipped {', '.join(reasons)}.")
    if report.verdict == "pass" and details.resolution is not None:
        lines.append(
            f"The smallest error that would have shown, in any one entry, is "
            f"{details.resolution:.0e} of its blob's largest gradient."
        )
    return [*lines, *details.remarks]


def badness(entry: Mismatch) -> float:
    error = abs(entry.computed - entry.estimated)
    return math.inf if math.isnan(error) else error


def _wrap(text: str) -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
    )


def _table(rows: list[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["    " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
