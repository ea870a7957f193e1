"""The emulator as a Backend."""

import ctypes
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ...native.lines import source_line
from ...support.recorder import recorders, tracer
from ..backend import Launch
from ..errors import DeviceUnavailableError, KernelFault
from .binding import Array, Config, Fault, LaunchStatus, load_runtime
from .build import SOURCES, compile_module


class EmulatedAllocation:
    def __init__(self, runtime: ctypes.CDLL, address: int) -> None:
        self._free, self.address = runtime.lk_free, address

    def __del__(self) -> None:
        self._free(self.address)


class EmulatedModule:
    def __init__(self, runtime: ctypes.CDLL, path: Path, entries: Sequence[str]) -> None:
        handle = runtime.lk_load(os.fsencode(path))
        if not handle:
            raise DeviceUnavailableError(
                f"cannot load {path}; delete its folder to compile it anew"
            )
        self._runtime, self._path = runtime, path
        self._entries = {name: runtime.lk_find_entry(handle, name.encode()) for name in entries}

    def launch(self, launch: Launch) -> None:
        arrays = (Array * len(launch.arrays))()
        for index, (name, address, size) in enumerate(launch.arrays):
            arrays[index] = Array(name.encode(), address, size)
        config = Config(
            launch.grid,
            launch.block,
            launch.shared_bytes,
            launch.arguments,
            len(launch.arguments),
            arrays,
            len(arrays),
        )
        fault, survived = Fault(), []
        if recorders():  # a check goes on after a race or a stray read, to judge the values too
            survived = [Fault(), Fault()]
            config.race, config.stray_read = map(ctypes.addressof, survived)
        status = self._runtime.lk_launch(self._entries[launch.entry], config, fault)
        if status == LaunchStatus.INTERRUPTED:  # also if Python's signal handler did not raise
            raise KeyboardInterrupt
        for each in survived:
            if each.code:
                self._fault(launch.kernel, each, fatal=False)  # to make one is to record it
        if status:
            raise self._error(launch.kernel, status, fault)

    def _error(self, kernel: str, status: int, fault: Fault) -> Exception:
        if status == LaunchStatus.FAULT:
            return self._fault(kernel, fault, fatal=True)
        kind = MemoryError if status == LaunchStatus.NO_MEMORY else ValueError
        return kind(f"cannot launch kernel {kernel}: {fault.detail.decode(errors='replace')}")

    def _fault(self, kernel: str, fault: Fault, fatal: bool) -> KernelFault:
        detail = fault.detail.decode(errors="replace")
        if fault.other:
            other = source_line(self._path, (fault.other,), (SOURCES,))
            detail = detail.replace("{other}", other or "a line of a standard header")
        location = source_line(self._path, tuple(filter(None, fault.calls)), (SOURCES,))
        return KernelFault(fault.code.decode(), kernel, location, detail, fatal)


class Emulator:
    name = "cuda-emulated"

    def __init__(self) -> None:
        self._runtime = load_runtime()

    def allocate(self, nbytes: int) -> EmulatedAllocation:
        address = self._runtime.lk_allocate(nbytes)
        if not address:
            raise MemoryError(f"cannot allocate {nbytes} bytes on {self.name}")
        return EmulatedAllocation(self._runtime, address)

    def upload(self, address: int, values: NDArray[Any]) -> None:
        _require_in_bounds(self._runtime.lk_write(address, values.ctypes.data, values.nbytes))

    def download(self, address: int, values: NDArray[Any]) -> None:
        _require_in_bounds(self._runtime.lk_read(values.ctypes.data, address, values.nbytes))

    def copy(self, target: int, source: int, nbytes: int) -> None:
        _require_in_bounds(self._runtime.lk_copy(target, source, nbytes))

    def zero(self, address: int, nbytes: int) -> None:
        _require_in_bounds(self._runtime.lk_fill(address, 0, nbytes))

    def synchronize(self) -> None:
        """Nothing to wait for: a launch returns when its kernel has ended."""

    def load(self, source: str, entries: Sequence[str]) -> EmulatedModule:
        tracing = tracer.get()
        path = compile_module(source, entries, tracing.flags() if tracing else ())
        return EmulatedModule(self._runtime, tracing.adopt(path) if tracing else path, entries)


def _require_in_bounds(status: int) -> None:
    if status:
        raise ValueError("the range is not within one allocation of device memory")
