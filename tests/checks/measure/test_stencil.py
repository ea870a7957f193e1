"""The margins that stencil.py and docs/method.md claim for the error bound."""

import numpy as np
import pytest

from layerkit.checks.measure.stencil import HALF_WIDTH, Stencil
from layerkit.checks.precision import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from tests.checks.closed_form import ClosedForm
from tests.checks.measure.functions import Stored, known_noise, with_noise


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


def test_a_kink_is_felt_only_within_the_half_width():
    step = 1e-3
    kinks = 1 + step * HALF_WIDTH * np.array([0.9, 1])
    function = ClosedForm(lambda x: np.maximum(x - kinks, 0), [1.0])
    assert (Stencil(function, None).at(np.ones(1), step).value != 0).tolist() == [True, False]


@pytest.mark.parametrize(
    ("precision", "frequency", "bound"),
    [(FLOAT64, 4, 4e-12), (FLOAT32, 8, 5e-5), (FLOAT16, 4, 0.045), (BFLOAT16, 4, 0.2)],
)
def test_the_usual_step_balances_rounding_against_curvature(precision, frequency, bound):
    phases = np.arange(8)
    stencil = Stencil(Stored(precision, lambda x: np.sin(frequency * (x - 1) + phases), [1]), None)
    value, error_bound = stencil.at(np.ones(1), stencil.step)
    assert (np.abs(value - frequency * np.cos(phases)) < error_bound).all()
    assert error_bound.max() < bound * frequency


@pytest.mark.parametrize(("times_the_level", "least", "most"), [(4, 0, 0.05), (16, 0.6, 1)])
def test_an_output_is_rough_only_far_above_its_noise_level(times_the_level, least, most):
    function = ClosedForm(with_noise(np.sin, times_the_level * 1e-12, 1000), [1.0])
    stencil = Stencil(function, known_noise(1e-12, 1000))
    assert least <= stencil.is_rough(stencil.at(np.ones(1), stencil.step)).mean() <= most


@pytest.mark.parametrize(("kink", "calls"), [(2e-10, 6), (4e-10, 12)])
def test_a_shorter_step_is_tried_only_if_it_can_halve_the_bound(kink, calls):
    function = Stored(FLOAT64, lambda x: x + kink * np.maximum(x - 1.0001, 0), [1])
    _, bound = Stencil(function, None).search(np.ones(1), wanted=0)
    assert len(function.points) == calls and bound < 8e-10


def test_noise_that_passes_for_roughness_gets_the_longer_step():
    stencil = Stencil(ClosedForm(with_noise(lambda x: 3 * x, 1e-12, 1000), [1.0]), None)
    usual = stencil.at(np.ones(1), stencil.step)
    assert stencil.is_rough(usual).all()
    value, bound = stencil.search(np.ones(1), wanted=0)
    assert np.median(bound) < np.median(usual.error_bound) / 32 and abs(value - 3).max() < 1e-9


@pytest.mark.parametrize(("distance", "wanted"), [(2e-4, 1e-10), (2e-6, 1e-8)])
def test_a_step_between_two_is_tried_if_it_may_give_the_wanted_bound(distance, wanted):
    function = ClosedForm(lambda x: x + np.maximum(x - 1 - distance, 0), [1.0])
    value, bound = Stencil(function, None).search(np.ones(1), wanted)
    assert abs(value - 1) <= bound < wanted
    assert Stencil(function, None).search(np.ones(1), wanted / 256).error_bound > wanted
