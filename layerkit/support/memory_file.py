"""A file that lives in memory and has no name, which needs no folder to write to."""

import ctypes
import os
import tempfile

_CLOSE_ON_EXEC = 1  # MFD_CLOEXEC


def memory_file(label: str) -> int:
    """Open one, and give its descriptor. Where the system has none, it is a temporary file.

    It asks the C library, since conda's Pythons are built without `os.memfd_create`.
    """
    libc = ctypes.CDLL(None, use_errno=True) if os.name == "posix" else None
    if libc is None or not hasattr(libc, "memfd_create"):
        with tempfile.TemporaryFile() as file:
            return os.dup(file.fileno())
    descriptor: int = libc.memfd_create(label.encode(), _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
