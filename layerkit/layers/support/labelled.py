"""What the layers that take class labels share."""

from typing import Literal

from ...blob import Array
from ...layer import BlobCount, Blobs
from .base import BuiltinLayer, BuiltinLoss


class Labelled(BuiltinLayer):
    """Scores in bottom[0], seen as (outer, classes, inner), and their labels in bottom[1]."""

    num_bottoms: BlobCount = 2
    no_gradient: tuple[str, ...] = ("bottom[1]",)
    _shape: tuple[int, int, int]

    def _index_limits(self, bottom: Blobs) -> dict[int, int]:
        return {1: self._shape[1]}

    def _match_labels(self, bottom: Blobs, axis: int | None) -> None:
        """With no `axis`, all the axes after the first make up the classes."""
        self._require_values(bottom)
        flat = bottom[0].shape[0], bottom[0].count_axes(1), 1
        self._shape = outer, _, inner = flat if axis is None else self._around(bottom[0], axis)
        if bottom[1].count != outer * inner:
            raise self._shape_error(bottom, 1, f"it needs {outer * inner} labels")

    def _read_labels(self, bottom: Blobs, ignore: int | None = None) -> Array:
        """As (outer, inner), with -1 for those to ignore."""
        return self._indices(bottom, 1, ignore=ignore).reshape(self._shape[0], self._shape[2])


class NormalisedLoss(BuiltinLoss):
    """A loss with Caffe's `loss_param`."""

    ignore_label: int | None = None
    normalization: Literal["FULL", "VALID", "BATCH_SIZE", "NONE"] | None = None
    normalize: bool | None = None  # the old way to choose between VALID and BATCH_SIZE
    _default_normalization = "VALID"

    def _mode(self) -> str:
        old = {True: "VALID", False: "BATCH_SIZE", None: self._default_normalization}
        return self.normalization or old[self.normalize]

    def _normalizer(self, batch: int, total: int, valid: int) -> int:
        return max(1, {"FULL": total, "VALID": valid, "BATCH_SIZE": batch, "NONE": 1}[self._mode()])


def beyond_clamp(probabilities: Array, least: float) -> str:
    """Caffe clamps a probability in the loss, and not in its gradient, which training needs."""
    is_clamped = (probabilities <= least).any()
    return f"a probability is below {least:.2g}, where Caffe clamps the loss" if is_clamped else ""
