"""Examining a layer on each device, and saying which one is wrong.

The numerical Jacobian is measured on the first device alone. A later device is held against it,
unless its forward differs: then each backward is held against its own forward.
"""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..support.recorder import Crash, recording
from ..support.wording import told_apart
from .allow import allowing
from .case import expects_kernels
from .examination import Examination, examine
from .flat import disagree
from .measure.differences import Differences
from .observation import Observation, has_error, recorded
from .run.harness import Harness
from .run.subject import Subject

# Two roundings to float32, as when a kernel takes its scale as a float. Caffe's Dropout does.
_FLOAT_CONSTANT = 2**-23


@dataclass(frozen=True)
class DeviceResult:
    device: str
    seen: list[Observation]
    examination: Examination | None = None  # None if a crash ended it
    difference: Observation | None = None  # where its tops differ from the first device's


def examine_on_each_device(subject: Subject) -> list[DeviceResult]:
    results: list[DeviceResult] = []
    for device in subject.case.devices:
        first = results[0].examination if results else None
        result = DeviceResult(device, [])
        with recording() as recorder, suppress(Crash):
            result = _examine_on(device, subject, first)
        if recorder.is_spoilt:
            result = DeviceResult(device, [])
        # The vocabulary also grades the kinds that are its own.
        found = (*result.seen, *recorded(recorder, expects_kernels(device, subject.case)))
        seen = [each.worded_in(subject.traits.vocabulary) for each in found]
        results.append(replace(result, seen=allowing(subject.case.options.allow, seen)))
    return results


def all_findings(results: list[DeviceResult]) -> list[Observation]:
    """Merge the devices' findings. What all share comes once, and the rest names its device."""
    if len(results) == 1:
        return results[0].seen
    same_gradients = all(_same_gradient(results[0], other) for other in results[1:])

    def key(seen: Observation) -> Hashable:
        """Where the gradients differ, two errors are the same only if all their facts are."""
        return seen if seen.is_error and not same_gradients else (seen.code, seen.blob)

    shared = set.intersection(*({key(seen) for seen in result.seen} for result in results))
    everywhere = Observation("on-all-devices", devices=[result.device for result in results])
    common = [
        seen.preceded_by(everywhere) if seen.is_error else seen
        for seen in results[0].seen
        if key(seen) in shared
    ]
    own = [
        seen.preceded_by(Observation("on-device", device=result.device))
        for result in results
        for seen in result.seen
        if key(seen) not in shared
    ]
    common += [each.difference for each in results if each.difference and _is_rounding(each)]
    if forwards := _forwards_differ(results):
        return [forwards, *common, *own]
    return [_backwards_differ(results), *common, *own] if has_error(own) else [*common, *own]


def _examine_on(device: str, subject: Subject, first: Examination | None) -> DeviceResult:
    harness = subject.first_harness(device)
    difference = _difference(first.harness, harness, device) if first else None
    exam = examine(subject, harness, first.jacobian if first and not difference else None)
    return DeviceResult(device, [*exam.notes.seen, *exam.explained.findings], exam, difference)


def _same_gradient(first: DeviceResult, other: DeviceResult) -> bool:
    ours, theirs = (r.examination and r.examination.baseline for r in (first, other))
    if not (ours and theirs) or ours.gradient.shape != theirs.gradient.shape:
        return False
    return not ours.changed(theirs.gradient)


def _forwards_differ(results: list[DeviceResult]) -> Observation | None:
    """Report the first device with other tops. The one whose two passes disagree is to blame."""
    first = results[0]
    other = next((each for each in results if each.difference and not _is_rounding(each)), None)
    if other is None:
        return None
    wrong = [result.device for result in (first, other) if has_error(result.seen)]
    if len(wrong) == 1:
        good = other.device if wrong == [first.device] else first.device
        conclusion = Observation("one-fits", bad=wrong[0], good=good)
    else:
        conclusion = Observation("neither-fits" if wrong else "both-fit")
    devices = {"device": other.device, "first": first.device}
    return Observation("forwards-differ", **devices, where=other.difference, conclusion=conclusion)


def _is_rounding(result: DeviceResult) -> bool:
    return result.difference is not None and result.difference.kind == "devices-round-apart"


def _backwards_differ(results: list[DeviceResult]) -> Observation:
    wrong = [result.device for result in results if has_error(result.seen)]
    right = [result.device for result in results if result.device not in wrong]
    kinds = {1: "one-device-is-wrong", 2: "two-devices-are-wrong"}
    seen = Observation(kinds.get(len(wrong), "all-devices-are-wrong"), wrong=wrong)
    return seen.followed_by(Observation("right-on", devices=right)) if right else seen


def _difference(first: Harness, other: Harness, device: str) -> Observation | None:
    """Say where the tops differ by more than another order of the same sums explains."""
    if other.top_shapes != first.top_shapes:
        ours, theirs = str(other.top_shapes), str(first.top_shapes)
        return Observation("other-top-shapes", ours=ours, theirs=theirs)
    allowed = other.precision.agreement * first.outputs.largest(first.y)
    # Only a difference makes the noise worth measuring.
    if first.inputs.size and disagree(other.y, first.y, allowed).any():
        noise = Differences(first).noise
        allowed += 2 * noise.precision.roundings * noise.level  # each device has that noise
        other.forward()  # an examination starts from a forward of its own
    wrong = disagree(other.y, first.y, allowed)
    if not wrong.any():
        return None
    if not disagree(other.y, first.y, allowed + _FLOAT_CONSTANT * np.abs(first.y)).any():
        return Observation("devices-round-apart", device=device)
    excess = np.nan_to_num(np.abs(other.y - first.y) - allowed, nan=np.inf)
    worst = int(np.argmax(np.where(wrong, excess, -np.inf)))
    element = first.outputs.element(worst)
    ours, theirs = told_apart(other.y[worst], first.y[worst])
    return Observation("other-top-values", element=element, ours=ours, theirs=theirs)
