"""Planted bugs in the values of a gradient."""

import numpy as np

from tests.zoo import formulas as f
from tests.zoo.kit import (
    Dropout,
    Formula,
    Loss,
    distinct,
    elementwise,
    expecting,
    fixed,
    labels,
    layer_rng,
    normal,
    planted,
    signed,
    tied_rows,
    uniform,
)

scaled = expecting("wrong-scale")
missing = expecting("missing-gradient")
misplaced = expecting("misplaced-gradient")
wrong = expecting("wrong-gradient")
non_finite = expecting("non-finite")

ROTATION = [1, 2, 3, 0]


def one_element_times(factor, gradient):
    def spoiled(dy, x):
        dx = gradient(dy, x)
        dx.flat[dx.size * 2 // 3] *= factor
        return dx

    return spoiled


def without_last_element(dx):
    dx.flat[-1] = 0
    return dx


def without_border(dx):
    return np.pad(dx[:, 1:-1, 1:-1], [(0, 0), (1, 1), (1, 1)])


def affine_with(spoil, outputs=2):
    return Formula(
        f.affine, lambda *args: spoil(*f.affine_gradient(*args)), params=[(4, outputs), (outputs,)]
    )


def convolution_with(image_gradient=f.image_gradient, kernel_gradient=f.kernel_gradient):
    return Formula(
        f.convolve,
        lambda dy, x, w: (image_gradient(dy, w), kernel_gradient(dy, x)),
        params=[(3, 3)],
    )


def only_untied_max_gradient(dy, x):
    winners = x == f.row_max(x)
    return dy * winners * (f.row_sum(winners) == 1)


def embed_gradient_losing_repeats(dy, index, table):
    gradient = np.zeros_like(table)
    gradient[index.astype(int)] += dy  # numpy adds once per distinct index
    return None, gradient


def layer_norm_gradient_with_sample_variance(dy, x):
    y = f.layer_norm(x)
    return (dy - f.row_mean(dy) - y * f.row_sum(dy * y) / (x.shape[1] - 1)) / f.deviation(x)


class DropoutUnscaledInBackward(Dropout):
    def bottom_gradient(self, top, bottom):
        return top.diff * (self.mask > 0)


class DropoutUnmaskedInBackward(Dropout):
    def bottom_gradient(self, top, bottom):
        return top.diff / 0.75


SCALE = [
    scaled("sign-flipped", elementwise(np.cos, np.sin), normal(3, 4), says=("-1",)),
    scaled("square-without-its-two", elementwise(np.square, lambda x: x), normal(3, 4)),
    scaled(
        "loss-not-divided-by-batch",
        Loss(lambda x: f.half_square(x) / len(x), f.half_square_gradient),
        normal(5, 3),
        says=("batch size",),
    ),
    scaled(
        "cross-entropy-divided-twice",
        Loss(f.cross_entropy, lambda dy, x, t: f.cross_entropy_gradient(dy, x, t) / len(x)),
        normal(5, 3),
        labels(3, 5),
        says=("batch size",),
    ),
    scaled(
        "mean-not-divided-by-count",
        Loss(np.mean, lambda dy, x: dy * np.ones_like(x)),
        normal(5, 3),
        says=("count",),
    ),
    scaled(
        "second-bottom-has-the-first-sign",
        Loss(f.euclidean, lambda dy, a, b: (dy * (a - b) / len(a),) * 2),
        normal(3, 4),
        normal(3, 4),
    ),
    scaled(
        "bias-averaged",
        affine_with(lambda dx, dw, db: (dx, dw, db / len(dx))),
        normal(5, 4),
        says=("batch size",),
    ),
    scaled(
        "temperature-forgotten",
        Formula(lambda x: f.softmax(x / 3), lambda dy, x: f.softmax_gradient(dy, x / 3)),
        normal(3, 4),
    ),
    scaled("dropout-unscaled", DropoutUnscaledInBackward(layer_rng), normal(4, 6)),
    scaled("quarter-percent", elementwise(np.sin, lambda x: 1.0025 * np.cos(x)), normal(3, 4)),
    scaled(
        "quarter-percent-in-a-loss",
        Loss(f.cross_entropy, lambda dy, x, t: 0.9975 * f.cross_entropy_gradient(dy, x, t)),
        normal(8, 5),
        labels(5, 8),
    ),
    scaled(
        "factor-in-a-tiny-loss",
        Loss(lambda x: 1e-9 * f.half_square(x), lambda dy, x: 2e-9 * dy * x),
        normal(3, 4),
    ),
    scaled(
        "factor-in-a-huge-loss",
        Loss(lambda x: 1e9 * f.half_square(x), lambda dy, x: 1.01e9 * dy * x),
        normal(3, 4),
    ),
    scaled(
        "factor-at-tiny-inputs",
        elementwise(lambda x: x**3, lambda x: 2 * x**2),
        signed(3, 4, scale=1e-8),
    ),
    scaled(
        "factor-beside-a-huge-gradient",
        Formula(np.multiply, lambda dy, a, b: (dy * b, 1.1 * dy * a)),
        signed(3, 4, scale=1e-8),
        signed(3, 4, scale=1e6),
    ),
    scaled(
        "factor-behind-a-float32-forward",
        elementwise(lambda x: np.exp(x.astype(np.float32)), lambda x: 1.05 * np.exp(x)),
        normal(3, 4),
        also="low-precision",
    ),
    scaled(
        "factor-beyond-rtol",
        elementwise(np.exp, lambda x: 1.05 * np.exp(x)),
        normal(3, 4),
        rtol=0.01,
    ),
]

MISSING = [
    missing(
        "bottom-never-written",
        Formula(np.multiply, lambda dy, a, b: (dy * b, None)),
        normal(3, 4),
        normal(3, 4),
    ),
    missing("empty-backward", Formula(np.sin, lambda dy, x: None), normal(3, 4)),
    missing("bias-forgotten", affine_with(lambda dx, dw, db: (dx, dw, None)), normal(3, 4)),
    missing(
        "zero-that-zero-weights-would-hide",
        affine_with(lambda dx, dw, db: (0, dw, db)),
        normal(3, 4),
    ),
    missing(
        "loop-stops-one-short",
        elementwise(np.exp, lambda x: without_last_element(np.exp(x))),
        normal(3, 4),
        says=("last",),
    ),
    missing(
        "convolution-skips-the-border",
        convolution_with(lambda dy, w: without_border(f.image_gradient(dy, w))),
        normal(2, 4, 5),
        says=("border",),
    ),
    missing(
        "softmax-as-if-elementwise",
        elementwise(f.softmax, lambda x: f.softmax(x) * (1 - f.softmax(x))),
        normal(3, 4),
        says=("diagonal",),
    ),
    missing(
        "leak-forgotten",
        elementwise(lambda x: np.maximum(x, 0.01 * x), lambda x: x > 0),
        signed(3, 4),
    ),
    missing(
        "second-top-forgotten",
        Formula(lambda x: (np.sin(x), np.exp(x)), lambda du, dv, x: du * np.cos(x), tops=2),
        normal(3, 4),
    ),
    missing(
        "repeated-indices-lost",
        Formula(f.embed, embed_gradient_losing_repeats, params=[(3, 2)]),
        labels(3, 5),
    ),
    missing("tie-goes-to-none", Formula(f.row_max, only_untied_max_gradient), tied_rows()),
    missing(
        "one-dropped-in-600",
        Formula(np.sin, one_element_times(0, f.sin_gradient)),
        uniform(-1, 1, 20, 30),
    ),
    missing(
        "one-dropped-in-600-projected",
        Formula(np.sin, one_element_times(0, f.sin_gradient)),
        uniform(-1, 1, 20, 30),
        mode="projected",
    ),
]

MISPLACED = [
    misplaced(
        "transpose-not-undone",
        Formula(lambda x: x.swapaxes(1, 2), lambda dy, x: dy),
        normal(2, 3, 3),
        says=("transposed",),
    ),
    misplaced(
        "weight-gradient-transposed",
        affine_with(lambda dx, dw, db: (dx, dw.T, db), outputs=4),
        normal(3, 4),
        says=("transposed",),
    ),
    misplaced(
        "kernel-gradient-flipped",
        convolution_with(kernel_gradient=lambda dy, x: f.kernel_gradient(dy, x)[::-1, ::-1]),
        normal(2, 4, 4),
        says=("flipped",),
    ),
    misplaced("kernel-not-flipped-for-the-image", convolution_with(f.convolve), normal(2, 4, 4)),
    misplaced(
        "mirror-not-undone",
        Formula(lambda x: x[:, ::-1], lambda dy, x: dy),
        normal(3, 4),
        says=("flipped",),
    ),
    misplaced(
        "bottoms-swapped",
        Formula(np.multiply, lambda dy, a, b: (dy * a, dy * b)),
        normal(3, 4),
        normal(3, 4),
        says=("swapped",),
    ),
    misplaced(
        "permutation-not-inverted",
        Formula(lambda x: x[:, ROTATION], lambda dy, x: dy[:, ROTATION]),
        normal(3, 4),
    ),
    misplaced(
        "reshaped-instead-of-transposed",
        Formula(lambda x: x.swapaxes(1, 2), lambda dy, x: dy.reshape(x.shape)),
        normal(2, 3, 4),
    ),
    misplaced(
        "shifted-by-one", Loss(f.half_square, lambda dy, x: dy * np.roll(x, 1)), distinct(3, 4)
    ),
]

OTHER = [
    wrong(
        "sigmoid-slope-of-the-input", elementwise(f.sigmoid, lambda x: x * (1 - x)), signed(3, 4)
    ),
    wrong("tanh-slope-not-squared", elementwise(np.tanh, lambda x: 1 - np.tanh(x)), signed(3, 4)),
    wrong(
        "product-rule-forgotten", elementwise(lambda x: x * f.sigmoid(x), f.sigmoid), signed(3, 4)
    ),
    wrong("relu-not-masked", elementwise(f.relu, np.ones_like), signed(3, 4)),
    wrong("dropout-not-masked", DropoutUnmaskedInBackward(layer_rng), normal(6, 10)),
    wrong(
        "clip-passes-everything",
        elementwise(lambda x: x.clip(-1, 1), np.ones_like),
        planted(normal(3, 4), 2, -3, 0.5),
    ),
    wrong(
        "tie-goes-to-every-input",
        Formula(f.row_max, lambda dy, x: dy * (x == f.row_max(x))),
        tied_rows(),
    ),
    wrong(
        "outside-both-slopes-at-a-kink",
        elementwise(f.relu, lambda x: (x > 0) - 1.0 * (x == 0)),
        planted(signed(3, 4), 0),
    ),
    wrong(
        "softmax-summed-over-the-batch",
        Formula(f.softmax, lambda dy, x: f.softmax(x) * (dy - (dy * f.softmax(x)).sum())),
        normal(3, 4),
    ),
    wrong(
        "cross-entropy-without-the-label",
        Loss(f.cross_entropy, lambda dy, x, t: dy * f.softmax(x) / len(x)),
        normal(5, 3),
        labels(3, 5),
    ),
    wrong(
        "ignored-label-gets-a-gradient",
        Loss(f.cross_entropy, f.cross_entropy_gradient),
        normal(4, 3),
        fixed([0, 255, 2, 1]),
    ),
    wrong(
        "layer-norm-without-its-variance-term",
        Formula(f.layer_norm, lambda dy, x: (dy - f.row_mean(dy)) / f.deviation(x)),
        normal(3, 5),
    ),
    wrong(
        "layer-norm-with-sample-variance",
        Formula(f.layer_norm, layer_norm_gradient_with_sample_variance),
        normal(3, 8),
    ),
    wrong(
        "layer-norm-without-epsilon",
        Formula(f.layer_norm, lambda dy, x: f.layer_norm_gradient(dy, x, eps=0)),
        normal(3, 5, scale=0.02),
    ),
    wrong(
        "unit-projection-added",
        Formula(f.unit, lambda dy, x: 2 * dy / f.length(x) - f.unit_gradient(dy, x)),
        normal(3, 4),
    ),
    wrong(
        "wrong-only-at-tiny-inputs",
        elementwise(np.log, lambda x: 1 / (x + 1e-8)),
        planted(uniform(0.5, 2, 3, 4), 1e-8, 3e-8),
    ),
    wrong(
        "wrong-beside-huge-inputs",
        elementwise(np.square, lambda x: 2 * x + 1e-4),
        signed(3, 4, scale=[1e-3, 1, 1e3, 1e6]),
    ),
    wrong(
        "quarter-percent-that-varies",
        elementwise(np.exp, lambda x: np.exp(x) * (1 + 0.0025 * x)),
        signed(3, 4),
    ),
    wrong(
        "one-wrong-in-600",
        Formula(np.sin, one_element_times(1.05, f.sin_gradient)),
        uniform(-1, 1, 20, 30),
    ),
    wrong(
        "one-wrong-in-a-loss-of-600",
        Loss(f.half_square, one_element_times(1.5, f.half_square_gradient)),
        signed(20, 30),
    ),
]

NON_FINITE = [
    non_finite(
        "abs-slope-by-division", elementwise(np.abs, lambda x: x / abs(x)), planted(signed(3, 4), 0)
    ),
    non_finite(
        "norm-of-zero",
        Formula(f.length, lambda dy, x: dy * f.unit(x)),
        planted(normal(3, 3), 0, 0, 0),
    ),
    non_finite(
        "masked-by-multiplying",
        elementwise(lambda x: np.sqrt(f.relu(x)), lambda x: (x > 0) * 0.5 / np.sqrt(x)),
        signed(3, 4),
    ),
    non_finite(
        "softplus-slope-overflows",
        elementwise(f.softplus, lambda x: np.exp(x) / (1 + np.exp(x))),
        planted(normal(3, 4), 800),
    ),
]

ONLY_IN_FLOAT32 = [
    non_finite(
        "float32-overflow",
        elementwise(f.softplus, lambda x: np.exp(x) / (1 + np.exp(x))),
        planted(normal(3, 4), 100),
        dtype=np.float32,
    ),
    non_finite(
        "float32-underflow",
        Formula(np.hypot, lambda dy, a, b: tuple(dy * x / np.sqrt(a * a + b * b) for x in (a, b))),
        signed(3, 4, scale=1e-25),
        signed(3, 4, scale=1e-25),
        dtype=np.float32,
    ),
    scaled(
        "float32-branch-has-a-typo",
        elementwise(np.square, lambda x: x * (3 if x.dtype == np.float32 else 2)),
        normal(3, 4),
        dtype=np.float32,
    ),
]

IN_NOISE = [
    wrong(
        "near-tie-in-float32-gives-too-much",
        Formula(
            lambda x: np.float32(x).max(axis=1),
            lambda dy, x: dy[:, None] * 0.505 * np.ones_like(x),
        ),
        lambda rng: signed(4, 1)(rng) * np.array([1, 1 + 1e-10]),
    ),
]

CASES = [*IN_NOISE, *SCALE, *MISSING, *MISPLACED, *OTHER, *NON_FINITE, *ONLY_IN_FLOAT32]
