"""A net as one layer, from its inputs and parameters to its loss."""

from typing import Any

import numpy as np

from ...blob import storage_of
from ...layer import Blobs, Flags, Layer, LossLayer
from ...net import Net
from ...net.backward_plan import outputs, plan_backward
from ...traits import Traits, traits_of
from .inputs import FilledNet


class _NetsNames(Traits["WholeNet"]):
    def blob_name(self, role: str, number: int) -> str:
        return self.layer.names.get(role, [super().blob_name(role, number)])[number]


class WholeNet(LossLayer):
    """Its bottoms are the net's inputs. With no loss, its top is a random sum of the outputs."""

    _traits = _NetsNames

    def __init__(self, filled: FilledNet) -> None:
        self._model, self._labels = filled.net, filled.labels
        self.has_loss = any(any(step.loss_weights) for step in filled.net.steps)
        self.owners = _parameter_owners(filled.net)
        params = [f"{owner}/param[{i}]" for owner, i in self.owners]
        self.names = {"bottom": filled.net.inputs, "param": params}

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        shapes = {name: blob.shape for name, blob in zip(self._model.inputs, bottom, strict=True)}
        self._net = net = self._model.copy(top[0].dtype, top[0].device, shapes)
        if not self.has_loss:
            unread = outputs(net.steps)
            for step in reversed(net.steps):
                step.loss_weights = [float(name in unread) for name in step.top_names]
                unread.difference_update(step.top_names)
            plan_backward(net.steps, force=True)
        for step in net.steps:
            flags = zip(step.bottom_names, step.propagate_down, strict=True)
            step.propagate_down = [flag and name not in self._labels for name, flag in flags]
        self._layers = [step.layer for step in net.steps]  # a check looks here for their rngs
        self.blobs = [net.params[name][i] for name, i in self.owners]
        self.no_gradient = _without_true_gradient(net, self.blobs)

    def reset(self) -> None:
        for layer in self._layers:
            layer.reset()

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        for name, blob in zip(self._net.inputs, bottom, strict=True):
            self._net.blobs[name].reshape_like(blob)
            self._net.blobs[name].data = blob.data
        self._net.forward()
        terms = (self._net.blobs[name].data * weight for name, weight in self._weights().items())
        top[0].data[...] = sum(float(term.sum()) for term in terms)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        frozen = [
            b for b, flag in zip(self.blobs, self.param_propagate_down, strict=True) if not flag
        ]
        kept = [blob.diff.copy() for blob in frozen]
        self._net.backward({name: top[0].diff * w for name, w in self._weights().items()})
        for blob, diff in zip(frozen, kept, strict=True):
            blob.diff = diff
        for name, blob, wanted in zip(self._net.inputs, bottom, propagate_down, strict=True):
            if wanted:
                blob.diff = self._net.blobs[name].diff

    def _weights(self) -> dict[str, Any]:
        steps, blobs = self._net.steps, self._net.blobs
        pairs = (pair for s in steps for pair in zip(s.top_names, s.loss_weights, strict=True))
        weights = {name: weight for name, weight in pairs if weight}
        if self.has_loss:
            return weights
        # Equal weights would not do for outputs: a softmax always sums to 1.
        return {name: np.random.default_rng(0).normal(size=blobs[name].shape) for name in weights}


def _parameter_owners(net: Net) -> list[tuple[str, int]]:
    """A layer and a number for each parameter. Shared ones come once."""
    owners: dict[object, tuple[str, int]] = {}
    for name, blobs in net.params.items():
        for i, blob in enumerate(blobs):
            owners.setdefault(storage_of(blob), (name, i))
    return list(owners.values())


def _without_true_gradient(net: Net, parameters: Blobs) -> list[str]:
    """What does not reach the loss, or does by a path whose gradient is stopped on purpose."""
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
