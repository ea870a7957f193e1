"""What scaling the top diff shows of backward's rounding."""

import numpy as np
import pytest

from layerkit.checks.measure.backward_noise import BackwardNoise, measure_jitter
from layerkit.checks.precision import FLOAT32, FLOAT64
from tests.checks.measure.functions import Stored, to_bits


def test_some_thirty_calls_see_the_rounding_of_nearly_every_gradient_that_cancels():
    rounded = FLOAT32.rounded

    def cancels(v, x):
        return rounded(v * x) - rounded(rounded(v * x / 3) * 3)

    function = Stored(FLOAT32, np.sin, np.linspace(1, 2, 2000), cancels)
    assert (measure_jitter(function).level > 0).mean() > 0.99 and function.backward_calls < 35


def rounding_to(bits):
    return Stored(
        FLOAT64, np.sin, np.linspace(0, 1, 200), lambda v, x: to_bits(v * np.cos(x), bits)
    )


@pytest.mark.parametrize(("bits", "is_half"), [(5, False), (6, True), (15, True), (16, False)])
def test_a_half_format_inside_is_coarser_than_sums_in_float32_but_not_without_limit(bits, is_half):
    assert measure_jitter(rounding_to(bits)).is_half == is_half


def test_the_allowance_covers_a_backward_that_rounds_to_bfloat16_within_two_digits():
    function, top_diff = rounding_to(8), np.linspace(1, 2, 200)
    noise = BackwardNoise(function)
    noise.measure()
    errors = np.abs(function.pull_back([top_diff])[0] - top_diff * np.cos(function.x))
    allowance = noise.allowance(slice(None), np.inf)
    assert (errors < allowance).all() and 20 < np.median(allowance) / errors.max() < 50
