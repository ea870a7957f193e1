"""How tight a projected bound is made, and that it holds where errors cancel."""

import numpy as np
import pytest

from layerkit.checks.judge.bound import bound_entries
from layerkit.checks.judge.projected import check_projected
from tests.checks.judge.kit import QUIET, Counted, judge_with, sketch_along_ones

pytestmark = QUIET
X = np.linspace(1, 2, 20)


def identity_plus(term):
    """Give the bound, the number of forward calls, and whether the noise was measured."""
    forward = Counted(lambda x: x + term(x))
    judge = judge_with(forward, X, lambda v, x: v)
    bound = check_projected(judge, list(judge.inputs)).coverage["x"].resolution
    return bound, len(forward.calls), judge.differences.known_noise is not None


def test_a_bound_that_is_tight_costs_no_longer_step():
    assert identity_plus(lambda x: 1e6)[1] == identity_plus(lambda x: 0)[1]


def test_a_bound_that_an_offset_has_loosened_gets_a_longer_step():
    assert identity_plus(lambda x: 2e6)[1] > identity_plus(lambda x: 0)[1]


@pytest.mark.parametrize(("rough", "is_measured"), [(7, False), (13, True)])
def test_a_loose_bound_has_the_noise_measured_if_most_outputs_are_rough(rough, is_measured):
    bound, _, measured = identity_plus(lambda x: 1e-8 * np.sin(1e13 * x) * (np.arange(20) < rough))
    assert bound < 0.05 and measured == is_measured


def test_errors_within_rtol_that_nearly_cancel_in_the_test_are_within_the_bound():
    slopes = 1 + np.array([1e-4, -0.96e-4])
    judge = judge_with(np.sum, [1.5, 2.5], lambda v, x: v * slopes, rtol=1e-2)
    outcome = bound_entries(judge, sketch_along_ones(judge)).outcome
    assert not outcome.faults and 1e-4 < outcome.coverage["x"].resolution < 2e-4


@pytest.mark.parametrize(("slope", "faults"), [(1, 0), (1.01, 1)])
def test_kinks_that_cancel_in_the_misfit_leave_no_doubt(slope, faults):
    def bent(x):  # at the stencil's nodes it lies on a line of the wrong slope, but for a trace
        t = (x - 1) * 2**12
        return x + (x - 1) * (abs(t) > 0.5) * (1e-5 + 1e-9 * t**4)

    judge = judge_with(bent, [1], lambda v, x: slope * v)
    sketch = sketch_along_ones(judge)
    outcome = bound_entries(judge, sketch).outcome
    assert not sketch.agrees and len(outcome.faults) == faults and not outcome.is_unlocated
