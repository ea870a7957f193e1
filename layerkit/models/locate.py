"""Finding the first layer that differs from a port.

A top that the port lacks is no difference in itself: the port may fuse that layer with the next.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..blob import storage_of
from ..net.sharing import sharers
from ..net.wiring import Step, Top
from .backward import Backward, Gradient
from .causes import cause_in
from .forward import Forward
from .values import Value, gaps

_AFFINE = ("BatchNorm", "Scale", "Bias")  # a port may fold these into the layer before
_NEAR = 2**-4  # values that mostly agree to this share are meant to be the same


@dataclass(frozen=True)
class TopDiffers:
    step: Step
    top: Top  # its own, or a later one of `fused`, which is where it shows
    fused: list[Step]  # the layers around it whose tops the port lacks too
    theirs: Value | None  # what the port has in its place
    cause: str = ""


@dataclass(frozen=True)
class GradientDiffers:
    step: Step
    blob: str  # of `step`
    fused: list[Step]
    shown_by: Gradient


def first_top(forward: Forward) -> TopDiffers | None:
    """Blame the first lacking top that leads to an output, or that is shown to be no fusion."""
    decisive = forward.lacking_below(forward.side.outputs)
    for step in forward.side.rig.steps:
        lacking = [top for top in step.tops if not forward.found[top]]
        if not lacking or not all(forward.found[top] for top in step.sources):
            continue
        chain = _chain(forward, step)
        end = lacking[0] if len(chain) == 1 else chain[-1].tops[0]
        if forward.found[end] or step.name in forward.side.skips.layers:
            continue
        if cause := cause_in(forward, chain):
            return TopDiffers(cause.step, end, [], cause.value, cause.text)
        if _near(forward, end) or step in decisive:
            return _unexplained(forward, chain, lacking[0])
    if decisive:  # only a skipped layer's top is lacking there, and all that follows it
        return TopDiffers(decisive[0], decisive[0].tops[0], [], None)
    return None


def first_gradient(forward: Forward, backward: Backward) -> GradientDiffers | None:
    """Follow the gradients that differ towards the outputs, to where one still agrees."""
    side, suspects = forward.side, []
    names = {storage_of(blobs[0]): name for name, blobs in sharers(side.rig.steps).items()}
    shown: dict[Top, Gradient] = {t: it for t, it in backward.of_inputs.items() if it.differs}
    for step in side.rig.steps:
        blobs = {f"bottom[{i}]": shown.get(top) for i, top in enumerate(step.sources)}
        for i, blob in enumerate(step.layer.blobs):
            blobs[f"param[{i}]"] = backward.of_parameters.get(names[storage_of(blob)])
        differing = {name: it for name, it in blobs.items() if it and it.differs}
        if differing:
            blob_name = next(iter(differing))
            witness = list(differing.values())[-1]
            suspects.append((step, blob_name, witness))
            shown |= {top: witness for top in step.tops if not backward.is_found(top)}
    if not suspects:
        return None
    step, blob_name, witness = suspects[-1]
    if step.automatic:  # each reader's gradient is found, but not their sum
        writer, number = step.sources[0]
        return GradientDiffers(side.steps[writer], f"top[{number}]", [], witness)
    if blob_name.startswith("bottom") and (fused := forward.lacking_below(step.sources)):
        return GradientDiffers(fused[0], "bottom[0]", [*fused, step], witness)
    return GradientDiffers(step, blob_name, [], witness)


def is_random(forward: Forward, step: Step) -> bool:
    bottoms, other = [forward.as_read(top) for top in step.sources], copy.copy(forward.side.rig)
    other.seed += 1
    first, second = (rig.run_alone(step, bottoms) for rig in (forward.side.rig, other))
    return not all(np.array_equal(first[name], second[name]) for name in first)


def _chain(forward: Forward, step: Step) -> list[Step]:
    chain = [step]
    while len(step.tops) == 1 and not forward.found[step.tops[0]]:
        reader = forward.side.readers.get(step.tops[0])
        if not (reader and reader.kind in _AFFINE and len(reader.sources) == 1):
            break
        chain.append(step := reader)
    return chain


def _unexplained(forward: Forward, chain: list[Step], first: Top) -> TopDiffers:
    step, tops = _likeliest(forward, chain), [first, *(later.tops[0] for later in chain[1:])]
    if chain[0].kind == "BatchNorm" and len(chain) > 1:
        del tops[0]  # the port's value is most likely that of both
    for k, top in enumerate(tops, len(chain) - len(tops) + 1):
        if near := _near(forward, top):
            return TopDiffers(step, top, chain[:k], near)
    return TopDiffers(step, tops[0], chain, _next_in_port(forward, chain[0], tops[0]))


def _likeliest(forward: Forward, chain: list[Step]) -> Step:
    """A port seldom has a value between BatchNorm and Scale, so the parameters must tell."""
    if len(chain) > 1 and (chain[0].kind == "BatchNorm" or chain[1].kind == "Bias"):
        if forward.lacking_parameters(chain[1]):
            return chain[1]
    return chain[0]


def _near(forward: Forward, top: Top) -> Value | None:
    """Find a value that is almost this top, and is no other: then the port fused nothing here."""
    ours = forward.tops[top].ravel()
    live = np.flatnonzero(ours)
    errors = {
        value: np.median(gaps(ours[live], value.array.ravel()[live]) / np.abs(ours[live]))
        for value in forward.unclaimed
        if live.size and value.array.shape == forward.tops[top].shape
    }
    near = (value for value in errors if errors[value] < _NEAR)
    return min(near, key=errors.__getitem__, default=None)


def _next_in_port(forward: Forward, step: Step, top: Top) -> Value | None:
    """Give the first value after the bottoms that the net lacks: as large as ours, if any is."""
    ours, later = forward.tops[top], list(_after_bottoms(forward, step))
    alike = (v for v in later if v.array.ndim == ours.ndim and v.array.shape[:2] == ours.shape[:2])
    return next(alike, None) or next((v for v in later if v.array.size == ours.size), None)


def _after_bottoms(forward: Forward, step: Step) -> Iterator[Value]:
    awaited = [set(forward.found[top]) for top in step.sources]
    recording, unclaimed = forward.recording, set(forward.unclaimed)
    for value in (*recording.parameters, *recording.values, *recording.outputs):
        if not awaited and value in unclaimed:
            yield value
        awaited = [values for values in awaited if value not in values]
