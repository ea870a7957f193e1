"""What the GPU driver and the emulator both provide."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, Protocol

from numpy.typing import NDArray

Dim3 = tuple[int, int, int]

_MODULES = {"cuda": "driver", "cuda-emulated": "emulator"}
GPU_DEVICES = tuple(_MODULES)


@dataclass(frozen=True)
class Launch:
    entry: str  # an `extern "C" __global__` function of the module
    kernel: str  # the name that its author knows it by
    grid: Dim3
    block: Dim3
    shared_bytes: int
    arguments: bytes  # laid out as C would lay out a struct of the parameters
    arrays: Sequence[tuple[str, int, int]]  # each array's parameter name, address and size in bytes


class Allocation(Protocol):
    """Device memory with undefined contents, which is freed when this object is."""

    address: int


class Module(Protocol):
    def launch(self, launch: Launch) -> None: ...


class Backend(Protocol):
    """Sizes are above zero, and host arrays are C-contiguous."""

    name: str

    def allocate(self, nbytes: int) -> Allocation: ...

    def upload(self, address: int, values: NDArray[Any]) -> None: ...

    def download(self, address: int, values: NDArray[Any]) -> None: ...

    def copy(self, target: int, source: int, nbytes: int) -> None: ...

    def zero(self, address: int, nbytes: int) -> None: ...

    def synchronize(self) -> None: ...

    def load(self, source: str, entries: Sequence[str]) -> Module:
        """Compile a whole translation unit, or fetch it from the cache."""


@cache
def backend_of(device: str) -> Backend:
    """Raises DeviceUnavailableError if something is missing."""
    backend: Backend = import_module(f"{__package__}.{_MODULES[device]}").open_backend()
    return backend
