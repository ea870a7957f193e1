"""An audit's rows for a person: counts first, and then the failures, the worst kind first."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

from ..checks import details_of, sentence
from ..inference import Fault, errors_in, has_only_wrong_parameters, worst_fault
from ..support.wording import counted, few, listed
from .rows import Audit, Row, Status

_HEADINGS = {
    Fault.GRADIENT: "Wrong gradients",
    Fault.CRASH: "Crashes, stray indices and races",
    Fault.BUFFERS: "Broken buffer rules",
    Fault.RESIZE: "Faults only after a resize",
}
_OTHER_USE_PASSES = re.compile(r"With .* it passes\.$")
# Remarks on which inputs and files ran, and how. They stay in each row's own report.
_ROUTINE = re.compile(
    rf"Inputs were inferred:|Inferred:|{_OTHER_USE_PASSES.pattern}|Drew |\w+ ran from "
    r"|Its GPU code is from|For cpu it was built|[^:]+\.py: "
)
# Warnings that leave part of a layer untested, or may spoil a net. Others are only named.
_WORTH_READING = "zero-gradient", "cpu-fallback", "stale-shape", "uninitialized-read"


class Entry(NamedTuple):
    row: Row
    lines: Sequence[str]
    tag: str = ""  # a few words beside its name
    replay: str = ""
    findings: Sequence[tuple[str, str]] = ()  # each with its code; they come before the lines


class Section(NamedTuple):
    heading: str
    tone: str  # "fail", "inconclusive", "changed", "pass" or "no-backward"
    entries: Sequence[Entry]


def headline(audit: Audit, verdict: str) -> str:
    layers = len({row.layer for row in audit.rows})
    checks = f", in {len(audit.rows)} checks" if len(audit.rows) > layers else ""
    return f"{verdict.upper()}: {audit.folder} (audit of {counted(layers, 'layer')}{checks})"


def counts(audit: Audit) -> dict[str, int]:
    found = Counter(row.status for row in audit.rows)
    return {status: found[status] for status in get_args(Status)}


def summary(audit: Audit) -> Iterator[str]:
    """Say what the counts by status leave out."""
    if audit.unfinished:
        left = counted(len(audit.unfinished), "check")
        yield f"Interrupted, with {left} still to do: {few(audit.unfinished)}."
    faults = Counter(fault_of(row) for row in audit.rows if row.status == "fail")
    if faults:
        kinds = (f"{_HEADINGS[fault].lower()} ({faults[fault]})" for fault in sorted(faults))
        yield f"Kinds of failure: {'; '.join(kinds)}."
    changed = _changed(audit)
    if changed or audit.passed_over:
        differing = sum(bool(row.differences) for row in changed)
        seen = f" ({differing} seen to differ)" if changed else ""
        yield (
            f"Caffe's own layers: {len(changed)} changed{seen}, and "
            f"{len(audit.passed_over)} unchanged and passed over."
        )


def sections(audit: Audit) -> list[Section]:
    failed = sorted((row for row in audit.rows if row.status == "fail"), key=_is_of_parameters)
    found = [
        Section(heading, "fail", [_failure(row) for row in failed if fault_of(row) is fault])
        for fault, heading in _HEADINGS.items()
    ]
    changed = sorted(_changed(audit), key=lambda row: not row.differences)
    undecided = [row for row in audit.rows if row.lacks_verdict]
    passed = [row for row in audit.rows if row.status == "pass"]
    forward_only = [Entry(row, ()) for row in audit.rows if row.status == "no-backward"]
    found += [
        Section("Caffe's own layers, changed", "changed", list(map(_change, changed))),
        Section("No verdict", "inconclusive", list(map(_undecided, undecided))),
        Section("Passed", "pass", list(map(_passed, passed))),
        Section("No backward", "no-backward", forward_only),
    ]
    return [section for section in found if section.entries]


def fault_of(row: Row) -> Fault:
    """Give the worst kind among a failed row's errors."""
    assert row.report is not None
    return worst_fault(row.report)


def _is_of_parameters(row: Row) -> bool:
    assert row.report is not None
    return has_only_wrong_parameters(row.report)


def _changed(audit: Audit) -> list[Row]:
    return list({row.layer: row for row in audit.rows if row.layer.is_changed}.values())


def _failure(row: Row) -> Entry:
    assert row.report is not None
    errors = [(each.code, _shortened(sentence(each), row)) for each in errors_in(row.report)]
    passes = [each for each in details_of(row.report).remarks if _OTHER_USE_PASSES.match(each)]
    lines = [*_remarks(row), *passes[:1]]
    if not errors:
        mismatches = counted(row.report.mismatch_count, "mismatch", "mismatches")
        lines.insert(0, f"{mismatches} by Caffe's rule.")
    return Entry(row, lines, replay=row.replay, findings=errors)


def _undecided(row: Row) -> Entry:
    doubts = details_of(row.report).doubts if row.report is not None else ()
    lines = [_shortened(sentence(each), row) for each in doubts]
    return Entry(row, [*lines, *_remarks(row)], row.status, row.replay)


def _passed(row: Row) -> Entry:
    assert row.report is not None
    warnings = [each for each in row.report.findings if each.severity == "warning"]
    worth_reading = [
        (f"warning {each.code}", _shortened(each.message, row))
        for each in warnings
        if each.code in _WORTH_READING
    ]
    others = dict.fromkeys(w.code for w in warnings if w.code not in _WORTH_READING)
    tag = f"warnings: {', '.join(others)}" if others else ""
    return Entry(row, _remarks(row), tag, findings=worth_reading)


def _change(row: Row) -> Entry:
    assert row.layer.changes
    files = [file.name for file in row.layer.changes.files]
    lines = [*row.differences, row.comparison, f"Edited: {listed(files)}." if files else ""]
    return Entry(row, [_shortened(each, row) for each in lines if each], f"its check: {row.status}")


def _remarks(row: Row) -> list[str]:
    remarks = details_of(row.report).remarks if row.report is not None else ()
    kept = (each for each in (row.reason, *remarks) if each and not _ROUTINE.match(each))
    if any(word.endswith(":rois") for word in row.inferred):  # they name samples that were cut off
        kept = (each for each in kept if not each.startswith("Set up at a batch size of 1,"))
    return [_shortened(each, row) for each in kept]


def _shortened(text: str, row: Row) -> str:
    """Drop the layer's own folder from the paths in a text, since its entry starts with that."""
    return text.replace(f"{row.layer.source.parent}/", "")
