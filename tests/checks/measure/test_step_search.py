"""How far a search goes, what it costs, and what its intervals hold."""

import numpy as np
import pytest

from layerkit.checks.measure.differences import Differences
from layerkit.checks.precision import BFLOAT16, FLOAT16, FLOAT64
from tests.checks.measure.functions import Stored, known_noise, with_noise


def search(function, noise=None, wanted=np.inf):
    count = len(function.x)
    return Differences(function, noise).columns(np.arange(count), np.full(count, wanted))


def test_a_few_calls_get_clear_of_a_kink_that_is_very_near():
    function = Stored(FLOAT64, lambda x: np.abs(x - 1 - 1e-10), [1])
    intervals = search(function, known_noise(1e-26))
    assert intervals.middle == pytest.approx(-1) and len(function.points) < 20


@pytest.mark.parametrize("precision", [FLOAT16, BFLOAT16])
def test_a_half_formats_first_samples_stay_within_a_third_of_the_input(precision):
    function = Stored(precision, lambda x: x, [0.25])
    search(function, known_noise(precision.eps / 4, precision=precision))
    assert function.perturbations.max() < 0.25 / 3


def test_noise_alone_settles_at_once_and_the_bound_covers_it_with_little_to_spare():
    function = Stored(FLOAT64, with_noise(lambda x: x, 1e-9, 5000), [1])
    intervals = search(function, known_noise(1e-9, 5000))
    assert len(function.points) == 6 and not intervals.distance(1).any()
    assert np.median(intervals.radius) < 14 * intervals.middle.std()


@pytest.mark.parametrize(("distance", "is_marked"), [(1e-5, False), (3e-6, True)])
def test_a_kink_nearby_is_marked_once_it_leaves_one_side_far_looser(distance, is_marked):
    function = Stored(
        FLOAT64, lambda x: x + np.maximum(x - 1 - distance, 0) + np.abs(x - 1) ** 3 * (x > 1), [1]
    )
    intervals = search(function, known_noise(1e-15))
    assert intervals.kink == is_marked and not intervals.distance(1)


def test_a_derivative_that_converges_slowly_is_still_bounded():
    intervals = search(Stored(FLOAT64, lambda x: np.abs(x - 1) ** 1.25, [1]), known_noise(0))
    assert not intervals.distance(0) and intervals.radius < 0.01


def test_a_derivative_that_diverges_slowly_is_given_no_bound():
    function = Stored(FLOAT64, lambda x: np.sign(x - 1) * np.abs(x - 1) ** 0.75, [1])
    intervals = search(function, known_noise(0))
    assert (intervals.low, intervals.high) == (0, np.inf)


def test_central_differences_begin_at_a_step_that_tightens_every_interval():
    function = Stored(FLOAT16, np.sin, np.linspace(1, 2, 8))
    intervals = search(function, wanted=0)[np.arange(8), np.arange(8)]
    assert not intervals.distance(np.cos(function.x)).any() and intervals.radius.max() < 0.06
