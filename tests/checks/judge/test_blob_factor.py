"""A small factor on a whole blob: when it is looked for, promised, and named."""

import numpy as np
import pytest

from layerkit.checks.judge.blob_factor import at_a_top_diff_of_one, settle_blobs
from layerkit.checks.judge.outcome import Coverage, Outcome
from layerkit.checks.measure.noise import assumed_noise
from layerkit.checks.precision import FLOAT64
from tests.checks.judge.kit import QUIET, Counted, judge_with

pytestmark = QUIET
X = np.linspace(1, 2, 8)


def settled(backward, factor_bound, noise=None, rtol=None):
    """Settle the identity, whose entries would have shown a factor of 1 + `factor_bound`."""
    coverage = {"x": Coverage(0.01, 0.01, factor_bound)}
    judge = judge_with(lambda x: x, X, backward, noise=noise, rtol=rtol)
    return settle_blobs(judge, Outcome(coverage=coverage))


def test_a_factor_that_no_entry_could_show_is_found_in_the_sum():
    (fault,) = settled(lambda v, x: 1.00013 * v, factor_bound=1.5e-4).faults
    assert fault.factor.value == pytest.approx(1.00013)


@pytest.mark.parametrize("rtol", [None, 1e-3])
def test_entries_that_are_tight_need_no_matched_test(rtol):
    backward = Counted(lambda v, x: v)
    assert settled(backward, factor_bound=7e-5, rtol=rtol) == Outcome() and not backward.calls


@pytest.mark.parametrize(("factor_bound", "doubts"), [(1.5e-3, []), (3e-3, ["too-noisy"])])
def test_noise_that_could_hide_a_factor_of_1_002_is_no_pass(factor_bound, doubts):
    outcome = settled(lambda v, x: v, factor_bound, assumed_noise(X, 1e13, FLOAT64))
    assert [doubt.kind for doubt in outcome.doubts] == doubts


@pytest.mark.parametrize(("spread", "kind"), [(1e-3, "scaled-at-one"), (2e-3, "wrong-at-one")])
def test_a_gradient_is_called_scaled_only_if_two_tests_agree_on_the_factor(spread, kind):
    judge = judge_with(lambda x: x, X, lambda v, x: 2 + spread * x)
    assert at_a_top_diff_of_one(judge, ["x"]).kind == kind


def test_constant_outputs_do_not_take_the_place_of_rough_ones():
    kinks, moves = X * np.array([[1 - 1e-4], [1 + 1e-4]]), np.arange(8) < 3

    def forward(x):
        return 1 + moves * (x + abs(x - kinks).sum(0))

    coverage = {"x": Coverage(0.01, 0.01, factor_bound=0.01)}
    right, wrong = (judge_with(forward, X, lambda v, x, c=c: c * moves * v) for c in (1, 1.001))
    assert settle_blobs(right, Outcome(coverage=coverage)) == Outcome()
    (fault,) = settle_blobs(wrong, Outcome(coverage=coverage)).faults
    assert fault.factor.value == pytest.approx(1.001)
