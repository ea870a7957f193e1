"""Right layers that a fixed step and threshold would fail."""

import random

import numpy as np

import layerkit as lk
from tests.zoo import formulas as f
from tests.zoo.kit import (
    Dropout,
    Formula,
    Loss,
    Neuron,
    case,
    distinct,
    elementwise,
    fixed,
    labels,
    layer_rng,
    normal,
    planted,
    signed,
    tied_rows,
    uniform,
)


def split_max_gradient(dy, x):
    winners = x == f.row_max(x)
    return dy * winners / f.row_sum(winners)


def sort_gradient(dy, x):
    ranks = x.argsort(axis=1, kind="stable").argsort(axis=1)
    return np.take_along_axis(dy, ranks, axis=1)


def median_gradient(dy, x):
    return dy * f.one_hot(x.argsort(axis=1, kind="stable")[:, x.shape[1] // 2], x)


def squared_distances(a, b):
    return ((a[:, :, None] - b[:, None]) ** 2).sum(axis=3)


def nearest_gradient(dy, a, b):
    nearest = np.arange(len(a))[:, None], squared_distances(a, b).argmin(axis=2)
    da, db = 2 * dy[..., None] * (a - b[nearest]), np.zeros_like(b)
    np.add.at(db, nearest, -da)
    return da, db


def equidistant_points(rng):
    a, b = rng.standard_normal((2, 2, 3, 2))
    a[0, 0], b[0] = [1, 2], [[1.5, 2.25], [0.75, 1.5], [-3, -3]]
    return a, b


def partly_equal(rng):
    a, b = rng.standard_normal((2, 3, 4))
    b[0] = a[0]
    return a, b


def strict_log(x):
    if (x <= 0).any():
        raise ValueError("log needs positive inputs")
    return np.log(x)


def asserting_entropy(p):
    assert ((p > 0) & (p < 1)).all()
    return -(p * np.log(p) + (1 - p) * np.log1p(-p)).sum()


def single(x):
    return x.astype(np.float32)


def python_random(layer, shape):
    return np.reshape([random.random() for _ in range(np.prod(shape))], shape)


class HingeInDiff(lk.LossLayer):
    """As in Caffe, forward leaves the margins in the bottom diff and backward uses them up."""

    no_gradient = ("bottom[1]",)

    def forward_cpu(self, bottom, top):
        x = bottom[0]
        x.diff[...] = f.relu(1 + x.data * (1 - 2 * f.one_hot(bottom[1].data, x.data)))
        top[0].data[...] = (x.diff**2).sum() / x.num

    def backward_cpu(self, top, propagate_down, bottom):
        if propagate_down[0]:
            x = bottom[0]
            x.diff[...] *= (1 - 2 * f.one_hot(bottom[1].data, x.data)) * 2 * top[0].diff / x.num


class ClearsDiffInForward(Formula):
    def forward_cpu(self, bottom, top):
        bottom[0].diff[...] = 0
        super().forward_cpu(bottom, top)

    def write_bottom_diff(self, blob, gradient):
        blob.diff[...] += gradient


class SavingSquare(Neuron):
    def forward_cpu(self, bottom, top):
        self.saved = bottom[0].data.copy()
        top[0].data[...] = self.saved**2

    def bottom_gradient(self, top, bottom):
        return 2 * top.diff * self.saved


class ConsumingSquare(SavingSquare):
    def bottom_gradient(self, top, bottom):
        return 2 * top.diff * vars(self).pop("saved")


class TopDiffAsScratch(SavingSquare):
    def bottom_gradient(self, top, bottom):
        top.diff[...] *= self.saved
        return 2 * top.diff


class ExpFromTop(Neuron):
    def forward_cpu(self, bottom, top):
        np.exp(bottom[0].data, out=top[0].data)

    def bottom_gradient(self, top, bottom):
        return top.diff * top.data


class RunningCentre(Neuron):
    """Subtracts a running mean, which each forward then moves."""

    no_gradient = ("param[0]",)

    def layer_setup(self, bottom, top):
        self.blobs = [lk.Blob(bottom[0].channels)]

    def forward_cpu(self, bottom, top):
        mean = self.blobs[0].data
        top[0].data[...] = np.tanh(bottom[0].data - mean)
        mean += 0.1 * (bottom[0].data.mean(axis=0) - mean)

    def bottom_gradient(self, top, bottom):
        return top.diff * (1 - top.data**2)


class BatchNorm(Neuron):
    no_gradient = ("param[0]", "param[1]")

    def layer_setup(self, bottom, top):
        self.blobs = [lk.Blob(bottom[0].channels), lk.Blob(1)]

    def forward_cpu(self, bottom, top):
        top[0].data[...] = f.layer_norm(bottom[0].data.T).T
        self.blobs[0].data[...] += bottom[0].data.mean(axis=0)
        self.blobs[1].data[...] += 1

    def bottom_gradient(self, top, bottom):
        return f.layer_norm_gradient(top.diff.T, bottom.data.T).T


class Recurrent(Neuron):
    hidden = 0.0

    def reset(self):
        self.hidden = 0.0

    def forward_cpu(self, bottom, top):
        top[0].data[...] = np.tanh(bottom[0].data + self.hidden)
        self.hidden = top[0].data.mean(axis=0)

    def bottom_gradient(self, top, bottom):
        return top.diff * (1 - top.data**2)


class FixedBatch(Formula):
    def layer_setup(self, bottom, top):
        self.batch = bottom[0].num

    def reshape(self, bottom, top):
        if bottom[0].num != self.batch:
            raise ValueError(f"the batch size is fixed at {self.batch}")
        super().reshape(bottom, top)


class DrawnWeights(Formula):
    def layer_setup(self, bottom, top):
        self.blobs = [lk.Blob.from_array(self.rng.normal(size=s)) for s in self.param_shapes]


MAX = Formula(f.row_max, f.first_max_gradient)
SORT = Formula(lambda x: np.sort(x, axis=1), sort_gradient)
RELU = elementwise(f.relu, lambda x: x > 0)
SAWTOOTH = elementwise(lambda x: x - np.floor(x), np.ones_like)
THRESHOLD = elementwise(lambda x: x * (x > 1), lambda x: x > 1)
SIN = Formula(np.sin, f.sin_gradient)
CUBE = elementwise(lambda x: x**3, lambda x: 3 * x**2)
TANH = elementwise(np.tanh, lambda x: 1 - np.tanh(x) ** 2)
SOFTMAX = Formula(f.softmax, f.softmax_gradient)
UNIT = Formula(f.unit, f.unit_gradient)
LAYER_NORM = Formula(f.layer_norm, f.layer_norm_gradient)
EUCLIDEAN = Loss(f.euclidean, f.euclidean_gradient)
CROSS_ENTROPY = Loss(f.cross_entropy, f.cross_entropy_gradient)
AFFINE = Formula(f.affine, f.affine_gradient, params=[(4, 2), (2,)])
MIXED_SCALES = [1e-8, 1e-3, 1, 1e6]

TIES = [
    case("max-tie-first-wins", MAX, tied_rows(), also="kink"),
    case("max-tie-split-equally", Formula(f.row_max, split_max_gradient), tied_rows(), also="kink"),
    case("max-tie-projected", MAX, tied_rows(), mode="projected"),
    case("max-near-tie", MAX, tied_rows(gap=1e-6)),
    case("max-nearer-tie-than-any-step", MAX, tied_rows(gap=1e-14)),
    case("max-of-a-constant", MAX, fixed(np.ones((2, 4))), also="kink"),
    case(
        "min-tie-first-wins",
        Formula(lambda x: -f.row_max(-x), lambda dy, x: f.first_max_gradient(dy, -x)),
        lambda rng: -tied_rows()(rng),
        also="kink",
    ),
    case(
        "max-pool-over-rectified-zeros",
        Formula(f.max_pool, f.max_pool_gradient),
        planted(lambda rng: f.relu(rng.standard_normal((3, 7))), 0, 0, 0, 0, 0),
        also="kink",
    ),
    case("sort-tie-of-two", SORT, planted(distinct(3, 4), 3, -3, 3), also="kink"),
    # The middle output stays put when any one tied input moves, and follows when all three do.
    case("sort-tie-of-three", SORT, tied_rows(), also="kink"),
    case("sort-near-ties", SORT, tied_rows(gap=1e-5)),
    case(
        "median-tie",
        Formula(lambda x: np.median(x, axis=1, keepdims=True), median_gradient),
        tied_rows(),
        also="kink",
    ),
    case(
        "nearest-neighbour-equidistant",
        Formula(lambda a, b: squared_distances(a, b).min(axis=2), nearest_gradient),
        equidistant_points,
        also="kink",
    ),
    case(
        "maximum-tie-across-bottoms",
        Formula(np.maximum, lambda dy, a, b: (dy * (a >= b), dy * (a < b))),
        partly_equal,
        also="kink",
    ),
]

KINKS_AND_JUMPS = [
    case("relu-at-zero", RELU, planted(signed(3, 4), 0, 0), also="kink"),
    case("relu-near-zero", RELU, planted(signed(3, 4), 1e-3, -1e-5, 1e-7, -1e-12, 1e-30)),
    case("abs-at-zero", elementwise(np.abs, np.sign), planted(signed(3, 4), 0), also="kink"),
    case(
        "clip-at-both-ends",
        elementwise(lambda x: x.clip(-1, 1), lambda x: abs(x) <= 1),
        planted(normal(3, 4), -1, 1, 0.5),
        also="kink",
    ),
    case(
        "l1-loss-at-equal-inputs",
        Loss(
            lambda a, b: abs(a - b).sum(),
            lambda dy, a, b: (dy * np.sign(a - b), dy * np.sign(b - a)),
        ),
        partly_equal,
        also="kink",
    ),
    case(
        "huber-at-its-seam",
        Loss(
            lambda x: np.where(abs(x) < 1, x * x / 2, abs(x) - 0.5).sum(),
            lambda dy, x: dy * x.clip(-1, 1),
        ),
        planted(normal(3, 4), 1, -1, 0),
    ),
    case(
        "squared-relu-at-zero",
        elementwise(lambda x: f.relu(x) ** 2, lambda x: 2 * f.relu(x)),
        planted(signed(3, 4), 0, 0),
    ),
    case(
        "norm-of-a-zero-row",
        Formula(f.length, lambda dy, x: dy * x / np.maximum(f.length(x), 1e-30)),
        planted(normal(3, 3), 0, 0, 0),
        also="kink",
    ),
    case("sawtooth-near-jumps", SAWTOOTH, planted(normal(3, 4), 1.001, 1.99999, -1e-6)),
    case("sawtooth-at-jumps", SAWTOOTH, planted(normal(3, 4), 1, -2)),
    case("threshold-near-its-jump", THRESHOLD, planted(normal(3, 4), 1.0001, 0.999999, 2)),
    case("threshold-at-its-jump", THRESHOLD, planted(normal(3, 4), 1, 2)),
]

DOMAIN_EDGES = [
    case(
        "log-near-zero",
        elementwise(np.log, np.reciprocal),
        planted(uniform(0.1, 2, 3, 4), 1e-4, 1e-8, 1e-12),
    ),
    case(
        "sqrt-near-zero",
        elementwise(np.sqrt, lambda x: 0.5 / np.sqrt(x)),
        planted(uniform(0.1, 2, 3, 4), 1e-6, 1e-10),
    ),
    case(
        "reciprocal-near-its-pole",
        elementwise(np.reciprocal, lambda x: -1 / x**2),
        planted(signed(3, 4), 1e-6, -1e-4),
    ),
    case(
        "arcsin-near-one",
        elementwise(np.arcsin, lambda x: 1 / np.sqrt((1 - x) * (1 + x))),
        planted(uniform(-0.9, 0.9, 3, 4), 0.99999, -0.9999),
    ),
    case(
        "log-that-raises",
        elementwise(strict_log, np.reciprocal),
        planted(uniform(0.1, 2, 3, 4), 1e-7),
    ),
    case(
        "entropy-that-asserts",
        Loss(asserting_entropy, lambda dy, p: dy * (np.log1p(-p) - np.log(p))),
        planted(uniform(0.1, 0.9, 3, 4), 1e-5, 0.9999),
    ),
]

SCALES = [
    case("cube-of-tiny-inputs", CUBE, normal(3, 4, scale=1e-8)),
    case("cube-of-huge-inputs", CUBE, normal(3, 4, scale=1e6)),
    case("cube-of-mixed-inputs", CUBE, signed(3, 4, scale=MIXED_SCALES)),
    case("cube-at-zero", CUBE, planted(signed(3, 4), 0, 0)),
    case("sin-of-tiny-inputs", SIN, normal(3, 4, scale=1e-8)),
    case("sin-at-an-offset", SIN, normal(3, 4, offset=1e6)),
    case("exp-of-tiny-inputs", elementwise(np.exp, np.exp), normal(3, 4, scale=1e-8)),
    case("exp-over-many-decades", elementwise(np.exp, np.exp), uniform(-60, 60, 3, 4)),
    case("unit-of-tiny-inputs", UNIT, normal(3, 4, scale=1e-8)),
    case("unit-of-huge-inputs", UNIT, normal(3, 4, scale=1e6)),
    case("affine-of-mixed-inputs", AFFINE, signed(3, 4, scale=MIXED_SCALES)),
    case("softmax-at-an-offset", SOFTMAX, normal(3, 4, offset=1e6)),
    case("euclidean-at-an-offset", EUCLIDEAN, normal(3, 4, offset=1e6), normal(3, 4, offset=1e6)),
    case(
        "tiny-loss",
        Loss(lambda x: 1e-9 * f.half_square(x), lambda dy, x: 1e-9 * dy * x),
        normal(3, 4),
    ),
    case(
        "huge-loss",
        Loss(lambda x: 1e9 * f.half_square(x), lambda dy, x: 1e9 * dy * x),
        normal(3, 4),
    ),
    case(
        "loss-with-a-large-constant",
        Loss(lambda x: 1e5 + f.half_square(x), f.half_square_gradient),
        normal(3, 4),
    ),
    case(
        "bottoms-of-unlike-scale",
        Formula(np.multiply, f.product_gradient),
        normal(3, 4, scale=1e-8),
        normal(3, 4, scale=1e6),
    ),
    case(
        "tops-of-unlike-scale",
        Formula(
            lambda a, b: (1e-6 * a * b, 1e6 * np.sin(a)),
            lambda du, dv, a, b: (1e-6 * du * b + 1e6 * dv * np.cos(a), 1e-6 * du * a),
            tops=2,
        ),
        normal(3, 4),
        normal(3, 4),
    ),
]

ROUNDING = [
    case("saturated-tanh", TANH, planted(normal(3, 4, scale=10), 0.5, 5, -8, 18, 40)),
    case(
        "saturated-sigmoid",
        elementwise(f.sigmoid, lambda x: f.sigmoid(x) * (1 - f.sigmoid(x))),
        planted(normal(3, 4, scale=20), 0.5, 15, -30, 35),
    ),
    case("peaked-softmax", SOFTMAX, planted(normal(3, 4, scale=20), 0, 1, -1, 0.5)),
    case(
        "confident-cross-entropy",
        CROSS_ENTROPY,
        planted(normal(4, 3, scale=15), 0, 1, -1),
        labels(3, 4),
    ),
    case(
        "forward-that-cancels",
        elementwise(lambda x: (x + 100) ** 2 - 200 * x - 1e4, lambda x: 2 * x),
        normal(3, 4),
    ),
    case("layer-norm-at-an-offset", LAYER_NORM, normal(3, 6, offset=100)),
    case("layer-norm-of-a-constant-row", LAYER_NORM, planted(normal(3, 4), 1, 1, 1, 1)),
    case(
        "fast-oscillation",
        elementwise(lambda x: np.sin(1024 * x), lambda x: 1024 * np.cos(1024 * x)),
        normal(3, 4),
    ),
    case(
        "fast-oscillation-with-a-rounded-phase",
        elementwise(lambda x: np.sin(300 * x), lambda x: 300 * np.cos(300 * x)),
        normal(3, 4),
    ),
    case(
        "ripple-on-a-line",
        elementwise(lambda x: x + np.sin(4096 * x) / 8192, lambda x: 1 + np.cos(4096 * x) / 2),
        normal(3, 4),
    ),
    case(
        "float32-forward",
        Formula(lambda x: np.sin(single(x)), f.sin_gradient),
        normal(3, 4),
        also="low-precision",
    ),
    case(
        "float32-backward",
        Formula(np.sin, lambda dy, x: single(dy * np.cos(x))),
        normal(3, 4),
        also="low-precision",
    ),
    case(
        "float32-backward-that-cancels",
        Formula(f.layer_norm, lambda dy, x: f.layer_norm_gradient(single(dy), single(x))),
        normal(3, 8),
        also="low-precision",
    ),
    case(
        "float32-loss",
        Loss(lambda x: f.half_square(single(x)), lambda dy, x: single(dy * x)),
        normal(3, 4),
        also="low-precision",
    ),
    case(
        "float32-in-one-operation",
        elementwise(lambda x: x * np.exp(single(x)), lambda x: (1 + x) * np.exp(x)),
        normal(3, 4),
        also="low-precision",
    ),
    case(
        "overflow-that-float64-escapes",
        elementwise(f.softplus, lambda x: np.exp(x) / (1 + np.exp(x))),
        planted(normal(3, 4), 100),
        dtype=np.float64,
    ),
    case(
        "approximate-on-purpose",
        elementwise(np.exp, lambda x: (1 + x / 1024) ** 1024),
        signed(3, 4),
        rtol=0.01,
    ),
]

RANDOMNESS_AND_STATE = [
    case("dropout-by-layer-rng", Dropout(layer_rng), normal(4, 6)),
    case(
        "dropout-by-numpy-random",
        Dropout(lambda layer, shape: np.random.rand(*shape)),
        normal(4, 6),
    ),
    case("dropout-by-python-random", Dropout(python_random), normal(4, 6)),
    case("bottom-diff-as-scratch", HingeInDiff(), normal(4, 3), labels(3, 4), also="scratch-diff"),
    case("top-diff-as-scratch", TopDiffAsScratch(), normal(3, 4)),
    case("diff-cleared-in-forward", ClearsDiffInForward(np.sin, f.sin_gradient), normal(3, 4)),
    case("backward-consumes-its-cache", ConsumingSquare(), normal(3, 4)),
    case("running-mean-in-the-output", RunningCentre(), normal(3, 4)),
    case("batch-norm-with-statistics", BatchNorm(), normal(6, 3)),
    case("state-with-reset", Recurrent(), normal(3, 4)),
    case("refuses-another-batch-size", FixedBatch(np.sin, f.sin_gradient), normal(3, 4)),
    case("in-place-relu", RELU, signed(3, 4), in_place=True),
    case("in-place-from-the-top", ExpFromTop(), normal(3, 4), in_place=True),
    case("in-place-from-a-copy", SavingSquare(), normal(3, 4), in_place=True),
    case("in-place-dropout", Dropout(layer_rng), normal(4, 6), in_place=True),
]

BLOBS = [
    case("integer-labels", CROSS_ENTROPY, normal(5, 3), labels(3, 5)),
    case(
        "float-labels-skipped", CROSS_ENTROPY, normal(3, 3), fixed([2.0, 0, 1]), skip=["bottom[1]"]
    ),
    case(
        "float-labels-declared",
        Loss(f.cross_entropy, f.cross_entropy_gradient, no_gradient=["bottom[1]"]),
        normal(3, 3),
        fixed([2.0, 0, 1]),
    ),
    case(
        "only-a-parameter-has-a-gradient",
        Formula(f.embed, f.embed_gradient, params=[(4, 2)]),
        labels(3, 5),
    ),
    case("parameters-left-at-zero", AFFINE, normal(3, 4)),
    case(
        "parameters-given", AFFINE, normal(3, 4), params=[np.arange(8.0).reshape(4, 2), np.zeros(2)]
    ),
    case(
        "parameters-drawn-by-setup",
        DrawnWeights(f.affine, f.affine_gradient, params=[(4, 2), (2,)]),
        normal(3, 4),
    ),
    case(
        "convolution",
        Formula(
            f.convolve,
            lambda dy, x, w: (f.image_gradient(dy, w), f.kernel_gradient(dy, x)),
            params=[(3, 3)],
        ),
        normal(2, 4, 4),
    ),
    case(
        "side-output",
        Formula(
            lambda x: (f.row_max(x), x.argmax(axis=1)),
            lambda dy, _, x: f.first_max_gradient(dy, x),
            tops=2,
            no_gradient=["top[1]"],
        ),
        distinct(3, 4),
    ),
    case(
        "number-of-tops-given",
        Formula(lambda x: (x, x, x), lambda a, b, c, x: a + b + c, tops=(1, None)),
        normal(3, 4),
        tops=3,
    ),
    case(
        "bottom-used-for-its-shape",
        Formula(lambda x, like: np.sin(x), lambda dy, x, like: (dy * np.cos(x), 0)),
        normal(3, 4),
        normal(3, 4),
        also="zero-gradient",
    ),
    case("one-element", SIN, uniform(-1, 1, 1)),
    case("six-hundred-elements", SIN, normal(20, 30)),
    case("six-hundred-relus-projected", RELU, planted(normal(20, 30), 0, 1e-9), mode="projected"),
]

MASKS_AND_NOISE = [
    case(
        "nan-marks-missing-values",
        Formula(lambda x: np.nansum(x * x), lambda dy, x: 2 * dy * np.nan_to_num(x)),
        planted(normal(3, 4), np.nan),
    ),
    case("minus-infinity-as-a-mask", elementwise(np.exp, np.exp), planted(normal(3, 4), -np.inf)),
    case(
        "float32-inside-beside-an-offset",
        elementwise(lambda x: np.float32(np.tanh(x) + 100), lambda x: np.cosh(x) ** -2),
        normal(4, 10),
        also="low-precision",
    ),
    case(
        "float-labels-projected",
        Formula(lambda x, y: (x * (y == 1)).sum(), lambda dy, x, y: (dy * (y == 1), None)),
        normal(6),
        lambda rng: np.arange(6.0) % 2,
        also="zero-gradient",
        mode="projected",
    ),
]

CASES = [
    *MASKS_AND_NOISE,
    *TIES,
    *KINKS_AND_JUMPS,
    *DOMAIN_EDGES,
    *SCALES,
    *ROUNDING,
    *RANDOMNESS_AND_STATE,
    *BLOBS,
]
