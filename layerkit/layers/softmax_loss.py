"""Softmax and the logistic loss in one layer."""

import math
from typing import Literal

import numpy as np

from ..blob import Array
from ..layer import BlobCount, Blobs, Flags
from .base import BuiltinLoss, Engine
from .loops import compiled

_SMALLEST_PROBABILITY = float(np.finfo(np.float32).tiny)  # Caffe's clamp, in both dtypes


class SoftmaxWithLoss(BuiltinLoss):
    """loss = -sum(log softmax(x)[label]) / normalizer.

    Bottoms: scores with the classes on `axis`; one label for each position on the other axes.
    Tops: (), and optionally the probabilities, which have no gradient.
    """

    num_tops: BlobCount = (1, 2)
    no_gradient = ("bottom[1]", "top[1]")

    axis: int = 1
    ignore_label: int | None = None
    normalization: Literal["FULL", "VALID", "BATCH_SIZE", "NONE"] | None = None
    normalize: bool | None = None
    engine: Engine = "DEFAULT"

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._require_values(bottom)
        self._shape = outer, _, inner = self._around(bottom[0], self.axis)
        if bottom[1].count != outer * inner:
            raise self._shape_error(bottom, 1, f"it needs {outer * inner} labels")
        top[0].reshape()
        for blob in top[1:]:
            blob.reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        outer, classes, inner = self._shape
        labels = self._indices(bottom, 1, classes, ignore=self.ignore_label)
        self._labels = labels.reshape(outer, inner)
        scores = bottom[0].data.reshape(self._shape)
        self._prob = np.exp(scores - scores.max(axis=1, keepdims=True))
        self._prob /= self._prob.sum(axis=1, keepdims=True)
        mode = self.normalization or ("BATCH_SIZE" if self.normalize is False else "VALID")
        valid = int(np.count_nonzero(labels >= 0))
        counts = {"FULL": labels.size, "VALID": valid, "BATCH_SIZE": outer, "NONE": 1}
        self._normalizer = max(1, counts[mode])
        top[0].data[...] = _log_loss(self._prob, self._labels) / self._normalizer
        for blob in top[1:]:
            blob.data = self._prob.reshape(blob.shape)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, 1)
        if propagate_down[0]:
            scale = float(top[0].diff) / self._normalizer
            _gradient(self._prob, self._labels, scale, bottom[0].diff.reshape(self._shape))


@compiled
def _log_loss(prob: Array, labels: Array) -> float:
    loss = 0.0
    for n, i in np.ndindex(labels.shape):
        if labels[n, i] >= 0:
            loss -= math.log(np.maximum(prob[n, labels[n, i], i], _SMALLEST_PROBABILITY))
    return loss


@compiled
def _gradient(prob: Array, labels: Array, scale: float, diff: Array) -> None:
    for n, c, i in np.ndindex(prob.shape):
        label = labels[n, i]
        diff[n, c, i] = scale * (prob[n, c, i] - (c == label)) if label >= 0 else 0
