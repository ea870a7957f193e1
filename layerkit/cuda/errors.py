"""What can go wrong with a device or a kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class DeviceUnavailableError(RuntimeError):
    """Something that a device needs is missing. The message says what, and what to do."""


class CompileError(RuntimeError):
    """A kernel does not compile. The message is the compiler's, at the source's own lines."""


class KernelFault(RuntimeError):
    """A kernel did what CUDA leaves undefined.

    `code` is "data-race", "out-of-bounds" or "uninitialized-read". `location` is "file:line", or
    empty where a real GPU cannot tell.
    """

    def __init__(self, code: str, kernel: str, location: str, detail: str) -> None:
        super().__init__(code, kernel, location, detail)
        self.code, self.kernel, self.location, self.detail = code, kernel, location, detail
        for faults in _recordings.get():
            faults.append(self)

    def __str__(self) -> str:
        where = f", at {self.location}" if self.location else ""
        return f"{self.code} in kernel {self.kernel}{where}: {self.detail}"


_recordings: ContextVar[tuple[list[KernelFault], ...]] = ContextVar("recordings", default=())


@contextmanager
def recorded_faults() -> Iterator[list[KernelFault]]:
    """Collect every fault, also those that are caught. Launches wait for their kernel meanwhile."""
    faults: list[KernelFault] = []
    token = _recordings.set((*_recordings.get(), faults))
    try:
        yield faults
    finally:
        _recordings.reset(token)


def is_recording() -> bool:
    return bool(_recordings.get())
