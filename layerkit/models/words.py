"""The findings, doubts and remarks of a model's comparison, in words."""

from collections.abc import Iterator

from ..blob import Array
from ..checks import Observation
from ..net.wiring import Step, Top
from ..support.wording import few, first_line, listed
from ..traits import traits_of
from .backward import Backward
from .forward import Forward
from .locate import GradientDiffers, TopDiffers
from .values import distance, relative

FLAT_DOUBT = Observation.saying(
    "Every gradient is zero in both, or lost in rounding. Choose inputs at which the net is not "
    "flat, or float64."
)


def top_name(top: Top) -> str:
    return f"{top[0]}/top[{top[1]}]"


def top_finding(forward: Forward, found: TopDiffers) -> Observation:
    step, ours = found.step, forward.tops[found.top]
    texts = [f"The first layer that differs is {_titled(step)}."]
    if found.cause:
        texts.append(f"{found.cause} With that change to the net's layer, the two agree.")
    else:
        texts += [_difference(found, ours), *_hints(forward, found)]
    if refusal := forward.recording.refusal:
        texts.append(f"Later the port raises {first_line(refusal.error)}.")
    top = found.top if found.top in step.tops else step.tops[0]
    return Observation.saying(" ".join(texts), top_name(top)).graded("error", "forward-mismatch")


def unreturned_finding(forward: Forward, top: Top) -> Observation:
    shapes = few([str(value.array.shape) for value in forward.recording.outputs])
    returns = f"other values, or another shape: {shapes}" if shapes else "no tensor"
    message = (
        f"The port computes the output of {_titled(forward.side.step_of(top))}, of shape "
        f"{forward.tops[top].shape}, in {forward.matches[top][0].name}. But it returns {returns}."
    )
    return Observation.saying(message, top_name(top)).graded("error", "forward-mismatch")


def gradient_finding(found: GradientDiffers, backward: Backward) -> Observation:
    step, witness = found.step, found.shown_by
    if found.blob.startswith("top"):
        where = f"where the gradients of the layers that read {_titled(step)} are added"
    else:
        fused = [it.name for it in found.fused if not it.automatic]
        if len(fused) > 1:
            where = f"in {few(fused)}, between which the port has none of the net's values"
        else:
            where = f"in {_titled(step)}"
    if witness.theirs.any():
        how = f"differs by {_relative_gap(witness.ours, witness.theirs)}"
    else:
        how = "is zero in the port: look for detach or no_grad"
    names = few([each.name for each in backward.compared if each.differs])
    message = (
        f"The outputs agree, but going backward the gradients first differ {where}. That of "
        f"{witness.name} {how}. In all, they differ for {names}."
    )
    blob = f"{step.name}/{found.blob}"
    return Observation.saying(message, blob).graded("error", "backward-mismatch")


def random_doubt(step: Step) -> Observation:
    return Observation.saying(
        f"{_titled(step)} draws random numbers, and the port cannot draw the same. Read the net "
        'with phase="TEST", and call the port\'s eval().'
    )


def not_finite_doubt(top: Top) -> Observation:
    return Observation.saying(f"{top_name(top)} is not finite in the net. Choose other inputs.")


def remarks(forward: Forward, backward: Backward | None, passes: bool) -> Iterator[str]:
    """Say what the comparison would have seen, and what it left out."""
    if not backward:
        yield "The gradients were not compared."
        return
    if passes:
        tested = [each.resolution for each in backward.compared if not each.is_noise]
        tops = f"{forward.resolution:.0e} of a top's largest value"
        gradients = f", and {max(tested):.0e} of a gradient's" if tested else ""
        yield f"A difference would have shown at {tops}{gradients}."
    if extra := few([value.name for value in forward.extra_outputs]):
        yield f"The net has nothing like the port's {extra}."
    if unpaired := few(backward.unpaired):
        yield f"The port learns no equal of {unpaired}, so no gradient was compared there."
    if lost := few([each.name for each in backward.compared if each.is_noise]):
        yield f"The gradient of {lost} is zero in both, or lost in rounding."
    if backward.left_out:
        yield f"The gradient of {few(backward.left_out)} was left out."


def _difference(found: TopDiffers, ours: Array) -> str:
    """Say what the port has in place of a top, and how far that is from ours."""
    theirs = found.theirs
    own = "its top" if found.top in found.step.tops else f"the top of {found.top[0]}"
    start = f"Its bottoms agree, but {own}"
    if theirs is None:
        return f"{start}, of shape {ours.shape}, is like none of the port's values."
    there = f"In its place the port has {theirs.name}"
    if theirs.array.size != ours.size:
        return f"{start} does not. {there}, of shape {theirs.array.shape} for {ours.shape}."
    return f"{start} does not. {there}, which is off by {_relative_gap(ours, theirs.array)}."


def _hints(forward: Forward, found: TopDiffers) -> Iterator[str]:
    """Say where to look, when no mistake was reproduced."""
    step, unset = found.step, forward.side.rig.net.unset
    if others := [it.name for it in found.fused if it is not step]:
        yield f"If the port fuses it with {listed(others)}, the cause may lie there."
    if lacking := forward.unmatched_parameters(step):
        yield f"No parameter of the port equals its {' or '.join(lacking)}."
        if any(blob in unset and not blob.data.any() for blob in step.layer.blobs):
            yield "It still holds the zeros of its filler: give the net its weights."
    if step.sources and forward.returned(step.sources[0]) and found.top in forward.side.outputs:
        yield f"The port returns its bottom. If it is meant to end there, skip {step.name!r}."


def _titled(step: Step) -> str:
    return f"{step.name} ({traits_of(step.layer).name})"


def _relative_gap(ours: Array, theirs: Array) -> str:
    size = relative(distance(ours, theirs), ours if ours.any() else theirs)
    return f"{size:.2g} of its largest value"
