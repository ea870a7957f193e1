"""The judge on closed forms: each second chance has a function that needs it."""

import numpy as np
import pytest

from layerkit.checks.judge.entries import Judge
from layerkit.checks.judge.exhaustive import check_exhaustively
from layerkit.checks.measure.backward_noise import BackwardNoise
from layerkit.checks.measure.dot_product import DotProductTest
from layerkit.checks.measure.jacobian import Jacobian
from layerkit.checks.measure.stencil import Estimate
from tests.checks.closed_form import judge_of
from tests.helpers import normal, one_line, verdict_on
from tests.zoo.formulas import layer_norm, layer_norm_gradient
from tests.zoo.kit import Formula


def faults(forward, x, backward):
    judge = judge_of(forward, x, backward)
    with np.errstate(all="ignore"):
        return check_exhaustively(judge, Jacobian(judge.differences), 2, list(judge.inputs)).faults


def test_the_wrong_entry_is_marked():
    (fault,) = faults(np.sin, [0.1, 0.2, 0.3], lambda v, x: v * np.cos(x) * [1, 1 + 1e-6, 1])
    assert np.argwhere(fault.wrong).tolist() == [[1, 1]]


@pytest.mark.parametrize(("factor", "agrees"), [(1, True), (1 + 1e-4, False)])
def test_a_top_diff_that_favours_a_noisy_output_gets_its_own_jitter(factor, agrees):
    def backward(v, x):
        return v[:20] + factor * np.float32(v[20:] / 3e6).astype(float)

    judge, u = judge_of(lambda x: np.r_[x, x / 3e6], normal(20), backward), normal(20)
    top_diff = np.r_[u[::-1], 1e9 * np.sign(u) * (1 + normal(20) ** 2)]
    jvp = Estimate(np.r_[u, u / 3e6], np.zeros(40))
    test = DotProductTest(u, jvp, top_diff, backward(top_diff, None), judge.floor)
    assert (judge.with_noise(test).excess() <= 1) == agrees


def cancels_in_float32(v, x):
    return np.float32(v * (np.cos(x) + 3)) - np.float32(3 * v)


@pytest.mark.parametrize(
    ("second_chance", "forward", "x", "backward"),
    [
        ((BackwardNoise, "measure"), np.sin, normal(20), cancels_in_float32),
        (
            (Judge, "_widen_at_ties"),
            np.median,
            np.ones(3),
            lambda v, x: v * (x.argsort().argsort() == 1),
        ),
    ],
)
def test_a_right_gradient_needs_its_second_chance(second_chance, forward, x, backward, monkeypatch):
    assert not faults(forward, x, backward)
    monkeypatch.setattr(*second_chance, lambda *_: None)
    assert faults(forward, x, backward)


def norm_in_float32(factor):
    def gradient(dy, x):  # of two elements: float32 terms near 1 leave one near 1e-5 / gap^3
        return factor * layer_norm_gradient(np.float32(dy), np.float32(x))

    return Formula(layer_norm, gradient)


def test_backwards_noise_goes_into_the_bound():
    report = verdict_on(norm_in_float32(1), [np.array([[0.3, 0.61]])])
    assert report.verdict == "pass" and 1e-3 < report._details.bound.resolution < 0.1
    assert verdict_on(norm_in_float32(1.1), [np.array([[0.3, 0.61]])]).verdict == "fail"


def test_a_backward_that_is_all_noise_is_undecided():
    report = verdict_on(norm_in_float32(1), [np.array([[-13.3, 9.7]])])
    assert report.verdict == "inconclusive" and "a wider format inside backward" in one_line(report)
