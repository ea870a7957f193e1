"""Layers with no bottom."""

from collections.abc import Sequence
from typing import TypeVar

from ..fillers import Constant, Filler
from ..layer import BlobCount, Blobs, Flags
from ..support.options import Dims, NonNegative
from .support import gpu
from .support.base import BuiltinLayer

Item = TypeVar("Item")


class _Source(BuiltinLayer):
    num_bottoms: BlobCount = 0
    num_tops: BlobCount = (1, None)
    shape: tuple[Dims, ...] = ()

    def _implied_tops(self, bottom: Blobs) -> int:
        return max(1, len(self.shape))

    def _for_each_top(self, name: str, values: Sequence[Item], top: Blobs) -> Sequence[Item]:
        if len(values) not in (1, len(top)):
            raise self._refusal(f"{name} has {len(values)} values; give one, or one for each top")
        return values if len(values) > 1 else [values[0]] * len(top)

    def _shape_tops(self, shapes: Sequence[Sequence[int]], top: Blobs) -> None:
        for blob, shape in zip(top, self._for_each_top("shape", shapes, top), strict=True):
            if min(shape, default=0) < 0:
                raise self._refusal(f"shape {shape} has a negative dimension")
            blob.reshape(shape)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        """The tops are shaped once, in setup, and then belong to the user."""

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        """There is nothing below."""

    backward_gpu = backward_cpu


class Input(_Source):
    """Tops that the user fills. `shape` is one shape for all tops, or one for each."""

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        if self.shape:
            self._shape_tops(self.shape, top)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        """The user has written the tops."""

    forward_gpu = forward_cpu


class DummyData(_Source):
    """Tops from fillers: constant ones are filled once, and random ones in every forward.

    `data_filler` and `shape` are each one for all tops, or one for each. So are `num`, `channels`,
    `height` and `width`, which are the old way to give shapes.
    """

    data_filler: tuple[Filler, ...] = (Constant(),)
    num: tuple[NonNegative, ...] = ()
    channels: tuple[NonNegative, ...] = ()
    height: tuple[NonNegative, ...] = ()
    width: tuple[NonNegative, ...] = ()

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        old = {name: getattr(self, name) for name in ("num", "channels", "height", "width")}
        shapes: Sequence[Sequence[int]] = self.shape
        if any(old.values()):
            if self.shape:
                raise self._refusal("give shape, or num, channels, height and width, not both")
            shapes = list(
                zip(*(self._for_each_top(*item, top) for item in old.items()), strict=True)
            )
        self._shape_tops(shapes, top)
        self._fillers = self._for_each_top("data_filler", self.data_filler, top)
        for blob, filler in zip(top, self._fillers, strict=True):
            filler.fill(blob, self.rng)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        for blob, filler in zip(top, self._fillers, strict=True):
            if not isinstance(filler, Constant):
                filler.fill(blob, self.rng)


class Parameter(BuiltinLayer):
    """y = p, a learnt blob that starts at 0. No bottom. Top and parameter have `shape`."""

    num_bottoms: BlobCount = 0
    shape: Dims = Dims(())

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        self._add_parameters((self.shape, Constant()))

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._check_parameters()
        top[0].reshape(self.shape)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        top[0].data = self.blobs[0].data

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if self.param_propagate_down[0]:
            self.blobs[0].diff += top[0].diff

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        top[0].gpu_data.set(self.blobs[0].gpu_data)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if self.param_propagate_down[0]:
            gpu.axpby(1, top[0].gpu_diff, 1, self.blobs[0].gpu_diff)
