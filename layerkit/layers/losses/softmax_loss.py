"""Losses on the softmax of class scores."""

import math

import numpy as np

from ...blob import Array
from ...layer import BlobCount, Blobs, Flags
from ...prototxt.binary import read_blob_values
from ..normalisation.softmax import softmax, softmax_on_gpu
from ..support import gpu
from ..support.base import Engine
from ..support.labelled import Labelled, NormalisedLoss, beyond_clamp
from ..support.loops import compiled

_kernels = gpu.kernels_beside(__file__)

# Caffe's clamps, which are the same in both dtypes and leave the gradient alone.
_SMALLEST_PROBABILITY = float(np.finfo(np.float32).tiny)
_SMALLEST_FOR_INFOGAIN = 1e-20


class _SoftmaxLoss(Labelled, NormalisedLoss):
    num_tops: BlobCount = (1, 2)
    axis: int = 1

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._match_labels(bottom, self.axis)
        self._prob = np.empty(self._shape, bottom[0].dtype)
        top[0].reshape()
        for blob in top[1:]:
            blob.reshape_like(bottom[0])

    def _take_labels(self, bottom: Blobs) -> None:
        self._labels = labels = self._read_labels(bottom, self.ignore_label)
        valid = int(np.count_nonzero(labels >= 0))
        self._divisor = self._normalizer(len(labels), labels.size, valid)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._take_labels(bottom)
        softmax(bottom[0].data.reshape(self._shape), self._prob, self._prob)
        top[0].data[...] = self._loss(bottom) / self._divisor
        for blob in top[1:]:
            blob.data = self._prob.reshape(blob.shape)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, 1, 2)
        if propagate_down[0]:
            self._gradient(float(top[0].diff) / self._divisor, bottom[0].diff.reshape(self._shape))

    def _loss(self, bottom: Blobs) -> float:
        raise NotImplementedError

    def _gradient(self, scale: float, diff: Array) -> None:
        raise NotImplementedError


class SoftmaxWithLoss(_SoftmaxLoss):
    """loss = -sum(log softmax(x)[label]) / normalizer.

    Bottoms: scores with the classes on `axis`; one label for each position on the other axes.
    Tops: (), and optionally the probabilities, which have no gradient.
    """

    no_gradient = ("bottom[1]", "top[1]")
    engine: Engine = "DEFAULT"

    def _outside_domain(self, bottom: Blobs) -> str:
        softmax(bottom[0].data.reshape(self._shape), self._prob, self._prob)  # a GPU keeps its own
        n, i = np.nonzero(self._labels >= 0)
        return beyond_clamp(self._prob[n, self._labels[n, i], i], _SMALLEST_PROBABILITY)

    def _loss(self, bottom: Blobs) -> float:
        return _log_loss(self._prob, self._labels)

    def _gradient(self, scale: float, diff: Array) -> None:
        _log_loss_gradient(self._prob, self._labels, scale, diff)

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        self._take_labels(bottom)
        self._gpu_labels = labels = gpu.integers(top[0], self._labels)
        self._gpu_prob = prob = softmax_on_gpu(bottom[0].gpu_data, self._shape)
        losses = gpu.scratch(prob, labels.size)
        arguments = *self._shape[1:], prob, labels, _SMALLEST_PROBABILITY, losses
        _kernels.launch("log_losses", labels.size, *arguments, threads=labels.size)
        gpu.total(losses, top[0].gpu_data, 1 / self._divisor)
        for blob in top[1:]:
            blob.gpu_data.set(prob)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, 1)
        if propagate_down[0]:
            diff, arrays = bottom[0].gpu_diff, (self._gpu_prob, self._gpu_labels, top[0].gpu_diff)
            arguments = *self._shape[1:], *arrays, self._divisor, diff
            _kernels.launch("log_loss_gradient", diff.size, *arguments, threads=diff.size)


class InfogainLoss(_SoftmaxLoss):
    """loss = -sum(H[label] . log softmax(x)) / normalizer.

    Bottoms: scores with K classes on `axis`; one label for each position on the other axes; and H,
    with K * K values, unless it is in the binary BlobProto file `source`.
    Tops: (), and optionally the probabilities, which have no gradient.
    """

    num_bottoms: BlobCount = (2, 3)
    no_gradient = ("bottom[1]", "bottom[2]", "top[1]")
    source: str | None = None

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        self._from_file = np.empty(0)
        if len(bottom) == 2:
            if self.source is None:
                raise self._refusal("it needs the infogain matrix, as bottom[2] or from source")
            try:
                self._from_file = read_blob_values(self.source)
            except (OSError, ValueError) as error:
                raise self._refusal(f"cannot read source {self.source!r}: {error}") from None

    def _matrix(self, bottom: Blobs) -> Array:
        return bottom[2].data if len(bottom) > 2 else self._from_file

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        classes, size = self._shape[1], self._matrix(bottom).size
        if size != classes**2:
            raise self._refusal(f"the infogain matrix has {size} values, not {classes} x {classes}")

    def _outside_domain(self, bottom: Blobs) -> str:
        return beyond_clamp(self._prob[self._gains != 0], _SMALLEST_FOR_INFOGAIN)

    def _loss(self, bottom: Blobs) -> float:
        rows = self._matrix(bottom).reshape(self._shape[1], -1)[self._labels]
        self._gains = np.where(self._labels[:, None] >= 0, rows.transpose(0, 2, 1), 0)
        return float(-np.sum(self._gains * np.log(np.maximum(self._prob, _SMALLEST_FOR_INFOGAIN))))

    def _gradient(self, scale: float, diff: Array) -> None:
        diff[:] = scale * (self._prob * self._gains.sum(axis=1, keepdims=True) - self._gains)


@compiled
def _log_loss(prob: Array, labels: Array) -> float:
    loss = 0.0
    for n, i in np.ndindex(labels.shape):
        if labels[n, i] >= 0:
            loss -= math.log(np.maximum(prob[n, labels[n, i], i], _SMALLEST_PROBABILITY))
    return loss


@compiled
def _log_loss_gradient(prob: Array, labels: Array, scale: float, diff: Array) -> None:
    for n, c, i in np.ndindex(prob.shape):
        label = labels[n, i]
        diff[n, c, i] = scale * (prob[n, c, i] - (c == label)) if label >= 0 else 0
