"""Losses with one label for each sample, and no softmax."""

from typing import Literal

import numpy as np

from ...layer import Blobs, Flags
from ..support.base import BuiltinLoss
from ..support.labelled import Labelled, beyond_clamp

_SMALLEST_PROBABILITY = 1e-20  # Caffe's clamp


class _SampleLoss(Labelled, BuiltinLoss):
    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._match_labels(bottom, None)
        top[0].reshape()

    def _find_labelled(self, bottom: Blobs) -> None:
        """Note the flat positions of the right classes."""
        batch, classes, _ = self._shape
        self._labelled = self._read_labels(bottom).ravel() + classes * np.arange(batch)


class HingeLoss(_SampleLoss):
    """loss = sum(max(0, 1 - t * x) ^ p) / N, where t is 1 for the labelled class and else -1.

    p is 1 or 2, by `norm`. Bottoms: scores (N, ...) and N labels. Top: ().
    """

    norm: Literal["L1", "L2"] = "L1"

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._find_labelled(bottom)
        signed = bottom[0].data.flatten()
        signed[self._labelled] *= -1
        self._margins = np.maximum(0, 1 + signed)
        terms = self._margins if self.norm == "L1" else np.square(self._margins)
        top[0].data[...] = terms.sum() / self._shape[0]

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, 1)
        if propagate_down[0]:
            slopes = np.sign(self._margins) if self.norm == "L1" else 2 * self._margins
            slopes[self._labelled] *= -1
            bottom[0].diff.ravel()[:] = slopes * (top[0].diff / self._shape[0])


class MultinomialLogisticLoss(_SampleLoss):
    """loss = -sum(log p[label]) / N. Bottoms: probabilities (N, ...) and N labels. Top: ()."""

    def _outside_domain(self, bottom: Blobs) -> str:
        return beyond_clamp(bottom[0].data.ravel()[self._labelled], _SMALLEST_PROBABILITY)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._find_labelled(bottom)
        self._prob = np.maximum(bottom[0].data.ravel()[self._labelled], _SMALLEST_PROBABILITY)
        top[0].data[...] = -np.log(self._prob).mean()

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, 1)
        if propagate_down[0]:
            bottom[0].diff = 0
            bottom[0].diff.ravel()[self._labelled] = -top[0].diff / self._shape[0] / self._prob
