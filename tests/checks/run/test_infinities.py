"""Telling a mask from an overflow."""

import numpy as np

from layerkit.checks.run.infinities import stay_infinite
from tests.checks.closed_form import ClosedForm


def test_an_overflow_is_no_mask_however_large_its_input():
    assert not stay_infinite(ClosedForm(np.exp, [1, 3e7]))


def test_a_fill_value_that_forward_turns_into_infinity_is_a_mask():
    assert stay_infinite(ClosedForm(lambda x: np.where(x < -1e4, -np.inf, x), [1, -1e9]))
