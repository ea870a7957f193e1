"""Whether torch's CUDA device is the emulator, as it is within `emulate_cuda`, for every thread."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

_blocks = 0
launched: set[str] = set()  # the names of the extensions' kernels that this process has run
last_fault: deque[str] = deque(maxlen=1)  # of a kernel outside any check, even if it was caught


def is_on() -> bool:
    return _blocks > 0


@contextmanager
def turned_on() -> Iterator[None]:
    global _blocks
    _blocks += 1
    try:
        yield
    finally:
        _blocks -= 1


def meant_by(device: str) -> str:
    """Give layerkit's name for a device that torch or the user has named, such as "cuda:0"."""
    return "cuda-emulated" if is_on() and device in ("cuda", "cuda:0") else device
