"""The "cuda-emulated" device: CUDA source run on the CPU, with every access checked."""

from ..backend import Backend
from .backend import Emulator


def open_backend() -> Backend:
    return Emulator()
