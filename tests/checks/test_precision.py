"""Each format's tolerances, from just inside and from just outside, in the rules that use them.

Its steps are tested in measure/, with the modules that take them.
"""

from types import SimpleNamespace

import numpy as np
import pytest

from layerkit.checks.devices import _difference
from layerkit.checks.intervals import Intervals
from layerkit.checks.judge.against_reference import Comparer, Side
from layerkit.checks.judge.entries import Entries, Judge
from layerkit.checks.measure.differences import Differences
from layerkit.checks.measure.gradients import Gradients, Rows
from layerkit.checks.precision import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, REROUNDING
from tests.checks.measure.functions import Stored
from tests.helpers import normal

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # a check silences them too


def judge_in(precision, forward, x, backward):
    differences = Differences(Stored(precision, forward, x, backward))
    return Judge(differences, Gradients(differences, None, None))


def exactly(values):
    return Intervals(values, values, np.zeros(values.shape, bool))


def judged(precision, errors):
    """Judge a row of J that is (1, 0), and off by `errors`. Gives the entries and the cost."""
    given, zeros = np.array([[1.0, 0]]), np.zeros((1, 2))
    judge = judge_in(precision, lambda x: x[:1], [1.5, 1.5], lambda v, x: v * given[0])
    rows = Rows(given, given, zeros, zeros.astype(bool))
    entries = Entries(judge.inputs["x"], np.arange(1), np.arange(2), rows, exactly(given + errors))
    judge.mark_wrong(entries)
    return entries, judge.gradients.function.backward_calls


@pytest.mark.parametrize(
    ("precision", "inside", "outside"),
    [(FLOAT64, 96, 192), (FLOAT32, 24, 48), (FLOAT16, 1.5, 3), (BFLOAT16, 1.5, 3)],
)
def test_a_zero_may_be_off_by_some_roundings_of_its_blobs_largest_entry(precision, inside, outside):
    for roundings, is_wrong in (inside, False), (outside, True):
        entries, _ = judged(precision, [0, roundings * precision.eps])
        assert entries.wrong.tolist() == [[False, is_wrong]]


@pytest.mark.parametrize("precision", [FLOAT16, BFLOAT16])
@pytest.mark.parametrize(("roundings", "is_measured"), [(3.5, False), (5, True)])
def test_a_half_format_is_allowed_a_few_roundings_unmeasured(precision, roundings, is_measured):
    _, calls = judged(precision, [roundings * precision.eps, 0])
    assert (calls > 0) == is_measured


@pytest.mark.parametrize(
    ("precision", "near", "far"), [(FLOAT64, 1.5e-7, 3e-7), (FLOAT32, 0.04, 0.08)]
)
def test_breaking_a_tie_reaches_only_the_branches_beside_it(precision, near, far):
    limits, rows = 1 + np.array([near, far]), np.arange(2)
    ties = judge_in(precision, lambda x: np.minimum(x, limits), [1], None).ties
    flat, at_tie = np.zeros(2), exactly(np.ones(2))
    assert ties.occurs_nearby(np.ones(1), rows, flat, flat, at_tie).tolist() == [True, False]


@pytest.mark.parametrize("precision", [FLOAT16, BFLOAT16])
def test_breaking_a_tie_in_a_half_format_changes_inputs_by_about_a_tenth(precision):
    judge = judge_in(precision, np.max, [0.5, 0.5], None)
    judge.differences.measure_noise()
    function, zero = judge.differences.function, np.zeros(1)
    function.points.clear()
    judge.ties.occurs_nearby(np.array([0.5, 0]), np.arange(1), zero, np.ones(1), exactly(zero))
    assert 0.1 < function.perturbations.max() / 0.5 < 0.2


@pytest.mark.parametrize(("gap", "differs"), [(4e-11, False), (8e-11, True)])
def test_two_devices_may_add_in_another_order_in_float64(gap, differs):
    first = Stored(FLOAT64, lambda x: x, [1])
    first.top_shapes = [(1,)]
    other = SimpleNamespace(precision=FLOAT64, y=first.y + gap, top_shapes=[(1,)], forward=list)
    assert (_difference(first, other, "cuda") is not None) == differs


@pytest.mark.parametrize(
    ("precision", "of_one", "of_zero"),
    [
        (FLOAT64, 1.8e-7, 1e-11),
        (FLOAT32, 1e-4, 1e-5),
        (FLOAT16, 4.5e-3, 1.5e-3),
        (BFLOAT16, 0.035, 0.012),
    ],
)
@pytest.mark.parametrize(("times", "differ"), [(1, False), (2, True)])
def test_two_ports_may_differ_by_a_share_of_a_value_and_of_its_blobs_largest(
    precision, of_one, of_zero, times, differ
):
    function = Stored(precision, lambda x: x, [1, 0], lambda v, x: v)
    ours, theirs = (
        Side("port", function, {"y": function.y + gap}, {}, {}, activate=list)
        for gap in (times * np.array([of_one, of_zero]), 0)
    )
    (compared,) = Comparer(ours, theirs, None).run(list(function.outputs), [], []).compared
    assert compared.wrong.tolist() == [differ, differ]


def test_rerounding_rounds_a_top_diff_anew_and_hardly_changes_it():
    top_diff = FLOAT32.rounded(normal(1000))
    again = FLOAT32.rounded(REROUNDING * top_diff)
    assert (again / REROUNDING != top_diff).all() and again == pytest.approx(top_diff, rel=1e-3)
