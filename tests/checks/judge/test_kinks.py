"""Finding kinks from backward alone, stepping beyond them, and judging the gradient on them."""

import numpy as np
import pytest

from layerkit.checks.judge.kinks import KinkProbe
from layerkit.checks.measure.stencil import Stencil
from layerkit.checks.precision import FLOAT32, FLOAT64
from tests.checks.closed_form import ClosedForm
from tests.checks.judge.kit import QUIET, Counted, judge_with

pytestmark = QUIET


def probe_of(function):
    return KinkProbe(Stencil(function, None), np.ones(len(function.x)), np.ones(len(function.y)))


def is_near_kink(forward, slope, precision):
    function = ClosedForm(forward, [0], lambda v, x: v * slope(x))
    function.precision = precision
    return probe_of(function).near_kink[0]


@pytest.mark.parametrize(("precision", "jump"), [(FLOAT64, 2e-4), (FLOAT32, 0.1)])
def test_a_small_jump_in_a_gradient_is_a_kink(precision, jump):
    assert is_near_kink(lambda x: x + jump * x.clip(0), lambda x: 1 + jump * (x > 0), precision)


@pytest.mark.parametrize(("precision", "rate"), [(FLOAT64, 160), (FLOAT32, 42)])
def test_a_steep_exponential_is_no_kink(precision, rate):
    assert not is_near_kink(
        lambda x: np.exp(rate * x) / rate, lambda x: np.exp(rate * x), precision
    )


def test_the_stencils_beyond_a_kink_reach_neither_it_nor_the_next():
    kinks = np.array([6.5e-4, 3e-3])  # at the stencil's end, and four times as far
    function = ClosedForm(lambda x: abs(x - kinks).sum(), [0], lambda v, x: v * sum(x > kinks))
    sides = probe_of(function).stencils_beyond(np.array([True]))
    estimates = [side.at(np.ones(1), side.step) for side in sides]
    assert np.allclose(np.ravel(estimates), [0, 0, -2, 0], rtol=0, atol=1e-9)


def test_an_input_that_a_nudge_cannot_part_from_a_kinked_one_is_frozen_with_it():
    function = ClosedForm(
        lambda x: abs(x[0] - 1) + x[1] + x[2],
        [1, 1 + 4e-11, 1 + 9e-11],
        lambda v, x: v * np.array([np.sign(x[0] - 1), 1, 1]),
    )
    assert probe_of(function).near_kink.tolist() == [True, True, False]


def root_and_line(at_zero):
    """sqrt(x) and -20 x at 0, where backward takes the slopes `at_zero`."""
    backward = Counted(lambda v, x: v @ ([0.5 / np.sqrt(x[0]), -20] if x[0] else at_zero) + 0 * x)
    judge = judge_with(lambda x: [np.sqrt(x), -20 * x], [0], backward)
    return judge, probe_of(judge.gradients.function), backward


def test_an_infinite_derivative_does_not_hide_a_wrong_one_of_the_same_input():
    judge, probe, _ = root_and_line([0, 1])
    assert probe.fault_at_the_kinks(judge).entries.rows.tolist() == [1]


def test_a_finite_stand_in_for_an_infinite_derivative_is_cleared_by_one_bisection():
    judge, probe, backward = root_and_line([22, -20])
    judge.differences.measure_noise()
    backward.calls.clear()
    assert probe.fault_at_the_kinks(judge) is None and len(backward.calls) <= 2


def roots(at_the_edges):
    """Square roots, each at its own edge, where backward takes the slopes `at_the_edges`."""
    edges = np.arange(len(at_the_edges)) + 1.5
    forward = Counted(lambda x: np.sqrt(x - edges))

    def backward(v, x):
        return v * np.where(x == edges, at_the_edges, 0.5 / np.sqrt(x - edges))

    judge = judge_with(forward, edges, backward)
    judge.differences.measure_noise()
    forward.calls.clear()
    fault = probe_of(judge.gradients.function).fault_at_the_kinks(judge)
    return fault, np.any(np.array(forward.calls) != edges, axis=0)


def test_a_right_gradient_that_looks_worst_does_not_shield_a_wrong_one():
    fault, _ = roots([1e3, -50])
    assert fault.entries.columns.tolist() == [1]


def test_few_of_many_suspects_get_a_step_search():
    fault, perturbed = roots(np.full(10, 1e3))
    assert fault is None and 0 < perturbed.sum() < 4


@pytest.mark.parametrize(("slope", "negligible"), [(1, 1e-6), (1, 0), (1.001, 1e-6)])
def test_a_suspect_that_is_on_no_kink_is_bisected_only_if_its_error_could_matter(slope, negligible):
    def forward(x):  # a bump in the gradient, which is 1 at x and 0 at both sides
        return np.full(64, np.clip(x[0], 1 - 1e-4, 1 + 1e-4))

    backward = Counted(lambda v, x: slope * v.sum() * (abs(x - 1) < 1e-4))
    judge = judge_with(forward, [1], backward)
    probe = probe_of(judge.gradients.function)
    judge.differences.measure_noise()
    backward.calls.clear()
    assert bool(probe.fault_at_the_kinks(judge, negligible)) == (slope != 1)
    assert bool(backward.calls) == (slope != 1 or not negligible)
