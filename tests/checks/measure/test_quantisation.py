"""Which jumps count as quantisation, and how soon the search gives up on anything else."""

import numpy as np
import pytest

from layerkit.checks.measure.quantisation import find_quantisation
from tests.checks.measure.functions import Line, known_noise, staircase, with_noise


def is_found(line):
    noise = known_noise(1e-16)
    return find_quantisation(line, noise, line.outputs, 1, lambda: 1.0, distant=False) is not None


def jumps(t, height, distance=0.05):
    """One jump on each side of t = 0."""
    return height * (np.abs(t) > distance)


@pytest.mark.parametrize(("distance", "found"), [(0.06, True), (0.12, False)])
def test_the_first_search_looks_only_beside_x(distance, found):
    assert is_found(Line(lambda t: t + jumps(t, 1e-3, distance))) == found


@pytest.mark.parametrize(("height", "found"), [(0.045, True), (0.09, False)])
def test_a_high_jump_is_the_functions_own(height, found):
    assert is_found(Line(lambda t: t + jumps(t, height))) == found


def test_a_smooth_curve_costs_one_line():
    line = Line(lambda t: np.exp(18 * t))
    assert not is_found(line) and line.calls == 9


def test_jumps_are_found_under_far_more_curvature():
    assert is_found(Line(lambda t: 100 * t**4 + jumps(t, 2.4e-7)))


def test_a_grid_nearly_as_fine_as_float32_is_found():
    assert is_found(Line(lambda t: staircase(t, 1e-6, 0)))


def test_the_search_ends_on_noise_that_no_zoom_resolves():
    line = Line(with_noise(lambda t: t, 1e-6))
    assert not is_found(line) and line.calls < 200


@pytest.mark.parametrize("kink", [0.03, 0.04, 0.05])
def test_a_kink_is_given_up_after_three_zooms(kink):
    line = Line(lambda t: abs(t - kink))
    assert not is_found(line) and line.calls < 43  # the windows share nodes


@pytest.mark.parametrize("seed", range(3))
def test_many_jumps_of_either_sign_are_not_given_up_as_a_kink(seed):
    rng = np.random.default_rng(seed)
    places, heights = rng.uniform(-0.1, 0.1, 2000), 1e-5 * rng.choice([-1, 1], 2000)
    assert is_found(Line(lambda t: t + heights @ (t > places)))


@pytest.mark.parametrize(("deviation", "found"), [(4e-5, True), (9e-5, False)])
def test_a_jump_must_stand_out_of_all_else_in_its_window(deviation, found):
    for seed in range(3):
        line = Line(with_noise(lambda t: t + jumps(t, 1e-3), deviation, seed=seed))
        assert is_found(line) == found


@pytest.mark.parametrize(("power", "found"), [(0.15, True), (0.3, False)])
def test_a_steep_root_is_a_jump_only_if_it_keeps_its_height_in_a_zoom(power, found):
    def steep(t):
        return t + 1e-3 * np.sign(abs(t) - 0.05) * abs(abs(t) - 0.05) ** power

    assert is_found(Line(steep)) == found
