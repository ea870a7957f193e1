"""Halving a direction down to one input."""

import numpy as np
import pytest

from layerkit.checks.judge.bisect import _worst_input
from layerkit.checks.measure.dot_product import DotProductTest
from layerkit.checks.measure.noise import assumed_noise
from layerkit.checks.measure.stencil import Stencil
from tests.checks.closed_form import ClosedForm
from tests.checks.judge.kit import Counted


@pytest.mark.parametrize(("error_in_bounds", "measures_both"), [(6, False), (3, True)])
def test_the_second_half_is_measured_only_if_the_first_leaves_doubt(error_in_bounds, measures_both):
    forward, ones = Counted(np.sum), np.ones(2)
    function = ClosedForm(forward, [1.5, 2.5])
    stencil = Stencil(function, assumed_noise(function.y, 1e8, function.precision))
    jvp = stencil.search(ones, wanted=0)
    gradient = np.array([1, 1 + error_in_bounds * jvp.error_bound[0]])
    forward.calls.clear()
    assert _worst_input(stencil, 0, DotProductTest(ones, jvp, np.ones(1), gradient, 0)) == 1
    assert any(x[1] != 2.5 for x in forward.calls) == measures_both
