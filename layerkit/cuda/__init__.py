"""Running CUDA kernels: on a GPU through pycuda, or on the CPU in an emulator that checks them."""

from .array import DeviceArray
from .errors import CompileError, DeviceUnavailableError, KernelFault
from .kernels import Kernels

__all__ = ["CompileError", "DeviceArray", "DeviceUnavailableError", "KernelFault", "Kernels"]
