"""An audit as one HTML page, which loads nothing and has no script. All text is escaped."""

from html import escape

from ..support.version import __version__
from .rows import Audit
from .sections import Entry, Section, counts, headline, sections, summary

_STYLE = """
:root { color-scheme: light dark; --tone: #888 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em;
       overflow-wrap: anywhere }
h1 { font-size: 1.5em; border-left: 6px solid var(--tone); padding-left: .5em }
h2 { font-size: 1.15em; margin: 1.8em 0 .6em }
h3 { font-size: 1em; display: inline; margin-right: .8em }
p { margin: .35em 0; white-space: pre-wrap }
.counts { display: flex; flex-wrap: wrap; gap: .6em; margin: 1em 0 }
.counts div { border-top: 4px solid var(--tone); background: #8881; padding: .4em 1em }
.counts b { display: block; font-size: 1.6em }
article { border-left: 4px solid var(--tone); padding: .1em 0 .1em .9em; margin: .8em 0 }
code, pre { font: 13px/1.4 ui-monospace, monospace }
pre { background: #8881; padding: .5em .7em; margin: .4em 0; overflow-x: auto }
.replay, .output { white-space: pre-wrap }
.replay { user-select: all }
.replay::before { content: "$ "; opacity: .5 }
.code { color: var(--tone); margin-right: .3em }
article > code { margin-right: .8em }
.tag, article > code { display: inline-block }
.tag, .remark, summary, footer, article > code { opacity: .7 }
summary { cursor: pointer; font-size: .9em }
footer { margin: 2.5em 0 }
.fail { --tone: #e5484d }
.pass { --tone: #2e9e5b }
.changed { --tone: #3b82c4 }
.inconclusive, .no-inputs, .not-built { --tone: #c98a00 }
"""


def audit_html(audit: Audit, verdict: str) -> str:
    title = headline(audit, verdict)
    tiles = (
        f'<div class="{status}"><b>{count}</b>{status}</div>'
        for status, count in counts(audit).items()
        if count
    )
    parts = [
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"{_text('title', title)}<style>{_STYLE}</style></head><body>",
        _text("h1", title, verdict),
        f'<div class="counts">{"".join(tiles)}</div>',
        *(_text("p", line) for line in summary(audit)),
        *map(_section, sections(audit)),
        _text("footer", f"Written by layerkit {__version__}, for: {audit.replay}"),
        "</body></html>\n",
    ]
    return "\n".join(parts)


def _section(section: Section) -> str:
    heading = _text("h2", f"{section.heading} ({len(section.entries)})")
    entries = (_entry(entry, section.tone != "changed") for entry in section.entries)
    return f'<section class="{section.tone}">{heading}{"".join(entries)}</section>'


def _entry(entry: Entry, has_report: bool) -> str:
    row = entry.row
    parts = [_text("h3", row.layer.type), _text("code", row.task.shown_source)]
    if entry.tag:
        parts.append(_text("span", entry.tag, "tag"))
    for code, message in entry.findings:
        parts.append(f"<p>{_text('b', code, 'code')} {escape(message)}</p>")
    for line in entry.lines:
        first, _, output = line.partition("\n")  # of a compiler
        parts.append(_text("p", first, "remark" if entry.findings else ""))
        if output:
            parts.append(_text("pre", output, "output"))
    if entry.replay:
        parts.append(_text("pre", entry.replay, "replay"))
    if has_report and row.report is not None:
        whole = _text("pre", str(row.report))
        parts.append(f"<details><summary>The whole report</summary>{whole}</details>")
    return f"<article>{''.join(parts)}</article>\n"


def _text(tag: str, content: str, kind: str = "") -> str:
    attribute = f' class="{kind}"' if kind else ""
    return f"<{tag}{attribute}>{escape(content)}</{tag}>"
