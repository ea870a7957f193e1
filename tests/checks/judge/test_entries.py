"""The judge on closed forms: each second chance has a function that needs it."""

import numpy as np
import pytest

from layerkit.checks.judge.entries import Judge
from layerkit.checks.judge.exhaustive import check_exhaustively
from layerkit.checks.measure.jacobian import Jacobian
from tests.checks.closed_form import judge_of
from tests.helpers import normal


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
