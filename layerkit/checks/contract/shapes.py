"""Does the layer survive another batch size, and a top that is its own bottom?"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..flat import Array, largest
from ..observation import Observation
from ..precision import FLOAT32
from ..run.function import Refusal, attempt
from ..run.harness import Harness
from ..run.subject import Subject
from ..streams import signed
from .baseline import Baseline, differing

_Passes = tuple[Array, Array, Array]  # the tops, a top diff and its gradient


def probe_batch_size(subject: Subject, baseline: Baseline) -> list[Observation]:
    """Compare a layer that was set up at the old size with one that was set up at the new."""
    main, arrays = baseline.harness, subject.case.arrays
    if not (arrays and arrays[0].ndim and len(arrays[0])) or subject.stateful:
        return []
    old = len(arrays[0])
    results: dict[int, _Passes | Observation] = {}
    harness = main
    for size in (size for size in (old - 1, old + 1) if size > 1):  # 1 would broadcast
        if main.resume and harness is main:
            main.gradient(baseline.top_diff)
        last, harness = harness, main
        if attempt(subject.resize, last, _with_batch(arrays, size)):
            continue  # reshape is the place to refuse a size
        resized = attempt(subject.resized, last)
        if isinstance(resized, Refusal):
            results[size] = Observation("resized-forward-raises", refusal=resized)
            continue
        top_diff = main.precision.rounded(signed(baseline.rng, resized.outputs.size))
        gradient = attempt(resized.backward, top_diff)
        if isinstance(gradient, Refusal):
            results[size] = Observation("resized-backward-raises", refusal=gradient)
        else:
            harness, results[size] = resized, (resized.y, top_diff, gradient)
    problems = []
    for size, result in results.items():
        # A refusal here says that it does not work at this size even when set up for it.
        seen = attempt(partial(_difference, subject, main, _with_batch(arrays, size), result))
        if isinstance(seen, Observation):
            problems.append(Observation(seen.kind, *seen.blobs, **seen.facts, old=old, new=size))
    # A forward that raises gives no wrong number, so it comes last.
    return sorted(problems, key=lambda seen: seen.kind == "resized-forward-raises")[:1]


def _with_batch(arrays: Sequence[Array], size: int) -> list[Array]:
    """Drop or repeat samples, in every bottom that has the first one's batch size."""
    old = len(arrays[0])
    return [a[np.arange(size) % old] if a.shape[:1] == (old,) else a for a in arrays]


def _difference(
    subject: Subject, main: Harness, arrays: list[Array], result: _Passes | Observation
) -> Observation | None:
    fresh = subject.harness(main.dtype, main.device, arrays)
    if isinstance(result, Observation):
        fresh.backward(np.ones(fresh.outputs.size))
        return result
    y, top_diff, gradient = result
    if len(y) != len(fresh.y):
        return Observation("resized-shapes", main.slots["top"][0].name)
    if tops := differing(fresh.outputs, fresh.y, y, FLOAT32):
        return Observation("resized-tops", *tops)
    expected = fresh.backward(top_diff)
    # A blob whose gradient cancels to nothing holds only rounding, which need not repeat.
    floor = FLOAT32.floor * largest(expected)
    names = differing(fresh.inputs, expected, gradient, FLOAT32, floor)
    return Observation("resized-gradient", *names) if names else None


def probe_in_place(subject: Subject, baseline: Baseline) -> list[Observation]:
    main = baseline.harness
    if not main.bottom or main.top_shapes[0] != subject.case.arrays[0].shape:
        raise main.traits.refusal("in_place needs top[0] to have the shape of bottom[0]")

    def run() -> tuple[Array, Array]:
        harness = subject.harness(main.dtype, main.device, in_place=True)
        return harness.y, harness.backward(baseline.top_diff)

    result = attempt(run)
    if isinstance(result, Refusal):
        return [Observation("in-place-raises", main.slots["bottom"][0].name, refusal=result)]
    y, gradient = result
    if tops := differing(main.outputs, main.y, y, FLOAT32):
        return [Observation("in-place-tops", *tops)]
    broken = np.isfinite(baseline.gradient) & ~np.isfinite(gradient)
    names = main.inputs.names(baseline.changed(gradient) | broken)
    return [Observation("in-place-gradient", *names)] if names else []
