"""Python's end of the memory file in which a child keeps its blobs. See runtime/arena.cpp."""

import math
import mmap
import os
import weakref
from typing import Any

import numpy as np

from ...blob import Array, Shape
from ...support.memory_file import memory_file

_LARGEST = 256 << 30  # address space only, with room for a few of the largest blobs


class Arena:
    """The child maps all of it. Python, which may have many children, maps only what it needs."""

    def __init__(self) -> None:
        self.file = memory_file("layerkit")
        weakref.finalize(self, os.close, self.file)
        self._size = _allowed_size()
        os.ftruncate(self.file, self._size)  # pages take memory only once they are touched
        self._mapping = self._mapped(mmap.PAGESIZE)

    def view(self, offset: int, shape: Shape, dtype: np.dtype[Any]) -> Array:
        end = offset + math.prod(shape) * dtype.itemsize
        if end > len(self._mapping):  # the old mapping lasts as long as its views
            self._mapping = self._mapped(min(2 * end, self._size))
        return np.ndarray(shape, dtype, self._mapping, offset)

    def _mapped(self, size: int) -> mmap.mmap:
        mapping = mmap.mmap(self.file, size)
        mapping.madvise(mmap.MADV_DONTDUMP)
        return mapping


def _allowed_size() -> int:
    """Keep within `ulimit -f`, and leave most of `ulimit -v` to the rest of either process."""
    import resource  # which Windows lacks

    size = _LARGEST
    for kind, divisor in ((resource.RLIMIT_FSIZE, 1), (resource.RLIMIT_AS, 4)):
        limit, _ = resource.getrlimit(kind)
        if limit != resource.RLIM_INFINITY:
            size = min(size, limit // divisor)
    return size - size % mmap.PAGESIZE
