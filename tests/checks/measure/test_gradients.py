"""What may lie between a narrow format and its float64 reference, and be no fault."""

import numpy as np
import pytest

from layerkit.checks.flat import FlatLayout, Slot
from layerkit.checks.measure.differences import Differences
from layerkit.checks.measure.gradients import Gradients, is_reference
from layerkit.checks.precision import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from tests.checks.closed_form import ClosedForm
from tests.checks.measure.functions import Stored, with_noise


@pytest.mark.parametrize(
    ("precision", "inside", "outside"),
    [(FLOAT32, 2.2e-5, 4.4e-5), (FLOAT16, 7e-4, 1.4e-3), (BFLOAT16, 6e-3, 1.2e-2)],
)
def test_a_small_entry_may_be_off_by_the_rounding_of_a_larger_one(precision, inside, outside):
    slopes = np.array([1.0, 0])
    reference = ClosedForm(lambda x: x * slopes, [1, 1], lambda v, x: v * slopes)
    for error, is_fault in (inside, False), (outside, True):
        given = np.array([1, error])
        narrow = Stored(precision, lambda x: x * slopes, [1, 1], lambda v, x, g=given: v * g)
        rows = Gradients(Differences(narrow), reference, None).rows([np.ones(2)])
        assert (rows.computed[0, 1] != 0) == is_fault


def put_down_to_kinks(precision, distances):
    """Claim a gap at each input of a ReLU whose kinks lie at these relative distances."""
    ones = np.ones(len(distances))
    kinks = (1 + distances) / 2
    parts = lambda x: np.maximum(x - kinks, 0), ones / 2, lambda v, x: v * (x > kinks)
    reference = Stored(FLOAT64, *parts)
    gradients = Gradients(Differences(Stored(precision, *parts)), reference, None)
    return gradients.other_branch(ones, np.zeros(len(ones)), gap=ones), reference.backward_calls


@pytest.mark.parametrize(
    ("precision", "near", "far"),
    [(FLOAT64, 2e-11, 4e-11), (FLOAT32, 5e-6, 1e-5), (FLOAT16, 0.01, 0.02), (BFLOAT16, 0.04, 0.08)],
)
def test_only_a_kink_that_rounding_could_cross_excuses_a_gap(precision, near, far):
    assert put_down_to_kinks(precision, np.array([near, far]))[0].tolist() == [True, False]


def test_a_few_calls_find_nearly_every_kink_that_half_of_the_nudges_miss():
    found, calls = put_down_to_kinks(FLOAT32, np.r_[np.full(1000, 5.7e-6), 1])
    assert found.mean() > 0.98 and calls < 20


def serves_as_reference(own, gap):
    return is_reference(own, own.y, ClosedForm(lambda x: own.y + gap, own.x))


@pytest.mark.parametrize(
    ("precision", "inside", "outside"), [(FLOAT16, 0.003, 0.006), (BFLOAT16, 0.024, 0.048)]
)
def test_a_small_output_may_differ_by_a_share_of_its_tops_largest(precision, inside, outside):
    own = Differences(Stored(precision, lambda x: x, [1.01, 1e-3]))
    assert serves_as_reference(own, np.array([0, inside]))
    assert not serves_as_reference(own, np.array([0, outside]))


@pytest.mark.parametrize(
    ("precision", "inside", "outside"), [(FLOAT32, 24, 48), (FLOAT16, 3, 6), (BFLOAT16, 3, 6)]
)
def test_a_noisy_output_may_differ_by_a_multiple_of_its_noise(precision, inside, outside):
    own = Differences(Stored(precision, with_noise(lambda x: x, 0.1, 5), [1]))
    assert serves_as_reference(own, inside * own.rounding.level)
    assert not serves_as_reference(own, outside * own.rounding.level)


@pytest.mark.parametrize(("terms", "inside", "outside"), [(10**6, 0.01, 0.02), (10**9, 0.05, 0.1)])
def test_a_longer_sum_may_differ_by_more_but_not_without_limit(terms, inside, outside):
    own = Differences(Stored(FLOAT32, lambda x: x, [1]))
    assert own.rounding.due_to == "stored"
    own.inputs = FlatLayout([(Slot("x", "bottom", 0), 0, (terms,))])  # only their count is used
    assert serves_as_reference(own, inside) and not serves_as_reference(own, outside)
