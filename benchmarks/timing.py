"""Timing rivals in turn, so that a busy moment of the machine hurts each alike."""

import time
import tracemalloc
from collections.abc import Callable

import numpy as np

import layerkit as lk


def best_times(
    *rivals: Callable[[], object],
    rounds: int = 9,
    seconds: float = 0.1,
    on_one_thread: bool = False,
) -> list[float]:
    """The least time of a call to each, in milliseconds, after one call to warm up.

    Work `on_one_thread` is timed by that thread's CPU time. On a busy machine the wall clock would
    favour the quicker rival, whose calls more often fit between two interruptions.
    """
    best, clock = [np.inf] * len(rivals), time.thread_time if on_one_thread else time.perf_counter
    for rival in rivals:
        rival()
    for _ in range(rounds):
        for i, rival in enumerate(rivals):
            if not on_one_thread:
                time.sleep(0.15)  # until the last rival's thread pool has stopped spinning
            end = clock() + seconds
            while (start := clock()) < end:
                rival()
                best[i] = min(best[i], (clock() - start) * 1e3)
    return best


def both_passes(
    layer: lk.Layer, arrays: list[np.ndarray], device: str = "cpu"
) -> Callable[[], None]:
    """A call that runs a set-up layer forward and backward."""
    bottom = [lk.Blob.from_array(array, device=device) for array in arrays]
    top = [lk.Blob()]
    layer.setup(bottom, top)
    top[0].diff = np.random.default_rng(1).standard_normal(top[0].shape)

    def run() -> None:
        layer.forward(bottom, top)
        layer.backward(top, [True] * len(bottom), bottom)

    return run


def peak_megabytes(run: Callable[[], object]) -> float:
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def print_table(*rows: tuple[object, ...]) -> None:
    """In Markdown, for the docs. The first row is the header."""
    cells = [list(map(_cell, row)) for row in rows]
    for row in (cells[0], ["---"] * len(cells[0]), *cells[1:]):
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.3g}" if value < 1000 else f"{value:.0f}"
