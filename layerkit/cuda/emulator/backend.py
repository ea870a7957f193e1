"""The emulator as a Backend."""

import ctypes
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ...native.lines import source_line
from ...support.recorder import place_of, recorders, stop_if_far, tracer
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
    """A library with kernels. A fault is put at the innermost line outside the folders `ours`."""

    def __init__(
        self,
        runtime: ctypes.CDLL,
        path: Path,
        entries: Sequence[str],
        ours: tuple[Path, ...] = (SOURCES,),
    ) -> None:
        handle = runtime.lk_load(os.fsencode(path))
        if not handle:
            raise DeviceUnavailableError(
                f"cannot load {path}; delete its folder to compile it anew"
            )
        self._runtime, self._path, self._handle, self._ours = runtime, path, handle, ours
        self._entries = {name: runtime.lk_find_entry(handle, name.encode()) for name in entries}

    def launch(self, launch: Launch) -> None:
        config = Config(
            launch.grid,
            launch.block,
            launch.shared_bytes,
            launch.arguments,
            len(launch.arguments),
            array_of(launch.arrays),
            len(launch.arrays),
        )
        start = partial(self._runtime.lk_launch, self._entries[launch.entry])
        self._run(launch.kernel, start, config, ("race", "stray_read"))

    def launch_code(self, kernel: str, code: int, config: Config) -> None:
        """Make a launch that the module's own host code has prepared. `code` is an lk_kernel."""
        start = partial(self._runtime.lk_launch_code, self._handle, code)
        self._run(kernel, start, config, ("unset_shared", "race", "stray_read"))

    def _run(
        self, kernel: str, start: Callable[..., int], config: Config, survivable: Sequence[str]
    ) -> None:
        """Launch. A check goes on after the `survivable` faults, to judge the values too."""
        fault, survived = Fault(), {name: Fault() for name in survivable if recorders()}
        for name, each in survived.items():
            setattr(config, name, ctypes.addressof(each))
        status = start(config, fault)
        if status == LaunchStatus.INTERRUPTED:  # also if Python's signal handler did not raise
            raise KeyboardInterrupt
        for each in survived.values():
            if each.code:
                self._fault(kernel, each, fatal=False)  # to make one is to record it
        if status:
            raise self._error(kernel, status, fault)

    def _error(self, kernel: str, status: int, fault: Fault) -> Exception:
        if status == LaunchStatus.FAULT:
            return self._fault(kernel, fault, fatal=True)
        detail = fault.detail.decode(errors="replace")
        if status == LaunchStatus.UNSUPPORTED:
            return DeviceUnavailableError(
                f"kernel {kernel}, at {self._line(fault.calls)}: {detail}"
            )
        kind = MemoryError if status == LaunchStatus.NO_MEMORY else ValueError
        return kind(f"cannot launch kernel {kernel}: {detail}")

    def _fault(self, kernel: str, fault: Fault, fatal: bool) -> KernelFault:
        detail, line = fault.detail.decode(errors="replace"), self._line(fault.calls)
        if fault.code == b"out-of-bounds":
            stop_if_far(place_of(f"kernel {kernel}", line), detail)
        if fault.other:
            other = self._line([fault.other])
            detail = detail.replace("{other}", other or "a line of a standard header")
        return KernelFault(fault.code.decode(), kernel, line, detail, fatal)

    def _line(self, calls: Iterable[int]) -> str:
        return source_line(self._path, tuple(filter(None, calls)), self._ours)


def array_of(named: Sequence[tuple[str, int, int]]) -> "ctypes.Array[Array]":
    """Lay out names, addresses and sizes for a Config."""
    arrays = (Array * len(named))()
    for index, (name, address, size) in enumerate(named):
        arrays[index] = Array(name.encode(), address, size)
    return arrays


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
