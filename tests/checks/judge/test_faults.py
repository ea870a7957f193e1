"""When a correction fits a wrong gradient, and when a factor may be named."""

import numpy as np
import pytest

from layerkit.checks.judge.bisect import confirm_entry
from layerkit.checks.measure.dot_product import DotProductTest
from layerkit.checks.measure.stencil import Estimate
from tests.checks.judge.kit import QUIET, faults, judge_with

pytestmark = QUIET


def identity_with(slope):
    (fault,) = faults(lambda x: x, [1.5, 2.5], lambda v, x: v * slope)
    return fault


def located_in_identity(slopes, noise):
    """The first entry as bisection would give it, from a test with this error bound on J u."""
    ones = np.ones(len(slopes))
    judge = judge_with(lambda x: x, 1.5 * ones, lambda v, x: v * slopes)
    return confirm_entry(
        judge, 0, 0, DotProductTest(ones, Estimate(ones, noise * ones), ones, slopes, 0)
    )


@pytest.mark.parametrize(("slope", "is_missing"), [(7e-13, True), (1e-12, False)])
def test_what_cancellation_leaves_is_zero_but_a_factor_of_an_epsilon_is_not(slope, is_missing):
    assert identity_with(slope).zero.all() == is_missing


@pytest.mark.parametrize(("left", "fits"), [(1e-6, True), (1.7e-6, False)])
def test_a_correction_may_leave_a_few_float32_roundings(left, fits):
    assert identity_with(-1).fits(np.eye(2) * (1 + left)) == fits


@pytest.mark.parametrize(("left", "fits"), [(4.3e-7, True), (6e-7, False)])
def test_a_correction_of_a_tiny_error_must_remove_nearly_all_of_it(left, fits):
    assert identity_with(1 + 4e-6).fits(np.eye(2) * (1 + left)) == fits


@pytest.mark.parametrize(("slope", "could"), [(0.3, False), (0.7, True), (1.5, True), (3, False)])
def test_values_of_another_size_are_not_the_right_ones_rearranged(slope, could):
    assert identity_with(slope).could_be_rearranged == could


def test_a_factor_is_named_from_a_slight_kink_but_not_from_a_wider_one():
    def factor(bend):
        (fault,) = faults(lambda x: x + bend * abs(x), [0], lambda v, x: 3 * v)
        return fault.factor()

    assert factor(0.011).value == pytest.approx(3) and factor(0.022) is None


def test_noise_does_not_make_one_factor_of_two_that_differ():
    def factor(slopes):
        return located_in_identity(np.array(slopes), noise=0.05).factor()

    assert factor([1.11, 1.09]).value == pytest.approx(1.1) and factor([1.12, 1.08]) is None
