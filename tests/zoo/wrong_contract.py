"""Planted bugs in how a layer treats top diffs, buffers, state and shapes."""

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
    expecting,
    labels,
    normal,
    signed,
)

ignores = expecting("ignores-top-diff")
nonlinear = expecting("nonlinear-in-top-diff")
accumulates = expecting("accumulates-bottom-diff")
overwrites = expecting("overwrites-param-diff")
modifies = expecting("modifies-input")
stateful = expecting("stateful-forward")
stale = expecting("stale-shape")
unsafe = expecting("unsafe-in-place")

AFFINE_SHAPES = [(4, 2), (2,)]


def distorting(distort):
    return Formula(np.sin, lambda dy, x: distort(dy) * np.cos(x))


def softmax_shifting_its_input(x):
    x -= f.row_max(x)
    return f.softmax(x)


def euclidean_in_its_input(a, b):
    a -= b
    return f.half_square(a)


def exp_gradient_in_its_input(dy, x):
    return dy * np.exp(x, out=x)


def cross_entropy_gradient_clearing_labels(dy, x, label):
    dx = f.cross_entropy_gradient(dy, x, label)
    label[...] = 0
    return dx


def affine_gradient_with_two_bugs(dy, x, w, b):
    dx, dw, db = f.affine_gradient(dy, x, w, b)
    return -dx, dw.T, db


class ReadsItsOwnLossWeight(Loss):
    loss_weight = 2.0  # also the check's default top diff, so that one top diff cannot show it

    def backward_cpu(self, top, propagate_down, bottom):
        if propagate_down[0]:
            bottom[0].diff[...] = self.loss_weight * bottom[0].data


class Accumulating(Formula):
    def write_bottom_diff(self, blob, gradient):
        blob.diff[...] += gradient


class ClearsOnlyTheFirstBottom(Accumulating):
    def backward_cpu(self, top, propagate_down, bottom):
        if propagate_down[0]:
            bottom[0].diff[...] = 0
        super().backward_cpu(top, propagate_down, bottom)


class ClearsOnlyTheFirstSample(Formula):
    def write_bottom_diff(self, blob, gradient):
        blob.diff[0] = 0
        blob.diff[...] += gradient


class PoolsIntoAStaleDiff(Formula):
    def backward_cpu(self, top, propagate_down, bottom):
        if propagate_down[0]:
            np.add.at(bottom[0].diff, f.pool_winners(bottom[0].data), top[0].diff)


class Overwriting(Formula):
    def write_param_diff(self, blob, gradient):
        blob.diff[...] = gradient


class OverwritesOnlyTheBias(Formula):
    def write_param_diff(self, blob, gradient):
        blob.diff[...] = gradient + (0 if blob is self.blobs[1] else blob.diff)


class BothRulesReversed(Accumulating, Overwriting):
    pass


class AddsToItsTop(Formula):
    def forward_cpu(self, bottom, top):
        top[0].data[...] += self.function(bottom[0].data)


class SumNeverCleared(Loss):
    total = 0.0

    def forward_cpu(self, bottom, top):
        self.total += self.function(bottom[0].data)
        top[0].data[...] = self.total


class HiddenRunningMean(Neuron):
    mean = 0.0

    def forward_cpu(self, bottom, top):
        top[0].data[...] = bottom[0].data - self.mean
        self.mean += 0.1 * (bottom[0].data.mean() - self.mean)

    def bottom_gradient(self, top, bottom):
        return top.diff


class PrivateGenerator(Dropout):
    def __init__(self):
        self.generator = np.random.default_rng(0)

    def draw(self, layer, shape):
        return self.generator.random(shape)


class BackwardKeepsFirstBatchSize(lk.LossLayer):
    def layer_setup(self, bottom, top):
        self.batch = bottom[0].num

    def forward_cpu(self, bottom, top):
        top[0].data[...] = f.half_square(bottom[0].data) / bottom[0].num

    def backward_cpu(self, top, propagate_down, bottom):
        if propagate_down[0]:
            bottom[0].diff[...] = top[0].diff * bottom[0].data / self.batch


class BothPassesKeepFirstBatchSize(BackwardKeepsFirstBatchSize):
    """The passes agree with each other, but not with a layer that was set up at the new size."""

    def forward_cpu(self, bottom, top):
        top[0].data[...] = f.half_square(bottom[0].data) / self.batch


class LoopsOverFirstBatchSize(Formula):
    def layer_setup(self, bottom, top):
        self.batch = bottom[0].num

    def write_bottom_diff(self, blob, gradient):
        blob.diff[...] = 0
        for n in range(self.batch):
            blob.diff[n] = gradient[n]


class ClearsThenAdds(Neuron):
    def forward_cpu(self, bottom, top):
        top[0].data[...] = 3 * bottom[0].data

    def bottom_gradient(self, top, bottom):
        bottom.diff[...] = 0
        return bottom.diff + 3 * top.diff


class ForwardRereadsItsInput(Neuron):
    def forward_cpu(self, bottom, top):
        top[0].data[...] = 2 * bottom[0].data
        top[0].data[...] += bottom[0].data

    def bottom_gradient(self, top, bottom):
        return 3 * top.diff


class IgnoresPropagateDown(Formula):
    def backward_cpu(self, top, propagate_down, bottom):
        super().backward_cpu(top, [True] * len(bottom), bottom)


TOP_DIFF = [
    ignores(
        "loss-ignores-top-diff",
        Loss(f.half_square, lambda dy, x: x),
        normal(3, 4),
        says=("loss_weight",),
    ),
    ignores(
        "cross-entropy-ignores-top-diff",
        Loss(f.cross_entropy, lambda dy, x, t: f.cross_entropy_gradient(1, x, t)),
        normal(5, 3),
        labels(3, 5),
        says=("loss_weight",),
    ),
    ignores(
        "both-bottoms-ignore-top-diff",
        Loss(f.euclidean, lambda dy, a, b: f.euclidean_gradient(1, a, b)),
        normal(3, 4),
        normal(3, 4),
    ),
    ignores(
        "tiny-loss-ignores-top-diff",
        Loss(lambda x: 1e-9 * f.half_square(x), lambda dy, x: 1e-9 * x),
        normal(3, 4),
    ),
    ignores(
        "ignores-top-diff-at-weight-one",
        Loss(f.half_square, lambda dy, x: x),
        normal(3, 4),
        loss_weight=1.0,
    ),
    ignores("reads-its-own-loss-weight", ReadsItsOwnLossWeight(f.half_square, None), normal(3, 4)),
    ignores("chain-rule-forgotten", Formula(np.sin, lambda dy, x: np.cos(x)), normal(3, 4)),
    ignores(
        "top-data-read-as-top-diff",
        Formula(np.sin, lambda dy, x: np.sin(x) * np.cos(x)),
        normal(3, 4),
    ),
    ignores(
        "ignores-top-diff-and-batch-size",
        Loss(lambda x: f.half_square(x) / len(x), lambda dy, x: x),
        normal(5, 3),
    ),
    nonlinear(
        "top-diff-applied-twice", Loss(f.half_square, lambda dy, x: dy * dy * x), normal(3, 4)
    ),
    nonlinear("top-diff-clipped", distorting(lambda dy: dy.clip(-1, 1)), normal(3, 4)),
    nonlinear("top-diff-clipped-when-large", distorting(lambda dy: dy.clip(-10, 10)), normal(3, 4)),
    nonlinear(
        "top-diff-dropped-when-small", distorting(lambda dy: dy * (abs(dy) > 0.01)), normal(3, 4)
    ),
    nonlinear("top-diff-loses-its-sign", distorting(np.abs), normal(3, 4)),
    nonlinear(
        "relu-masks-by-the-top-diff",
        Formula(f.relu, lambda dy, x: f.relu(dy) * (x > 0)),
        signed(3, 4),
    ),
]

BUFFERS = [
    accumulates("adds-to-bottom-diff", Accumulating(np.sin, f.sin_gradient), normal(3, 4)),
    accumulates(
        "adds-a-huge-gradient",
        Accumulating(lambda x: 1e9 * x, lambda dy, x: 1e9 * dy),
        normal(3, 4),
    ),
    accumulates(
        "clears-only-the-first-bottom",
        ClearsOnlyTheFirstBottom(np.multiply, f.product_gradient),
        normal(3, 4),
        normal(3, 4),
    ),
    accumulates(
        "clears-only-the-first-sample",
        ClearsOnlyTheFirstSample(np.sin, f.sin_gradient),
        normal(3, 4),
    ),
    accumulates("pools-into-a-stale-diff", PoolsIntoAStaleDiff(f.max_pool, None), distinct(3, 7)),
    overwrites(
        "overwrites-parameter-diffs",
        Overwriting(f.affine, f.affine_gradient, params=AFFINE_SHAPES),
        normal(3, 4),
        says=("iter_size",),
    ),
    overwrites(
        "overwrites-only-the-bias",
        OverwritesOnlyTheBias(f.affine, f.affine_gradient, params=AFFINE_SHAPES),
        normal(3, 4),
        says=("iter_size",),
    ),
    overwrites(
        "overwrites-an-embedding-diff",
        Overwriting(f.embed, f.embed_gradient, params=[(4, 2)]),
        labels(3, 5),
    ),
    modifies(
        "softmax-shifts-its-input",
        Formula(softmax_shifting_its_input, f.softmax_gradient),
        normal(3, 4),
        says=("forward",),
    ),
    modifies(
        "residual-kept-in-the-input",
        Loss(euclidean_in_its_input, lambda dy, residual, b: (dy * residual, -dy * residual)),
        normal(3, 4),
        normal(3, 4),
        says=("forward",),
    ),
    modifies(
        "backward-uses-the-input-as-scratch",
        Formula(np.exp, exp_gradient_in_its_input),
        normal(3, 4),
        says=("backward",),
    ),
    modifies(
        "backward-clears-the-labels",
        Loss(f.cross_entropy, cross_entropy_gradient_clearing_labels),
        normal(5, 3),
        labels(3, 5),
        says=("backward",),
    ),
    unsafe(
        "in-place-backward-reads-the-input",
        elementwise(np.square, lambda x: 2 * x),
        signed(3, 4),
        in_place=True,
    ),
    unsafe(
        "in-place-abs-loses-the-sign", elementwise(np.abs, np.sign), signed(3, 4), in_place=True
    ),
    unsafe("in-place-backward-clears-the-top-diff", ClearsThenAdds(), normal(3, 4), in_place=True),
    unsafe(
        "in-place-forward-rereads-the-input", ForwardRereadsItsInput(), normal(3, 4), in_place=True
    ),
]

STATE_AND_SHAPE = [
    stateful("adds-to-its-top", AddsToItsTop(np.sin, f.sin_gradient), normal(3, 4)),
    stateful(
        "sum-never-cleared", SumNeverCleared(f.half_square, f.half_square_gradient), normal(3, 4)
    ),
    stateful("running-mean-without-reset", HiddenRunningMean(), normal(3, 4, offset=2)),
    stateful("generator-that-cannot-be-reseeded", PrivateGenerator(), normal(6, 10)),
    stale("backward-keeps-first-batch-size", BackwardKeepsFirstBatchSize(), normal(4, 3)),
    stale("both-passes-keep-first-batch-size", BothPassesKeepFirstBatchSize(), normal(4, 3)),
    stale(
        "loops-over-first-batch-size", LoopsOverFirstBatchSize(np.sin, f.sin_gradient), normal(4, 3)
    ),
]

ONLY_WARNINGS = [
    case(
        "ignores-propagate-down",
        IgnoresPropagateDown(np.multiply, f.product_gradient),
        normal(3, 4),
        normal(3, 4),
        also="propagate-down",
    ),
]

TWO_BUGS = [
    case(
        "both-buffer-rules-reversed",
        BothRulesReversed(f.affine, f.affine_gradient, params=AFFINE_SHAPES),
        normal(3, 4),
        errors="accumulates-bottom-diff overwrites-param-diff",
    ),
    case(
        "accumulates-a-flipped-sign",
        Accumulating(np.cos, lambda dy, x: dy * np.sin(x)),
        normal(3, 4),
        errors="accumulates-bottom-diff wrong-scale",
    ),
    case(
        "accumulates-and-ignores-top-diff",
        Accumulating(f.half_square, lambda dy, x: x),
        normal(3, 4),
        errors="accumulates-bottom-diff ignores-top-diff",
    ),
    case(
        "overwrites-weights-and-forgets-bias",
        Overwriting(
            f.affine, lambda *args: (*f.affine_gradient(*args)[:2], None), params=AFFINE_SHAPES
        ),
        normal(3, 4),
        errors="overwrites-param-diff missing-gradient",
    ),
    case(
        "modifies-input-and-ignores-top-diff",
        Loss(euclidean_in_its_input, lambda dy, residual, b: (residual, -residual)),
        normal(3, 4),
        normal(3, 4),
        errors="modifies-input ignores-top-diff",
    ),
    case(
        "flipped-sign-and-transposed-weights",
        Formula(f.affine, affine_gradient_with_two_bugs, params=[(4, 4), (4,)]),
        normal(3, 4),
        errors="wrong-scale misplaced-gradient",
    ),
]

CASES = [*TOP_DIFF, *BUFFERS, *STATE_AND_SHAPE, *ONLY_WARNINGS, *TWO_BUGS]
