"""Does a call depend on earlier calls, and does forward write all of its tops?

The baseline came from a fresh layer. It is compared with a second fresh layer, and with one that
has first run on other inputs and has junk in its tops.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..flat import Array, flatten, looks_like_labels
from ..observation import Observation
from ..precision import REROUNDING
from ..run.harness import Harness
from ..run.subject import Habits, Subject
from .baseline import Baseline, differing

JUNK = -1237.0625  # what a later layer, working in place, may leave in a top
BLANK_TOPS = "blank-tops"  # the kind of finding if forward writes nothing at all
_UNSTEADY = 1 / 64  # of the largest gradient: no rounding differs that much between two runs
_SMALLER = 0.9  # other inputs stay within any range around zero


class History(NamedTuple):
    baseline: Baseline  # with its jitter measured
    habits: Habits
    seen: list[Observation]
    is_checkable: bool = True  # false if even a fresh setup before each call gives other results


def probe_history(subject: Subject, baseline: Baseline) -> History:
    """Find how the layer must be handled for its results to repeat, and measure the jitter."""
    harness, top_diff = baseline.harness, baseline.top_diff

    subject.start_afresh()
    changed_by_setup = changed_tops(harness, harness.forward())
    rerounded = harness.backward(REROUNDING * top_diff)

    subject.start_afresh()
    harness.attempt_elsewhere(harness.gradient, top_diff[::-1], _other_inputs(harness))
    later_tops = harness.forward(junk=JUNK)
    later_gradient = harness.backward(top_diff)

    if changed_by_setup:
        if differing(harness.outputs, later_tops, harness.forward(), harness.precision):
            seen = [Observation("forward-remembers", *changed_by_setup)]
            return History(baseline, Habits(remembers=True), seen, is_checkable=False)
        # Each setup draws new constants from a source that cannot be seeded. Keep the last.
        harness.tops = later_tops
        baseline = replace(baseline, gradient=later_gradient)
        rerounded = harness.gradient(REROUNDING * top_diff)

    baseline = baseline.with_jitter(baseline.gaps(rerounded / REROUNDING))
    unsteady = _unsteady(baseline)
    seen = []
    if tops := changed_tops(harness, later_tops):
        seen = [unwritten_tops(harness, later_tops) or Observation("forward-remembers", *tops)]
    elif names := baseline.changed(later_gradient) or unsteady:
        seen = [Observation("backward-remembers", *names)]
    habits = Habits(setups_differ=bool(changed_by_setup), remembers=bool(seen))
    return History(baseline, habits, seen, is_checkable=not unsteady)


def changed_tops(harness: Harness, tops: Array) -> list[str]:
    """Name the tops that are not as the harness's first forward left them."""
    return differing(harness.outputs, harness.tops, tops, harness.precision)


def unwritten_tops(harness: Harness, tops: Array) -> Observation | None:
    """Look for junk that a forward left in the tops."""
    left = (tops == JUNK) & (harness.tops != JUNK)
    if not left.any():
        return None
    names, first = harness.outputs.names(left), harness.outputs.element(int(left.argmax()))
    kind = BLANK_TOPS if left.all() else "unwritten-top"
    seen = Observation(kind, *names, elements=left.sum(), first=first)
    return seen if harness.device == "cpu" else seen.followed_by(Observation("look-at-the-threads"))


def _unsteady(baseline: Baseline) -> list[str]:
    """Name the blobs whose gradient differs between two runs by far more than rounding could."""
    allowed = _UNSTEADY * max(baseline.sizes.values(), default=0)
    if max(baseline.jitter.values(), default=0) <= allowed:
        return []
    again = baseline.harness.gradient(baseline.top_diff)
    return baseline.harness.inputs.names(np.abs(again - baseline.gradient) > allowed)


def _other_inputs(harness: Harness) -> Array:
    """Make inputs that are likely to be valid too: the samples in another order, a bit smaller."""
    parts = []
    for blob in harness.inputs:
        values = harness.values[blob.name].ravel()
        has_samples = bool(blob.shape) and blob.shape[0] > 1
        sample = blob.count // blob.shape[0] if has_samples else 1
        factor = 1 if looks_like_labels(values) else _SMALLER
        if blob.count:
            parts += [factor * values[-sample:], factor * values[:-sample]]
    return flatten(parts, harness.dtype)
