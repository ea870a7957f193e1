"""A net as one layer, from its inputs and parameters to its loss."""

from typing import Any

import numpy as np

from ...layer import Blobs, Flags, LossLayer
from ...net.backward_plan import outputs, plan_backward
from ...net.flow import parameter_owners, without_true_gradient
from ...traits import Traits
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
        self.owners = parameter_owners(filled.net)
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
        self.no_gradient = without_true_gradient(net, self.blobs)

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
