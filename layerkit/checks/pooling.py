"""Tests of a whole blob, for what no single entry can settle."""

import numpy as np

from . import diagnosis
from .judge import Judge
from .numeric import signed
from .outcome import Cause, Outcome
from .ports import Port
from .projection import Projection, Projector

_WORTH_POOLING = 1e-4
_CLEARANCE = 2**-5  # room for steps that stand out of float32's noise
# A pass promises to see a factor this close to 1 on a blob, and one entry this far off.
_LEAST_SPREAD, _LEAST_RESOLUTION = 2e-3, 0.25


def settle_blobs(judge: Judge, outcome: Outcome) -> list[Port]:
    """Look harder at blobs that were seen dimly. Returns those whose gradient is zero."""
    projector = Projector(judge)
    accepted = judge.analytic.user_rtol
    for port in judge.inputs:
        if port.name not in outcome.resolution or outcome.is_faulty(port):
            continue
        resolution = outcome.resolution[port.name] - accepted
        spread = outcome.spread[port.name]
        if spread > _WORTH_POOLING or accepted or port in outcome.unlocated:
            spread = min(spread, _pool(port, projector, outcome))
        if outcome.is_faulty(port):
            continue
        if port in outcome.unlocated:
            outcome.doubts.append(
                f"The gradient of {port.name} disagrees with forward in sum, but at no entry that "
                'could be found. Try smaller blobs, with mode="exhaustive".'
            )
        elif spread > max(_LEAST_SPREAD, accepted) or resolution > _LEAST_RESOLUTION:
            outcome.doubts.append(_too_noisy(port))
    zero = []
    for port in outcome.invisible:
        if not outcome.is_faulty(port):
            if _is_rounding_alone(port, judge):
                zero.append(port)
            else:
                outcome.doubts.append(_too_noisy(port))
    return zero


def _pool(port: Port, projector: Projector, outcome: Outcome) -> float:
    """Look for a small factor on the whole blob. Returns the smallest that would have shown."""
    rtol, outputs = projector.judge.analytic.rtol, projector.judge.outputs
    first, clearance = projector.matched(port), 0.0
    if outcome.kinks and (_spread(first) > _LEAST_SPREAD or first.excess(rtol) > 1):
        first = projector.matched(port, clearance := _CLEARANCE)
    error = _spread(first)
    if first.estimated and first.excess(rtol) > 1:
        second = projector.matched(port, clearance)
        if second.excess(rtol) > 1 and second.estimated:
            factors = first.computed / first.estimated, second.computed / second.estimated
            if abs(factors[0] - factors[1]) <= error + _spread(second):
                outcome.causes.append(diagnosis.wrong_scale(port, factors[0], error, outputs))
            else:
                text = f"is off by {factors[0] - 1:.2g} in sum, though no one entry shows it."
                outcome.causes.append(Cause("wrong-gradient", port, "", text))
    return error


def _spread(projection: Projection) -> float:
    return projection.bar / abs(projection.estimated) if projection.estimated else np.inf


def _is_rounding_alone(port: Port, judge: Judge) -> bool:
    """Whether backward gives zero, or values that any nudge of the inputs scrambles."""
    harness = judge.numeric.harness if judge.analytic.twin else judge.analytic.harness
    top_diff = signed(judge.numeric.rng(6), judge.outputs.size)
    here = harness.gradient(top_diff)[port.span]
    if not here.any():
        return True
    for factor, x in judge.analytic.nudges(6):
        try:
            there = harness.gradient(factor * top_diff, x)[port.span]
        except Exception:
            continue  # outside the layer's domain
        if np.abs(there - here).sum() > np.abs(here).sum() / 4:
            return True
    return False


def _too_noisy(port: Port) -> str:
    return (
        f"The effect of {port.name} on the tops is too small beside their rounding error to "
        "test its gradient. Try float64, smaller blobs, or inputs at which it matters more."
    )
