"""What a dot-product test allows for, and how its top diff weighs the outputs."""

import numpy as np
import pytest

from layerkit.checks.judge.blob_factor import _matched_test
from layerkit.checks.measure.dot_product import DotProductTest, dot, norm, weighted
from layerkit.checks.measure.stencil import Estimate
from layerkit.checks.precision import FLOAT64
from tests.checks.closed_form import ClosedForm, judge_of


@pytest.mark.parametrize(("share_of_bound", "passes"), [(0.1, True), (0.2, False)])
def test_many_outputs_may_share_a_bias_of_a_small_part_of_their_bounds(share_of_bound, passes):
    ones = np.ones(10_000)
    jvp = Estimate(ones + share_of_bound * 1e-6, 1e-6 * ones)
    assert (DotProductTest(ones, jvp, ones, ones, floor=0).excess() <= 1) == passes


def test_an_output_whose_bound_is_an_outlier_is_left_out_of_a_test_of_the_factor():
    slopes = np.array([1, 1, 1, 1, 1, 16, 32])  # powers of two, so the bounds are in this ratio
    judge = judge_of(lambda x: slopes * np.sin(x), [0.3], lambda v, x: v @ slopes * np.cos(x))
    test = _matched_test(judge, judge.inputs["x"], freeze_kinks=False)
    assert slopes[test.top_diff == 0].tolist() == [32]


def test_outputs_count_alike_unless_the_weight_would_cost_backward_five_digits():
    bounds = np.array([1, 1, 1, 2e-5, 1e-12])
    top_diff = weighted(np.ones(5), bounds, ClosedForm(np.sin, bounds).outputs, FLOAT64)
    assert top_diff[:4] * bounds[:4] == pytest.approx(1) and top_diff[4] < 1e5


@pytest.mark.parametrize(("length", "is_given_to_blas"), [(8000, True), (12_000, False)])
def test_blas_gets_no_product_for_which_it_would_wake_threads(length, is_given_to_blas):
    products = []

    class Watched(np.ndarray):
        def __matmul__(self, other):
            products.append(other)
            return np.asarray(self) @ other

    assert dot(np.ones(length).view(Watched), np.ones(length)) == length
    assert bool(products) == is_given_to_blas


@pytest.mark.parametrize("size", [0, 1e-300, 1e-160, 1e-154, 1e-150, 1, 1e153, 1e154, 1e300])
def test_a_norm_is_exact_where_squares_underflow_or_overflow(size):
    assert norm(size * np.array([3.0, -4])) == pytest.approx(5 * size, rel=1e-15, abs=0)
