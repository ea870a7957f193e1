"""Intervals hold the true derivative, and noise is measured as what it is."""

import numpy as np
import pytest

from layerkit.checks.measure.differences import Differences
from layerkit.checks.precision import FLOAT32, FLOAT64
from tests.checks.closed_form import ClosedForm
from tests.helpers import normal


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def diagonal(forward, x):
    columns = np.arange(len(x))
    return Differences(ClosedForm(forward, x)).columns(columns, np.zeros(len(x)))[columns, columns]


@pytest.mark.parametrize(
    ("forward", "derivative", "x"),
    [
        (np.sin, np.cos, [0.3, -2, 1e3]),
        (np.exp, np.exp, [-50, 0, 50]),
        (np.log, np.reciprocal, [1e-12, 0.5, 1e12]),
        (np.arcsin, lambda x: (1 - x * x) ** -0.5, [0.9999, 0.1]),
        (np.abs, np.sign, [1e-12, -1e-7, 2]),
    ],
)
def test_an_interval_is_narrow_and_holds_the_derivative(forward, derivative, x):
    intervals, true = diagonal(forward, x), derivative(np.array(x))
    assert not intervals.distance(true).any() and (intervals.radius < 1e-6 * np.abs(true)).all()


def test_a_kink_spans_the_derivatives_of_both_sides():
    intervals = diagonal(lambda x: np.maximum(x, -3 * x), [0, 1])
    assert intervals.kink.tolist() == [True, False]
    assert (intervals.low[0], intervals.high[0]) == pytest.approx((-3, 1))


@pytest.mark.parametrize("offset", [1e2, 1e5])
def test_noise_is_the_rounding_of_the_largest_term(offset):
    noise = Differences(ClosedForm(lambda x: (np.sin(x) + offset) - offset, normal(50))).noise
    assert 0.1 < np.median(noise.level) / np.spacing(offset) < 2


@pytest.mark.parametrize(
    ("forward", "precision"),
    [
        (lambda x: np.sin(np.float32(x)), FLOAT32),
        (lambda x: np.sin(4096 * x), FLOAT64),
        (lambda x: np.abs(x - 1e-5).sum(), FLOAT64),
    ],
)
def test_ripples_and_kinks_are_not_taken_for_rounding(forward, precision):
    assert Differences(ClosedForm(forward, normal(50))).precision is precision
