"""The judge on closed forms: each second chance has a function that needs it."""

import numpy as np
import pytest

from layerkit.checks.judge.entries import Judge
from layerkit.checks.judge.exhaustive import check_exhaustively
from layerkit.checks.measure.jacobian import Jacobian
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


def cancels_in_float32(v, x):
    return np.float32(v * (np.cos(x) + 3)) - np.float32(3 * v)


@pytest.mark.parametrize(
    ("second_chance", "forward", "x", "backward"),
    [
        ("_allow_for_rounding_in_backward", np.sin, normal(20), cancels_in_float32),
        ("_allow_for_ties", np.median, np.ones(3), lambda v, x: v * (x.argsort().argsort() == 1)),
    ],
)
def test_a_right_gradient_needs_its_second_chance(second_chance, forward, x, backward, monkeypatch):
    assert not faults(forward, x, backward)
    monkeypatch.setattr(Judge, second_chance, lambda *_: None)
    assert faults(forward, x, backward)


@pytest.mark.parametrize(("factor", "verdict"), [(1, "inconclusive"), (1.1, "fail")])
def test_an_error_near_backwards_own_noise_is_undecided(factor, verdict):
    def gradient(dy, x):  # of two elements: float32 terms near 1 leave one near 1e-3
        return factor * layer_norm_gradient(np.float32(dy), np.float32(x))

    report = verdict_on(Formula(layer_norm, gradient), [(1, 2)], seed=8)
    assert report.verdict == verdict
    assert ("little more than backward's own noise" in one_line(report)) == (factor == 1)
