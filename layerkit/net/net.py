"""Net: the layers of a prototxt, run forward and backward by Caffe's rules."""

import copy
import os
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ..blob import FLOATS, Blob, storage_of
from ..layer import Layer
from ..prototxt.net_spec import InputShapes, NetSpec
from ..prototxt.parser import parse
from ..prototxt.source import Source
from ..support.wording import few, listed, suggestion
from .backward_plan import plan_backward
from .hazards import lost_in_caffe, unsafe_in_caffe
from .sharing import convert_parameters, share_parameters
from .weights import load_weights
from .wiring import Step, wire

T = TypeVar("T")
Around = Callable[[Step], AbstractContextManager[object]]


class _ByName(dict[str, T]):
    def __missing__(self, name: str) -> T:
        raise KeyError(f"the net has no {name!r} here.{suggestion(str(name), self)}")


class Net:
    """The layers of a prototxt, which is Caffe's text format for a model, wired together.

    Fill the inputs in `blobs`, call `forward` and `backward`, and read the diffs. The argument
    `inputs` maps the tops of data layers to their shapes, and may override those of other inputs.
    `weights` is the path of a .caffemodel.

    name: the one in the text.
    blobs, layers: dicts by name.
    params: a list of Blobs for each layer that has parameters, by its name.
    """

    name: str
    blobs: dict[str, Blob]
    layers: dict[str, Layer]
    params: dict[str, list[Blob]]

    # For layerkit's own checks, like `on_new_blobs`. They are no part of the released surface.
    steps: list[Step]
    inputs: list[str]
    force_backward: bool
    unset: dict[Blob, float]  # the parameters that setup filled with one value, and that value
    lacks_weights: list[str] | None = None  # the layers to which no file gave any, once one is read
    around: Around  # entered around each layer's setup and passes

    def __init__(
        self,
        text: str,
        phase: str = "TRAIN",
        dtype: DTypeLike = np.float64,
        device: str = "cpu",
        inputs: InputShapes | None = None,
        weights: str | os.PathLike[str] | None = None,
    ) -> None:
        source = Source.from_text(text)
        if "\n" not in text and text.endswith((".prototxt", ".pbtxt", ".pt", ".txt")):
            raise ValueError(f"Net takes the text of a prototxt; use Net.from_file({text!r})")
        self._build(source, phase, dtype, device, inputs, weights)

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        phase: str = "TRAIN",
        dtype: DTypeLike = np.float64,
        device: str = "cpu",
        inputs: InputShapes | None = None,
        weights: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Read the prototxt from a file."""
        if os.fspath(phase).endswith(".caffemodel"):  # pycaffe's order of arguments
            raise ValueError(f"the second argument is the phase; pass weights={str(phase)!r}")
        net = cls.__new__(cls)
        net._build(Source.from_file(path), phase, dtype, device, inputs, weights)
        return net

    def copy_from(self, path: str | os.PathLike[str]) -> None:
        """Give each layer the weights of its name in a .caffemodel. After an error, none has any.

        A warning names the layers that still have none.
        """
        for caution in self._load(path):
            warnings.warn(caution, stacklevel=2)

    def forward(self) -> float:
        """Run every layer. Returns the loss: the weighted sum of all tops with a loss weight."""
        self._restore_loss_weights()
        loss = 0.0
        for step in self.steps:
            with step.spec.named_in_errors(), self.around(step):
                loss += step.layer.forward(step.bottom, step.top)
        return loss

    def backward(self) -> None:
        """Compute the loss's gradient: overwrite the blobs' diffs, and add to the parameters'."""
        self._restore_loss_weights()
        for step in reversed(self.steps):
            # Only now, since a layer may keep things in its bottom's diff until its own backward.
            for i in step.idle_tops:
                step.top[i].diff[...] = 0
            if step.needs_backward:
                with step.spec.named_in_errors(), self.around(step):
                    step.layer.backward(step.top, step.propagate_down, step.bottom)

    def on_new_blobs(
        self, steps: list[Step], dtype: DTypeLike, device: str, inputs: InputShapes, around: Around
    ) -> Self:
        """Set the very layers of `steps` up again on new blobs. The caller has borrowed them."""
        net = copy.copy(self)
        net.steps, net.around = [copy.copy(step) for step in steps], around
        convert_parameters(steps, np.dtype(dtype), device)
        shapes = {name: self.blobs[name].shape for name in self.inputs}
        net._set_up(dtype, device, {**shapes, **inputs})
        return net

    def _build(
        self,
        source: Source,
        phase: str,
        dtype: DTypeLike,
        device: str,
        inputs: InputShapes | None,
        weights: str | os.PathLike[str] | None,
    ) -> None:
        message = parse(source)
        if np.dtype(dtype) not in FLOATS:
            raise TypeError(f"a Net runs in float32 or float64, not {np.dtype(dtype)}")
        spec = NetSpec(message, phase, {} if inputs is None else inputs)
        self.name, self.inputs = spec.name, list(spec.input_shapes)
        self.steps, self.force_backward, self.around = wire(spec), spec.force_backward, nullcontext
        given = {blob for step in self.steps for blob in step.layer.blobs}
        self._set_up(dtype, device, {})
        share_parameters(self.steps)
        plan_backward(self.steps, spec.force_backward)
        self.unset = {
            blob: float(blob.data.flat[0])
            for blobs in self.params.values()
            for blob in blobs
            if blob not in given and blob.count and blob.data.min() == blob.data.max()
        }
        cautions = list(dict.fromkeys(each for layer in spec.layers for each in layer.cautions()))
        hazards = (*unsafe_in_caffe(self.steps), *lost_in_caffe(self.steps))
        cautions += [problem for _, problem in hazards]
        for caution in cautions + ([] if weights is None else self._load(weights)):
            warnings.warn(caution, stacklevel=3)

    def _set_up(self, dtype: DTypeLike, device: str, shapes: InputShapes) -> None:
        self.blobs = _ByName()
        for step in self.steps:
            step.bottom = [self.blobs[name] for name in step.bottom_names]
            step.top = [
                self.blobs.setdefault(name, Blob(dtype=dtype, device=device))
                for name in step.top_names
            ]
            with step.spec.named_in_errors(), self.around(step):
                step.layer.setup(step.bottom, step.top)
            for name in shapes.keys() & (() if step.bottom else step.top_names):
                self.blobs[name].reshape(shapes[name])
        self.layers = _ByName({step.name: step.layer for step in self.steps})
        self.params = _ByName({name: it.blobs for name, it in self.layers.items() if it.blobs})

    def _load(self, path: str | os.PathLike[str]) -> list[str]:
        """Gives what to warn of."""
        loaded = load_weights(self.steps, path)
        self.unset = {b: value for b, value in self.unset.items() if storage_of(b) not in loaded}
        self.lacks_weights = lacking = [
            name
            for name in (self.params if self.lacks_weights is None else self.lacks_weights)
            if not loaded.issuperset(map(storage_of, self.params[name]))
        ]
        cautions = [f"{path} has no weights for {listed(lacking)}."] if lacking else []
        diverged = [
            f"{name}/param[{i}]"
            for name, blobs in self.params.items()
            for i, blob in enumerate(blobs)
            if storage_of(blob) in loaded and np.isnan(blob.data).any()
        ]
        if diverged:
            cautions.append(
                f"{path} holds NaN for {few(diverged)}, as after training has diverged. Take an "
                "earlier snapshot."
            )
        return cautions

    def _restore_loss_weights(self) -> None:
        """A layer that works in place writes its bottom's gradient over its top's weight."""
        for step in self.steps:
            for blob, weight in zip(step.top, step.loss_weights, strict=True):
                if weight and blob in step.bottom:
                    blob.diff[...] = weight
