"""Finding the first layer that differs from a port.

Forward: the suspects are the layers whose bottoms all have a match and whose top has none. That is
no difference in itself, since the port may fuse the layer with the next. The first suspect is
blamed for which one of these holds:

- a known mistake in it reproduces a value of the port;
- the port has a value that is almost its top, and so has fused nothing there;
- it leads to an output with no matched top on the way.

Backward: a wrong backward spoils the gradients of all that lies before it in the net. So the layer
to blame is the last, in running order, that gives a gradient which differs.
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
_NEAR = 2**-4  # a median relative error below this is no chance: the two are meant to be equal


@dataclass(frozen=True)
class TopDiffers:
    """The layer that is blamed for a difference in forward."""

    step: Step
    top: Top  # its own, or a later one of `fused`, which is where it shows
    fused: list[Step]  # the layers around it whose tops have no match either
    theirs: Value | None  # what the port has in its place
    cause: str = ""  # the mistake, if one was reproduced


@dataclass(frozen=True)
class GradientDiffers:
    """The layer that is blamed for a difference in backward."""

    step: Step
    blob: str  # of `step`
    fused: list[Step]
    shown_by: Gradient  # of an input or a parameter


def first_top(forward: Forward) -> TopDiffers | None:
    """Find the first layer whose top differs, or None if every output has a match."""
    decisive = forward.unmatched_below(forward.side.outputs)
    for step in forward.side.rig.steps:
        unmatched = [top for top in step.tops if not forward.matches[top]]
        if not unmatched or not all(forward.matches[top] for top in step.sources):
            continue
        chain = _fusable_chain(forward, step)
        end = unmatched[0] if len(chain) == 1 else chain[-1].tops[0]
        if forward.matches[end] or step.name in forward.side.skips.layers:
            continue
        if cause := cause_in(forward, chain):
            return TopDiffers(cause.step, end, [], cause.value, cause.text)
        if _near(forward, end) or step in decisive:
            return _unexplained(forward, chain, unmatched[0])
    if decisive:  # only a skipped layer's top is unmatched there, and all that follows it
        return TopDiffers(decisive[0], decisive[0].tops[0], [], None)
    return None


def first_gradient(forward: Forward, backward: Backward) -> GradientDiffers | None:
    """Find the layer at which the gradients, going backward, first differ."""
    side, suspects = forward.side, list(_giving_other_gradients(forward, backward))
    if not suspects:
        return None
    step, blob_name, witness = suspects[-1]
    if step.automatic:  # each reader's gradient is found, but not their sum
        writer, number = step.sources[0]
        return GradientDiffers(side.steps[writer], f"top[{number}]", [], witness)
    fused = forward.unmatched_below(step.sources)
    if fused and blob_name.startswith("bottom"):
        return GradientDiffers(fused[0], "bottom[0]", [*fused, step], witness)
    return GradientDiffers(step, blob_name, [], witness)


def _giving_other_gradients(
    forward: Forward, backward: Backward
) -> Iterator[tuple[Step, str, Gradient]]:
    """Follow the gradients that differ towards the outputs, until a top's gradient has a match.

    Gives each layer on the way, its first blob whose gradient differs, and the gradient of an input
    or a parameter that shows it.
    """
    steps = forward.side.rig.steps
    names = {storage_of(blobs[0]): name for name, blobs in sharers(steps).items()}
    witnesses = {top: it for top, it in backward.of_inputs.items() if it.differs}
    for step in steps:
        blobs = {f"bottom[{i}]": witnesses.get(top) for i, top in enumerate(step.sources)}
        for i, blob in enumerate(step.layer.blobs):
            blobs[f"param[{i}]"] = backward.of_parameters.get(names[storage_of(blob)])
        differing = {name: it for name, it in blobs.items() if it and it.differs}
        if differing:
            witness = list(differing.values())[-1]
            yield step, next(iter(differing)), witness
            witnesses |= {top: witness for top in step.tops if not backward.has_match(top)}


def is_random(forward: Forward, step: Step) -> bool:
    """Say whether a layer's tops change with the seed."""
    bottoms, other = [forward.as_read(top) for top in step.sources], copy.copy(forward.side.rig)
    other.seed += 1
    first, second = (rig.run_alone(step, bottoms) for rig in (forward.side.rig, other))
    return not all(np.array_equal(first[name], second[name]) for name in first)


def _fusable_chain(forward: Forward, step: Step) -> list[Step]:
    """List `step` and the affine layers right after it, as far as the first matched top."""
    chain = [step]
    while len(step.tops) == 1 and not forward.matches[step.tops[0]]:
        reader = forward.side.readers.get(step.tops[0])
        if not (reader and reader.kind in _AFFINE and len(reader.sources) == 1):
            break
        step = reader
        chain.append(step)
    return chain


def _unexplained(forward: Forward, chain: list[Step], first: Top) -> TopDiffers:
    """Blame a layer of the chain when no mistake fits, and find the port's value in its place."""
    step, tops = _likeliest(forward, chain), [first, *(later.tops[0] for later in chain[1:])]
    if chain[0].kind == "BatchNorm" and len(chain) > 1:
        del tops[0]  # the port's value is most likely that of both
    for k, top in enumerate(tops, len(chain) - len(tops) + 1):
        if near := _near(forward, top):
            return TopDiffers(step, top, chain[:k], near)
    return TopDiffers(step, tops[0], chain, _next_in_port(forward, chain[0], tops[0]))


def _likeliest(forward: Forward, chain: list[Step]) -> Step:
    """Choose the layer to blame: the first, unless the port lacks the second's parameters.

    A port seldom has a value between BatchNorm and Scale, so only the parameters can tell.
    """
    if len(chain) > 1 and (chain[0].kind == "BatchNorm" or chain[1].kind == "Bias"):
        if forward.unmatched_parameters(chain[1]):
            return chain[1]
    return chain[0]


def _near(forward: Forward, top: Top) -> Value | None:
    """Find the unclaimed value of the port that is nearest to this top, if one is near at all."""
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
    """Guess the port's value in a top's place: the first unclaimed one after the layer's bottoms.

    It must have the top's axes, batch size and channels, or failing that its number of elements.
    """
    ours, later = forward.tops[top], list(_after_bottoms(forward, step))
    alike = (v for v in later if v.array.ndim == ours.ndim and v.array.shape[:2] == ours.shape[:2])
    return next(alike, None) or next((v for v in later if v.array.size == ours.size), None)


def _after_bottoms(forward: Forward, step: Step) -> Iterator[Value]:
    """Give the unclaimed values that the port made once it had all of a layer's bottoms."""
    awaited = [set(forward.matches[top]) for top in step.sources]
    recording, unclaimed = forward.recording, set(forward.unclaimed)
    for value in (*recording.parameters, *recording.values, *recording.outputs):
        if not awaited and value in unclaimed:
            yield value
        awaited = [values for values in awaited if value not in values]
