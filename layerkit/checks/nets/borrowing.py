"""Borrowing a net's own layers, so that a check tests them as the caller left them."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from ...blob import Blob
from ...layer import Blobs, Layer
from ...net import Net
from ...net.wiring import Step
from ...running.layer_call import LayerCall
from ...running.state import borrowed, with_inner_layers
from ...support.attempt import attempt
from ...traits import traits_of

Place = tuple[int, str]  # an attribute of a layer, or of one of the layers that it is built from


@contextmanager
def borrowed_net(net: Net) -> Iterator[None]:
    """Undo afterwards what is done to the layers. Meanwhile a setup keeps their attributes."""
    with ExitStack() as stack:
        for step in net.steps:
            stack.enter_context(borrowed(step.layer))
            if traits_of(step.layer).defines("layer_setup") and not step.spec.is_builtin:
                _keep_edits(step)
        yield


def _keep_edits(step: Step) -> None:
    """Make each setup keep the attributes that the user assigned since the first one.

    An attribute is such an edit if two setups give it one value, and the layer holds another.
    """
    layer, own_setup = step.layer, step.layer.layer_setup
    held, fresh = _attributes(layer), _after_setup(step)
    edits = [k for k in held.keys() & fresh.keys() if not _same(held[k], fresh[k])]
    again = _after_setup(step) if edits else {}
    edits = [k for k in edits if _same(again.get(k), fresh[k])]

    def layer_setup(bottom: Blobs, top: Blobs) -> None:
        own_setup(bottom, top)
        layers, made = with_inner_layers(layer), _attributes(layer)
        for place in edits:
            if _same(made.get(place), fresh[place]):  # or it follows from other shapes
                vars(layers[place[0]])[place[1]] = copy.copy(held[place])

    if edits:
        vars(layer)["layer_setup"] = layer_setup


def _after_setup(step: Step) -> dict[Place, Any]:
    """Give the attributes that a new setup leaves. The layer stays as it was."""
    model = next(iter((*step.bottom, *step.top)), Blob())
    arrays = [blob.data for blob in step.bottom]
    in_place = [i for i, blob in enumerate(step.bottom) if blob in step.top[i : i + 1]]
    with borrowed(step.layer), step.spec.named_in_errors():
        LayerCall(step.layer, arrays, model.dtype, model.device, len(step.top), in_place).set_up(0)
        return _attributes(step.layer)


def _attributes(layer: Layer) -> dict[Place, Any]:
    return {
        (k, name): value
        for k, inner in enumerate(with_inner_layers(layer))
        for name, value in vars(inner).items()
        if not (name.startswith("_") and hasattr(Layer, name))  # Layer's own record of its calls
    }


def _same(first: Any, second: Any) -> bool:
    """Compare two attributes. Functions that one line of code made count as the same."""
    first, second = (getattr(value, "__code__", value) for value in (first, second))
    return first is second or attempt(np.array_equal, first, second) is True
