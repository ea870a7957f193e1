"""Custom functions that both frameworks get, as a forward and a backward on arrays of `xp`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

X = np.random.default_rng(0).standard_normal((3, 4))
W = np.random.default_rng(1).standard_normal((3, 4))


class Formula(NamedTuple):
    forward: Callable  # of xp and x
    backward: Callable  # of xp, x and the grad_output
    x: np.ndarray = X
    dtype: str = "float64"


def sine(xp, x):
    return xp.sin(x)


def cosine_times(xp, x, g):
    return g * xp.cos(x)


def relu(xp, x):
    return x * (x > 0)


def softmax(xp, x):
    return xp.exp(x) / xp.exp(x).sum(1)[:, None]


def softmax_backward(xp, x, g):
    return softmax(xp, x) * (g - (g * softmax(xp, x)).sum(1)[:, None])


def single(xp, x):
    """Round to float32 and back, as a kernel that calls expf does."""
    return x.float().double() if hasattr(x, "float") else x.astype("float32").astype(x.dtype)


FORMULAS = {
    "softmax": Formula(softmax, softmax_backward),
    "sine in float32": Formula(sine, cosine_times, dtype="float32"),
    "sine in bfloat16": Formula(sine, cosine_times, dtype="bfloat16"),
    "sine with float32 inside": Formula(lambda xp, x: xp.sin(single(xp, x)), cosine_times),
    "ReLU with an input at 0": Formula(relu, lambda xp, x, g: g * (x > 0), X * (X < 1)),
    "logarithm of inputs near 1e-7": Formula(
        lambda xp, x: xp.log(x), lambda xp, x, g: g / x, 1e-7 * np.exp(X / 4)
    ),
    "a factor of 2": Formula(lambda xp, x: x * x, lambda xp, x, g: g * x),
    "a factor of 1.0005": Formula(sine, lambda xp, x, g: 1.0005 * g * xp.cos(x)),
    "a factor of 2 in bfloat16": Formula(
        lambda xp, x: x * x, lambda xp, x, g: g * x, dtype="bfloat16"
    ),
    "a wrong sign, with gradients near 1e-7": Formula(
        lambda xp, x: 1e-7 * xp.sin(x), lambda xp, x, g: -1e-7 * g * xp.cos(x)
    ),
    "softmax with a term left out": Formula(softmax, lambda xp, x, g: g * softmax(xp, x)),
    "a transposition left out": Formula(lambda xp, x: x.T, lambda xp, x, g: g, X[:, :3].copy()),
    "grad_output ignored": Formula(lambda xp, x: (x * x).sum(), lambda xp, x, g: 2 * x),
    "grad_output clipped to 10": Formula(sine, lambda xp, x, g: g.clip(-10, 10) * xp.cos(x)),
    "grad_output's sign lost": Formula(sine, lambda xp, x, g: abs(g) * xp.cos(x)),
    "0 / 0 at an input of 0": Formula(
        lambda xp, x: abs(x) ** 3, lambda xp, x, g: 3 * g * abs(x) ** 3 / x, X * (X < 1)
    ),
    "a tied maximum that pays every winner": Formula(
        lambda xp, x: x.max(), lambda xp, x, g: g * (x == x.max()), np.minimum(X, 0.5)
    ),
}
