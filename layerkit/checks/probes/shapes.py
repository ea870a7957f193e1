"""Does the layer survive another batch size, and a top that is its own bottom?"""

import dis
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...blob import Array
from ..harness import Harness
from ..numeric import signed
from ..ports import Ports, largest, listed
from ..report import Finding, error, warning
from ..subject import Subject
from .baseline import Baseline, first_line, gradient_of

_NOT_REFUSALS = (Path(np.__file__).parent, Path(__file__).parents[2] / "blob.py")


def probe_batch_size(subject: Subject, baseline: Baseline) -> list[Finding]:
    """Compare a layer that was set up at the old size with one that was set up at the new."""
    main, arrays = baseline.harness, subject.inputs.arrays
    if not (arrays and arrays[0].ndim and len(arrays[0])) or subject.forgetful:
        return []
    old, findings = len(arrays[0]), []
    sizes = [size for size in (old - 1, old + 1) if size > 1]  # 1 would broadcast
    results: dict[int, tuple[Array, Array, Array] | Finding] = {}
    harness = main
    for size in sizes:
        stage = "forward"
        try:
            if main.resume and harness is main:
                main.gradient(baseline.top_diff)
            harness = subject.resized(harness, _with_batch(arrays, size))
            stage = "backward"
            top_diff = harness.rounded(signed(baseline.rng, harness.outputs.size))
            results[size] = harness.y, top_diff, harness.backward(top_diff)
        except Exception as failure:
            harness = main
            if stage == "backward" or not _is_refusal(failure):
                # A forward that raises gives no wrong number, whether it was meant to or not.
                message = _advice(old, size, f"{stage} raises {first_line(failure)}")
                kind = error if stage == "backward" else warning
                results[size] = kind("stale-shape", None, message)
    for size, result in results.items():
        try:
            fresh = subject.harness(main.dtype, main.device, _with_batch(arrays, size))
            if isinstance(result, Finding):
                fresh.backward(np.ones(fresh.outputs.size))
                findings.append(result)
            elif problem := _difference(fresh, *result):
                findings.append(error("stale-shape", problem[0], _advice(old, size, problem[1])))
        except Exception:
            continue  # it does not work at this size even when set up for it
    return sorted(findings, key=lambda finding: finding.severity)[:1]


def probe_in_place(subject: Subject, baseline: Baseline) -> list[Finding]:
    main = baseline.harness
    if not main.bottom or main.top_shapes[0] != subject.inputs.arrays[0].shape:
        raise main.layer._refusal("in_place needs top[0] to have the shape of bottom[0]")
    try:
        harness = subject.harness(main.dtype, main.device, in_place=True)
        gradient = harness.backward(baseline.top_diff)
    except Exception as failure:
        blob, problem = "bottom[0]", f"it raises {first_line(failure)}"
    else:
        if tops := _differing(main.outputs, main.y, harness.y):
            blob, problem = tops[0], f"{listed(tops)} changes"
        elif names := baseline.blobs_in(
            baseline.changed(gradient) | _newly_broken(baseline, gradient)
        ):
            blob, problem = names[0], f"{gradient_of(names)} changes"
        else:
            return []
    message = (
        f"When top[0] is bottom[0], {problem}. In place, forward overwrites the bottom's data, and "
        "writing the bottom diff overwrites the top diff. Keep a copy of what is needed later."
    )
    return [error("unsafe-in-place", blob, message)]


def _newly_broken(baseline: Baseline, gradient: Array) -> Array:
    return np.asarray(np.isfinite(baseline.gradient) & ~np.isfinite(gradient))


def _with_batch(arrays: Sequence[Array], size: int) -> list[Array]:
    """Drop or repeat samples, in every bottom that has the first one's batch size."""
    old = len(arrays[0])
    return [a[np.arange(size) % old] if a.shape[:1] == (old,) else a for a in arrays]


def _difference(
    fresh: Harness, y: Array, top_diff: Array, gradient: Array
) -> tuple[str, str] | None:
    if len(y) != len(fresh.y):
        return "top[0]", "the tops keep their old shapes"
    if tops := _differing(fresh.outputs, fresh.y, y):
        return tops[0], f"{listed(tops)} is wrong"
    expected = fresh.backward(top_diff)
    # A blob whose gradient cancels to nothing holds only rounding, which need not repeat.
    if names := _differing(fresh.inputs, expected, gradient, 2**-20 * largest(expected)):
        return names[0], f"{gradient_of(names)} is wrong"
    return None


def _differing(ports: Ports, expected: Array, actual: Array, floor: float = 0) -> list[str]:
    """Two runs of the same sums may differ in their order, but not by this much."""
    near = np.abs(actual - expected) <= 2**-13 * ports.largest(expected) + floor
    return [port.name for port in ports if not (near | ~np.isfinite(expected))[port.span].all()]


def _advice(old: int, new: int, problem: str) -> str:
    return (
        f"After the batch size changes from {old} to {new}, {problem}. A layer that is set up at "
        "the new size works. Take sizes from the bottoms in reshape, not in layer_setup."
    )


def _is_refusal(failure: Exception) -> bool:
    """Whether a raise or assert statement meant it, and not, say, a broadcast that went wrong."""
    trace = failure.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if trace is None:
        return False
    code = trace.tb_frame.f_code
    explicit = dis.opname[code.co_code[trace.tb_lasti]] == "RAISE_VARARGS"
    return explicit and not any(map(Path(code.co_filename).is_relative_to, _NOT_REFUSALS))
