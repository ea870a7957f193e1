"""The margins that stencil.py and docs/method.md claim for the error bound."""

import numpy as np
import pytest

from layerkit.checks.measure.stencil import Stencil
from tests.checks.closed_form import ClosedForm


def test_unknown_noise_gives_a_bound_of_about_five_deviations():
    rng = np.random.default_rng(0)
    function = ClosedForm(lambda x: x + 1e-9 * rng.normal(size=20_000), [1.0])
    value, bound = Stencil(function, None).at(np.ones(1), 1e-3)
    assert value.std() == pytest.approx(1.15 * 1e-9 / 1e-3, rel=0.03)
    # Noise so far above rounding is rough, which multiplies the residual by 6.
    assert bound.mean() / value.std() == pytest.approx(6 * 4.8, rel=0.03)


def test_the_bound_covers_a_kink_anywhere_among_the_nodes():
    step = 1e-3
    kinks = 1 + step * np.linspace(0.001, 2.9, 500)
    function = ClosedForm(lambda x: np.maximum(x - kinks, 0), [1.0])
    value, bound = Stencil(function, None).at(np.ones(1), step)
    assert (np.abs(value) / bound).max() == pytest.approx(1 / (6 * 1.28), rel=0.01)
