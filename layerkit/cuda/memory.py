"""Storage that lives on the host and on a device, and is copied only when the other side asks."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from .array import DeviceArray


class SyncedMemory:
    """Flat values. One side is current, and asking for the other makes that one current."""

    __slots__ = ("_device_array", "host", "host_is_current", "on_device")

    def __init__(self, host: NDArray[Any], zeros: bool = False) -> None:
        self.host = host
        # With neither side current, both are all zeros, and the device needs no copy.
        self.host_is_current, self.on_device = not zeros, False
        self._device_array: DeviceArray | None = None

    def to_host(self) -> NDArray[Any]:
        if self.on_device and self._device_array is not None and self.host.size:
            self._device_array._backend.download(self._device_array.ptr, self.host)
        self.host_is_current, self.on_device = True, False
        return self.host

    def forget_device(self) -> None:
        """Make the host current without a copy, for a caller that will overwrite it."""
        self.host_is_current, self.on_device = True, False

    def to_device(self, device: str) -> DeviceArray:
        if self._device_array is None or self._device_array.device != device:
            if self.on_device:
                self.to_host()
            self._device_array = DeviceArray._empty(self.host.size, self.host.dtype, device)
        if self.host_is_current:
            self._device_array.set(self.host)
        elif not self.on_device:
            self._device_array.fill(0)
        self.host_is_current, self.on_device = False, True
        return self._device_array

    def __reduce__(self) -> tuple[Any, ...]:
        return SyncedMemory, (self.to_host(),)
