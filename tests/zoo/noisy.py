"""Layers whose forward is quantised: solvers, rounding and half formats, right and wrong."""

from functools import partial

import numpy as np

from tests.zoo.kit import Formula, case, elementwise, expecting, normal, signed, uniform

scaled = expecting("wrong-scale")


def double(function):
    """A solver cannot reach a tight tolerance in float32, so it works in float64."""
    return lambda x, **options: function(x.astype(np.float64), **options)


@double
def newton(x, tolerance=1e-6):
    """Solves y^3 + y = x."""
    y = np.zeros_like(x)
    while np.abs(residual := y**3 + y - x).max() >= tolerance:
        y = y - residual / (3 * y * y + 1)
    return y


@double
def bisection(x, tolerance=1e-4):
    low, high = np.full(x.shape, -8.0), np.full(x.shape, 8.0)
    while (high - low).max() > tolerance:
        middle = (low + high) / 2
        below = middle**3 + middle < x
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return (low + high) / 2


@double
def fixed_point(x):
    """Solves y = x + sin(y) / 2."""
    y = np.zeros_like(x)
    while np.abs((step := x + np.sin(y) / 2) - y).max() > 1e-7:
        y = step
    return y


def cubic_root(solve, factor=1):
    return elementwise(solve, lambda x: factor / (3 * solve(x) ** 2 + 1))


def half(x):
    return x.astype(np.float16)


def bfloat16(x):
    return ((x.astype(np.float32).view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)


def with_branch(rounded, slope):
    return elementwise(lambda x: x + np.tanh(rounded(x)), slope)


def whole_slope(x):
    return 2 - np.tanh(x) ** 2


def half_backward(dy, x):
    return half(dy) * np.cos(half(x))


undecided = partial(case, undecided=True)
THOUSANDTHS = partial(np.round, decimals=3)

CASES = [
    case("newton-to-1e-6", cubic_root(newton), normal(3, 4)),
    case("newton-to-1e-10", cubic_root(partial(newton, tolerance=1e-10)), normal(3, 4)),
    case(
        "fixed-point",
        elementwise(fixed_point, lambda x: 2 / (2 - np.cos(fixed_point(x)))),
        normal(3, 4),
    ),
    undecided("bisection", cubic_root(bisection), uniform(-9, 9, 6), says=("moves in jumps",)),
    scaled(
        "newton-with-a-factor", cubic_root(partial(newton, tolerance=1e-10), 1.02), normal(3, 4)
    ),
    scaled("bisection-with-a-factor", cubic_root(bisection, 1.2), uniform(-9, 9, 6)),
    undecided(
        "rounded-with-the-slope-of-the-rise", elementwise(THOUSANDTHS, np.ones_like), signed(6)
    ),
    undecided(
        "rounded-with-the-slope-of-a-tread", elementwise(THOUSANDTHS, np.zeros_like), signed(6)
    ),
    scaled("rounded-with-neither-slope", elementwise(THOUSANDTHS, lambda x: 0 * x + 2), signed(6)),
    undecided(
        "float32-at-an-offset",
        elementwise(
            lambda x: np.sin(x.astype(np.float32) + 1e4), lambda x: np.cos(x.astype(float) + 1e4)
        ),
        signed(6),
        also="low-precision",
    ),
    undecided("float16-branch", with_branch(half, whole_slope), signed(6)),
    undecided("bfloat16-branch", with_branch(bfloat16, whole_slope), signed(6)),
    undecided(
        "float16-branch-forgotten",
        with_branch(half, np.ones_like),
        signed(6),
        errors="wrong-gradient",
    ),
    undecided(
        "bfloat16-branch-forgotten",
        with_branch(bfloat16, np.ones_like),
        signed(6),
        errors="wrong-gradient",
    ),
    undecided(
        "float16-branch-of-one-sum-forgotten",
        Formula(lambda x: x + half(np.square(x).sum()), lambda dy, x: dy),
        signed(6),
        errors="missing-gradient",
    ),
    undecided(
        "all-in-float16",
        Formula(lambda x: np.sin(half(x)), half_backward),
        signed(6),
        also="low-precision",
    ),
    case(
        "backward-in-float16",
        Formula(np.sin, half_backward),
        signed(3, 4),
        also="low-precision",
        undecided=True,
    ),
    scaled(
        "float16-with-a-wrong-sign",
        Formula(lambda x: np.sin(half(x)), lambda dy, x: -half_backward(dy, x)),
        uniform(-1, 1, 6),
    ),
]
