"""Has the layer a backward at all? If not, forward still has rules to keep.

A backward that gives nothing is absent only if its code does no work. One that computes something
and then loses it is a fault, and its check goes on, to fail with a missing gradient.
"""

import re

import numpy as np

from ...support.attempt import Refusal, attempt
from ..flat import Array
from ..observation import Notes, Observation
from ..run.harness import Harness
from ..run.subject import Subject
from .first_pass import first_backward
from .history import probe_history
from .shapes import ShapeProbe

NO_BACKWARD = "no-backward"  # the kind of the doubt, however the layer says it

# How an empty Python backward declines in other words. `raise NotImplemented` gives the last.
_DECLINES = re.compile(
    r"(?i)not ?(implemented|supported|differentiable)|no (backward|grad)"
    r"|back-?prop|must derive from"
)


def absent_backward(subject: Subject, harness: Harness) -> Observation | None:
    """Give the doubt if the layer declares that it has no gradient, or its backward is empty."""
    traits, slots = subject.traits, harness.slots
    if not slots["top"] and traits.handles_blobs:
        return _doubt("has-no-top")
    silent = {blob for blob, why in traits.left_out.items() if why == "no_gradient"}
    for group in (slots["top"], [*slots["param"], *slots["bottom"]]):
        is_silent = silent.issuperset(f"{slot.role}[{slot.number}]" for slot in group)
        if is_silent and (group or traits.handles_blobs):
            return _doubt("declares-no-gradient")
    if not traits.backward_is_empty:
        return None
    if not (harness.inputs.size and harness.outputs.size):
        return _doubt("backward-is-empty")
    return declined_backward(harness)


def declined_backward(harness: Harness) -> Observation | None:
    """Give the doubt if backward gives no gradient, however it is asked, and declines to.

    One that declines only a label's gradient gives the others when they are asked for alone.
    """
    blobs, top_diff = list(harness.inputs), np.arange(1.0, harness.outputs.size + 1)
    alone = [[other for other in blobs if other is not blob] for blob in blobs]
    refusals = []
    for without in [[], *filter(None, alone)]:
        harness.forward()
        before: list[Array] = [harness.blob(blob).diff.copy() for blob in blobs]  # perhaps scratch
        result = attempt(harness.backward, top_diff, without)
        after = [harness.blob(blob).diff for blob in blobs]
        if not all(
            np.array_equal(*pair, equal_nan=True) for pair in zip(before, after, strict=True)
        ):
            break
        if isinstance(result, Refusal):
            if not _declines(harness, result.error):
                break
            refusals.append(result)
    else:
        if refusals and harness.traits.has_backward:
            return _doubt("backward-declines", refusal=refusals[0])
        return _doubt("backward-is-empty")
    harness.forward()  # an examination starts from a forward of its own
    return None


def probe_forward_alone(subject: Subject, device: str) -> tuple[Harness, Notes]:
    """Run the probes that speak of forward, on all tops, with a backward that gives 0."""
    subject.check_tops_without_gradient()
    with subject.handled(runs_backward=False):
        harness = subject.harness(subject.case.dtype, device)
        if not harness.bottom:  # a source of data is meant to give other tops each time
            return harness, Notes()
        baseline, seen = first_backward(harness)
        history = probe_history(subject, baseline)
        subject.adapt_to(history.habits)
        notes = Notes([*seen, *history.seen])
        if not any(subject.habits):
            notes += ShapeProbe(subject, history.baseline, keeps_diff_rules=False).run()
    return harness, notes


def _declines(harness: Harness, error: Exception) -> bool:
    """Tell a refusal to give a gradient from a slip in backward."""
    if isinstance(error, NotImplementedError):
        return True
    traits = harness.traits
    message = str(error).partition("\n")[0]
    return traits.backward_is_empty and (
        traits.refuses_by_checks or bool(_DECLINES.search(message))
    )


def _doubt(why: str, **facts: Refusal) -> Observation:
    return Observation(NO_BACKWARD, why=Observation(why, **facts))
