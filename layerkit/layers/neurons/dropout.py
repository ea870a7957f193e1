"""Dropout."""

from typing import Annotated

from ...blob import Array
from ...layer import Blobs, Flags
from ..support import gpu
from ..support.base import BuiltinLayer
from ..support.counter_rng import new_seed, uniform
from ..support.loops import compiled

_kernels = gpu.kernels_beside(__file__)


class Dropout(BuiltinLayer):
    """In training, y = 0 with probability p = dropout_ratio, else x / (1 - p). In testing, y = x.

    Bottom and top have any one shape.
    """

    dropout_ratio: Annotated[float, 0] = 0.5
    _works_in_place = True

    def _check_options(self) -> None:
        if self.dropout_ratio >= 1:
            raise self._refusal(f"dropout_ratio must be below 1, not {self.dropout_ratio}")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape_like(bottom[0])

    def _draw(self) -> tuple[int, float]:
        """The seed and the ratio, from which backward makes the same mask again."""
        self._mask = (new_seed(self.rng), self.dropout_ratio) if self.phase == "TRAIN" else (0, 0.0)
        return self._mask

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        _drop(bottom[0].data.ravel(), top[0].data.ravel(), *self._draw())

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            _drop(top[0].diff.ravel(), bottom[0].diff.ravel(), *self._mask)

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        count = top[0].count
        _kernels.launch(
            "drop", count, bottom[0].gpu_data, top[0].gpu_data, *self._draw(), threads=count
        )

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            count = top[0].count
            _kernels.launch(
                "drop", count, top[0].gpu_diff, bottom[0].gpu_diff, *self._mask, threads=count
            )


@compiled
def _drop(values: Array, kept: Array, seed: int, ratio: float) -> None:
    scale = 1 / (1 - ratio)
    for i in range(len(values)):
        kept[i] = values[i] * (scale if uniform(seed, i) >= ratio else 0)
