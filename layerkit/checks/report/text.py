"""A report as text: the verdict, the causes, then the evidence."""

from __future__ import annotations

import heapq
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...support.wording import counted
from ..wording import sentences
from .details import Bound, badness
from .evidence import Entry

if TYPE_CHECKING:
    from .report import Report

_WIDTH = 96
_ENTRIES_SHOWN = 5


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
    """Word the doubts and findings. A net's many notes show only as codes, in its table."""
    details = report._details
    findings = [f for f in report.findings if f.severity != "note" or not details.parts]
    if report.verdict == "fail" and all(finding.severity != "error" for finding in findings):
        findings = report.findings  # Caffe's rule failed a right layer, and a note says why
    lines = [f"{finding.severity} {finding.code}: {finding.message}" for finding in findings]
    return [*(f"undecided: {doubt}" for doubt in sentences(details.doubts)), *lines]


def part_rows(report: Report) -> list[Sequence[str]]:
    parts = report._details.parts
    if report._details.tested.is_comparison:
        header = ("layer", "type", *parts[0].cells)
        return [header, *((part.name, part.kind, *part.cells.values()) for part in parts)]
    rows: list[Sequence[str]] = [("layer", "type", "verdict", "sees", "findings")]
    for part in parts:
        if part.report is None:
            rows.append((part.name, part.kind, "-", "", part.why_not))
        else:
            resolution = part.report._details.bound.resolution
            codes = ", ".join(dict.fromkeys(finding.code for finding in part.report.findings))
            sees = f"{resolution:.0e}" if resolution and part.report.verdict == "pass" else ""
            rows.append((part.name, part.kind, part.report.verdict, sees, codes))
    return rows


def count_line(report: Report) -> str:
    if not report.mismatches and (evidence := report._details.tested.evidence):
        entries = counted(report._details.tested.entries, "entry", "entries")
        among = f", of one in {evidence.stride}" if evidence.stride > 1 else ""
        return f"No mismatch in {entries}. The nearest to the threshold{among}:"
    for part in report._details.parts:
        if part.report is not None and part.report.mismatches == report.mismatches:
            return f"In {part.name}: {count_line(part.report)}"
    found = counted(report.mismatch_count, "mismatch", "mismatches")
    tested = report._details.tested
    weight = (
        ""
        if tested.loss_weight in (None, 1)
        else f", at {tested.weight_name}={tested.loss_weight:g}"
    )
    if not tested.entries:
        return f"Located {found}{weight}:"
    return f"{found} in {counted(tested.entries, 'entry', 'entries')}. The worst{weight}:"


def entry_rows(report: Report) -> list[Sequence[str]]:
    """A header and a row of cells for each of the worst entries, or nothing if there are none."""
    worst = heapq.nlargest(_ENTRIES_SHOWN, report.mismatches, key=badness)
    entries = [Entry(*report._details.tested.names(m), m.computed, m.estimated) for m in worst]
    rows: list[Sequence[str]] = []
    for *names, computed, estimated in entries or nearest_entries(report):
        ratio = f"{estimated / computed:.6g}" if computed else "-"
        rows.append((*names, f"{computed:.6g}", f"{estimated:.6g}", ratio))
    first, second = report._details.tested.columns
    header = ("output", "input", first, second, f"{second}/{first}")
    return [header, *rows] if rows else []


def nearest_entries(report: Report) -> list[Entry]:
    """Give what a pass by Caffe's rule shows in place of mismatches."""
    evidence = report._details.by_caffes_rule
    return evidence.nearest(_ENTRIES_SHOWN) if evidence and report.verdict == "pass" else []


def coverage_lines(report: Report) -> list[str]:
    """Say what was checked, what was left out, and what a pass promises."""
    details = report._details
    lines = [_what_ran(report)]
    if details.skipped:
        reasons = (f"{name} ({reason})" for name, reason in details.skipped.items())
        lines.append(f"Skipped {', '.join(reasons)}.")
    has_bound = details.bound.resolution is not None and not details.tested.is_comparison
    if report.verdict == "pass" and has_bound:
        lines.append(_promise(details.bound))
    return [*lines, *details.remarks]


def _what_ran(report: Report) -> str:
    details = report._details
    forwards = counted(report.forward_calls, "forward")
    calls = f"{forwards} and {counted(report.backward_calls, 'backward')}"
    if details.parts:
        return f"Checked in {calls}."
    if details.swept or not len(details.tested.inputs):
        return f"Ran {calls}."
    inputs = ", ".join(f"{blob.name} {blob.shape}" for blob in details.tested.inputs)
    outputs = ", ".join(f"{blob.name} {blob.shape}" for blob in details.tested.outputs)
    return f"Checked {outputs} with respect to {inputs}, in {calls}."


def _promise(bound: Bound) -> str:
    line = (
        f"The smallest error that would have shown, in any one entry, is "
        f"{bound.resolution:.0e} of its {bound.noun}'s largest gradient."
    )
    if bound.uncovered:
        entries = counted(bound.uncovered, "entry", "entries")
        line += f" That leaves out {entries}, on or near a kink, lost in noise, or infinite."
    return line


def _wrap(text: str) -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
    )


def _table(rows: list[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["    " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
