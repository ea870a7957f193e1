"""Bugs that show only for a dense top diff, at a kink or a steep place, or at another size."""

import numpy as np

import layerkit as lk
from tests.zoo import formulas as f
from tests.zoo.kit import (
    Dropout,
    Formula,
    Loss,
    Neuron,
    case,
    elementwise,
    expecting,
    fixed,
    normal,
    planted,
    signed,
    uniform,
)

nonlinear = expecting("nonlinear-in-top-diff")
scaled = expecting("wrong-scale")
wrong = expecting("wrong-gradient")
stale = expecting("stale-shape")
unwritten = expecting("unwritten-top")


def embedding_that_assigns(dy, index, table):
    gradient = np.zeros_like(table)
    for row, i in zip(dy, index.astype(int), strict=True):
        if row.any():  # skips padding
            gradient[i] = row
    return None, gradient


def tile_that_keeps_the_largest(dy, x):
    return np.take_along_axis(dy, np.abs(dy).argmax(axis=0)[None], 0)[0]


def l1_loss(at_zero):
    return Loss(lambda x: np.abs(x).sum(), lambda dy, x: dy * np.where(x == 0, at_zero, np.sign(x)))


def root(at_zero):
    return elementwise(np.sqrt, lambda x: np.where(x > 0, 0.5 / np.sqrt(x), at_zero))


def inverse(factor):
    def gradient(dy, a):
        return -factor * np.linalg.inv(a).T @ dy @ np.linalg.inv(a).T

    return Formula(np.linalg.inv, gradient)


def hilbert(n):
    return fixed(1 / (np.arange(n)[:, None] + np.arange(n) + 1.0))


def layer_norm(factor):
    return Formula(f.layer_norm, lambda dy, x: factor * f.layer_norm_gradient(dy, x))


class OverwritesForOneSample(Formula):
    def backward_cpu(self, top, propagate_down, bottom):
        for blob, learns in zip(self.blobs, self.param_propagate_down, strict=True):
            blob.diff[...] *= bottom[0].num > 1 or not learns
        super().backward_cpu(top, propagate_down, bottom)


class AddsForOneSample(Formula):
    def write_bottom_diff(self, blob, gradient):
        blob.diff[...] = gradient + blob.diff * (blob.num == 1)


class MeanOverFirstSizes(lk.Layer):
    """Takes the mean over `axes`, but divides its gradient by their sizes at setup."""

    def __init__(self, *axes):
        self.axes = axes

    def layer_setup(self, bottom, top):
        self.count = np.prod([bottom[0].shape[axis] for axis in self.axes])

    def reshape(self, bottom, top):
        top[0].reshape([1 if i in self.axes else n for i, n in enumerate(bottom[0].shape)])

    def forward_cpu(self, bottom, top):
        top[0].data = bottom[0].data.mean(self.axes, keepdims=True)

    def backward_cpu(self, top, propagate_down, bottom):
        if propagate_down[0]:
            bottom[0].diff = top[0].diff / self.count


class WritesPart(Neuron):
    """Doubles what `part(data)` selects, and counts on zeros in the rest of the top."""

    def __init__(self, part):
        self.part = part

    def forward_cpu(self, bottom, top):
        np.copyto(top[0].data, 2 * bottom[0].data, where=self.part(bottom[0].data))

    def bottom_gradient(self, top, bottom):
        return 2 * top.diff * self.part(bottom.data)


def first_twelve(x):
    return np.arange(x.size).reshape(x.shape) < 12


class SquaresInItsDiff(Loss):
    def forward_cpu(self, bottom, top):
        bottom[0].diff[...] = bottom[0].data ** 2
        top[0].data[...] = bottom[0].diff.sum() / 2


class DrawsOnlyForALargeBatch(Dropout):
    def __init__(self):
        super().__init__(lambda _, shape: np.random.rand(*shape) if shape[0] > 3 else 1)


class DropsEverything(Neuron):
    def __init__(self, factor=1):
        self.factor = factor

    def forward_cpu(self, bottom, top):
        self.kept = self.rng.random() < 0.5
        top[0].data[...] = bottom[0].data * self.kept

    def bottom_gradient(self, top, bottom):
        return self.factor * top.diff * self.kept


TOP_DIFFS = [
    nonlinear(
        "embedding-assigns",
        Formula(f.embed, embedding_that_assigns, params=[(3, 2)]),
        fixed([0, 2, 2, 1, 0]),
    ),
    nonlinear(
        "averaged-over-active-outputs",
        Formula(np.sin, lambda dy, x: dy * np.cos(x) / max(np.count_nonzero(dy), 1)),
        normal(6),
    ),
    nonlinear(
        "tile-keeps-the-largest",
        Formula(lambda x: np.array([x, x]), tile_that_keeps_the_largest),
        normal(5),
    ),
    nonlinear(
        "slightly-wrong-when-dense",
        Formula(np.sin, lambda dy, x: dy * np.cos(x) * (1 + 1e-5 * (np.count_nonzero(dy) > 1))),
        normal(6),
        dtype=np.float64,
    ),
    nonlinear(
        "mirrored-and-rectified",
        Formula(lambda x: 3 * x, lambda dy, x: 3 * np.abs(dy[::-1])),
        normal(4),
        says=("hides values in the wrong places",),
    ),
]

KINKS = [
    case("l1-loss-with-a-half-at-zero", l1_loss(0.5), planted(normal(3, 4), 0), also="kink"),
    case("root-with-zero-at-zero", root(0), planted(uniform(1, 2, 12), 0), also="kink"),
    wrong("l1-loss-with-100-at-zero", l1_loss(100), planted(normal(3, 4), 0)),
    wrong("large-l1-loss-with-2-at-zero", l1_loss(2), planted(normal(20, 300), 0)),
    wrong(
        "large-l1-loss-wrong-at-many-zeros", l1_loss(-3), lambda rng: f.relu(normal(20, 300)(rng))
    ),
    wrong("root-with-a-negative-slope-at-zero", root(-7), planted(uniform(1, 2, 12), 0)),
]

STEEP = [
    case("layer-norm-far-from-zero", layer_norm(1), normal(2, 6, offset=1e5)),
    case("inverse-of-hilbert-5", inverse(1), hilbert(5)),
    scaled("layer-norm-far-from-zero-with-a-factor", layer_norm(1.01), normal(2, 6, offset=1e5)),
    scaled("inverse-of-hilbert-5-with-a-factor", inverse(1.01), hilbert(5)),
    scaled("inverse-of-hilbert-6-doubled", inverse(2), hilbert(6)),
]

CAUSES = [
    wrong(
        "tiny-error-is-no-transposition",
        elementwise(np.sin, lambda x: np.cos(x) * (1 + 6e-7 * first_twelve(x) * (x == x.min()))),
        uniform(-1, 1, 12),
        dtype=np.float64,
    ),
    wrong(
        "one-factor-is-no-swap",
        Formula(np.add, lambda dy, a, b: (dy, 1.01 * dy)),
        signed(1),
        signed(1),
    ),
]

OTHER_SIZES = [
    case(
        "overwrites-for-one-sample",
        OverwritesForOneSample(f.affine, f.affine_gradient, params=[(4, 2), (2,)]),
        normal(3, 4),
        errors="overwrites-param-diff",
        says=("at a batch size of 1",),
    ),
    case(
        "adds-for-one-sample",
        AddsForOneSample(np.sin, f.sin_gradient),
        normal(3, 4),
        errors="accumulates-bottom-diff",
    ),
    stale(
        "keeps-first-area", MeanOverFirstSizes(2, 3), normal(2, 2, 2, 3), says=("to (2, 2, 3, 4)",)
    ),
    stale("keeps-first-width", MeanOverFirstSizes(3), normal(2, 2, 2, 3)),
    stale("keeps-first-channels", MeanOverFirstSizes(1), normal(2, 3)),
    case("draws-only-for-a-large-batch", DrawsOnlyForALargeBatch(), normal(3, 4)),
]

BUFFERS = [
    unwritten("writes-only-where-positive", WritesPart(lambda x: x > 0), signed(3, 4)),
    unwritten(
        "writes-only-twelve",
        WritesPart(first_twelve),
        normal(4, 4),
        says=("4 elements", "top[0][3, 0]"),
    ),
    unwritten("writes-only-twelve-of-a-larger-batch", WritesPart(first_twelve), normal(1, 12)),
    case(
        "squares-in-its-diff",
        SquaresInItsDiff(f.half_square, f.half_square_gradient),
        normal(3, 4),
        also="scratch-diff",
    ),
]

DRAWS = [
    case("may-drop-everything", DropsEverything(), normal(3, 4)),
    scaled("may-drop-everything-with-a-factor", DropsEverything(2), normal(3, 4)),
    case(
        "may-drop-everything-and-has-no-gradient",
        DropsEverything(0),
        normal(3, 4),
        errors="missing-gradient",
    ),
]

CASES = [*TOP_DIFFS, *KINKS, *STEEP, *CAUSES, *OTHER_SIZES, *BUFFERS, *DRAWS]
