"""What counts as a tie, what is accepted at one, and what that costs."""

import numpy as np
import pytest

from layerkit.checks.intervals import Intervals
from layerkit.checks.judge.ties import BadTie
from layerkit.checks.measure.noise import assumed_noise
from layerkit.checks.precision import FLOAT64
from tests.checks.judge.kit import QUIET, Counted, faults, judge_with

pytestmark = QUIET
FLAT = Intervals(np.zeros(1), np.zeros(1), np.zeros(1, bool))


def median(x):
    return np.sort(x)[len(x) // 2]


def to_the_median(v, x):
    return v * (x.argsort(kind="stable").argsort() == len(x) // 2)


def is_accepted(judge, column, value):
    """Whether `value` may be the gradient of an input in which the output is flat at the tie."""
    direction = 1.0 * (np.arange(judge.inputs.size) == column)
    return judge.ties.occurs_nearby(direction, np.array([0]), np.array([value]), 0, FLAT)[0]


@pytest.mark.parametrize("part", [0.006, 0.003, 1e-4])
def test_a_median_that_is_a_small_part_of_the_gradient_is_a_tie(part):
    def backward(v, x):
        return v + part * to_the_median(v, x)

    assert not faults(lambda x: x.sum() + part * median(x), np.full(3, 1.5), backward)


def test_a_gradient_that_flips_by_a_float16_rounding_is_no_tie():
    halfway = np.full(4, 1 + 2**-11)
    judge = judge_with(lambda x: x * x / 2, halfway, lambda v, x: np.float16(v * np.float16(x)))
    judge.gradients.noise.measure()
    assert not judge.ties.tied.any()


@pytest.mark.parametrize(("power", "is_tied"), [(0.009, True), (0.015, False)])
def test_a_gradient_that_goes_on_changing_after_its_jump_is_only_steep(power, is_tied):
    judge = judge_with(
        lambda x: abs(x) ** (1 + power) / (1 + power),
        [0],
        lambda v, x: v * np.sign(x) * abs(x) ** power,
    )
    assert judge.ties.tied[0] == is_tied


def test_the_search_for_ties_in_a_smooth_function_takes_few_calls():
    backward = Counted(lambda v, x: v * np.cos(x))
    assert not judge_with(np.sin, [0.1, 0.2], backward).ties.tied.any()
    assert len(backward.calls) < 10


@pytest.mark.parametrize(("excess", "is_wrong"), [(1e-5, False), (2.2e-5, True)])
def test_the_shares_of_a_tie_must_add_up_as_well_as_a_float32_sum_does(excess, is_wrong):
    found = faults(np.max, [1.5, 1.5], lambda v, x: v * np.array([0.5, 0.5 + excess]))
    assert [type(fault) for fault in found] == ([BadTie] if is_wrong else [])


def test_each_of_nine_tied_inputs_is_all_but_always_seen_as_their_median():
    judges = [judge_with(median, np.ones(9), to_the_median, seed=seed) for seed in range(8)]
    assert sum(not is_accepted(judge, column, 1) for judge in judges for column in range(9)) <= 1


def test_steps_fit_between_hundreds_of_tied_inputs():
    assert is_accepted(judge_with(median, np.ones(401), to_the_median), 200, 1)


def test_refusing_a_value_takes_a_bounded_number_of_calls_though_no_step_settles():
    forward = Counted(lambda x: np.sin(1e12 * (x - 1)))
    judge = judge_with(forward, [1], None, noise=assumed_noise(np.zeros(1), 1, FLOAT64))
    assert not is_accepted(judge, 0, 1e15) and len(forward.calls) < 1300


@pytest.mark.parametrize(("error", "is_right"), [(1.4e-5, True), (2.5e-5, False)])
def test_a_gradient_at_a_tie_may_be_off_by_no_more_than_curvature_explains(error, is_right):
    assert is_accepted(judge_with(median, np.ones(3), to_the_median), 1, 1 + error) == is_right


def test_a_tie_is_broken_widely_enough_to_stand_out_of_an_offset():
    assert is_accepted(judge_with(lambda x: median(x) + 6e4, np.ones(3), to_the_median), 1, 1)


def test_a_derivative_that_is_lost_in_rounding_excuses_nothing_at_a_tie():
    judge = judge_with(lambda x: median(x) + 1.2e5, np.ones(3), to_the_median)
    assert not is_accepted(judge, 1, 1.15)


def test_kinks_whose_gradient_takes_no_side_do_not_hide_a_tie_of_derived_values():
    x = np.arange(2.0, 10)

    def forward(at):
        return max(3 * at[0], 2 * at[1]) + abs(at - x)[2:].sum()

    shares = np.r_[3 * 0.85, 2 * 0.85, np.full(6, 0.4)]
    (fault,) = faults(forward, x, lambda v, _: v * shares)
    assert isinstance(fault, BadTie) and fault.columns.tolist() == [0, 1]


@pytest.mark.parametrize(("ties", "is_kept"), [(5, True), (8, False)])
def test_a_tie_is_measured_once_unless_that_would_hold_over_ten_megabytes(ties, is_kept):
    size, forward = 200_000, Counted(lambda x: x[:8].sum())
    judge, row = judge_with(forward, np.full(size, 1.5), None), np.ones(size)
    for column in [*range(ties), 0]:
        forward.calls.clear()
        direction = np.zeros(size)
        direction[column] = 1
        assert judge.ties.check_along(0, row, np.array([column]), direction) is None
    assert (not forward.calls) == is_kept
