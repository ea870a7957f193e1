"""A net as one layer, from its inputs and parameters to its loss."""

import numpy as np

from ..backward_plan import outputs, plan_backward
from ..blob import Array, Blob
from ..blob_rules import no_gradient
from ..layer import Blobs, Flags, Layer, LossLayer
from ..net import Net
from .net_inputs import FilledNet


class WholeNet(LossLayer):
    """Its bottoms are the net's inputs. With no loss, its top is a random sum of the outputs."""

    def __init__(self, filled: FilledNet) -> None:
        self._model, self._labels = filled.net, filled.labels
        self.has_loss = any(any(step.loss_weights) for step in filled.net._steps)
        self.owners = _parameter_owners(filled.net)

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        shapes = {name: blob.shape for name, blob in zip(self._model._inputs, bottom, strict=True)}
        self._net = net = self._model._rebuilt(top[0].dtype, top[0].device, shapes)
        if not self.has_loss:
            unread = outputs(net._steps)
            for step in reversed(net._steps):
                step.loss_weights = [float(name in unread) for name in step.top_names]
                unread.difference_update(step.top_names)
            plan_backward(net._steps, force=True)
        for step in net._steps:
            flags = zip(step.bottom_names, step.propagate_down, strict=True)
            step.propagate_down = [flag and name not in self._labels for name, flag in flags]
        self._layers = [step.layer for step in net._steps]  # a check looks here for their rngs
        self.blobs = [net.params[name][i] for name, i in self.owners]
        self.no_gradient = _without_true_gradient(net, self.blobs)

    def reset(self) -> None:
        for layer in self._layers:
            layer.reset()

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        for name, blob in zip(self._net._inputs, bottom, strict=True):
            self._net.blobs[name].reshape_like(blob)
            self._net.blobs[name].data = blob.data
        loss = 0.0
        for step in self._net._steps:
            with step.spec.named_in_errors():
                step.layer.forward(step.bottom, step.top)
            for blob, weight in zip(step.top, step.loss_weights, strict=True):
                loss += float(np.sum(blob.data * self._weights(blob, weight))) if weight else 0
        top[0].data[...] = loss

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        frozen = [
            b for b, flag in zip(self.blobs, self.param_propagate_down, strict=True) if not flag
        ]
        kept = [blob.diff.copy() for blob in frozen]
        for step in reversed(self._net._steps):
            for blob, weight in zip(step.top, step.loss_weights, strict=True):
                if weight or blob in step.idle_tops:
                    blob.diff = top[0].diff * self._weights(blob, weight)
            if step.needs_backward:
                with step.spec.named_in_errors():
                    step.layer.backward(step.top, step.propagate_down, step.bottom)
        for blob, diff in zip(frozen, kept, strict=True):
            blob.diff = diff
        for name, blob, wanted in zip(self._net._inputs, bottom, propagate_down, strict=True):
            if wanted:
                blob.diff = self._net.blobs[name].diff

    def _weights(self, blob: Blob, weight: float) -> Array | float:
        # Equal weights would not do for outputs: a softmax always sums to 1.
        return (
            weight if self.has_loss else weight * np.random.default_rng(0).normal(size=blob.shape)
        )


def _parameter_owners(net: Net) -> list[tuple[str, int]]:
    """A layer and a number for each parameter. Shared ones come once."""
    owners: dict[int, tuple[str, int]] = {}
    for name, blobs in net.params.items():
        for i, blob in enumerate(blobs):
            owners.setdefault(id(blob._data_memory), (name, i))
    return list(owners.values())


def _without_true_gradient(net: Net, parameters: Blobs) -> list[str]:
    """What does not reach the loss, or does by a path whose gradient is stopped on purpose."""
    names = {id(blob._data_memory): f"param[{i}]" for i, blob in enumerate(parameters)}
    inputs = {name: f"bottom[{i}]" for i, name in enumerate(net._inputs)}
    # For each blob, the sources whose gradient comes through it, and those whose is stopped.
    passing: dict[str, set[str]] = {}
    stopped: dict[str, set[str]] = {}
    checked: set[str] = set()
    blocked: set[str] = set()
    for step in net._steps:
        layer: Layer = step.layer
        through: set[str] = set()
        halted: set[str] = set()
        for name, flag in zip(step.bottom_names, step.propagate_down, strict=True):
            (through if flag else halted).update(passing[name])
            halted.update(stopped[name])
        for blob, flag in zip(layer.blobs, layer.param_propagate_down, strict=True):
            (through if flag else halted).add(names[id(blob._data_memory)])
        for i, name in enumerate(step.top_names):
            silent = f"top[{i}]" in no_gradient(layer)
            own = {inputs[name]} if name in inputs and not step.bottom else set()
            passing[name] = own if silent else through | own
            stopped[name] = halted | through if silent else halted
            if step.loss_weights[i]:
                checked |= passing[name]
                blocked |= stopped[name]
    return [name for name in (*names.values(), *inputs.values()) if name not in checked - blocked]
