"""Where labels and gradients flow in a net."""

from collections.abc import Callable, Collection
from itertools import compress

from ..blob import storage_of
from ..traits import traits_of
from .net import Net
from .wiring import Step, Top


def label_limits(net: Net) -> dict[str, int]:
    """Find the blobs that are read as labels, and how many values all their readers take."""
    limits: dict[str, int] = {}
    for step in reversed(net.steps):
        traits = traits_of(step.layer)
        found = traits.index_limits(step.bottom)
        inherited = [limits[name] for name in step.top_names if name in limits]
        for i, name in enumerate(step.bottom_names):
            if i not in found and f"bottom[{i}]" in traits.no_gradient:
                continue
            for limit in [found[i]] if i in found else inherited * traits.copies_values:
                limits[name] = min(limit, limits.get(name, limit))
    return limits


def trusted(
    steps: list[Step], starts: Collection[Top], is_doubted: Callable[[Step, str], bool]
) -> set[object]:
    """Find what leads to `starts`, and by no path through a doubted blob, such as "bottom[1]".

    Gives tops, and the storage of parameters.
    """
    reached: set[object] = set(starts)
    tainted: set[object] = set()
    for step in reversed(steps):
        tops = {f"top[{i}]": top for i, top in enumerate(step.tops) if top in reached}
        tainted.update(top for name, top in tops.items() if is_doubted(step, name))
        below: dict[str, object] = {f"bottom[{i}]": top for i, top in enumerate(step.sources)}
        below |= {f"param[{i}]": storage_of(blob) for i, blob in enumerate(step.layer.blobs)}
        for name, source in below.items() if tops else ():
            reached.add(source)
            if is_doubted(step, name) or tainted.intersection(tops.values()):
                tainted.add(source)
    return reached - tainted


def with_gradient(steps: list[Step]) -> set[object]:
    """Give the tops, and the storage of the parameters, whose diffs a backward computes."""
    found: set[object] = set()
    for step in (step for step in steps if step.needs_backward):
        found.update(compress(step.sources, step.propagate_down))
        found.update(map(storage_of, compress(step.layer.blobs, step.layer.param_propagate_down)))
    return found


def input_tops(net: Net) -> dict[str, Top]:
    pairs = (zip(step.top_names, step.tops, strict=True) for step in net.steps if not step.sources)
    return {name: top for pair in pairs for name, top in pair if name in net.inputs}


def dead_ends(net: Net, empty: Collection[str] = ()) -> dict[str, list[str]]:
    """Find layers with no backward that cut parameters off from a loss, and those bottoms.

    `empty` names more such layers: those whose backward is there, but gives nothing.
    """
    feeds_a_loss: set[str] = set()
    for step in reversed(net.steps):
        if any(step.loss_weights) or feeds_a_loss.intersection(step.top_names):
            feeds_a_loss.update(step.top_names, step.bottom_names)
    learnt: set[str] = set()
    ends = {}
    for step in net.steps:
        cut = [
            f"bottom[{i}]"
            for i, name in enumerate(step.bottom_names)
            if name in learnt
            and f"bottom[{i}]" not in traits_of(step.layer).no_gradient
            and (not step.asked or step.asked[i])
        ]
        if (
            cut
            and feeds_a_loss.intersection(step.top_names)
            and (step.name in empty or not traits_of(step.layer).has_backward)
        ):
            ends[step.name] = cut
        if cut or any(step.layer.param_propagate_down):
            learnt.update(step.top_names)
    return ends


def has_gradient(step: Step, left_out: list[str]) -> bool:
    """Decide whether a layer has any gradient left, without the blobs that are left out."""
    absent = {*left_out, *traits_of(step.layer).left_out}
    roles = {"bottom": step.bottom, "param": step.layer.blobs, "top": step.top}
    present = {
        role
        for role, blobs in roles.items()
        for i, b in enumerate(blobs)
        if b.count and f"{role}[{i}]" not in absent
    }
    return traits_of(step.layer).has_backward and "top" in present and len(present) > 1
