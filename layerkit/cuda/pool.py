"""GPU memory that is reused, because allocating and freeing take longer than a small kernel."""

import gc
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .context import Context, keep_forever


class Lease:
    """Ending one does not call the driver, so it may end in any thread, or at exit."""

    __slots__ = ("_idle", "address")

    def __init__(self, address: int, idle: list[int]) -> None:
        self.address, self._idle = address, idle

    def __del__(self) -> None:
        self._idle.append(self.address)


class Pool:
    """A block is reused only for its exact size, so compute-sanitizer sees where arrays end."""

    def __init__(self, context: Context, mem_alloc: Callable[[int], Any], idle_limit: int) -> None:
        self._context, self._mem_alloc, self._idle_limit = context, mem_alloc, idle_limit
        self._blocks: dict[int, Any] = keep_forever({})  # pycuda's allocations, by address
        self._idle: dict[int, list[int]] = {}  # addresses, by size

    def allocate(self, nbytes: int) -> Lease:
        # Work runs in order on one stream, so a block's last kernel ends before its next begins.
        idle = self._idle.setdefault(nbytes, [])
        try:
            return Lease(idle.pop(), idle)
        except IndexError:
            pass
        return Lease(self._new_block(nbytes), idle)

    def _new_block(self, nbytes: int) -> int:
        if sum(size * len(idle) for size, idle in self._idle.copy().items()) > self._idle_limit:
            self._context.call(self._free_idle)
        try:
            block = self._context.call(self._mem_alloc, nbytes)
        except MemoryError:
            gc.collect()
            self._context.call(self._free_idle)
            block = self._context.call(self._mem_alloc, nbytes)
        self._blocks[int(block)] = block
        return int(block)

    def _free_idle(self) -> None:
        for idle in self._idle.copy().values():
            with suppress(IndexError):  # not `while idle`: another thread may take the last one
                while True:
                    self._blocks.pop(idle.pop()).free()
