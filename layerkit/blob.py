"""Blob: an array of values (data) and an array of gradients (diff) of one shape."""

from __future__ import annotations

import math
import operator
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .cuda.array import DeviceArray
from .cuda.backend import GPU_DEVICES, backend_of
from .cuda.memory import SyncedMemory

Array = NDArray[Any]
Shape = tuple[int, ...]

MAX_COUNT = 2**31 - 1
_VALUES_SHOWN = 12  # in a repr; more are given by their range
FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
# Drawn boxes. As integers they get no gradient, but operators of torch and JAX take them as floats.
BOXES = np.dtype(np.int64, metadata={"boxes": True})
_DTYPES = {*FLOATS, np.dtype(np.int32)}
DEVICES = ("cpu", *GPU_DEVICES)

# Set while a layer's GPU hook runs, so that the blobs which it makes for itself need no device.
running_device: ContextVar[str] = ContextVar("running_device", default="cpu")


class Blob:
    """Two numpy arrays of one shape: values in `data`, and their gradient in `diff`.

    `Blob(2, 10, 3)` is all zeros, and `Blob()` is a scalar, of shape ().
    """

    def __init__(self, *shape: Any, dtype: DTypeLike = np.float64, device: str = "cpu") -> None:
        self._dtype: np.dtype[Any] = np.dtype(dtype)
        if self._dtype not in _DTYPES:
            raise TypeError(f"a Blob holds float32, float64 or int32, not {self._dtype}")
        if device not in DEVICES:
            raise ValueError(f"unknown device {device!r}: choose from {', '.join(DEVICES)}")
        if device != "cpu":
            backend_of(device)  # says now what is missing, and not in the middle of a pass
        self._device = device
        self._loss_weight = 0.0
        dims = _as_shape(shape)
        self._allocate(math.prod(dims))
        self._view(dims)

    @classmethod
    def from_array(
        cls, values: ArrayLike, dtype: DTypeLike | None = None, device: str = "cpu"
    ) -> Blob:
        """Copy `values`. Integers become float64, because Caffe's labels are floats."""
        array = as_array("a Blob", values)
        if dtype is None:
            dtype = np.float32 if array.dtype.type is np.float32 else np.float64
        blob = cls(array.shape, dtype=dtype, device=device)
        blob.data[...] = array
        return blob

    @property
    def data(self) -> Array:
        """The values, writable. `blob.data = x` copies x into the same buffer."""
        if not self._data_memory.host_is_current:
            self._data_memory.to_host()
        return self._data

    @data.setter
    def data(self, values: ArrayLike) -> None:
        _copy_into(self.data, values, "data")

    @property
    def diff(self) -> Array:
        """The gradient of the loss with respect to the values, writable like `data`."""
        if not self._diff_memory.host_is_current:
            self._diff_memory.to_host()
        return self._diff

    @diff.setter
    def diff(self, values: ArrayLike) -> None:
        _copy_into(self.diff, values, "diff")

    @property
    def gpu_data(self) -> DeviceArray:
        """The values on the device. Ask for it anew after each use of `data`, and the reverse."""
        return self._on_device(self._data_memory)

    @property
    def gpu_diff(self) -> DeviceArray:
        """The gradient on the device."""
        return self._on_device(self._diff_memory)

    @property
    def dtype(self) -> np.dtype[Any]:
        """float32 or float64; or int32, for indices that a layer keeps."""
        return self._dtype

    @property
    def device(self) -> str:
        """Where a layer runs on it: "cpu", "cuda" or "cuda-emulated"."""
        return self._device

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self._shape

    @property
    def count(self) -> int:
        """The number of elements."""
        return self._data.size

    @property
    def num_axes(self) -> int:
        """The length of `shape`."""
        return len(self._shape)

    @property
    def num(self) -> int:
        """The batch size: N of the shape (N, C, H, W). An axis that is missing counts as 1."""
        return self._image_axis(0)

    @property
    def channels(self) -> int:
        """C of that shape."""
        return self._image_axis(1)

    @property
    def height(self) -> int:
        """H of that shape."""
        return self._image_axis(2)

    @property
    def width(self) -> int:
        """W of that shape."""
        return self._image_axis(3)

    def count_axes(self, start: int, end: int | None = None) -> int:
        """The product of `shape[start:end]`."""
        axes = len(self._shape)
        stop = axes if end is None else end
        first, last = (axis + axes if axis < 0 else axis for axis in (start, stop))
        if not 0 <= first <= last <= axes:
            raise ValueError(f"axes {start} to {stop} are not a range in shape {self._shape}")
        return math.prod(self._shape[first:last])

    def reshape(self, *shape: Any) -> None:
        """Change the shape. Data and diff are kept unless the blob outgrows its storage."""
        dims = _as_shape(shape)
        if dims != self._shape:
            if math.prod(dims) > self._data_memory.host.size:
                self._allocate(math.prod(dims))
            self._view(dims)

    def reshape_like(self, other: Blob) -> None:
        """Take the shape of another Blob."""
        if other.shape != self._shape:
            self.reshape(other.shape)

    def __repr__(self) -> str:
        """It copies nothing from a device, which would make arrays kept from there stale."""
        parts = [*map(str, self._shape), f"dtype={self._dtype}", f"device={self._device!r}"]
        data = "data=" + _shown(self._data, self._data_memory)
        diff = "diff=" + _shown(self._diff, self._diff_memory)
        return f"Blob({', '.join([*parts, data, diff])})"

    def _image_axis(self, axis: int) -> int:
        if len(self._shape) > 4:
            raise ValueError(
                f"num, channels, height and width need at most 4 axes; use shape: {self._shape}"
            )
        return self._shape[axis] if axis < len(self._shape) else 1

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._view(self._shape)  # a copy's views must be of the copy's own storage

    def _on_device(self, memory: SyncedMemory) -> DeviceArray:
        device = running_device.get() if self._device == "cpu" else self._device
        if device == "cpu":
            raise ValueError(
                'this Blob is on "cpu"; for gpu_data and gpu_diff, make it with device="cuda" '
                'or "cuda-emulated"'
            )
        return memory.to_device(device)._view(self._shape)

    def _allocate(self, count: int) -> None:
        self._data_memory = SyncedMemory(np.zeros(count, self._dtype), zeros=True)
        self._diff_memory = SyncedMemory(np.zeros(count, self._dtype), zeros=True)
        self._weigh(self._loss_weight)

    def _view(self, shape: Shape) -> None:
        count = math.prod(shape)
        self._shape = shape
        self._layout = (shape, self._dtype, self._device)  # what a layer compares between calls
        self._data = self._data_memory.host[:count].reshape(shape)
        self._diff = self._diff_memory.host[:count].reshape(shape)

    def _convert(self, dtype: np.dtype[Any], device: str) -> None:
        if (dtype, device) != (self._dtype, self._device):
            if dtype != self._dtype:
                self._data_memory = SyncedMemory(self._data_memory.to_host().astype(dtype))
                self._diff_memory = SyncedMemory(self._diff_memory.to_host().astype(dtype))
            self._dtype, self._device = dtype, device
            self._view(self._shape)

    def _share(self, owner: Blob) -> None:
        """Become another name for the data and diff of `owner`, which has the same count."""
        self._dtype, self._device = owner._dtype, owner._device
        self._data_memory, self._diff_memory = owner._data_memory, owner._diff_memory
        self._view(self._shape)

    def _weigh(self, loss_weight: float) -> None:
        """Fill the diff with a loss weight, now and whenever the storage grows."""
        self._loss_weight = loss_weight
        if loss_weight:
            self._diff_memory.to_host()[:] = loss_weight


def discard_device_data(blob: Blob) -> None:
    """Make the host's data current without a copy, for a caller that will overwrite it."""
    blob._data_memory.forget_device()


def storage_of(blob: Blob) -> object:
    """Give what is the same for blobs that share their data."""
    return blob._data_memory


def _shown(values: Array, memory: SyncedMemory) -> str:
    if memory.on_device:
        return "<on the device>"
    if values.size <= _VALUES_SHOWN:
        return " ".join(
            np.array2string(values, separator=", ", formatter={"all": "{:g}".format}).split()
        )
    low, high = values.min(), values.max()
    return f"<all {low:g}>" if low == high else f"<from {low:g} to {high:g}>"


def _as_shape(dims: tuple[Any, ...]) -> Shape:
    if not dims:
        return ()
    if len(dims) == 1 and isinstance(dims[0], (tuple, list)):
        dims = tuple(dims[0])
    try:
        shape = tuple(map(operator.index, dims))
    except TypeError:
        raise TypeError(
            "a shape is made of integers; to make a Blob from values, use Blob.from_array"
        ) from None
    if shape and min(shape) < 0:
        raise ValueError(f"shape {shape} has a negative dimension")
    if math.prod(shape) > MAX_COUNT:
        raise ValueError(
            f"shape {shape} has more than the 2^31 - 1 elements that a Blob can hold; "
            "use a smaller batch"
        )
    return shape


def as_array(name: str, item: Any) -> Array:
    """Take the real numbers of a Blob or of anything like an array. `name` is for errors."""
    try:
        array = item.data if isinstance(item, Blob) else np.asarray(item)
    except ValueError as error:
        raise ValueError(f"{name} is not an array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def _copy_into(target: Array, values: ArrayLike, name: str) -> None:
    array = as_array("a Blob", values)
    try:
        target[...] = array
    except ValueError:
        raise ValueError(
            f"cannot copy shape {array.shape} into the {name} of a Blob of shape {target.shape}; "
            "reshape the blob first"
        ) from None
