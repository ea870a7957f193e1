"""The first pass: how wide its intervals are, and when it suspects a kink."""

import numpy as np
import pytest

from layerkit.checks.measure.differences import Differences
from layerkit.checks.measure.jacobian import Jacobian
from layerkit.checks.precision import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from tests.checks.closed_form import ClosedForm
from tests.checks.measure.functions import Stored, known_noise, with_noise


def first_pass(function, noise=None):
    jacobian = Jacobian(Differences(function, noise))
    jacobian.measure(function.inputs["x"])
    return jacobian


@pytest.mark.parametrize(
    ("precision", "power", "bound"),
    [(FLOAT64, 2.25, 6e-11), (FLOAT32, 4, 1e-4), (FLOAT16, 8, 0.07), (BFLOAT16, 4, 0.75)],
)
def test_the_first_step_is_tight_and_still_holds_the_derivative_of_a_curve(precision, power, bound):
    function = Stored(precision, lambda x: x**power, np.linspace(1, 1.2, 8))
    intervals = first_pass(function).intervals[np.arange(8), np.arange(8)]
    true = power * function.x ** (power - 1)
    assert not intervals.distance(true).any() and (intervals.radius < bound * true).all()


def test_an_interval_covers_noise_with_little_to_spare():
    function = ClosedForm(with_noise(lambda x: x, 1e-9, 5000), [1.0])
    intervals = first_pass(function, known_noise(1e-9, 5000)).intervals
    assert 0.5 < (np.abs(intervals.middle - 1) / intervals.radius).max() < 1


def test_noise_is_not_taken_for_a_kink():
    function = ClosedForm(with_noise(lambda x: x, 1e-7, 5000), [1.0])
    assert not first_pass(function, known_noise(1e-7, 5000)).may_have_kink


def test_a_kink_is_suspected_once_it_stands_out_of_the_noise():
    function = ClosedForm(lambda x: np.abs(x - 1), [1.0])
    assert first_pass(function, known_noise(1.3e-6)).may_have_kink


@pytest.mark.parametrize(("change", "is_suspected"), [(7e-4, False), (1.4e-3, True)])
def test_a_kink_is_negligible_below_a_thousandth_of_the_derivative(change, is_suspected):
    function = ClosedForm(lambda x: x + change * np.maximum(x - 1, 0), [1.0])
    assert first_pass(function).may_have_kink == is_suspected
