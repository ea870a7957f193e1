"""Does a call write all of its outputs and nothing else, and does it depend on earlier calls?"""

from dataclasses import dataclass

import numpy as np

from ...support.attempt import attempt
from ...support.streams import Stream, signed
from ..flat import Array, Slot, flatten, largest, looks_like_labels
from ..observation import Observation
from ..precision import REROUNDING
from ..run.harness import Harness
from ..run.subject import Subject
from .baseline import Baseline, differing, is_identical

JUNK = -1237.0625  # what a later layer, working in place, may leave in a top
_UNSTEADY = 1 / 64  # of the largest gradient: no rounding differs that much between two runs
_SMALLER = 0.9  # other inputs stay within any range around zero


@dataclass(frozen=True)
class History:
    memory: Observation | None  # how earlier calls show
    repeatable: bool = True  # whether each setup makes the same function
    is_checkable: bool = True  # whether a fresh setup before each call gives equal results


def first_backward(harness: Harness) -> tuple[Baseline, list[Observation]]:
    """Follow a new harness's first forward with a backward, and watch the bottoms in both."""
    rng = Stream.CONTRACT.of(harness.seed)
    top_diff = harness.precision.rounded(signed(rng, harness.outputs.size)).astype(harness.dtype)
    top_diff[0] = abs(top_diff[0])
    # A Caffe layer may keep statistics in its parameters, but a function's are arguments.
    roles = ["bottom"] if harness.traits.handles_blobs else ["bottom", "param"]
    watched = [slot for role in roles for slot in harness.slots[role]]
    before = {slot: harness.values[slot.name] for slot in watched}
    if seen := _modified(harness, before, "forward"):
        before = {slot: harness.blob(slot).data.copy() for slot in watched}
    bottoms = (blob for blob in harness.inputs if blob.role == "bottom")
    if names := [blob.name for blob in bottoms if harness.blob(blob).diff.any()]:
        seen.append(Observation("scratch-diff", *names))
    gradient = harness.backward(top_diff)
    seen += _modified(harness, before, "backward")
    shared = harness.traits.shared_top_diffs(len(harness.top))
    for top in harness.outputs:
        if top.number in shared:
            if (harness.blob(top).diff.ravel() != top_diff[top.span]).any():
                seen.append(Observation("changes-loss-weight", top.name))
    return Baseline(harness, top_diff, gradient, rng), seen


def _modified(harness: Harness, before: dict[Slot, Array], stage: str) -> list[Observation]:
    names = []
    for slot, values in before.items():
        now = harness.blob(slot).data
        if not (is_identical(now, values) or np.array_equal(now, values, equal_nan=True)):
            names.append(slot.name)
    return [Observation("changes-bottom", *names, stage=stage)] if names else []


def probe_history(subject: Subject, baseline: Baseline) -> History:
    """Compare a fresh layer with one that has seen other inputs, and measure the jitter."""
    harness, top_diff = baseline.harness, baseline.top_diff

    def tops_between(first: Array, second: Array) -> list[str]:
        return differing(harness.outputs, first, second, harness.precision)

    subject.suspend()
    setups_differ = tops_between(harness.tops, harness.forward())
    rerounded = harness.backward(REROUNDING * top_diff)
    subject.suspend()
    attempt(harness.gradient, top_diff[::-1], _other_inputs(harness))
    later = harness.forward(junk=JUNK)
    gradient = harness.backward(top_diff)

    if setups_differ:
        if tops_between(later, harness.forward()):
            return History(Observation("forward-remembers", *setups_differ), is_checkable=False)
        # Each setup draws new constants from a source that cannot be seeded. Keep the last.
        harness.tops, baseline.gradient = later, gradient
        rerounded = harness.gradient(REROUNDING * top_diff)
    jitter = rerounded / REROUNDING - baseline.gradient
    baseline.jitter = {blob.name: largest(jitter[blob.span]) for blob in harness.inputs}

    memory, unsteady = None, _unsteady(baseline)
    if tops := tops_between(harness.tops, later):
        memory = unwritten_tops(harness, later) or Observation("forward-remembers", *tops)
    elif names := baseline.changed(gradient) or unsteady:
        memory = Observation("backward-remembers", *names)
    return History(memory, not setups_differ, not unsteady)


def unwritten_tops(harness: Harness, tops: Array) -> Observation | None:
    """Look for junk that a forward left in the tops."""
    left = (tops == JUNK) & (harness.tops != JUNK)
    if not left.any():
        return None
    first = harness.outputs.element(int(left.argmax()))
    return Observation("unwritten-top", *harness.outputs.names(left), left=left.sum(), first=first)


def _unsteady(baseline: Baseline) -> list[str]:
    """Name the blobs whose gradient differs even between two fresh layers."""
    allowed = _UNSTEADY * max(baseline.sizes.values())
    if max(baseline.jitter.values()) <= allowed:
        return []
    again = baseline.harness.gradient(baseline.top_diff)
    return baseline.harness.inputs.names(np.abs(again - baseline.gradient) > allowed)


def _other_inputs(harness: Harness) -> Array:
    """Make inputs that are likely to be valid too: the samples in another order, a bit smaller."""
    parts = []
    for blob in harness.inputs:
        values = harness.values[blob.name].ravel()
        sample = blob.count // blob.shape[0] if blob.shape[:1] > (1,) else 1
        factor = 1 if looks_like_labels(values) else _SMALLER
        parts += [factor * values[-sample:], factor * values[:-sample]] if blob.count else []
    return flatten(parts, harness.dtype)
