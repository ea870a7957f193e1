"""The windows of a convolution in any number of dimensions, and unfolding them into columns."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...blob import MAX_COUNT, Array, Blob, Shape
from ...cuda import DeviceArray
from ...fillers import Constant, Filler
from ...layer import Blobs
from ...support.options import NonNegative, Positive
from ..support import gpu
from ..support.base import BuiltinLayer, Engine
from ..support.loops import threaded

_kernels = gpu.kernels_beside(__file__)


@dataclass(frozen=True)
class Patches:
    """Each field has one number for each spatial axis."""

    image: Shape
    grid: Shape  # how many windows
    kernel: Shape
    stride: Shape
    pad: Shape
    dilation: Shape

    @cached_property
    def sizes(self) -> tuple[int, int, int]:
        """The counts of the image, the kernel and the grid."""
        return math.prod(self.image), math.prod(self.kernel), math.prod(self.grid)

    @cached_property
    def sources(self) -> Array:
        """For each kernel element and window, the flat position in the image, or -1 in the pad."""
        table: Array = np.zeros((1, 1), np.int64)
        for size, windows, kernel, stride, pad, dilation in zip(
            self.image, self.grid, self.kernel, self.stride, self.pad, self.dilation, strict=True
        ):
            along = np.add.outer(np.arange(kernel) * dilation, np.arange(windows) * stride) - pad
            before, here = table[:, None, :, None], along[None, :, None, :]
            table = np.where((before >= 0) & (here >= 0) & (here < size), before * size + here, -1)
            table = table.reshape(-1, table.shape[2] * windows)
        return table.astype(np.int32)

    @cached_property
    def _runs(self) -> tuple[tuple[Array], np.uint64]:
        """`sources` row by row, so that the loops copy and need not look up.

        A row has its first source, its first window inside the image, and how many are.
        """
        width, stride = (self.grid[-1], self.stride[-1]) if self.grid else (1, 1)
        rows = self.sources.reshape(-1, width)
        first = np.argmax(rows >= 0, axis=1)
        start = np.maximum(rows[np.arange(len(rows)), first], 0)
        runs = np.column_stack(
            [start, first + width * np.arange(len(rows)), (rows >= 0).sum(axis=1)]
        )
        # Unsigned, or numba would test every index for being negative.
        return (runs.astype(np.uint64),), np.uint64(stride)

    def unfold(self, images: Array, columns: Array) -> None:
        """From (channels, image) to (channels, kernel * grid)."""
        _unfold(columns, images, *self._runs)

    def fold(self, columns: Array, images: Array) -> None:
        """The transpose of `unfold`: each image element gets the sum of its copies."""
        _fold(columns, images, *self._runs)

    @cached_property
    def _gpu_tables(self) -> tuple[Blob, Blob]:
        """`sources`, and its inverse for each kernel element."""
        image, kernel, windows = self.sizes
        copies = np.full((kernel, image), -1)
        k, p = np.nonzero(self.sources >= 0)
        copies[k, self.sources[k, p]] = k * windows + p
        return Blob.from_array(self.sources, np.int32), Blob.from_array(copies, np.int32)

    def unfold_on_gpu(self, images: DeviceArray, columns: DeviceArray) -> None:
        image, kernel, windows = self.sizes
        arguments = image, kernel * windows, self._gpu_tables[0].gpu_data, images, columns
        _kernels.launch("unfold", columns.size, *arguments, threads=columns.size)

    def fold_on_gpu(self, columns: DeviceArray, images: DeviceArray) -> None:
        image, kernel, windows = self.sizes
        arguments = image, kernel * windows, kernel, self._gpu_tables[1].gpu_data, columns, images
        _kernels.launch("fold", images.size, *arguments, threads=images.size)


@threaded
def _unfold(columns: Array, images: Array, whole: tuple[Array], stride: int) -> None:
    (runs,) = whole
    for c in range(len(images)):
        columns[c] = 0
        for r in range(len(runs)):
            source, target = runs[r, 0], runs[r, 1]
            if stride == 1:  # apart, so that it vectorises
                for i in range(runs[r, 2]):
                    columns[c, target + i] = images[c, source + i]
            else:
                for i in range(runs[r, 2]):
                    columns[c, target + i] = images[c, source + i * stride]


@threaded
def _fold(columns: Array, images: Array, whole: tuple[Array], stride: int) -> None:
    (runs,) = whole
    for c in range(len(images)):
        images[c] = 0
        for r in range(len(runs)):
            source, target = runs[r, 0], runs[r, 1]
            if stride == 1:
                for i in range(runs[r, 2]):
                    images[c, source + i] += columns[c, target + i]
            else:
                for i in range(runs[r, 2]):
                    images[c, source + i * stride] += columns[c, target + i]


class Windowed(BuiltinLayer):
    """A layer with Caffe's `convolution_param`. The axes after `axis` are spatial."""

    kernel_size: tuple[Positive, ...] = ()
    stride: tuple[Positive, ...] = ()
    pad: tuple[NonNegative, ...] = ()
    dilation: tuple[Positive, ...] = ()
    kernel_h: Positive | None = None
    kernel_w: Positive | None = None
    stride_h: Positive | None = None
    stride_w: Positive | None = None
    pad_h: NonNegative | None = None
    pad_w: NonNegative | None = None
    axis: int = 1
    num_output: NonNegative = 0
    group: Positive = 1
    bias_term: bool = True
    weight_filler: Filler = Constant()
    bias_filler: Filler = Constant()
    engine: Engine = "DEFAULT"
    force_nd_im2col: bool = False  # there is only the N-d form

    def _per_axis(self, name: str, axes: int, default: int | None) -> Shape:
        values: Shape = getattr(self, name)
        stem = name.removesuffix("_size")
        height, width = (getattr(self, f"{stem}_{side}", None) for side in "hw")
        if (height, width) != (None, None):
            if values or axes != 2 or (default != 0 and None in (height, width)):
                raise self._refusal(
                    f"give {name}, or for 2 spatial axes both {stem}_h and {stem}_w"
                )
            return height or 0, width or 0
        if not values and (default is not None or not axes):
            return (default or 0,) * axes
        if len(values) not in (1, axes):
            raise self._refusal(
                f"{name} has {len(values)} values; give one, or one for each of {axes} spatial axes"
            )
        return values if len(values) == axes else values * axes

    def _find_patches(self, bottom: Blobs, reverse: bool = False) -> Patches:
        """The windows of the bottom, or with `reverse` those of a top whose grid the bottom is."""
        given = bottom[0].shape[self._axis(bottom[0], self.axis) + 1 :]
        defaults = {"kernel_size": None, "stride": 1, "pad": 0, "dilation": 1}
        kernel, stride, pad, dilation = (
            self._per_axis(n, len(given), d) for n, d in defaults.items()
        )
        other = []
        for size, k, s, p, d in zip(given, kernel, stride, pad, dilation, strict=True):
            span = d * (k - 1) + 1
            other.append(
                s * (size - 1) + span - 2 * p if reverse else (size + 2 * p - span) // s + 1
            )
        if min((*given, *other), default=1) < 1:
            problem = "leaves no output" if reverse else "is larger than the input"
            rule = f"the kernel {kernel}, with dilation {dilation} and pad {pad}, {problem}"
            raise self._shape_error(bottom, 0, rule)
        image, grid = (tuple(other), given) if reverse else (given, tuple(other))
        if math.prod(kernel) * math.prod(grid) > MAX_COUNT:
            raise self._shape_error(bottom, 0, "one channel unfolds to over 2^31 - 1 elements")
        return Patches(image, grid, kernel, stride, pad, dilation)
