"""The first backward, which gives the baseline. Do the passes write only what they should?"""

import numpy as np

from ...support.streams import Stream, signed
from ..flat import Array, Slot
from ..observation import Notes, Observation
from ..run.harness import Harness
from ..run.subject import Subject
from .baseline import Baseline, is_identical

_DRAWS = 16  # a layer that drops a blob three times in four keeps it in one of so many


def probe_first_pass(subject: Subject, harness: Harness) -> tuple[Baseline, Notes]:
    """Make the baseline. Where a random mask hides a whole blob, make it from another draw.

    The baseline then has a new harness. All devices use the draw that the first one chose.
    """
    baseline, seen = first_backward(harness)
    is_random = bool(subject.randomness.forward.rewinds)
    if all(baseline.sizes.values()) or not is_random or harness.device != subject.case.devices[0]:
        return baseline, Notes(seen)
    draw = _draw_that_hides_least(subject, harness)
    subject.redraw(draw)
    baseline, seen = first_backward(subject.harness(harness.dtype, harness.device))
    return baseline, Notes(seen, remarks=[Observation("drew-again")] if draw else [])


def first_backward(harness: Harness) -> tuple[Baseline, list[Observation]]:
    """Follow a new harness's first forward with a backward, and watch the inputs in both."""
    rng = Stream.CONTRACT.of(harness.seed)
    top_diff = harness.precision.rounded(signed(rng, harness.outputs.size)).astype(harness.dtype)
    top_diff[:1] = abs(top_diff[:1])
    top_diff[harness.infinite] = 0

    # A Caffe layer may keep statistics in its parameters, but a function's are arguments.
    roles = ["bottom"] if harness.traits.handles_blobs else ["bottom", "param"]
    before = {slot: harness.values[slot.name] for role in roles for slot in harness.slots[role]}
    seen = _modified(harness, before, "forward")
    if seen:
        before = {slot: harness.blob(slot).data.copy() for slot in before}
    bottoms = harness.slots["bottom"]
    if harness.handling.runs_backward:  # else the scratch always stays, in whichever bottom
        checked = {blob.name for blob in harness.inputs}
        bottoms = [slot for slot in bottoms if slot.name in checked]
    if names := [blob.name for blob in bottoms if harness.blob(blob).diff.any()]:
        seen.append(Observation("scratch-diff", *names))

    gradient = harness.first_backward(top_diff)
    seen += _modified(harness, before, "backward")
    shared = harness.traits.shared_top_diffs(len(harness.top))
    for top in harness.outputs if harness.handling.runs_backward else ():
        if top.number in shared and (harness.blob(top).diff.ravel() != top_diff[top.span]).any():
            seen.append(Observation("changes-loss-weight", top.name))
    return Baseline(harness, top_diff, gradient, rng), seen


def _modified(harness: Harness, before: dict[Slot, Array], stage: str) -> list[Observation]:
    names = []
    for slot, values in before.items():
        now = harness.blob(slot).data
        if not (is_identical(now, values) or np.array_equal(now, values, equal_nan=True)):
            names.append(slot.name)
    return [Observation("changes-bottom", *names, stage=stage)] if names else []


def _draw_that_hides_least(subject: Subject, first: Harness) -> int:
    """Find the draw with which most blobs have a gradient, and then most outputs are not zero."""
    top_diff = np.arange(1.0, first.outputs.size + 1) % 3 + 1  # uneven, or a softmax would hide all
    scores = []
    for draw in range(_DRAWS):
        subject.redraw(draw)
        harness = subject.harness(first.dtype, first.device)
        shown = len(harness.inputs.names(harness.backward(top_diff)))
        scores.append((shown, int(np.count_nonzero(harness.tops))))
        if shown == len(first.inputs):
            break
    return scores.index(max(scores))
