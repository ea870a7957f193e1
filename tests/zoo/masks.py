"""Layers with outputs that stay infinite."""

import numpy as np

from tests.zoo import formulas as f
from tests.zoo.kit import Formula, case, distinct, normal, planted


def mask(x):
    return np.arange(x.shape[1]) % 3 == 2


def filled(x):
    return np.where(mask(x), -np.inf, x)


def log_softmax(x):
    return np.log(f.softmax(filled(x)))


def log_softmax_gradient(dy, x, share=1):
    return ~mask(x) * (dy - share * f.softmax(filled(x)) * dy.sum(1, keepdims=True))


def is_large(x):
    return x >= np.sort(x, 1)[:, -2:-1]


CASES = [
    case(
        "masked-log-softmax",
        Formula(log_softmax, log_softmax_gradient),
        normal(3, 4),
        says=("Left out 3 elements of top[0]",),
    ),
    case(
        "largest-two",
        Formula(lambda x: np.where(is_large(x), x, -np.inf), lambda dy, x: dy * is_large(x)),
        distinct(3, 4),
    ),
    case(
        "infinite-input-handed-on",
        Formula(lambda x: 2 * x, lambda dy, x: 2 * dy),
        planted(normal(3, 4), -np.inf),
    ),
    case(
        "infinite-mask-forgotten-or-added",
        Formula(filled, lambda dy, x: dy),
        normal(3, 4),
        also="non-finite",
        says=("a forgotten mask",),
    ),
    case(
        "masked-log-softmax-with-half-a-term",
        Formula(log_softmax, lambda dy, x: log_softmax_gradient(dy, x, 0.5)),
        normal(3, 4),
        errors="wrong-gradient",
    ),
    case(
        "backward-multiplies-by-an-infinite-top",
        Formula(lambda x: filled(x * x / 2), lambda dy, x: dy * 2 * filled(x * x / 2) / x),
        normal(3, 4, offset=4),
        errors="non-finite",
    ),
]
