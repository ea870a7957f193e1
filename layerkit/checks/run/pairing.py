"""Setting a second layer up with the bottoms and parameters of a first.

The first is the leader: it chooses the parameters' values, and names the blobs in the report. The
follower takes them as its own parameters or, if it is a function, as more arguments. Statistics,
such as BatchNorm's, are left out where the follower has no place for them.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ...layer import Layer
from ...running.layer_call import LayerCall
from ...running.state import borrowed
from ...support.attempt import Refusal, attempt
from ...support.wording import counted
from ...traits import traits_of
from ..flat import Array, Slot
from .harness import Harness
from .subject import Subject


class Running(NamedTuple):
    """A layer that is set up for a comparison."""

    subject: Subject
    harness: Harness
    report_names: dict[str, str]  # for those of its blobs that the report calls otherwise


def takes_parameters_as_arguments(layer: Layer) -> bool:
    return traits_of(layer).is_function and not layer.blobs


def follow(leader: Running, layer: Layer, device: str) -> Running:
    """Set `layer` up with the leader's values."""
    slots = leader.harness.slots["param"]
    statistics = leader.subject.traits.no_gradient
    learnt = [slot for slot in slots if f"param[{slot.number}]" not in statistics]
    if not takes_parameters_as_arguments(layer):
        return _with_parameters(leader, layer, device, learnt)

    # Only a call shows whether the function takes the statistics too.
    with_all = attempt(_with_arguments, leader, layer, device, slots)
    if not isinstance(with_all, Refusal):
        return with_all
    if learnt != slots:
        with_learnt = attempt(_with_arguments, leader, layer, device, learnt)
        if not isinstance(with_learnt, Refusal):
            return with_learnt
    raise with_all.error


def _with_arguments(leader: Running, layer: Layer, device: str, passed: list[Slot]) -> Running:
    arrays, name = leader.subject.case.arrays, traits_of(layer).blob_name
    own_names = {slot.name: name("bottom", i) for i, slot in enumerate(passed, len(arrays))}
    values = [leader.harness.values[slot.name] for slot in passed]
    return _set_up(leader, layer, device, [*arrays, *values], [], own_names)


def _with_parameters(leader: Running, layer: Layer, device: str, learnt: list[Slot]) -> Running:
    """Pair the parameters in order. Their shapes may differ by axes of 1."""
    traits, slots = traits_of(layer), leader.harness.slots["param"]
    params, numbers = _own_parameters(layer, leader.harness, device)
    if len(params) == len(slots):
        learnt, numbers = slots, list(range(len(params)))
    if len(learnt) != len(numbers):
        raise traits.refusal(
            f"it has {counted(len(numbers), 'parameter')} to learn, "
            f"but {leader.subject.traits.name} has {len(learnt)}"
        )
    own_names = {}
    for slot, i in zip(learnt, numbers, strict=True):
        values = leader.harness.values[slot.name]
        is_alike = values.squeeze().shape == params[i].squeeze().shape
        params[i] = values.reshape(params[i].shape) if is_alike else values
        own_names[slot.name] = traits.blob_name("param", i)
    return _set_up(leader, layer, device, leader.subject.case.arrays, params, own_names)


def _own_parameters(layer: Layer, first: Harness, device: str) -> tuple[list[Array], list[int]]:
    """Give the values that setup leaves, and the numbers of those that are no statistics."""
    with borrowed(layer):
        if not layer.blobs:
            LayerCall(
                layer, first.values_of("bottom"), first.dtype, device, len(first.top)
            ).set_up()
        statistics = traits_of(layer).no_gradient
        learnt = [i for i in range(len(layer.blobs)) if f"param[{i}]" not in statistics]
        return [blob.data.copy() for blob in layer.blobs], learnt


def _set_up(
    leader: Running,
    layer: Layer,
    device: str,
    arrays: Sequence[Array],
    params: list[Array],
    own_names: dict[str, str],
) -> Running:
    """Run the follower. `own_names` has its names for the leader's parameters."""
    case, slots, name = leader.subject.case, leader.harness.slots, traits_of(layer).blob_name
    own_names = own_names | {
        slot.name: name(slot.role, slot.number) for slot in (*slots["bottom"], *slots["top"])
    }
    skip = [own_names[skipped] for skipped in leader.subject.skipped if skipped in own_names]
    options = replace(case.options, params=params, tops=len(slots["top"]), skip=skip)
    subject = Subject(layer, replace(case, arrays=arrays, options=options))
    harness = subject.first_harness(device)
    unpaired = {s.name: f"{subject.traits.name}'s {s.name}" for s in harness.slots["param"]}
    return Running(subject, harness, unpaired | {own: name for name, own in own_names.items()})
