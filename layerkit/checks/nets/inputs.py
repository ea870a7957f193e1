"""A private copy of a net, with its inputs and parameters filled in for a check."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...blob import as_array
from ...fillers import drawn_parameter
from ...net import Net
from ...net.flow import label_limits
from ...traits import traits_of
from ...wording import suggestion
from ..case import Case, Options
from ..flat import Array


@dataclass(frozen=True)
class FilledNet:
    net: Net
    inputs: dict[str, Array]
    labels: set[str]  # blobs that hold labels or indices, or are made from nothing else
    drawn: list[str]


def filled_copy(
    original: Net,
    given: Mapping[str, Any],
    params: Mapping[str, Any] | None,
    dtype: DTypeLike | None,
    device: str | None,
    rng: np.random.Generator | None,
) -> FilledNet:
    """With `rng`, draw the inputs that are not given and the parameters that are constant."""
    for names, known, noun in (
        (given, original.inputs, "input"),
        (params, original.params, "layer"),
    ):
        if not isinstance(names or {}, Mapping):
            raise TypeError(f"for a net, give a dict by {noun} name, not {type(names).__name__}")
        for name in set(names or ()) - set(known):
            raise ValueError(f"the net has no such {noun}: {name!r}.{suggestion(name, known)}")
    model = next(iter(original.blobs.values()))
    read = Case.of(list(given.values()), Options(dtype=dtype or model.dtype), rng)
    inputs = dict(zip(given, read.arrays, strict=True))
    shapes = {name: array.shape for name, array in inputs.items()}
    net = original.copy(read.dtype, device or model.device, shapes)

    limits = label_limits(net)
    labels = {name for i, name in enumerate(given) if i in read.integers}
    labels |= limits.keys() & set(net.inputs)
    drawn = [name for name in net.inputs if name not in given]
    for name in drawn:
        assert rng
        shape = net.blobs[name].shape
        inputs[name] = (
            rng.integers(limits[name], size=shape) if name in limits else rng.normal(size=shape)
        )
    for name, values in inputs.items():
        net.blobs[name].data = values
    for step in net.steps:
        if step.bottom and not step.layer.blobs and labels.issuperset(step.bottom_names):
            labels.update(step.top_names)
    drawn += _fill_parameters(net, original, params or {}, rng)
    return FilledNet(net, inputs, labels, drawn)


def _fill_parameters(
    net: Net, original: Net, params: Mapping[str, Any], rng: np.random.Generator | None
) -> list[str]:
    drawn = []
    for name, blobs in net.params.items():
        values = [as_array(name, item) for item in params.get(name, original.params[name])]
        if [array.shape for array in values] != [blob.shape for blob in blobs]:
            raise ValueError(
                f"the parameters of {name!r} have shapes {[array.shape for array in values]}, "
                f"but these inputs need {[blob.shape for blob in blobs]}"
            )
        for i, (blob, array) in enumerate(zip(blobs, values, strict=True)):
            blob.data = array
            learnt = f"param[{i}]" not in traits_of(net.layers[name]).no_gradient
            if rng and learnt and name not in params and array.size and not np.ptp(array):
                blob.data = drawn_parameter(blob, rng)
                drawn.append(f"{name}/param[{i}]")
            elif rng and not (learnt or name in params or array.any()):
                blob.data = rng.uniform(0.5, 1.5, blob.shape)  # a variance of 0 would saturate all
                drawn.append(f"{name}/param[{i}]")
    return drawn
