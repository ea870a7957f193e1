"""The cross-entropy of independent yes-or-no predictions."""

import math

import numpy as np

from ...blob import Array
from ...layer import Blobs, Flags
from ..neurons.sigmoids import sigmoid
from ..support import gpu
from ..support.labelled import NormalisedLoss
from ..support.loops import compiled, threaded

_kernels = gpu.kernels_beside(__file__)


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

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        count, self._totals = bottom[0].count, gpu.zeros(top[0], 2, np.float64)
        inputs = bottom[0].gpu_data, bottom[1].gpu_data, self._ignored, self._totals
        _kernels.launch(
            "add_losses", count, *inputs, threads=min(count, 2**16), block=gpu.block_for(count)
        )
        divisor = 0 if self._mode() == "VALID" else self._normalizer(bottom[0].shape[0], count, 0)
        _kernels.launch("normalise", divisor, self._totals, top[0].gpu_data, grid=1, block=1)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, 1)
        if propagate_down[0]:
            inputs = bottom[0].gpu_data, bottom[1].gpu_data, self._ignored, self._totals
            count, diffs = bottom[0].count, (top[0].gpu_diff, bottom[0].gpu_diff)
            _kernels.launch("gradient", count, *inputs, *diffs, threads=count)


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
