"""A report as text: the verdict, the causes, then the evidence."""

from __future__ import annotations

import heapq
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...support.wording import counted
from .evidence import Entry

if TYPE_CHECKING:
    from .report import Report

_WIDTH = 96
ENTRIES_SHOWN = 5


def report_text(report: Report) -> str:
    details = report._details
    lines = [headline(report)]
    for line in cause_lines(report):
        lines += _wrap(line)
    if rows := entry_rows(report):
        lines += [*_wrap(count_line(report)), *_table(rows)]
    if details.parts:
        lines += [line[2:] for line in _table(part_rows(report))]
    for line in coverage_lines(report):
        lines += _wrap(line)
    return "\n".join([*lines, *(f"  Replay: {each}" for each in details.replays)])


def headline(report: Report) -> str:
    return f"{report.verdict.upper()}: {report._details.layer} ({report._details.method})"


def cause_lines(report: Report) -> list[str]:
    """In a net, notes would fill pages, so they show as codes on their layers' lines."""
    details = report._details
    findings = [f for f in report.findings if f.severity != "note" or not details.parts]
    if report.verdict == "fail" and all(finding.severity != "error" for finding in findings):
        findings = report.findings  # Caffe's rule failed a right layer, and a note says why
    lines = [f"{finding.severity} {finding.code}: {finding.message}" for finding in findings]
    return [*(f"undecided: {doubt}" for doubt in details.doubts), *lines]


def part_rows(report: Report) -> list[Sequence[str]]:
    parts = report._details.parts
    if report._details.is_comparison:
        header = ("layer", "type", *parts[0].cells)
        return [header, *((part.name, part.kind, *part.cells.values()) for part in parts)]
    rows: list[Sequence[str]] = [("layer", "type", "verdict", "sees", "findings")]
    for part in parts:
        if part.report is None:
            rows.append((part.name, part.kind, "-", "", part.why_not))
        else:
            resolution = part.report._details.resolution
            codes = ", ".join(dict.fromkeys(finding.code for finding in part.report.findings))
            sees = f"{resolution:.0e}" if resolution and part.report.verdict == "pass" else ""
            rows.append((part.name, part.kind, part.report.verdict, sees, codes))
    return rows


def count_line(report: Report) -> str:
    if not report.mismatches and (evidence := report._details.evidence):
        entries = counted(report._details.entries, "entry", "entries")
        among = f", of one in {evidence.stride}" * (evidence.stride > 1)
        return f"No mismatch in {entries}. The nearest to the threshold{among}:"
    for part in report._details.parts:
        if part.report and part.report.mismatches == report.mismatches:
            return f"In {part.name}: {count_line(part.report)}"
    found = counted(report.mismatch_count, "mismatch", "mismatches")
    if not report._details.entries:
        return f"Located {found}:"
    return f"{found} in {counted(report._details.entries, 'entry', 'entries')}. The worst:"


def entry_rows(report: Report) -> list[Sequence[str]]:
    """A header and a row of cells for each of the worst entries, or nothing if there are none."""
    worst = heapq.nlargest(ENTRIES_SHOWN, report.mismatches, key=lambda m: m._badness)
    entries = [Entry(*report._details.names(m), m.computed, m.estimated) for m in worst]
    rows: list[Sequence[str]] = []
    for *names, computed, estimated in entries or report._nearest():
        ratio = f"{estimated / computed:.6g}" if computed else "-"
        rows.append((*names, f"{computed:.6g}", f"{estimated:.6g}", ratio))
    return rows and [("output", "input", *report._details.columns, "ratio"), *rows]


def coverage_lines(report: Report) -> list[str]:
    details = report._details
    inputs, outputs = (
        ", ".join(f"{blob.name} {blob.shape}" for blob in blobs)
        for blobs in (details.inputs, details.outputs)
    )
    calls = counted(report.forward_calls, "forward"), counted(report.backward_calls, "backward")
    checked = f"Checked {outputs} against {inputs}, in" if inputs and not details.swept else "Ran"
    lines = [f"{'Checked in' if details.parts else checked} {' and '.join(calls)}."]
    if details.skipped:
        reasons = (f"{name} ({reason})" for name, reason in details.skipped.items())
        lines.append(f"Skipped {', '.join(reasons)}.")
    if report.verdict == "pass" and details.resolution is not None and not details.is_comparison:
        lines.append(
            f"The smallest error that would have shown, in any one entry, is "
            f"{details.resolution:.0e} of its {details.noun}'s largest gradient."
        )
        if details.uncovered:
            entries = counted(details.uncovered, "entry", "entries")
            lines[-1] += f" That leaves out {entries}, on or near a kink or lost in noise."
    return [*lines, *details.remarks]


def _wrap(text: str) -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
    )


def _table(rows: list[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["    " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
