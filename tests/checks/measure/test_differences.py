"""Intervals hold the true derivative, and noise is measured as what it is."""

import numpy as np
import pytest

from layerkit.checks.measure.differences import Differences
from layerkit.checks.precision import FLOAT32, FLOAT64
from tests.checks.closed_form import ClosedForm
from tests.checks.measure.functions import Stored, known_noise
from tests.helpers import normal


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


def alone(differences):
    return differences.columns(np.arange(1), np.zeros(1))[0]


def along(differences):
    return differences.along(np.ones(1), wanted=0, step=1)


def test_a_tiny_input_is_perturbed_in_proportion_to_itself():
    differences = Differences(ClosedForm(np.log, np.r_[np.full(50, 1e-15), np.ones(51)]))
    u = differences.random_direction(np.random.default_rng(0), differences.inputs, True)
    assert np.isfinite(differences.at(differences.x - np.abs(u) / 2)).all()


def test_the_perturbation_of_a_negligible_input_survives_a_sum_with_a_typical_one():
    differences = Differences(ClosedForm(lambda x: x + 1.5, np.r_[[1e-300] * 50, np.ones(51)]))
    u = differences.random_direction(np.random.default_rng(0), differences.inputs, True)
    assert differences.at(differences.x + u) - differences.y == pytest.approx(u, rel=1 / 8, abs=0)


@pytest.mark.parametrize(("search", "forward"), [(alone, np.floor), (along, np.sin)])
def test_no_search_takes_a_label_nearer_to_another(search, forward):
    function = Stored(FLOAT64, forward, [60_000])
    search(Differences(function, known_noise(1e-12)))
    assert function.perturbations.max() <= 0.5


@pytest.mark.parametrize("search", [alone, along])
def test_an_input_that_only_looks_like_a_label_gets_all_the_room_that_a_label_has(search):
    function = Stored(FLOAT64, lambda x: x / 3, [60_000])
    intervals = search(Differences(function, known_noise(1e-9)))
    assert not intervals.distance(1 / 3) and intervals.radius < 5e-7


@pytest.mark.parametrize(
    ("search", "roundings"), [(alone, 4), (lambda each: each.along(np.ones(1)), 16)]
)
def test_a_search_that_never_settles_stops_before_its_steps_are_mostly_rounding(search, roundings):
    function = Stored(FLOAT64, lambda x: np.cbrt(x - 1), [1])
    search(Differences(function, known_noise(0)))
    assert function.perturbations.min() >= roundings * np.spacing(1.0)


@pytest.mark.parametrize(
    ("search", "roundings"), [(alone, 100), (lambda each: each.along(np.ones(1)), 400)]
)
def test_a_search_gets_clear_of_a_kink_some_hundred_roundings_away(search, roundings):
    kink = 1 + roundings * FLOAT32.eps
    function = Stored(FLOAT32, lambda x: np.maximum(x - kink, 0), [1])
    intervals = search(Differences(function, known_noise(0, precision=FLOAT32)))
    assert intervals.low == intervals.high == 0


def test_a_step_curve_shows_rounding_at_one_end_and_truncation_at_the_other():
    function = Stored(FLOAT64, np.log, [3.3])
    curve = Differences(function).step_curve(0, np.ravel, 1 / 3.3)
    errors = np.abs(curve.estimates * 3.3 - 1)
    assert 1e-6 < errors[0] < 1e-3 and 0.01 < errors[-1] < 0.05


def test_a_step_curve_has_a_point_in_most_decades_for_some_twenty_calls():
    function = Stored(FLOAT64, np.log, [3.3])
    curve = Differences(function).step_curve(0, np.ravel, 1 / 3.3)
    assert np.diff(np.log10(curve.steps)).max() < 1.5 and len(function.points) < 25


def test_the_distant_search_goes_nearly_to_zero_and_not_past_it():
    function = Stored(FLOAT64, np.sin, normal(20))
    assert Differences(function).with_distant_quantisation() is None
    least = (np.array(function.points) / function.x).min(axis=0)
    assert (least > 0).all() and (least < 0.05).all()
