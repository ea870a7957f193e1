"""Net: the layers of a prototxt, run forward and backward by Caffe's rules."""

import copy
import os
from collections.abc import Mapping
from types import MethodType
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..blob import FLOATS, Blob
from ..layer import Layer
from ..prototxt.message import Message
from ..prototxt.net_spec import InputShapes, NetSpec
from ..prototxt.parser import parse
from ..prototxt.source import Source
from ..wording import suggestion
from .backward_plan import plan_backward
from .sharing import share_parameters
from .wiring import Step, wire

T = TypeVar("T")


class _ByName(dict[str, T]):
    def __missing__(self, name: str) -> T:
        raise KeyError(f"the net has no {name!r} here.{suggestion(str(name), self)}")


class Net:
    """Fill the inputs in `blobs`, call `forward` and `backward`, and read the diffs.

    `inputs` maps the tops of data layers to their shapes, and may override those of other inputs.
    """

    name: str
    blobs: dict[str, Blob]
    layers: dict[str, Layer]
    params: dict[str, list[Blob]]  # of the layers that have any

    # For layerkit's own checks, like `copy`. They are no part of the released surface.
    steps: list[Step]
    inputs: list[str]

    def __init__(
        self,
        text: str,
        phase: str = "TRAIN",
        dtype: DTypeLike = np.float64,
        device: str = "cpu",
        inputs: InputShapes | None = None,
    ) -> None:
        source = Source.from_text(text)
        if "\n" not in text and text.endswith((".prototxt", ".pbtxt", ".pt", ".txt")):
            raise ValueError(f"Net takes the text of a prototxt; use Net.from_file({text!r})")
        self._build(parse(source), phase, dtype, device, inputs)

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        phase: str = "TRAIN",
        dtype: DTypeLike = np.float64,
        device: str = "cpu",
        inputs: InputShapes | None = None,
    ) -> Self:
        net = cls.__new__(cls)
        net._build(parse(Source.from_file(path)), phase, dtype, device, inputs)
        return net

    def forward(self) -> float:
        """Run every layer. Returns the loss: the weighted sum of all tops with a loss weight."""
        self._restore_loss_weights()
        loss = 0.0
        for step in self.steps:
            with step.spec.named_in_errors():
                loss += step.layer.forward(step.bottom, step.top)
        return loss

    def backward(self, seeds: Mapping[str, ArrayLike] | None = None) -> None:
        """Compute the loss's gradient: overwrite the blobs' diffs, and add to the parameters'.

        `seeds` gives diffs by blob name, for outputs or in place of loss weights.
        """
        self._restore_loss_weights()
        for name, diff in (seeds or {}).items():
            self.blobs[name].diff = diff
        for step in reversed(self.steps):
            # Only now, since a layer may keep things in its bottom's diff until its own backward.
            for blob in step.idle_tops:
                blob.diff[...] = 0
            if step.needs_backward:
                with step.spec.named_in_errors():
                    step.layer.backward(step.top, step.propagate_down, step.bottom)

    def copy(self, dtype: DTypeLike, device: str, inputs: InputShapes | None = None) -> Self:
        """A fresh net with the same text, phase and settings. Other inputs keep their shapes."""
        shapes: InputShapes = {name: self.blobs[name].shape for name in self.inputs}
        net = type(self).__new__(type(self))
        net._build(self._message, self._phase, dtype, device, {**shapes, **(inputs or {})}, self)
        return net

    def _build(
        self,
        message: Message,
        phase: str,
        dtype: DTypeLike,
        device: str,
        inputs: InputShapes | None,
        model: "Net | None" = None,
    ) -> None:
        if np.dtype(dtype) not in FLOATS:
            raise TypeError(f"a Net runs in float32 or float64, not {np.dtype(dtype)}")
        spec = NetSpec(message, phase, {} if inputs is None else inputs)
        self._message, self._phase = message, phase
        self.inputs = list(spec.input_shapes)
        self.steps = wire(spec)
        self.name = spec.name
        self.blobs = _ByName()
        for step in self.steps:
            if model and step.bottom_names:
                _copy_settings(model.layers[step.name], step.layer)
            step.bottom = [self.blobs[name] for name in step.bottom_names]
            step.top = [
                self.blobs.setdefault(name, Blob(dtype=dtype, device=device))
                for name in step.top_names
            ]
            with step.spec.named_in_errors():
                step.layer.setup(step.bottom, step.top)
        share_parameters(self.steps)
        plan_backward(self.steps, spec.force_backward)
        self.layers = _ByName({step.name: step.layer for step in self.steps})
        self.params = _ByName({name: it.blobs for name, it in self.layers.items() if it.blobs})

    def _restore_loss_weights(self) -> None:
        """A layer that works in place writes its bottom's gradient over its top's weight."""
        for step in self.steps:
            for blob, weight in zip(step.top, step.loss_weights, strict=True):
                if weight and blob in step.bottom:
                    blob.diff[...] = weight


def _copy_settings(source: Layer, target: Layer) -> None:
    """Carry over what a user may have set on a layer since it was built, but not its parts."""
    for name, value in vars(source).items():
        items = value.values() if isinstance(value, dict) else value
        parts = items if isinstance(value, (dict, list, tuple)) else [value]
        is_part = name in ("blobs", "param_propagate_down") or any(
            isinstance(part, (Blob, Layer)) for part in parts
        )
        if isinstance(value, MethodType) and value.__self__ is source:
            vars(target)[name] = MethodType(value.__func__, target)
        elif not (is_part or name.startswith("_")):
            vars(target)[name] = (
                copy.copy(value) if isinstance(value, (dict, list, np.ndarray)) else value
            )
