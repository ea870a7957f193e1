"""Where a domain ends with an infinite derivative, and where it only ends."""

import numpy as np

from layerkit.sweeps.edges import _ends_steeply
from tests.checks.closed_form import ClosedForm


def ends_steeply(forward):
    return _ends_steeply(ClosedForm(lambda x: np.where(x < 0, np.nan, forward(x)), [0]), 0)


def test_a_power_just_below_one_has_an_infinite_derivative():
    assert ends_steeply(lambda x: x**0.8)


def test_so_has_an_entropy():
    assert ends_steeply(lambda x: -x * np.log(np.where(x == 0, 1, x)))


def test_a_curve_that_saturates_quickly_has_a_finite_one():
    assert not ends_steeply(lambda x: x / (x + 0.0003))


def test_a_faint_root_shows_beside_a_line():
    assert ends_steeply(lambda x: x + 0.0036 * np.sqrt(x))


def test_the_shorter_step_survives_a_float32_sum_inside_forward():
    assert ends_steeply(lambda x: np.sqrt(np.float32(x) + 8 - 8))
