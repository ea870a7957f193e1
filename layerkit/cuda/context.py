"""The GPU's primary context, which torch and jax use too, and the errors that arise in it."""

import ctypes
import os
from collections.abc import Callable
from typing import Any, TypeVar

from .errors import DeviceUnavailableError, KernelFault

T = TypeVar("T")

# pycuda's exceptions carry the driver's text, and not its code.
_ILLEGAL_ADDRESS = "illegal memory access"
_FORKED = (
    "CUDA does not survive a fork, and this process was forked after its parent had used the GPU. "
    'Start it with multiprocessing\'s "spawn" method.'
)


def keep_forever(value: T) -> T:
    """pycuda's destructors call the driver, which is not safe at exit or in a forked child."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


class Context:
    def __init__(self, driver: Any, device: Any) -> None:
        self._driver = driver
        self._context = keep_forever(device.retain_primary_context())
        self._why_lost = ""
        self.running: dict[str, None] = {}  # the kernels launched since the last wait, in order
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: setattr(self, "_why_lost", _FORKED))

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call the driver. The context is current only meanwhile.

        So any thread may call, and none ends with the context pushed, on which pycuda aborts.
        """
        if self._why_lost:
            raise DeviceUnavailableError(self._why_lost)
        try:
            self._context.push()
            try:
                return function(*arguments)
            finally:
                self._context.pop()
        except self._driver.MemoryError as error:
            raise MemoryError(f"the GPU is out of memory ({error})") from None
        except self._driver.Error as error:
            if _ILLEGAL_ADDRESS in str(error):
                raise self._fault() from error
            if self.running:
                error.add_note(f"Kernels launched since the last wait: {', '.join(self.running)}")
            raise

    def synchronize(self) -> None:
        self.call(self._context.synchronize)
        self.running.clear()

    def _fault(self) -> KernelFault:
        kernel = " or ".join(self.running) or "(not one of layerkit's)"
        self._why_lost = (
            f"the GPU is unusable in this process since an illegal address in kernel {kernel}. "
            'Restart Python, and find the line with device="cuda-emulated".'
        )
        return KernelFault(
            "out-of-bounds",
            kernel,
            "",
            "the GPU met an illegal address, and is unusable until Python restarts. "
            'Run on "cuda-emulated" to see the line',
        )
