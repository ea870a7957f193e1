"""Each threshold that docs/method.md promises, from just inside it and from just outside."""

import numpy as np
import pytest

from layerkit.checks.measure.backward_noise import BackwardNoise
from tests.checks.closed_form import ClosedForm
from tests.helpers import normal, one_line, verdict_on
from tests.zoo.hidden_in_noise import in_float32
from tests.zoo.kit import Formula, elementwise

FIRST = np.array([1.0, 0, 0])
X = np.array([1.0, 1.25, 1.5])


def linear(slopes, given):
    return elementwise(lambda x: x * slopes, lambda x: given)


@pytest.mark.parametrize(
    ("dtype", "inside", "outside"), [(np.float64, 2e-7, 3e-7), (np.float32, 1.5e-6, 2.5e-6)]
)
def test_an_entry_may_be_off_by_its_formats_rtol(dtype, inside, outside):
    for error, verdict in (inside, "pass"), (outside, "fail"):
        layer = linear(np.ones(3), 1 + error * FIRST)
        assert verdict_on(layer, [X.astype(dtype)]).verdict == verdict


@pytest.mark.parametrize(
    ("slope", "inside", "outside"), [(1, 2.2e-4, 3.2e-4), (1e-3, 2.5e-5, 3.5e-5)]
)
def test_a_fault_of_float32_alone_must_exceed_a_share_of_the_entry_or_its_blob(
    slope, inside, outside
):
    slopes = np.array([slope, 1, 1])
    for error, verdict in (inside, "pass"), (outside, "fail"):
        kernel = in_float32(
            lambda dy, x, error=error: dy * (slopes + error * FIRST), lambda dy, x: dy * slopes
        )
        report = verdict_on(Formula(lambda x: x * slopes, kernel), [np.float32(X)])
        assert report.verdict == verdict
        assert verdict == "fail" or report._details.bound.resolution > error


@pytest.mark.parametrize(("error", "verdict"), [(0.2, "pass"), (0.3, "inconclusive")])
def test_no_rtol_lets_an_error_of_a_quarter_pass(error, verdict):
    assert verdict_on(linear(np.ones(3), 1 + error * FIRST), [X], rtol=0.9).verdict == verdict


@pytest.mark.parametrize(("error", "is_slight"), [(3e-3, True), (5e-3, False)])
def test_a_slight_error_is_below_four_thousandths(error, is_slight):
    report = verdict_on(linear(np.ones(3), 1 + error * FIRST), [X])
    assert ("give an rtol" in one_line(report)) == is_slight


def test_the_allowance_is_a_few_times_backwards_largest_error():
    x, top_diff = normal(2000), np.linspace(1, 2, 2000)
    function = ClosedForm(np.sin, x, lambda v, x: np.float32(v * (np.cos(x) + 30)) - 30 * v)
    noise = BackwardNoise(function)
    assert not noise.allowance(slice(None), 1).any() and noise.measure() and not noise.measure()
    errors = np.abs(function.pull_back([top_diff])[0] - top_diff * np.cos(x))
    allowance = noise.allowance(slice(None), np.inf)
    assert (errors < allowance).all() and 8 < np.median(allowance) / errors.max() < 20
