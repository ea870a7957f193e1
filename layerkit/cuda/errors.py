"""What can go wrong with a device or a kernel."""

from ..native.errors import CompileError, DeviceUnavailableError
from ..support.recorder import Crash

__all__ = ["CompileError", "DeviceUnavailableError", "KernelFault"]


class KernelFault(Crash):
    """A kernel did what CUDA leaves undefined.

    `code` is "data-race", "out-of-bounds" or "uninitialized-read". `location` is "file:line", or
    empty where a real GPU cannot tell. `kernel` is empty if the fault is that of an extension's
    host code.
    """

    def __init__(
        self, code: str, kernel: str, location: str, detail: str, fatal: bool = True
    ) -> None:
        super().__init__(
            code, f"kernel {kernel}" if kernel else "host code", location, detail, fatal
        )
        self.args, self.kernel = (code, kernel, location, detail), kernel
