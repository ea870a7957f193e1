"""An audit's rows for a person: counts first, and then the failures, the worst kind first."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple, get_args

from ..checks import Observation, details_of, sentence
from ..support.wording import counted, few, listed
from .rows import Audit, Row, Status, shown


class Fault(Enum):
    """The kinds of failure, the worst first, each with its heading."""

    GRADIENT = "Wrong gradients"
    CRASH = "Crashes, stray indices and races"
    BUFFERS = "Broken buffer rules"
    RESIZE = "Faults only after a resize"


_FAULTS = {
    **dict.fromkeys(("crash", "out-of-bounds", "data-race", "uninitialized-read"), Fault.CRASH),
    **dict.fromkeys(("accumulates-bottom-diff", "overwrites-param-diff"), Fault.BUFFERS),
    **dict.fromkeys(("modifies-input", "unwritten-top", "stateful-forward"), Fault.BUFFERS),
    **dict.fromkeys(("unsafe-in-place", "propagate-down"), Fault.BUFFERS),
    "stale-shape": Fault.RESIZE,
}
# Remarks on which inputs and files ran, and how. They stay in each row's own report.
_ROUTINE = re.compile(
    r"Inputs were inferred:|Inferred:|With .* it passes\.$|Drew |\w+ ran from |Its GPU code is from"
    r"|For cpu it was built|[^:]+\.py: "
)
# Warnings that leave part of a layer untested, or may spoil a net. Others are only named.
_WORTH_READING = "zero-gradient", "cpu-fallback", "stale-shape", "uninitialized-read"


class Entry(NamedTuple):
    row: Row
    lines: Sequence[str]
    tag: str = ""  # a few words beside its name
    replay: str = ""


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
        kinds = (f"{fault.value.lower()}: {faults[fault]}" for fault in Fault if faults[fault])
        yield f"Of the failures, {'; '.join(kinds)}."
    changed = _changed(audit)
    if changed or audit.passed_over:
        differing = sum(bool(row.differences) for row in changed)
        seen = f" ({differing} seen to differ)" if changed else ""
        yield (
            f"Caffe's own layers: {len(changed)} changed{seen}, and "
            f"{len(audit.passed_over)} unchanged and passed over."
        )


def sections(audit: Audit) -> list[Section]:
    failed = [row for row in audit.rows if row.status == "fail"]
    found = [
        Section(fault.value, "fail", [_failure(row) for row in failed if fault_of(row) is fault])
        for fault in Fault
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
    return min(map(_fault, _errors(row)), key=list(Fault).index, default=Fault.GRADIENT)


def _fault(error: Observation) -> Fault:
    if any(each.kind == "just-resized" for each in error.after):
        return Fault.RESIZE
    return _FAULTS.get(error.code, Fault.GRADIENT)


def _errors(row: Row) -> list[Observation]:
    """List the errors, without the one that only sums up on which devices the others were."""
    seen = details_of(row.report).observations if row.report is not None else ()
    errors = [each for each in seen if each.is_error]
    return [each for each in errors if not each.kind.endswith(("-is-wrong", "-are-wrong"))]


def _changed(audit: Audit) -> list[Row]:
    return list({row.layer: row for row in audit.rows if row.layer.is_changed}.values())


def _failure(row: Row) -> Entry:
    errors = sorted(_errors(row), key=lambda each: list(Fault).index(_fault(each)))
    lines = [f"{each.code}: {sentence(each)}" for each in errors]
    if not lines and row.report is not None:
        lines = [f"{counted(row.report.mismatch_count, 'mismatch', 'mismatches')} by Caffe's rule."]
    return Entry(row, [*lines, *_remarks(row)], replay=row.replay)


def _undecided(row: Row) -> Entry:
    doubts = details_of(row.report).doubts if row.report is not None else ()
    return Entry(row, [*map(sentence, doubts), *_remarks(row)], row.status, row.replay)


def _passed(row: Row) -> Entry:
    assert row.report is not None
    warnings = [each for each in row.report.findings if each.severity == "warning"]
    lines = [f"warning {w.code}: {w.message}" for w in warnings if w.code in _WORTH_READING]
    others = dict.fromkeys(w.code for w in warnings if w.code not in _WORTH_READING)
    return Entry(row, [*lines, *_remarks(row)], f"warnings: {', '.join(others)}" if others else "")


def _change(row: Row) -> Entry:
    assert row.layer.changes
    files = [shown(file) for file in row.layer.changes.files]
    lines = [*row.differences, row.comparison, f"Edited: {listed(files)}." if files else ""]
    return Entry(row, list(filter(None, lines)), row.status)


def _remarks(row: Row) -> list[str]:
    remarks = details_of(row.report).remarks if row.report is not None else ()
    return [each for each in (row.reason, *remarks) if each and not _ROUTINE.match(each)]
