"""Does a call leave its inputs alone, and does it depend on earlier calls?"""

from dataclasses import dataclass

import numpy as np

from ..flat import Array, largest, looks_like_labels
from ..observation import Observation
from ..precision import REROUNDING
from ..run.function import gradient_of
from ..run.harness import Harness
from ..run.subject import Subject
from ..streams import Stream, signed
from .baseline import Baseline, differing

_UNSTEADY = 1 / 64  # of the largest gradient: no rounding differs that much between two runs


@dataclass(frozen=True)
class History:
    memory: Observation | None  # how earlier calls show
    repeatable: bool = True  # whether each setup makes the same function
    is_checkable: bool = True  # whether a fresh setup before each call gives equal results


def first_backward(harness: Harness) -> tuple[Baseline, list[Observation]]:
    """Follow a new harness's first forward with a backward, and watch the bottoms in both."""
    rng = Stream.CONTRACT.of(harness.seed)
    top_diff = harness.precision.rounded(signed(rng, harness.outputs.size))
    top_diff[0] = abs(top_diff[0])
    seen = _modified(harness, harness.values_of("bottom"), "forward")
    before = [blob.data.copy() for blob in harness.bottom]
    gradient = harness.backward(top_diff)
    seen += _modified(harness, before, "backward")
    for top in harness.outputs:
        if top.number in harness.traits.weighted_tops:
            if (harness.blob(top).diff.ravel() != top_diff[top.span]).any():
                seen.append(Observation("changes-loss-weight", top.name))
    return Baseline(harness, top_diff, gradient, rng), seen


def _modified(harness: Harness, before: list[Array], stage: str) -> list[Observation]:
    names = [
        slot.name
        for slot, values in zip(harness.slots["bottom"], before, strict=True)
        if not np.array_equal(harness.blob(slot).data, values, equal_nan=True)
    ]
    return [Observation("changes-bottom", *names, stage=stage)] if names else []


def probe_history(subject: Subject, baseline: Baseline) -> History:
    """Compare a fresh layer with one that has seen other inputs, and measure the jitter."""
    harness, top_diff = baseline.harness, baseline.top_diff

    def tops_between(first: Array, second: Array) -> list[str]:
        return differing(harness.outputs, first, second, harness.precision)

    subject.suspend()
    fresh = harness.forward()
    rerounded = harness.backward(REROUNDING * top_diff)
    subject.suspend()
    gradient_of(harness, top_diff[::-1], _other_inputs(harness))
    later = harness.forward()
    gradient = harness.backward(top_diff)

    if setups_differ := tops_between(harness.y, fresh):
        if tops_between(later, harness.forward()):
            return History(Observation("forward-remembers", *setups_differ), is_checkable=False)
        # Each setup draws new constants from a source that cannot be seeded. Keep the last.
        harness.y, baseline.gradient = later, gradient
        rerounded = harness.gradient(REROUNDING * top_diff)
    jitter = np.nan_to_num(rerounded / REROUNDING - baseline.gradient)
    baseline.jitter = harness.inputs.largest(jitter)

    memory, unsteady = None, _unsteady(baseline, jitter)
    if tops := tops_between(harness.y, later):
        memory = Observation("forward-remembers", *tops)
    elif names := baseline.changed_blobs(gradient) or unsteady:
        memory = Observation("backward-remembers", *names)
    return History(memory, not setups_differ, not unsteady)


def _unsteady(baseline: Baseline, jitter: Array) -> list[str]:
    """Name the blobs whose gradient differs even between two fresh layers."""
    allowed = _UNSTEADY * largest(baseline.gradient)
    if largest(jitter) <= allowed:
        return []
    again = baseline.harness.gradient(baseline.top_diff)
    return baseline.harness.inputs.names(np.abs(again - baseline.gradient) > allowed)


def _other_inputs(harness: Harness) -> Array:
    """Make inputs that are likely to be valid too: the samples in another order, a bit smaller."""
    x = harness.x.copy()
    for blob in harness.inputs:
        values = x[blob.span].reshape(blob.shape)
        rolled = np.roll(values, 1, axis=0 if blob.shape[:1] > (1,) else None)
        x[blob.span] = rolled.ravel() * (1 if looks_like_labels(values) else 0.9)
    return x
