"""Compiling loops with numba, and running the large ones on several threads."""

import os
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar, cast

import numba
import numpy as np

from ...native.cache import cached

Function = TypeVar("Function", bound=Callable[..., Any])

# Waking a thread costs about as much as this many simple operations.
_WORK_PER_THREAD = 100_000


def compiled(function: Function, **options: Any) -> Function:
    """Compile with numba. Division by zero gives infinity or NaN, as it does in C."""
    jit = partial(numba.njit, function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # numba can write to none of its usual folders
        return cast(Function, jit(cache=True))
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _spare_cache()
    try:
        return cast(Function, jit(cache=bool(numba.config.CACHE_DIR)))
    finally:
        numba.config.CACHE_DIR = usual


@cache
def _spare_cache() -> str:
    """Give a folder beside the native code, so that one warning serves both. "" is for none."""
    try:
        folder = cached("numba", "loops", lambda folder: None)
    except OSError:  # it has warned
        return ""
    if os.access(folder, os.W_OK):
        return str(folder)
    warnings.warn(f"cannot write to {folder}, so each run compiles its loops anew", stacklevel=1)
    return ""


def reduction(function: Function) -> Function:
    """Compile a sum, whose terms may be reordered so that it vectorises. NaN still spreads."""
    return compiled(function, fastmath={"reassoc"})


class threaded:
    """A compiled loop whose iterations over the first axis are independent.

    A large call is cut along the first axis of every array argument. An array that all threads
    need whole goes in a tuple. `work` counts simple operations, by default one for each element
    of the first argument.

    numba's own `parallel=True` would start threads for small blobs too, and some of its back
    ends abort the process after a fork or when two Python threads call at once.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._loop = compiled(function)

    def __call__(self, *arguments: Any, work: int = 0) -> None:
        work = work or arguments[0].size
        if work < 2 * _WORK_PER_THREAD:
            self._loop(*arguments)
        else:
            in_parts(self._loop, arguments, work)


def in_parts(loop: Callable[..., None], arguments: tuple[Any, ...], work: int) -> None:
    """Call `loop` on slices of the array arguments, on as many threads as `work` repays."""
    length = len(arguments[0])
    parts = max(1, min(numba.config.NUMBA_NUM_THREADS, length, work // _WORK_PER_THREAD))
    first, *others = (
        [item[start:stop] if isinstance(item, np.ndarray) else item for item in arguments]
        for start, stop in pairwise(length * part // parts for part in range(parts + 1))
    )
    running = [_pool(os.getpid()).submit(loop, *part) for part in others]
    try:
        loop(*first)
    finally:
        wait(running)
    for part in running:
        part.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="layerkit")
