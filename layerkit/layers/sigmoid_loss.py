"""The cross-entropy of independent yes-or-no predictions."""

import math

import numpy as np

from ..blob import Array
from ..layer import Blobs, Flags
from .labelled import NormalisedLoss
from .loops import compiled, threaded
from .sigmoids import sigmoid


class SigmoidCrossEntropyLoss(NormalisedLoss):
    """loss = -sum(t log p + (1 - t) log(1 - p)) / normalizer, with p = sigmoid(x).

    Bottoms: scores x and targets t, both (N, ...) with the same count. Top: ().
    The normalization is BATCH_SIZE unless it is given.
    """

    no_gradient = ("bottom[1]",)
    _default_normalization = "BATCH_SIZE"

    def _index_limits(self, bottom: Blobs) -> dict[int, int]:
        return {1: 2}

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._require_pair(bottom)
        self._ignored = math.nan if self.ignore_label is None else float(self.ignore_label)
        top[0].reshape()

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        loss, valid = _loss(bottom[0].data.ravel(), bottom[1].data.ravel(), self._ignored)
        self._divisor = self._normalizer(bottom[0].shape[0], bottom[0].count, valid)
        top[0].data[...] = loss / self._divisor

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, 1)
        if propagate_down[0]:
            arrays = bottom[0].data.ravel(), bottom[1].data.ravel(), bottom[0].diff.ravel()
            _gradient(*arrays, self._ignored, float(top[0].diff) / self._divisor)


@compiled
def _loss(x: Array, target: Array, ignored: float) -> tuple[float, int]:
    loss, valid = 0.0, 0
    for i in range(len(x)):
        if np.trunc(target[i]) != ignored:
            loss += math.log1p(math.exp(-abs(x[i]))) - x[i] * (target[i] - (x[i] >= 0))
            valid += 1
    return loss, valid


@threaded
def _gradient(x: Array, target: Array, diff: Array, ignored: float, scale: float) -> None:
    for i in range(len(x)):
        # Each form keeps its precision on the side where the prediction is confident.
        error = sigmoid(x[i]) - target[i] if x[i] < 0 else (1 - target[i]) - sigmoid(-x[i])
        diff[i] = 0 if np.trunc(target[i]) == ignored else scale * error
