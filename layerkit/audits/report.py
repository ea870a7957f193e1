"""The Report of an audit. It fails if a layer does, and is undecided if one has no verdict."""

import json
from html import escape
from typing import Any

from ..checks import Details, Observation, Report, build_report, details_of
from ..support.wording import counted
from .html import audit_html
from .rows import Audit, Row
from .sections import counts, fault_of
from .text import audit_text


class AuditReport(Report):
    """Its findings are the errors of all rows, each with its layer's type."""

    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        errors, doubts, calls, mismatches = [], [], [], 0
        for row in audit.rows:
            if row.report is not None:
                seen = details_of(row.report).observations
                errors += [each.in_layer(row.layer.type) for each in seen if each.is_error]
                calls.append((row.report.forward_calls, row.report.backward_calls))
                mismatches += row.report.mismatch_count
            if row.lacks_verdict:
                doubts.append(Observation.saying(f"{row.layer.type} has no verdict: {row.status}."))
        if audit.unfinished:
            left = counted(len(audit.unfinished), "check")
            doubts.append(Observation.saying(f"It was interrupted, with {left} still to do."))
        details = Details(audit.folder, "audit", audit.replay, errors, doubts)
        vars(self).update(vars(build_report(details, calls, mismatch_count=mismatches)))

    def __str__(self) -> str:
        return audit_text(self._audit, self.verdict)

    __repr__ = __str__

    def to_json(self) -> str:
        audit = self._audit
        own = {"layers": list(map(_fields, audit.rows)), "counts": counts(audit)}
        own |= {"passed_over": list(audit.passed_over), "unfinished": list(audit.unfinished)}
        return json.dumps(json.loads(super().to_json()) | own, indent=2)

    def _repr_html_(self) -> str:
        """Put the page in a frame, which keeps its styles from the notebook's."""
        page = escape(audit_html(self._audit, self.verdict))
        return f'<iframe sandbox style="width:100%;height:40em;border:0" srcdoc="{page}"></iframe>'


def _fields(row: Row) -> dict[str, Any]:
    return {
        "name": row.layer.name,
        "type": row.layer.type,
        "source": row.task.shown_source,
        "status": row.status,
        "fault": fault_of(row).name.lower() if row.status == "fail" else None,
        "reason": row.reason or None,
        "replay": row.replay or None,
        "changed": row.layer.is_changed,
        "differences": list(row.differences),
        "comparison": row.comparison or None,
        "report": None if row.report is None else json.loads(row.report.to_json()),
    }
