"""Where labels and gradients flow in a net."""

from ..blob import storage_of
from ..layer import Blobs, Layer
from ..traits import traits_of
from .net import Net
from .wiring import Step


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


def parameter_owners(net: Net) -> list[tuple[str, int]]:
    """Give a layer and a number for each parameter. Shared ones come once."""
    owners: dict[object, tuple[str, int]] = {}
    for name, blobs in net.params.items():
        for i, blob in enumerate(blobs):
            owners.setdefault(storage_of(blob), (name, i))
    return list(owners.values())


def without_true_gradient(net: Net, parameters: Blobs) -> list[str]:
    """Name what does not reach the loss, or does by a path that stops gradients on purpose."""
    names = {storage_of(blob): f"param[{i}]" for i, blob in enumerate(parameters)}
    inputs = {name: f"bottom[{i}]" for i, name in enumerate(net.inputs)}
    # For each blob, the sources whose gradient comes through it, and those whose is stopped.
    passing: dict[str, set[str]] = {}
    stopped: dict[str, set[str]] = {}
    checked: set[str] = set()
    blocked: set[str] = set()
    for step in net.steps:
        layer: Layer = step.layer
        through: set[str] = set()
        halted: set[str] = set()
        for name, flag in zip(step.bottom_names, step.propagate_down, strict=True):
            (through if flag else halted).update(passing[name])
            halted.update(stopped[name])
        for blob, flag in zip(layer.blobs, layer.param_propagate_down, strict=True):
            (through if flag else halted).add(names[storage_of(blob)])
        for i, name in enumerate(step.top_names):
            silent = f"top[{i}]" in traits_of(layer).no_gradient
            own = {inputs[name]} if name in inputs and not step.bottom else set()
            passing[name] = own if silent else through | own
            stopped[name] = halted | through if silent else halted
            if step.loss_weights[i]:
                checked |= passing[name]
                blocked |= stopped[name]
    return [name for name in (*names.values(), *inputs.values()) if name not in checked - blocked]


def dead_ends(net: Net) -> dict[str, list[str]]:
    """Find layers with no backward that cut parameters off from a loss, and those bottoms."""
    feeds_a_loss: set[str] = set()
    for step in reversed(net.steps):
        if any(step.loss_weights) or feeds_a_loss.intersection(step.top_names):
            feeds_a_loss.update(step.top_names, step.bottom_names)
    learnt: set[str] = set()
    ends = {}
    for step in net.steps:
        asked = [] if step.automatic else step.spec.propagate_down
        cut = [
            f"bottom[{i}]"
            for i, name in enumerate(step.bottom_names)
            if name in learnt
            and f"bottom[{i}]" not in traits_of(step.layer).no_gradient
            and (not asked or asked[i])
        ]
        if (
            cut
            and feeds_a_loss.intersection(step.top_names)
            and not traits_of(step.layer).has_backward
        ):
            ends[step.name] = cut
        if cut or any(step.layer.param_propagate_down):
            learnt.update(step.top_names)
    return ends


def has_gradient(step: Step, left_out: list[str]) -> bool:
    """Decide whether a layer has any gradient left, without the blobs that are left out."""
    absent = {*left_out, *traits_of(step.layer).no_gradient}
    roles = {"bottom": step.bottom, "param": step.layer.blobs, "top": step.top}
    present = {
        role
        for role, blobs in roles.items()
        for i, b in enumerate(blobs)
        if b.count and f"{role}[{i}]" not in absent
    }
    return traits_of(step.layer).has_backward and "top" in present and len(present) > 1
