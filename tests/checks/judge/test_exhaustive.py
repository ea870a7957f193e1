"""Which columns get a step search, how far it goes, and what is left out of the bound."""

import numpy as np
import pytest

from layerkit.checks.judge.exhaustive import _near_kink
from tests.checks.judge.kit import QUIET, Counted, faults, judge_with, visit

pytestmark = QUIET


def calls_for_a_column(offset):
    forward = Counted(lambda x: x + offset)
    judge = judge_with(forward, [1.1], lambda v, x: v)
    judge.differences.measure_noise()
    forward.calls.clear()
    assert not visit(judge).faults
    return len(forward.calls)


def test_a_column_that_is_tight_at_once_takes_one_central_difference():
    assert calls_for_a_column(offset=26_000) == 2


def test_a_step_search_shows_an_error_that_an_offset_hid_from_the_first_pass():
    assert faults(lambda x: x + 42_000, [1.1], lambda v, x: v * (1 + 5e-7))


def test_a_step_search_ends_once_it_is_tight():
    assert calls_for_a_column(offset=80_000) <= 14


@pytest.mark.parametrize(("radius", "is_left_out"), [(0.09, False), (0.18, True)])
def test_only_a_very_wide_interval_is_put_down_to_a_kink_nearby(radius, is_left_out):
    radii = np.array([[0.5, 1e-3, 1e-3, 1e-3, radius]])
    near = _near_kink(radii == 0.5, radii, size=np.ones((1, 5)))
    assert near.tolist() == [[True, False, False, False, is_left_out]]


@pytest.mark.parametrize(("zeros", "doubts"), [(2, []), (3, ["unsettled"])])
def test_a_blob_is_in_doubt_if_most_of_its_inputs_never_settle(zeros, doubts):
    x = 1.5 * (np.arange(5) >= zeros)
    outcome = visit(judge_with(np.sqrt, x, lambda v, x: v * np.where(x, 0.5 / np.sqrt(x), 0)))
    assert not outcome.faults and [doubt.kind for doubt in outcome.doubts] == doubts
