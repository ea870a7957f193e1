"""Failures that a right layer has too, at the extremes that a sweep goes to.

The edge of a domain: the derivative of sqrt at 0 is infinite, so a right backward is not finite
there. An input is on such an edge if forward is not finite on one side of it, and on the other the
difference quotient |f(x + h) - f(x)| / h grows as h shrinks.

Saturation: a backward such as 1 - y * y loses every digit once y has rounded to 1 in float32. That
is so if each wrong entry is within a few roundings of zero, and the check passes in float64.
"""

from dataclasses import replace

import numpy as np

from ..checks import Case, Function, OneAtATime, Report, Subject, check_layer
from ..layer import Layer
from ..running.state import borrowed
from ..support.attempt import Refusal, attempt

_STEPS = np.array([2.0**-20, 2.0**-8])  # float32 holds the shorter beside 1
_STEEPER = 4  # a square root is 64 times as steep over the shorter step, and a line as steep
_ROUNDINGS = 8  # of a top near 1, in a derivative such as 1 - y * y, and in the products after it


def is_on_an_edge(layer: Layer, case: Case, report: Report) -> bool:
    """Decide whether a check failed only as a right square root does at 0."""
    errors = {finding.code for finding in report.findings if finding.severity == "error"}
    if errors != {"non-finite"}:
        return False
    with borrowed(layer):
        harness = Subject(layer, case).harness(case.dtype, case.devices[0])
        columns = {harness.inputs.position(m.blob_id, m.feat_id) for m in report.mismatches}
        return bool(columns) and all(_ends_steeply(harness, column) for column in columns)


def is_saturated(layer: Layer, case: Case, report: Report) -> bool:
    """Decide whether float32 failed only as a tanh does, once its top has rounded to 1."""
    if case.dtype != np.float32 or report.verdict != "fail" or not report.mismatches:
        return False
    largest = max((float(np.abs(x).max(initial=0)) for x in case.arrays), default=0)
    rounding = _ROUNDINGS * np.finfo(np.float32).eps * largest * abs(case.options.loss_weight)
    if not all(max(abs(m.computed), abs(m.estimated)) <= rounding for m in report.mismatches):
        return False
    arrays = [x.astype(np.float64) for x in case.arrays]
    again = attempt(check_layer, layer, replace(case, arrays=arrays, dtype=np.dtype(np.float64)))
    return not isinstance(again, Refusal) and again.verdict == "pass"


def _ends_steeply(function: Function, column: int) -> bool:
    """Say whether the domain ends at this input, with an unbounded derivative inside it."""
    x = function.x[column]

    def quotients(sign: int) -> list[float]:
        moves = OneAtATime(np.array([column, column]), x + sign * _STEPS * (abs(x) or 1))
        return list(np.abs(function.evaluate(moves) - function.y).max(axis=1) / _STEPS)

    inside = [side for side in map(quotients, (1, -1)) if np.isfinite(side[0])]
    return len(inside) < 2 and all(near > _STEEPER * far for near, far in inside)
