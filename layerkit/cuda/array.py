"""An array in device memory."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .backend import Allocation, Backend, backend_of


class DeviceArray:
    """C-contiguous values on a device, as `blob.gpu_data` gives them.

    Kernels see it flat, and so does slicing: `array[offset:]` is Caffe's `pointer + offset`.

    shape, size, dtype: as in numpy.
    ptr: its address on the device.
    """

    __slots__ = ("_allocation", "_backend", "dtype", "ptr", "shape", "size")

    def __init__(
        self,
        backend: Backend,
        allocation: Allocation | None,
        ptr: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
    ) -> None:
        self._backend, self._allocation = backend, allocation
        self.ptr, self.shape, self.dtype, self.size = ptr, shape, dtype, math.prod(shape)

    @classmethod
    def _empty(cls, size: int, dtype: DTypeLike, device: str) -> DeviceArray:
        backend, dtype = backend_of(device), np.dtype(dtype)
        allocation = backend.allocate(int(size) * dtype.itemsize) if size else None
        return cls(
            backend, allocation, allocation.address if allocation else 0, (int(size),), dtype
        )

    @property
    def device(self) -> str:
        """Where it lies: "cuda" or "cuda-emulated"."""
        return self._backend.name

    @property
    def nbytes(self) -> int:
        """Its size in bytes."""
        return self.size * self.dtype.itemsize

    def __getitem__(self, part: slice) -> DeviceArray:
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise TypeError("a device array takes only a flat slice; use get() to read values")
        start, stop, _ = part.indices(self.size)
        return self._view((max(stop - start, 0),), start)

    def get(self) -> NDArray[Any]:
        """A copy on the host."""
        values = np.empty(self.shape, self.dtype)
        if self.size:
            self._backend.download(self.ptr, values)
        return values

    def set(self, values: DeviceArray | ArrayLike) -> None:
        """Copy in as many values, from the host or from the same device."""
        source = values if isinstance(values, DeviceArray) else np.asarray(values, self.dtype, "C")
        if source.size != self.size:
            raise ValueError(f"cannot copy {source.size} values into a device array of {self.size}")
        if not isinstance(source, DeviceArray):
            if self.size:
                self._backend.upload(self.ptr, source)
        elif (source.dtype, source.device) != (self.dtype, self.device):
            raise TypeError(f"cannot copy {source!r} into {self!r}")
        elif self.size and source.ptr != self.ptr:
            self._backend.copy(self.ptr, source.ptr, self.nbytes)

    def fill(self, value: float) -> None:
        """Set every element to one value."""
        if value:
            self.set(np.full(self.size, value, self.dtype))
        elif self.size:
            self._backend.zero(self.ptr, self.nbytes)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.device != "cuda":
            raise AttributeError(f"an array on {self.device} is not in a GPU's memory")
        return {
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self.ptr, False),
            "version": 2,
        }

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def _view(self, shape: tuple[int, ...], start: int = 0) -> DeviceArray:
        ptr = self.ptr + start * self.dtype.itemsize
        return DeviceArray(self._backend, self._allocation, ptr, shape, self.dtype)
