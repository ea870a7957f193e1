"""What can go wrong with a device or a kernel."""

from ..support.recorder import Crash


class DeviceUnavailableError(RuntimeError):
    """Something that a device needs is missing. The message says what, and what to do."""


class CompileError(RuntimeError):
    """A kernel does not compile. The message is the compiler's, at the source's own lines."""


class KernelFault(Crash):
    """A kernel did what CUDA leaves undefined.

    `code` is "data-race", "out-of-bounds" or "uninitialized-read". `location` is "file:line", or
    empty where a real GPU cannot tell.
    """

    def __init__(
        self, code: str, kernel: str, location: str, detail: str, fatal: bool = True
    ) -> None:
        super().__init__(code, f"kernel {kernel}", location, detail, fatal)
        self.args, self.kernel = (code, kernel, location, detail), kernel
