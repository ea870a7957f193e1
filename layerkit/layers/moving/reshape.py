"""Layers that give the same values another shape."""

import math
from typing import Annotated

from ...layer import Blobs, Flags
from ...support.options import Dims
from ..support.base import BuiltinLayer


class _Relabel(BuiltinLayer):
    """They copy, where Caffe shares memory, so that a later layer in place cannot reach back."""

    _copies_values = True

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        top[0].data.ravel()[:] = bottom[0].data.ravel()

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            bottom[0].diff.ravel()[:] = top[0].diff.ravel()

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        top[0].gpu_data.set(bottom[0].gpu_data)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            bottom[0].gpu_diff.set(top[0].gpu_diff)


class Flatten(_Relabel):
    """y = x. Bottom: any shape. Top: the same, with axes `axis` to `end_axis` made into one."""

    axis: int = 1
    end_axis: int = -1

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        start = self._axis(bottom[0], self.axis)
        stop = self._axis(bottom[0], self.end_axis, "end_axis") + 1
        if stop < start:
            raise self._shape_error(
                bottom, 0, f"end_axis {self.end_axis} is before axis {self.axis}"
            )
        shape = bottom[0].shape
        top[0].reshape(*shape[:start], math.prod(shape[start:stop]), *shape[stop:])


class Reshape(_Relabel):
    """y = x. Bottom: any shape. Top: the same, with `num_axes` axes from `axis` on made `shape`.

    In `shape`, 0 copies the bottom's size at that place, and one -1 takes what is left.
    """

    shape: Dims = Dims(())
    axis: int = 0
    num_axes: Annotated[int, -1] = -1

    def _check_options(self) -> None:
        if self.shape.count(-1) > 1 or min(self.shape, default=0) < -1:
            raise self._refusal(f"shape {self.shape} may hold one -1, and nothing else below 0")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        old = bottom[0].shape
        start = self.axis if self.axis >= 0 else len(old) + self.axis + 1
        stop = len(old) if self.num_axes == -1 else start + self.num_axes
        if not 0 <= start <= stop <= len(old):
            rule = f"axis {self.axis} and num_axes {self.num_axes} are out of range"
            raise self._shape_error(bottom, 0, rule)
        if 0 in self.shape[len(old) - start :]:
            raise self._shape_error(bottom, 0, f"a 0 in shape {self.shape} has no axis to copy")
        middle = [size or old[start + i] for i, size in enumerate(self.shape)]
        new = [*old[:start], *middle, *old[stop:]]
        if -1 in new and (known := -math.prod(new)):
            new[new.index(-1)] = bottom[0].count // known
        if -1 in new or math.prod(new) != bottom[0].count:
            rule = f"its {bottom[0].count} values do not fit shape {self.shape}"
            raise self._shape_error(bottom, 0, rule)
        top[0].reshape(new)
