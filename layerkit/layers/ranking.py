"""Layers that rank scores. They have no gradient."""

import numpy as np

from ..layer import BlobCount, Blobs
from ..support.options import Positive
from .support import gpu
from .support.base import BuiltinLayer
from .support.labelled import Labelled

_kernels = gpu.kernels_beside(__file__)


class Accuracy(Labelled):
    """The share of labels whose score is among the `top_k` highest. A tie counts against it.

    Bottoms: scores with K classes on `axis`; one label for each position on the other axes.
    Tops: (), and optionally (K,) with the share for each class.
    """

    num_tops: BlobCount = (1, 2)
    no_gradient = ("bottom[0]", "bottom[1]")
    top_k: Positive = 1
    axis: int = 1
    ignore_label: int | None = None

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._match_labels(bottom, self.axis)
        if self.top_k > self._shape[1]:
            raise self._shape_error(bottom, 0, f"it has fewer classes than top_k, {self.top_k}")
        top[0].reshape()
        for blob in top[1:]:
            blob.reshape(self._shape[1])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        scores, labels = (
            bottom[0].data.reshape(self._shape),
            self._read_labels(bottom, self.ignore_label),
        )
        own = np.take_along_axis(scores, labels[:, None], axis=1)
        valid, hits = labels >= 0, (scores >= own).sum(axis=1) <= self.top_k
        right, seen = (
            np.bincount(labels[m], minlength=self._shape[1]) for m in (valid & hits, valid)
        )
        top[0].data[...] = right.sum() / max(seen.sum(), 1)
        for blob in top[1:]:
            blob.data = right / np.maximum(seen, 1)

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        outer, classes, inner = self._shape
        labels = gpu.integers(top[0], self._read_labels(bottom, self.ignore_label))
        tallies = gpu.zeros(top[0], 2 * classes, np.int32)
        sizes = outer * inner, classes, inner, self.top_k
        _kernels.launch("tally", *sizes, bottom[0].gpu_data, labels, tallies, threads=sizes[0])
        by_class = top[1].gpu_data if len(top) > 1 else None
        _kernels.launch("shares", classes, tallies, top[0].gpu_data, by_class, threads=classes)

    backward_cpu = backward_gpu = Labelled._refuse_backward


class ArgMax(BuiltinLayer):
    """The positions of the `top_k` highest values. Of equal values, the later comes first.

    Without `axis`: bottom (N, ...), and top (N, 1, top_k), or (N, 2, top_k) with `out_max_val`,
    which adds the values. With `axis`: that axis becomes `top_k` long, and `out_max_val` gives the
    values in place of the positions.
    """

    no_gradient = ("bottom[0]",)
    out_max_val: bool = False
    top_k: Positive = 1
    axis: int | None = None

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._require_values(bottom)
        old = bottom[0].shape
        if self.axis is None:
            self._shape = old[0], bottom[0].count_axes(1), 1
            new = (old[0], 1 + self.out_max_val, self.top_k, *[1] * (len(old) - 3))
        else:
            self._shape, axis = self._around(bottom[0], self.axis), self._axis(bottom[0], self.axis)
            new = (*old[:axis], self.top_k, *old[axis + 1 :])
        if self.top_k > self._shape[1]:
            raise self._shape_error(
                bottom, 0, f"it has fewer values to rank than top_k, {self.top_k}"
            )
        top[0].reshape(new)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].data.reshape(self._shape)
        result = order = np.argsort(x, axis=1, kind="stable")[:, ::-1][:, : self.top_k]
        if self.out_max_val:
            values = np.take_along_axis(x, order, axis=1)
            result = np.hstack([order, values]) if self.axis is None else values
        top[0].data = result.reshape(top[0].shape)

    backward_cpu = backward_gpu = BuiltinLayer._refuse_backward
