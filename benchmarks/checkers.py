"""Checks in float64, on one thread: beside torch's gradcheck, and beside the bare layer calls."""

from collections.abc import Callable
from functools import partial

import numpy as np
import timing
import torch
from torch.nn import functional

import layerkit as lk

best_times = partial(timing.best_times, on_one_thread=True)

SIZES = 1, 5, 10, 20, 40, 120, 1000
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


def inputs(name: str) -> tuple[list[np.ndarray], list[torch.Tensor]]:
    arrays = [np.random.default_rng(0).standard_normal(shape) for shape in JOBS[name][2]]
    return arrays, [torch.tensor(array, requires_grad=True) for array in arrays]


def same_function(name: str) -> tuple[object, ...]:
    function, (arrays, tensors) = JOBS[name][1], inputs(name)
    theirs, ours, as_layer, fast = best_times(
        lambda: torch.autograd.gradcheck(function, tensors),
        lambda: lk.gradcheck(function, tensors),
        lambda: lk.check(lk.adapters.TorchLayer(function), arrays),
        lambda: torch.autograd.gradcheck(function, tensors, fast_mode=True),
    )
    return name, theirs, ours, theirs / ours, as_layer, theirs / as_layer, fast


def elementwise(size: int) -> tuple[object, ...]:
    x = torch.tensor(np.random.default_rng(0).standard_normal(size), requires_grad=True)
    theirs, ours = best_times(
        lambda: torch.autograd.gradcheck(torch.sin, x), lambda: lk.gradcheck(torch.sin, x)
    )
    return size, theirs, ours, theirs / ours


def built_in(name: str) -> tuple[object, ...]:
    (make, function, _), (arrays, tensors) = JOBS[name], inputs(name)
    checker = lk.GradientChecker(1e-2, 1e-2)
    caffe = partial(
        checker.check_gradient_exhaustive, make(), [lk.Blob.from_array(arrays[0])], [lk.Blob()]
    )
    theirs, ours, exhaustive, by_rule, bare = best_times(
        lambda: torch.autograd.gradcheck(function, tensors),
        lambda: lk.check(make(), arrays[:1]),
        lambda: lk.check(make(), arrays[:1], mode="exhaustive"),
        caffe,
        bare_calls(make(), arrays[0], caffe()),
    )
    return name, ours, theirs / ours, exhaustive, by_rule, bare, by_rule / bare


def real_size(make: Callable[[], lk.Layer], batch: int) -> tuple[object, ...]:
    """In float32. Each top has its bottom's shape, and the bottom itself is not counted."""
    x = np.random.default_rng(0).standard_normal((batch, 64, 56, 56), np.float32)
    lk.check(make(), [x[:2, :, :4, :4]])  # compiles
    reports = []
    peak = timing.peak_megabytes(lambda: reports.append(lk.check(make(), [x])))
    calls = reports[0].forward_calls + reports[0].backward_calls
    name = f"{type(make()).__name__} {'x'.join(map(str, x.shape))}"
    return name, calls, peak, peak * 1e6 / (2 * x.size)


if __name__ == "__main__":
    torch.set_num_threads(1)
    header = "function", "torch's gradcheck, ms", "lk.gradcheck, ms", "times faster"
    header += "check, ms", "times faster", "torch's fast mode, ms"
    timing.print_table(header, *map(same_function, JOBS))
    header = "elements of sin", "torch's gradcheck, ms", "lk.gradcheck, ms", "times faster"
    timing.print_table(header, *map(elementwise, SIZES))
    header = "layer", "check, ms", "times faster", "exhaustive, ms", "Caffe's rule, ms"
    timing.print_table((*header, "bare, ms", "ratio"), *map(built_in, JOBS))
    convolution = partial(lk.layers.Convolution, num_output=64, kernel_size=3, pad=1)
    rows = (real_size(make, n) for make in (convolution, lk.layers.BatchNorm) for n in (8, 80))
    timing.print_table(("layer", "calls", "peak, MB", "bytes an element"), *rows)
