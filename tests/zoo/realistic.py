"""Bugs that people really write, each with the words of its cause. `n` and `d` are free sizes."""

import numpy as np

from tests.zoo import formulas as f
from tests.zoo.kit import Formula, Loss, case, elementwise, normal, uniform


def mean(x):
    return x.mean(-1, keepdims=True)


def one_hot(x, t):
    return np.arange(x.shape[1]) == t[:, None]


def log_softmax(x):
    return x - np.log(np.exp(x).sum(1, keepdims=True))


def nll(x, t):
    return -(log_softmax(x) * one_hot(x, t)).sum(1)


def nll_slope(x, t):
    return f.softmax(x) - one_hot(x, t)


def rms(x):
    return np.sqrt(mean(x * x))


def standard(x):
    return (x - mean(x)) / x.std(-1, keepdims=True)


def norm_with(of_mean, of_variance):
    def gradient(g, x):
        y, n = standard(x), x.shape[1]
        return (g - of_mean * mean(g) - of_variance(n) * y * mean(g * y)) / x.std(1, keepdims=True)

    return Formula(standard, gradient)


def blur(x, mode="constant"):
    padded, (h, w) = np.pad(x, [(0, 0), (1, 1), (1, 1)], mode), x.shape[1:]
    return sum(padded[:, i : i + h, j : j + w] for i in range(3) for j in range(3))


def mixing(x):
    return 2 + np.sin(np.arange(x.shape[1] ** 2)).reshape(x.shape[1], -1)


def bugs(n, d):
    def some_ignored(rng):
        return np.where(np.arange(n) % 3 == 1, -100, rng.integers(d, size=n))

    def classes(rng):
        return rng.permutation(np.arange(n) % 3)

    x, wide, image = normal(n, d), normal(n, d, scale=4), normal(2, n, d)
    wrong, missing, scaled = "wrong-gradient", "missing-gradient", "wrong-scale"
    table = {
        "leak-of-another-size": (
            elementwise(lambda x: np.maximum(x, 0.2 * x), lambda x: np.where(x > 0, 1, 0.12)),
            [x], wrong, "where bottom[0] < 0", "0.12 in place of 0.2",
        ),
        "elu-without-alpha": (
            elementwise(
                lambda x: np.where(x > 0, x, 1.6 * np.expm1(x)), lambda x: np.exp(np.minimum(x, 0))
            ),
            [x], wrong, "where bottom[0] < 0", "0.625 times",
        ),
        "cap-forgotten": (
            elementwise(lambda x: x.clip(0, 1), lambda x: x > 0),
            [wide], wrong, "where bottom[0] > ", "not zero, though the true one is",
        ),
        "huber-as-a-square": (
            Loss(
                lambda a, b: np.where(abs(a - b) < 1, (a - b) ** 2 / 2, abs(a - b) - 0.5).sum(),
                lambda g, a, b: (g * (a - b), -g * (a - b).clip(-1, 1)),
            ),
            [x, x], wrong, "where |bottom[0] - bottom[1]| > ", "bottom[0] - bottom[1]",
        ),
        "tanh-slope-of-y": (
            elementwise(np.tanh, lambda x: 1 - np.tanh(x)),
            [x], wrong, "1 - top[0]", "top[0]^2",
        ),
        "swish-as-a-gate": (
            elementwise(lambda x: x * f.sigmoid(x), f.sigmoid),
            [x], wrong, "+ bottom[0] * sigmoid'(bottom[0])",
        ),
        "straight-through": (
            elementwise(np.sign, np.ones_like), [x], wrong, "forward is flat", "surrogate",
        ),
        "gate-forgotten": (
            Formula(lambda a, b: np.sin(a) * b, lambda g, a, b: (g * np.cos(a), g * np.sin(a))),
            [x, x], wrong, "divided by bottom[1]",
        ),
        "channel-scale-twice": (
            Formula(
                lambda a, s: np.sin(a) * s,
                lambda g, a, s: (g * np.cos(a) * s * s, (g * np.sin(a)).sum(0)),
            ),
            [x, uniform(0.5, 2, d)], wrong, "the true one times bottom[1]",
        ),
        "fixed-scales-forgotten": (
            elementwise(lambda x: np.sin(x) * (2 + np.arange(x.shape[1])), np.cos),
            [x], wrong, "one factor for each index of axis 1",
        ),
        "broadcast-not-summed": (
            Formula(np.add, lambda g, a, b: (g, g[0])),
            [x, normal(d)], missing, "from top[0] at the last", "of axis 0, from 1 on",
        ),
        "tail-not-written": (
            elementwise(np.exp, lambda x: np.exp(x) * (np.arange(x.shape[1]) < x.shape[1] - 3)),
            [x], missing, "the last 3 indices of axis 1",
        ),
        "norm-without-the-mean": (norm_with(0, lambda n: 1), [x], wrong, "lacks", "from a mean"),
        "norm-without-the-variance": (
            norm_with(1, lambda n: 0), [x], wrong, "lacks", "from a variance",
        ),
        "norm-with-n-less-one": (
            norm_with(1, lambda n: n / (n - 1)), [x], wrong, "variance", "n / (n - 1)",
        ),
        "norm-as-a-constant": (
            Formula(lambda x: x / rms(x), lambda g, x: g / rms(x)),
            [x], missing, "only the diagonal", "axis 1",
        ),
        "rms-sums-for-a-mean": (
            Formula(
                lambda x: x / rms(x),
                lambda g, x: g / rms(x) - x * (g * x).sum(1, keepdims=True) / rms(x) ** 3,
            ),
            [x], wrong, "coupling term", "the size of axis 1",
        ),
        "eps-outside-the-root": (
            Formula(f.layer_norm, lambda g, x: f.layer_norm_gradient(g, x, eps=0)),
            [normal(n, d, scale=0.05)], wrong, "an eps",
        ),
        "ignored-labels-count": (
            Loss(lambda x, t: nll(x, t).sum(), lambda g, x, t: g * nll_slope(x, t)),
            [x, some_ignored], wrong, "where bottom[1] is -100", "not zero",
        ),
        "divided-by-all-labels": (
            Loss(
                lambda x, t: nll(x, t).sum() / (t >= 0).sum(),
                lambda g, x, t: g * nll_slope(x, t) * (t >= 0)[:, None] / len(t),
            ),
            [x, some_ignored], scaled, "does not ignore",
        ),
        "smoothing-forgotten": (
            Loss(
                lambda x, t: 0.9 * nll(x, t).sum() - 0.1 * mean(log_softmax(x)).sum(),
                lambda g, x, t: g * nll_slope(x, t),
            ),
            [x, classes], wrong, "at the class that bottom[1] names", "lacks a term",
        ),
        "label-not-subtracted": (
            Loss(lambda x, t: nll(x, t).sum(), lambda g, x, t: g * f.softmax(x)),
            [x, classes], wrong, "at the class that bottom[1] names", "adding -1",
        ),
        "class-weights-forgotten": (
            Loss(lambda x, t: nll(x, t) @ (2 + t * t), lambda g, x, t: g * nll_slope(x, t)),
            [x, classes], wrong, "for each value of bottom[1]",
        ),
        "padding-counted": (
            Formula(lambda x: blur(x) / blur(np.ones_like(x)), lambda g, x: blur(g) / 9),
            [image], wrong, "top[0] on the border",
        ),
        "padding-on-one-side": (
            Formula(
                lambda x: np.diff(x**2, append=0),
                lambda g, x: -2 * x * np.diff(g, append=0),
            ),
            [x], wrong, "a neighbouring output",
        ),
        "causal-mask-forgotten": (
            Formula(
                lambda x: np.sin(x) @ np.triu(mixing(x)), lambda g, x: np.cos(x) * (g @ mixing(x).T)
            ),
            [x], wrong, "not zero, though the true one is",
        ),
        "edge-padding-as-zeros": (
            Formula(lambda x: blur(x, "edge"), lambda g, x: blur(g)), [image], wrong, "border",
        ),
    }  # fmt: skip
    return [
        case(name, layer, *draws, errors=code, says=tuple(says))
        for name, (layer, draws, code, *says) in table.items()
    ]


CASES = bugs(6, 7)
