"""The edge of a domain, which a sweep goes to on purpose.

The derivative of sqrt at 0 is infinite, so a right backward is not finite
there. An input is on such an edge if forward is not finite on one side of it, and on the other the
difference quotient |f(x + h) - f(x)| / h grows as h shrinks.
"""

import numpy as np

from ..checks import Case, Function, OneAtATime, Report, Subject
from ..layer import Layer
from ..running.state import borrowed

_STEPS = np.array([2.0**-20, 2.0**-14])  # float32 holds the shorter beside 1
_STEEPER = 1.25  # even x log x is 20/14 times as steep over the shorter step, and a line as steep


def is_on_an_edge(layer: Layer, case: Case, report: Report) -> bool:
    """Decide whether a check failed only as a right square root does at 0."""
    errors = {finding.code for finding in report.findings if finding.severity == "error"}
    if errors != {"non-finite"}:
        return False
    with borrowed(layer):
        harness = Subject(layer, case).harness(case.dtype, case.devices[0])
        columns = {harness.inputs.position(m.blob_id, m.feat_id) for m in report.mismatches}
        return bool(columns) and all(_ends_steeply(harness, column) for column in columns)


def _ends_steeply(function: Function, column: int) -> bool:
    """Say whether the domain ends at this input, with an unbounded derivative inside it."""
    x = function.x[column]

    def quotients(sign: int) -> list[float]:
        moves = OneAtATime(np.array([column, column]), x + sign * _STEPS * (abs(x) or 1))
        return list(np.abs(function.evaluate(moves) - function.y).max(axis=1) / _STEPS)

    inside = [side for side in map(quotients, (1, -1)) if np.isfinite(side[0])]
    return len(inside) < 2 and all(near > _STEEPER * far for near, far in inside)
