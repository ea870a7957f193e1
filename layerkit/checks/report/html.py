"""A report as HTML, for a notebook. All text goes through `_element`, which escapes it."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

from . import text
from .svg import spread_svg

if TYPE_CHECKING:
    from .report import Report

# Text keeps the notebook's own colour, and these bars show on a light and on a dark page.
_COLOURS = {"pass": "#2e9e5b", "fail": "#e5484d", "inconclusive": "#c98a00"}
_LINE = "margin:0.4em 0"
_CELL = "text-align:left;padding:0.2em 0.8em;border-bottom:1px solid #8886"


def report_html(report: Report) -> str:
    details = report._details
    parts = [_element("p", text.headline(report), f"{_LINE};font-weight:bold")]
    parts += [_element("p", line, _LINE) for line in text.cause_lines(report)]
    if (evidence := details.tested.evidence) and evidence.spread:
        parts.append(f"<div>{spread_svg(evidence.spread)}</div>")
    if rows := text.entry_rows(report):
        parts += [_element("p", text.count_line(report), _LINE), _table(rows)]
    if details.parts:
        parts.append(_table(text.part_rows(report)))
    parts += [_element("p", line, f"{_LINE};opacity:0.8") for line in text.coverage_lines(report)]
    for replay in details.replays:
        parts.append(_element("p", f"Replay: {replay}", f"{_LINE};font-family:monospace"))
    style = f"border-left:4px solid {_COLOURS[report.verdict]};padding-left:1em;max-width:60em"
    # The classes keep MathJax, old and new, from reading a name with a $ as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(parts)}</div>'


def _table(rows: list[Sequence[str]]) -> str:
    lines = (
        "".join(_element("td" if number else "th", cell, _CELL) for cell in row)
        for number, row in enumerate(rows)
    )
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<table style="{_LINE};border-collapse:collapse;color:inherit">{body}</table>'


def _element(tag: str, content: str, style: str) -> str:
    return f'<{tag} style="{style}">{escape(content)}</{tag}>'
