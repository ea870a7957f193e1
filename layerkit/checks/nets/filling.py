"""Giving a borrowed net the inputs and parameters of a check."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...blob import Blob, as_array
from ...fillers import drawn_parameter
from ...inputs.drawing import draw
from ...inputs.patterns import Pattern
from ...net import Net
from ...net.flow import label_limits
from ...net.sharing import reshape_shared, sharers
from ...net.wiring import Step
from ...support.streams import Stream
from ...support.wording import counted, suggestion
from ...traits import traits_of
from ..case import Case, Options
from ..flat import Array
from .rig import Rig


@dataclass(frozen=True)
class Filled:
    rig: Rig  # on the first device
    devices: list[str]
    labels: set[str]  # blobs that hold labels or indices, or are made from nothing else
    drawn: list[str]

    def label_bottoms(self, step: Step) -> list[str]:
        return [f"bottom[{i}]" for i, name in enumerate(step.bottom_names) if name in self.labels]


def filled(
    net: Net,
    given: Mapping[str, Any],
    options: Options,
    draws_parameters: bool,
    steps: list[Step] | None = None,
) -> Filled:
    """Draw the inputs that are not given, and perhaps the parameters that nobody has set."""
    params = {} if options.params is None else options.params
    _require_known(given, net.inputs, "input")
    _require_known(params, net.params, "layer")
    model, rng = next(iter(net.blobs.values())), Stream.BOTTOMS.of(options.seed)
    placement = Options(dtype=options.dtype or model.dtype, device=options.device or model.device)
    case = Case.of(list(given.values()), placement, rng)
    inputs = dict(zip(given, case.arrays, strict=True))
    resized = any(array.shape != net.blobs[name].shape for name, array in inputs.items())
    assigned = _assign_parameters(net, params, resized)
    unset = {b for b, x in net.unset.items() if b not in assigned and (b.data == x).all()}
    rig = Rig(net, steps or net.steps, inputs, case.dtype, case.devices[0], options.seed)

    limits = label_limits(rig.net)
    labels = {name for i, name in enumerate(given) if i in case.integers}
    labels |= limits.keys() & set(net.inputs)
    drawn = [name for name in net.inputs if name not in given and name in rig.net.blobs]
    for name in drawn:
        pattern = Pattern(rig.net.blobs[name].shape, classes=limits.get(name))
        inputs[name] = np.asarray(draw(pattern, rng), case.dtype)
    if draws_parameters:
        drawn += _draw_parameters(rig.steps, unset, rng)
    return Filled(rig, list(case.devices), _with_derived_labels(labels, rig.steps), drawn)


def _require_known(given: Any, known: Collection[str], noun: str) -> None:
    if not isinstance(given, Mapping):
        raise TypeError(f"for a net, give a dict by {noun} name, not {type(given).__name__}")
    if unknown := [name for name in given if name not in known]:
        hint = suggestion(unknown[0], known)
        raise ValueError(f"the net has no such {noun}: {unknown[0]!r}.{hint}")


def _with_derived_labels(inputs: set[str], steps: list[Step]) -> set[str]:
    """Add to the inputs that are labels the blobs made from labels alone, and other indices."""
    labels = set(inputs)
    for step in steps:
        if step.bottom and not step.layer.blobs and labels.issuperset(step.bottom_names):
            labels.update(step.top_names)
        silent = traits_of(step.layer).no_gradient  # such as the positions that Pooling chose
        labels.update(name for i, name in enumerate(step.top_names) if f"top[{i}]" in silent)
    return labels


def _assign_parameters(net: Net, params: Mapping[str, Any], resized: bool) -> set[Blob]:
    """Copy `params` in. Gives the blobs that got values, also under another layer's name."""
    groups = {blob: group for group in sharers(net.steps).values() for blob in group}
    assigned: dict[Blob, tuple[str, Array]] = {}
    for name, items in params.items():
        blobs, arrays = net.params[name], [as_array(name, item) for item in items]
        if len(arrays) != len(blobs):
            found = counted(len(arrays), "array")
            raise ValueError(f"params has {found} for {name!r}, which needs {len(blobs)}")
        for i, (blob, array) in enumerate(zip(blobs, arrays, strict=True)):
            other, earlier = assigned.get(blob, (name, array))
            if not np.array_equal(array.ravel(), earlier.ravel(), equal_nan=True):
                raise ValueError(f"{name!r} shares param[{i}] with {other!r}; give it only once")
            if array.shape != blob.shape and not resized:
                raise ValueError(
                    f"the parameters of {name!r} have shapes {[array.shape for array in arrays]}, "
                    f"but these inputs need {[blob.shape for blob in blobs]}"
                )
            if array.shape != blob.shape:  # setup will say if the new inputs do not fit it
                reshape_shared(groups[blob], array.shape)
            blob.data = array
            assigned |= dict.fromkeys(groups[blob], (name, array))
    return set(assigned)


def _draw_parameters(steps: list[Step], unset: set[Blob], rng: np.random.Generator) -> list[str]:
    """Draw values for the `unset` parameters, and name those that were drawn."""
    statistics = {
        blob
        for step in steps
        for i, blob in enumerate(step.layer.blobs)
        if f"param[{i}]" in traits_of(step.layer).no_gradient
    }
    drawn = []
    for name, (blob, *_) in sharers(steps).items():
        if blob in unset and blob not in statistics:
            blob.data = drawn_parameter(blob, rng)
        elif blob in unset and not blob.data.any():
            blob.data = rng.uniform(0.5, 1.5, blob.shape)  # a variance of 0 would saturate all
        else:
            continue
        drawn.append(name)
    return drawn
