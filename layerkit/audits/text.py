"""An audit as text."""

import textwrap

from .rows import Audit
from .sections import counts, headline, sections, summary

_WIDTH = 96


def audit_text(audit: Audit, verdict: str) -> str:
    lines = [headline(audit, verdict)]
    if audit.rows:
        found = counts(audit).items()
        lines.append("  " + ", ".join(f"{count} {status}" for status, count in found if count))
    for line in summary(audit):
        lines += _wrapped(line, 2)
    for section in sections(audit):
        lines += ["", f"{section.heading} ({len(section.entries)})"]
        width = max(len(entry.row.layer.type) for entry in section.entries)
        for row, said, tag, replay, findings in section.entries:
            name = f"  {row.layer.type:{width}}  {row.task.shown_source}"
            lines.append(f"{name}  ({tag})" if tag else name)
            for line in (*(f"{code}: {message}" for code, message in findings), *said):
                lines += _wrapped(line, 4)
            if replay:
                lines.append(f"    Replay: {replay}")
    return "\n".join(lines)


def _wrapped(text: str, indent: int) -> list[str]:
    """Wrap a sentence. Further lines are a compiler's, and stay as they are."""
    first, *others = text.split("\n")
    start, later = " " * indent, " " * (indent + 2)
    lines = textwrap.wrap(
        first,
        _WIDTH,
        initial_indent=start,
        subsequent_indent=later,
        break_on_hyphens=False,
        break_long_words=False,
    )
    return [*lines, *(later + line for line in others)]
