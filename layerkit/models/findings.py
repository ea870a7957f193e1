"""What a model's comparison found, as observations. words.py has their sentences."""

from collections.abc import Iterator

import numpy as np

from ..blob import Array
from ..checks import Observation
from ..net.wiring import Step, Top
from ..traits import traits_of
from .backward import Backward
from .forward import Forward
from .locate import TopDiffers
from .locate_gradient import GradientDiffers
from .pool import layouts
from .values import distance, relative


def top_name(top: Top) -> str:
    return f"{top[0]}/top[{top[1]}]"


def titled(step: Step) -> str:
    return f"{step.name} ({traits_of(step.layer).name})"


def of_top(forward: Forward, found: TopDiffers) -> Observation:
    """Name the layer that differs, or the span. A span has no blob, since that would be a guess."""
    step = found.span[0]
    blob = top_name(found.top if found.top in step.tops else step.tops[0])
    if found.changed_bottom:
        seen = Observation(
            "bottom-differs", blob, layer=titled(step), value=found.changed_bottom.name
        )
    elif len(found.span) > 1:
        ends = {"first": titled(step), "last": titled(found.span[-1]), "count": len(found.span)}
        seen = Observation("span-differs", **ends, how=_difference(forward, found))
        seen = seen.followed_by(*_hints(forward, found))
    elif found.cause:
        seen = Observation("layer-has-cause", blob, layer=titled(step), cause=found.cause)
    else:
        seen = Observation(
            "layer-differs", blob, layer=titled(step), how=_difference(forward, found)
        )
        seen = seen.followed_by(*_hints(forward, found))
    if refusal := forward.recording.refusal:
        return seen.followed_by(Observation("raises-later", refusal=refusal))
    return seen


def unreturned(forward: Forward, top: Top) -> Observation:
    outputs, matches = forward.recording.outputs, forward.matches[top]
    permuted = (match.axes for match in matches if match.axes and match.value in outputs)
    if order := next(permuted, None):
        returns = Observation("returns-permuted", order=order)
    else:
        shapes = [str(value.array.shape) for value in outputs]
        returns = Observation("returns-others" if shapes else "returns-nothing", names=shapes)
    return Observation(
        "unreturned",
        top_name(top),
        layer=titled(forward.side.step_of(top)),
        shape=forward.tops[top].shape,
        value=matches[0].value.name,
        returns=returns,
    )


def of_gradient(found: GradientDiffers, backward: Backward) -> Observation:
    step, witness = found.span[0], found.shown_by
    blob = f"{step.name}/{found.blob}"  # whose gradient differs, wherever in a span the cause lies
    if len(found.span) > 1:
        where = Observation("in-span", names=[each.name for each in found.span])
    else:
        where = Observation(
            "in-sum" if found.blob.startswith("top") else "in-one", layer=titled(step)
        )
    if witness.theirs.any():
        how = Observation("differs-by", gap=_relative_gap(witness.ours, witness.theirs))
    else:
        how = Observation("is-zero", layer=found.span[-1].name)
    names = [each.name for each in backward.compared if each.differs]
    return Observation(
        "gradient-differs", blob, where=where, name=witness.name, how=how, names=names
    )


def not_finite(forward: Forward, top: Top) -> Observation:
    step = forward.side.step_of(top)
    for i, blob in enumerate(step.layer.blobs):
        if np.isnan(blob.data).any():
            return Observation("weights-not-finite", f"{step.name}/param[{i}]")
    return Observation("top-not-finite", top_name(top))


def coverage(forward: Forward, backward: Backward | None, passes: bool) -> Iterator[Observation]:
    """Say what the comparison would have seen, and what it left out."""
    compared = backward.compared if backward else []
    if not backward:
        yield Observation("forward-only")
    if passes:
        tested = [each.resolution for each in compared if not each.is_noise]
        kind = "resolutions" if tested else "resolution"
        yield Observation(kind, top=forward.resolution, gradient=max(tested, default=0))
    lists = {
        "extra-outputs": [value.name for value in forward.extra_outputs],
        "unpaired": backward.unpaired if backward else [],
        "lost-in-rounding": [each.name for each in compared if each.is_noise],
        "left-out": backward.left_out if backward else [],
    }
    yield from (Observation(kind, names=names) for kind, names in lists.items() if names)


def _difference(forward: Forward, found: TopDiffers) -> Observation:
    """Say what the port has in place of a top, and how far that is from ours."""
    ours, theirs = forward.tops[found.top], found.theirs
    is_own = len(found.span) == 1 and found.top in found.span[0].tops
    whose = Observation("own-top" if is_own else "top-of", layer=found.top[0])
    if theirs is None:
        return Observation("like-none", whose=whose, shape=ours.shape)
    if theirs.array.size != ours.size:
        shapes = {"theirs": theirs.array.shape, "ours": ours.shape}
        return Observation("other-shape", whose=whose, value=theirs.name, **shapes)
    gap = min(_relative_gap(ours, array) for array in layouts(theirs, ours))
    return Observation("off-by", whose=whose, value=theirs.name, gap=gap)


def _hints(forward: Forward, found: TopDiffers) -> Iterator[Observation]:
    """Say where to look, when no mistake was reproduced."""
    step = found.span[0]
    if found.fused:
        yield Observation("may-be-fused", names=[each.name for each in found.fused])
    if found.is_left_out:
        yield Observation("left-out-of-port")
    if len(found.span) == 1 and forward.recording.parameters:
        if lacking := forward.unmatched_parameters(step):
            yield Observation("parameters-lacking", layers=lacking)
    if any(_lacks_weights(forward, each) for each in found.span):
        yield Observation("net-has-no-weights")
    if step.sources and forward.returned(step.sources[0]) and found.top in forward.side.outputs:
        yield Observation("ends-early", names=[repr(each.name) for each in found.span])


def _lacks_weights(forward: Forward, step: Step) -> bool:
    """Say whether a layer holds its filler's zeros: as weights, or where the port has no zeros."""
    unset, blobs = forward.side.rig.net.unset, step.layer.blobs
    zeros = [blob for blob in blobs if blob in unset and not blob.data.any()]
    if forward.recording.parameters:
        return not all(forward.stored(blob.data) for blob in zeros)
    return bool(zeros) and zeros[0] is blobs[0]


def _relative_gap(ours: Array, theirs: Array) -> float:
    return relative(distance(ours, theirs), ours if ours.any() else theirs)
