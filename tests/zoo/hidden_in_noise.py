"""Masks, rtol, saturation and faults of float32 alone: where an allowance could hide an error."""

from functools import partial

import numpy as np

from tests.zoo import formulas as f
from tests.zoo.kit import Formula, case, elementwise, expecting, fixed, normal, signed, uniform

undecided = partial(case, undecided=True)
wrong = expecting("wrong-gradient")


def masked(fill, kept, forgets=False, function=np.sin, slope=np.cos):
    """Fills all but the first `kept` columns."""

    def keeps(x):
        return np.arange(x.shape[1]) < kept

    return elementwise(
        lambda x: np.where(keeps(x), function(x), x.dtype.type(fill)),
        lambda x: slope(x) * (keeps(x) | forgets),
    )


def norm_without_its_mean(dy, x):
    y = f.layer_norm(x)
    return (dy - y * (dy * y).mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def sine(factor):
    return elementwise(np.sin, lambda x: factor(x) * np.cos(x))


def tanh_from_its_top(factor=1):
    return elementwise(np.tanh, lambda x: factor * (1 - np.tanh(x) ** 2))


def two_tanhs(dy, x, w):
    h = np.tanh(x @ w)
    d = dy * (1 - np.tanh(h) ** 2) * (1 - h * h)
    return d @ w.T, x.T @ d


def in_float32(narrow, wide):
    """A backward with a kernel for float32, and a fallback."""
    return lambda dy, x, *more: (narrow if x.dtype == np.float32 else wide)(dy, x, *more)


def bias(rows):
    """Its float32 kernel sums only the top diff's `rows`."""
    kernel = in_float32(lambda dy, x, b: (dy, dy[rows].sum(0)), lambda dy, x, b: (dy, dy.sum(0)))
    return Formula(np.add, kernel)


RELU = {"function": f.relu, "slope": lambda x: 1.0 * (x > 0)}
SATURATING = Formula(lambda x, w: np.tanh(np.tanh(x @ w)), two_tanhs)
NORM = Formula(f.layer_norm, f.layer_norm_gradient)

MASKS = [
    case("mask-of-1e30", masked(-1e30, 6), normal(4, 8)),
    case("mask-of-1e30-on-most", masked(-1e30, 1), normal(4, 8)),
    wrong("mask-of-1e4-forgotten", masked(-1e4, 6, True), normal(4, 8)),
    undecided(
        "mask-of-1e30-forgotten", masked(-1e30, 7, True), normal(4, 8), errors="wrong-gradient"
    ),
    undecided(
        "mask-forgotten-beside-kinks",
        masked(-1e30, 2, True, **RELU),
        fixed([[0.0, 1, 2], [3, 0, 1], [1, 2, -1]]),
        errors="wrong-gradient",
    ),
]

RTOL = [
    wrong(
        "norm-lacks-a-term-within-rtol-of-its-largest",
        Formula(f.layer_norm, norm_without_its_mean),
        normal(1, 300),
        rtol=0.01,
        dtype=np.float64,
    ),
    wrong(
        "one-entry-beyond-rtol",
        sine(lambda x: 1 + 0.05 * (x == x.max())),
        uniform(-1, 1, 40),
        rtol=0.01,
    ),
    case(
        "every-entry-within-rtol",
        sine(lambda x: 1 + 0.005 * np.sin(9 * x)),
        uniform(0.5, 1, 40),
        rtol=0.01,
    ),
    case("exact-with-a-large-rtol", sine(np.ones_like), normal(40), rtol=0.9),
    undecided(
        "off-by-half-with-a-large-rtol",
        sine(lambda x: 1.5),
        normal(6),
        rtol=0.9,
        errors="wrong-scale",
    ),
]

SATURATION = [
    undecided("tanh-saturated", tanh_from_its_top(), uniform(7, 12, 6)),
    case("tanh-partly-saturated", tanh_from_its_top(), fixed([0.3, 5, -9, 100])),
    undecided(
        "saturated-inside", SATURATING, fixed([[100.0, -91], [70, -62]]), fixed([[1.0], [1]])
    ),
    undecided("layer-norm-of-two", NORM, normal(3, 2, scale=3)),
    undecided("layer-norm-of-two-large", NORM, normal(1, 2, scale=100)),
    case(
        "tanh-nearly-saturated-with-a-factor",
        tanh_from_its_top(1.1),
        uniform(3, 5, 6),
        errors="wrong-scale",
    ),
]

FLOAT32_ALONE = [
    case("long-bias-sum", bias(slice(None)), normal(4097, 2), normal(2), dtype=np.float32),
    case(
        "long-bias-sum-drops-a-row",
        bias(slice(4096)),
        normal(4097, 2),
        normal(2),
        errors="missing-gradient",
        dtype=np.float32,
    ),
    wrong(
        "float32-alone-forgets-a-mask",
        Formula(masked(-1e30, 6).function, in_float32(f.sin_gradient, masked(-1e30, 6).gradient)),
        signed(4, 8),
        dtype=np.float32,
        undecided=True,
    ),
]

CASES = [*MASKS, *RTOL, *SATURATION, *FLOAT32_ALONE]
