"""Exhaustive checks in float64: beside torch's gradcheck, and beside the bare layer calls."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import timing
import torch
from torch.nn import functional

import layerkit as lk

FILLED = {"weight_filler": {"type": "gaussian"}, "bias_filler": {"type": "gaussian"}}
JOBS = {
    "Convolution 2x3x8x8 to 4": (
        partial(lk.layers.Convolution, num_output=4, kernel_size=3, pad=1, **FILLED),
        partial(functional.conv2d, padding=1),
        [(2, 3, 8, 8), (4, 3, 3, 3), (4,)],
    ),
    "InnerProduct 2x3x4x5 to 10": (
        partial(lk.layers.InnerProduct, num_output=10, **FILLED),
        lambda x, weight, bias: functional.linear(x.flatten(1), weight, bias),
        [(2, 3, 4, 5), (10, 60), (10,)],
    ),
    "Softmax 2x10x2x3": (lk.layers.Softmax, partial(functional.softmax, dim=1), [(2, 10, 2, 3)]),
    "LRN 2x7x3x3": (
        lk.layers.LRN,
        partial(functional.local_response_norm, size=5, alpha=1.0),
        [(2, 7, 3, 3)],
    ),
    "BatchNorm 5x2x3x4": (
        lk.layers.BatchNorm,
        lambda x: functional.batch_norm(x, None, None, training=True),
        [(5, 2, 3, 4)],
    ),
}


def bare_calls(layer: lk.Layer, x: np.ndarray, report: lk.Report) -> Callable[[], None]:
    bottom, top = [lk.Blob.from_array(x)], [lk.Blob()]
    layer.setup(bottom, top)

    def run() -> None:
        for _ in range(report.forward_calls):
            layer.forward(bottom, top)
        for _ in range(report.backward_calls):
            layer.backward(top, [True], bottom)

    return run


def measure(name: str) -> tuple[object, ...]:
    make, function, shapes = JOBS[name]
    arrays = [np.random.default_rng(0).standard_normal(shape) for shape in shapes]
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    checker = lk.GradientChecker(1e-2, 1e-2)
    caffe = partial(
        checker.check_gradient_exhaustive, make(), [lk.Blob.from_array(arrays[0])], [lk.Blob()]
    )
    ours, theirs, by_rule, bare = timing.best_times(
        lambda: lk.check(make(), arrays[:1], mode="exhaustive"),
        lambda: torch.autograd.gradcheck(function, tensors),
        caffe,
        bare_calls(make(), arrays[0], caffe()),
    )
    return name, ours, theirs, theirs / ours, by_rule, bare, by_rule / bare


def growth(name: str) -> tuple[object, ...]:
    """At ten times the batch. The job is the Jacobian, so it grows up to a hundredfold."""
    make, _, ((batch, *rest), *parameters) = JOBS[name]
    runs, entries = [], []
    for shape in (batch, *rest), (10 * batch, *rest):
        runs.append(lambda shape=shape: lk.check(make(), [shape], mode="exhaustive"))
        top = [lk.Blob()]
        make().setup([lk.Blob(shape)], top)
        entries.append(top[0].count * sum(map(math.prod, (shape, *parameters))))
    small, large = timing.best_times(*runs, rounds=2)
    less, more = map(timing.peak_megabytes, runs)
    return name, entries[1] / entries[0], large / small, less, more / less


if __name__ == "__main__":
    header = (
        "layer",
        "check, ms",
        "gradcheck, ms",
        "times faster",
        "Caffe's rule, ms",
        "bare, ms",
        "ratio",
    )
    timing.print_table(header, *map(measure, JOBS))
    header = "layer", "entries grow", "time grows", "peak, MB", "peak grows"
    timing.print_table(header, *map(growth, JOBS))
