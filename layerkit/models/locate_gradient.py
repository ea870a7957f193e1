"""Finding the layer at which a port's gradients first differ.

A wrong backward spoils the gradients of all that lies before it in the net. So the layer to blame
is the last, in running order, that gives a gradient which differs.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ..blob import storage_of
from ..net.sharing import sharers
from ..net.wiring import Step
from .backward import Backward, Gradient
from .forward import Forward


@dataclass(frozen=True)
class GradientDiffers:
    """Where a difference in backward lies."""

    span: list[Step]  # one layer, or those between which the port shows no value
    blob: str  # of the first
    shown_by: Gradient  # of an input or a parameter


def first_gradient(forward: Forward, backward: Backward) -> GradientDiffers | None:
    """Find the layer at which the gradients, going backward, first differ."""
    side, suspects = forward.side, list(_giving_other_gradients(forward, backward))
    if not suspects:
        return None
    step, blob_name, witness = suspects[-1]
    if step.automatic:  # each reader's gradient is found, but not their sum
        writer, number = step.sources[0]
        return GradientDiffers([side.steps[writer]], f"top[{number}]", witness)
    fused = [each for each in forward.unmatched_below(step.sources) if not each.automatic]
    if fused and blob_name.startswith("bottom"):
        return GradientDiffers([*fused, step], "bottom[0]", witness)
    return GradientDiffers([step], blob_name, witness)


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
