"""Bugs that a check at 2x3x4x5 with default options passes, and what a sweep must say of each."""

from dataclasses import dataclass, field

import numpy as np

import layerkit as lk
from layerkit.adapters import FunctionLayer
from tests.zoo import formulas as f
from tests.zoo.kit import Formula, Neuron

IMAGE, ROWS = "NxCxHxW", "Nx1x1xW"


@dataclass
class Bug:
    name: str
    make: object
    smallest: dict  # its sizes that are not 1, its options that are not the first, and its values
    only: list  # all that it depends on
    bottom: list = field(default_factory=lambda: [IMAGE])
    options: dict = field(default_factory=dict)
    keywords: dict = field(default_factory=dict)


def pair(forward, backward):
    """A maker whose options reach both functions."""
    return lambda **o: FunctionLayer(lambda *x: forward(*x, **o), lambda *x: backward(*x, **o))


def neuron(function, slope):
    return pair(function, lambda dy, x, **options: dy * slope(x, **options))


def rows(x):
    return x.reshape(len(x), -1)


def huber(x):
    return np.where(abs(x) < 1, x * x / 2, abs(x) - 0.5).sum()


def norm(x):
    return np.sqrt((x * x).sum(axis=(1, 2, 3), keepdims=True))


def distance_gradient(dy, a, b):
    return dy * (a - b) / norm(a - b), dy * (b - a) / norm(a - b)


def plane_max(x):
    return x.max(axis=(2, 3), keepdims=True)


def deviation(x):
    return x.std(axis=(1, 2, 3), keepdims=True)


def centred(x):
    return x - x.mean(axis=(1, 2, 3), keepdims=True)


def softmax_without_shift(dy, x):
    y = np.exp(x) / f.row_sum(np.exp(x))
    return y * (dy - f.row_sum(dy * y))


def squeezed_gradient(dy, x):
    return np.einsum("nchw->nchw", np.squeeze(dy) if len(x) == 1 else dy) * 2


def unbiased_gradient(dy, x):
    n = len(x)  # the n - 1 cancels, unless it is 0
    return dy * 2 * x * np.float64(n - 1) / (n - 1)


def first_elements(count):
    def backward(dy, x):
        dx = np.zeros(x.size)
        dx[:count] = 2 * dy.ravel()[:count]
        return dx.reshape(x.shape)

    return backward


def byte_argmax_gradient(dy, x):
    place = (rows(x) + np.arange(rows(x).shape[1]) * 9).argmax(axis=1).astype(np.uint8)
    return (dy * f.one_hot(place, rows(x))).reshape(x.shape)


def unrolled_gradient(dy, x):
    dx = 2 * dy
    if x.shape[3] % 4 == 0:  # a fast path
        dx[..., 3::4] = dx[..., 2::4]
    return dx


def rows_as_long_as_columns(dy, x):
    """It clears with the height for the width, which is enough unless the plane is tall."""
    dx = 2 * dy
    dx[:, :, x.shape[3] :] = 0
    return dx


def pairs_gradient(dy, x):
    dx = 2 * dy
    dx[len(x) // 2 * 2 :] = 0
    return dx


def bias_of_a_square(dy, x):
    """It finds the axis by its size, as a broadcast does."""
    return dy * ramp(x, x.shape.index(x.shape[3], 2))


def ramp(x, axis):
    return np.arange(1, x.shape[axis] + 1).reshape(-1, *[1] * (3 - axis))


def scatter_gradient(dy, table, index):
    dx = np.zeros_like(table)
    dx[index] = dy
    return dx


def balanced(x, label):
    return (x * f.one_hot(label, x)).sum() / len(set(label))


def balanced_gradient(dy, x, label):
    return dy * f.one_hot(label, x) / min(x.shape)


def reduced(x, how="sum", weight=1.0, squared=False):
    return weight * getattr(x * x if squared else x, how)()


def reduced_gradient(forgets):
    def backward(dy, x, how="sum", weight=1.0, squared=False):
        slope = 2 * x if squared else np.ones_like(x)
        count = x.size if how == "mean" else 1
        return dy * slope * (1 if forgets(how, weight, squared) else weight / count)

    return backward


def windows(x, stride):
    return np.lib.stride_tricks.sliding_window_view(x, 2, axis=3)[..., ::stride, :]


def assigning_gradient(dy, x, stride=2):
    dx = np.zeros_like(x)
    for k in range(dy.shape[3]):
        dx[..., k * stride : k * stride + 2] = dy[..., k, None]
    return dx


class Biased(Formula):
    def __init__(self, bias=False):
        forward, backward = (lambda x, b=0: x + b), (lambda dy, x, b=0: (dy, dy.sum()))
        super().__init__(forward, backward, params=[()] * bias)

    def write_param_diff(self, blob, gradient):
        blob.diff[...] = gradient


class Leaky(Neuron):
    """In place it has only the top, whose sign is the bottom's unless the slope is negative."""

    def __init__(self, slope=0.1):
        self.slope = slope

    def forward_cpu(self, bottom, top):
        top[0].data[...] = np.where(bottom[0].data > 0, 1, self.slope) * bottom[0].data

    def bottom_gradient(self, top, bottom):
        return top.diff * np.where(bottom.data > 0, 1, self.slope)


class SkipsZeros(Neuron):
    def forward_cpu(self, bottom, top):
        np.multiply(bottom[0].data, 2, out=top[0].data, where=bottom[0].data != 0)

    def bottom_gradient(self, top, bottom):
        return 2 * top.diff


class CachedScale(Neuron):
    def __init__(self, normalise=False):
        self.normalise = normalise

    def layer_setup(self, bottom, top):
        self.scale = 1 / bottom[0].num if self.normalise else 1

    def forward_cpu(self, bottom, top):
        top[0].data[...] = self.scale * bottom[0].data

    def bottom_gradient(self, top, bottom):
        return self.scale * top.diff


KERNELS = lk.cuda.Kernels("""
template <typename Dtype> __global__ void twice(int n, const Dtype* x, Dtype* y) {
  CUDA_KERNEL_LOOP(i, n) y[i] = 2 * x[i];
}
template <typename Dtype> __global__ void without_block(int n, const Dtype* x, Dtype* y) {
  if (blockIdx.x == 0 && threadIdx.x < n) y[threadIdx.x] = 2 * x[threadIdx.x];
}
template <typename Dtype> __global__ void forgets_block(int n, const Dtype* x, Dtype* y) {
  int i = threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}
""")


class OnGpu(lk.Layer):
    def __init__(self, kernel):
        self.kernel = kernel

    def reshape(self, bottom, top):
        top[0].reshape_like(bottom[0])

    def launch(self, kernel, x, y):
        KERNELS.launch(kernel, x.size, x, y, grid=-(-x.size // 512), block=512)

    def forward_gpu(self, bottom, top):
        self.launch("twice", bottom[0].gpu_data, top[0].gpu_data)

    def backward_gpu(self, top, propagate_down, bottom):
        if propagate_down[0]:
            self.launch(self.kernel, top[0].gpu_diff, bottom[0].gpu_diff)


def twice(backward):
    return pair(lambda x: 2 * x, backward)


LARGER = "only with inputs 10 or 100 times larger"
ZERO = "only with exact zeros or a row of zeros"
REDUCTIONS = {"how": ["sum", "mean"], "weight": [1.0, 3.0], "squared": [False, True]}

BY_VALUES = [
    Bug(
        "huber-sign-beyond-5",
        pair(huber, lambda dy, x: dy * x.clip(-1, 1) * np.where(abs(x) > 5, -1, 1)),
        {"scale": 10},
        [LARGER],
    ),
    Bug(
        "relu6-without-its-cap",
        neuron(lambda x: x.clip(0, 6) + x, lambda x: (x > 0) + 1.0),
        {"scale": 10},
        [LARGER],
    ),
    Bug(
        "clipped-gradient",
        neuron(np.square, lambda x: (2 * x).clip(-100, 100)),
        {"scale": 100},
        ["only with inputs 100 times larger"],
    ),
    Bug(
        "softmax-overflows-in-backward",
        pair(lambda x: f.softmax(8 * x), lambda dy, x: 8 * softmax_without_shift(dy, 8 * x)),
        {"scale": 100},
        ["only with inputs 100 times larger"],
        ["1xCx1x1"],
    ),
    Bug(
        "epsilon-in-backward-alone",
        pair(norm, lambda dy, x: dy * x / np.sqrt(norm(x) ** 2 + 2e-8)),
        {"scale": 0.01},
        ["only with inputs 100 times smaller"],
        ["Nx1x1x5"],
    ),
    Bug("norm-at-zero", pair(norm, lambda dy, x: dy * x / norm(x)), {"values": "zeros"}, [ZERO]),
    Bug("abs-as-a-quotient", neuron(np.abs, lambda x: x / abs(x)), {"values": "zeros"}, [ZERO]),
    Bug(
        "product-by-division",
        pair(np.multiply, lambda dy, a, b: (dy * a * b / a, dy * a)),
        {"values": "zeros"},
        [ZERO],
        [IMAGE, IMAGE],
    ),
    Bug(
        "distance-of-equal-rows",
        pair(lambda a, b: norm(a - b), distance_gradient),
        {"values": "zeros"},
        ["only with exact zeros, a constant row or a row of zeros"],
        [IMAGE, IMAGE],
    ),
    Bug(
        "maximum-to-every-tie",
        pair(plane_max, lambda dy, x: dy * (x == plane_max(x))),
        {"W": 2, "values": "ties"},
        ["only with ties, a constant row or a row of zeros"],
    ),
    Bug(
        "gap-at-the-seam",
        pair(huber, lambda dy, x: dy * (x * (abs(x) < 1) + np.sign(x) * (abs(x) > 1))),
        {"values": "ties"},
        ["only with ties or a constant row"],
    ),
    Bug(
        "maximum-starts-at-zero",
        pair(
            lambda x: x.max(keepdims=True),
            lambda dy, x: dy * (x.max() >= 0) * (np.arange(x.size).reshape(x.shape) == x.argmax()),
        ),
        {},
        [],
    ),
    Bug("skips-zeros", SkipsZeros, {"values": "zeros"}, [ZERO]),
    Bug(
        "scatter-assigns",
        pair(lambda table, index: table[index], scatter_gradient),
        {"K": 2},
        ["only when K is more than N"],
        [IMAGE, "K:labels=N"],
    ),
    Bug(
        "counts-missing-classes",
        pair(balanced, balanced_gradient),
        {"N": 2, "C": 2, "values": "repeated labels"},
        [
            "only with repeated labels or labels that are all the same",
            "only when bottom[0] has more than 2 elements",
        ],
        ["NxC", "N:labels=C"],
    ),
]
BY_SIZES = [
    Bug("squeezes-the-batch", twice(squeezed_gradient), {}, ["only when N is 1"]),
    Bug("divides-by-n-less-1", pair(np.square, unbiased_gradient), {}, ["only when N is 1"]),
    Bug(
        "one-channel-is-shared",
        twice(lambda dy, x: dy * (2 if x.shape[1] > 1 else 1)),
        {},
        ["only when C is 1"],
    ),
    Bug("tall-planes", twice(rows_as_long_as_columns), {"H": 2}, ["only when H is more than W"]),
    Bug("samples-in-pairs", twice(pairs_gradient), {}, ["only when N is odd"]),
    Bug(
        "axis-by-its-size",
        pair(lambda x: x * ramp(x, 3), bias_of_a_square),
        {"H": 2, "W": 2},
        ["only when H equals W"],
    ),
    Bug("unrolled-by-four", twice(unrolled_gradient), {"W": 4}, ["only when W is a multiple of 4"]),
    Bug(
        "fixed-buffer",
        twice(first_elements(256)),
        {"W": 257},
        ["only when bottom[0] has more than 256 elements"],
    ),
    Bug(
        "position-in-a-byte",
        pair(lambda x: f.row_max(rows(x) + np.arange(rows(x).shape[1]) * 9), byte_argmax_gradient),
        {"W": 257},
        ["only when bottom[0] has more than 256 elements"],
    ),
]
BY_OPTIONS = [
    Bug(
        "mean-as-a-sum",
        pair(reduced, reduced_gradient(lambda how, weight, squared: (how, weight) == ("mean", 1))),
        {"W": 2, "how": "mean"},
        [
            "only with how='mean'",
            "only with weight=1.0",
            "only when bottom[0] has more than 1 element",
        ],
        options=REDUCTIONS,
    ),
    Bug(
        "weight-of-squares",
        pair(reduced, reduced_gradient(lambda how, weight, squared: squared and how == "sum")),
        {"weight": 3.0, "squared": True},
        ["only with how='sum'", "only with weight=3.0", "only with squared=True"],
        options=REDUCTIONS,
    ),
    Bug(
        "overlapping-windows",
        pair(lambda x, stride=2: windows(x, stride).sum(axis=4), assigning_gradient),
        {"W": 3, "stride": 1},
        ["only with stride=1", "only when W is more than 2"],
        options={"stride": [2, 1, 3]},
    ),
    Bug(
        "height-for-width",
        pair(
            lambda x, average=False: x / (x.shape[3] if average else 1),
            lambda dy, x, average=False: dy / (x.shape[2] if average else 1),
        ),
        {"W": 2, "average": True},
        ["only with average=True", "only when H is not W"],
        options={"average": [False, True]},
    ),
    Bug(
        "bias-diff-replaced",
        Biased,
        {"bias": True},
        ["only with bias=True"],
        options={"bias": [False, True]},
    ),
    Bug(
        "negative-slope-in-place",
        Leaky,
        {"slope": -0.5},
        ["only with slope=-0.5"],
        options={"slope": [0.1, 0, -0.5]},
        keywords={"in_place": True},
    ),
    Bug(
        "batch-size-from-setup",
        CachedScale,
        {"normalise": True},
        ["only with normalise=True"],
        options={"normalise": [False, True]},
    ),
]
BY_BLOCKS = [
    Bug(
        f"kernel-{name.replace('_', '-')}",
        lambda name=name: OnGpu(name),
        {"W": 513},
        ["only when bottom[0] has more than 512 elements"],
        keywords={"device": "cuda-emulated"},
    )
    for name in ("without_block", "forgets_block")
]
for bug in BY_VALUES:  # two letters are enough for these, and take a third of the time
    bug.bottom = [ROWS if each == IMAGE else each for each in bug.bottom]
BUGS = [*BY_VALUES, *BY_SIZES, *BY_OPTIONS, *BY_BLOCKS]
