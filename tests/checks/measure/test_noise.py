"""What counts as noise, what counts as the function's own shape, and what telling them costs."""

import numpy as np
import pytest

from layerkit.checks.measure.noise import format_of, measure_noise
from layerkit.checks.precision import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, Precision
from tests.checks.measure.functions import Line, staircase, to_bits, with_noise
from tests.helpers import normal

SHORT = 2**-16  # float64's first line runs from this to five times this


def noise_on(line, stored=FLOAT64, inputs=1):
    return measure_noise(line, line.origin, line.outputs, stored, inputs)


def level_of(formula, stored=FLOAT64):
    return noise_on(Line(formula), stored).level


@pytest.mark.parametrize(
    ("stored", "frequency"), [(FLOAT64, 32), (FLOAT32, 2**14), (FLOAT16, 32), (BFLOAT16, 8)]
)
def test_nine_calls_find_nothing_but_rounding_in_a_smooth_function(stored, frequency):
    line = Line(lambda t: stored.rounded(np.sin(frequency * t + np.arange(8))))
    assert noise_on(line, stored).level.max() < frequency * stored.eps and line.calls == 9


@pytest.mark.parametrize(
    ("stored", "width"), [(FLOAT64, 4e-5), (FLOAT32, 4e-5), (FLOAT16, 0.045), (BFLOAT16, 0.18)]
)
def test_a_fine_grid_is_seen_wherever_its_jumps_lie(stored, width):
    jumps = width * np.arange(40) / 40
    line = Line(lambda t: stored.rounded(4 / 3 + staircase(t, width, jumps)))
    assert (noise_on(line, stored).level > width / 12).all()


@pytest.mark.parametrize(
    ("inputs", "noisy", "is_measured"), [(50_000, 7, True), (100_000, 7, False), (10**5, 15, True)]
)
def test_a_large_function_spends_no_calls_on_a_few_noisy_outputs(inputs, noisy, is_measured):
    line = Line(with_noise(lambda t: 1 + t, 1e-11 * (np.arange(1000) < noisy), 1000))
    level = noise_on(line, inputs=inputs).level
    assert (level[:noisy] > 1e-12).all() == is_measured and (line.calls > 9) == is_measured


def test_a_grid_far_wider_than_the_first_line_is_measured_on_a_longer_one():
    width = 30 * SHORT
    assert 0.2 < level_of(lambda t: 1 / 3 + staircase(t, width, 3 * SHORT)) / width < 0.5


def test_the_longer_line_measures_a_coarse_grid_and_changes_no_inputs_sign():
    seen = []

    def coarse(t):
        seen.append(t)
        return 1 / 3 + staircase(t, 0.08, 0.045)

    assert 0.2 < level_of(coarse, FLOAT16) / 0.08 < 0.5 and max(seen) < 1


def on_a_curve(rate):
    """Give the level of a grid under exp(rate t), in units of the grid's width."""
    width = 2 * SHORT
    level = level_of(lambda t: np.exp(rate * t) / rate - t + staircase(t, width, 1.7 * SHORT))
    return level / width


def test_a_grid_is_seen_though_curvature_adds_to_the_longer_lines_residual():
    assert 0.2 < on_a_curve(480) < 2


def test_a_residual_that_is_mostly_curvature_is_no_level():
    assert on_a_curve(560) < 2


@pytest.mark.parametrize(("slope", "is_noise"), [(0.03, False), (0.06, True)])
def test_teeth_are_noise_only_on_an_output_that_changes_by_far_more(slope, is_noise):
    level = level_of(lambda t: 1 / 3 + (slope - 1) * t + staircase(t, 2 * SHORT, 1.7 * SHORT))
    assert (level > SHORT / 10) == is_noise


def test_a_root_at_zero_is_no_noise_even_beside_a_steep_line():
    assert level_of(lambda t: np.sqrt(t) + 35 * t) < 1e-13


def test_a_root_at_zero_hides_no_noise():
    assert level_of(with_noise(np.sqrt, 1e-11)) > 1e-12


@pytest.mark.parametrize(("frequency", "is_noise"), [(0.8, False), (1.3, True)])
def test_a_ripple_is_noise_only_if_no_line_shows_it_as_a_curve(frequency, is_noise):
    level = level_of(lambda t: 1 + t + 1e-9 * np.sin(frequency * 2**28 * t + np.arange(20)))
    assert (np.median(level) > 1e-12) == is_noise


@pytest.mark.parametrize(("deviation", "cause"), [(4e-10, "stored"), (8e-10, "like float32")])
def test_noise_far_above_that_of_float64_is_put_down_to_float32(deviation, cause):
    assert noise_on(Line(with_noise(lambda t: 1 + t, deviation, 20))).due_to == cause


@pytest.mark.parametrize(
    ("values", "found"), [(np.arange(4000.0, 4096), FLOAT64), (to_bits(normal(50), 17), FLOAT32)]
)
def test_counts_show_no_format_but_values_that_need_most_of_its_bits_do(values, found):
    assert format_of([values], FLOAT64) is found


def test_a_few_values_rule_out_the_narrow_formats_even_after_some_zeros(monkeypatch):
    rounded, counts = Precision.rounded, []

    def counted(precision, values):
        counts.append(len(values))
        return rounded(precision, values)

    monkeypatch.setattr(Precision, "rounded", counted)
    assert format_of([np.r_[np.zeros(6), normal(1000)]], FLOAT64) is FLOAT64
    assert sum(counts) < 30


def test_kinks_that_reach_many_outputs_are_no_noise_though_a_few_agree_by_chance():
    kinks, weights = SHORT * np.array([3, 20, 27, 150, 260]), normal(4000, 5)
    line = Line(lambda t: 1 + t + weights @ np.abs(t - kinks) / 100)
    assert noise_on(line).due_to == "stored"


def test_sums_that_cancel_get_their_level_without_the_shortest_lines():
    weights, inputs = normal(2000, 30), np.sin(np.arange(60.0) ** 2).reshape(2, 30)
    weights[:100] = weights[:100] @ (np.eye(30) - np.linalg.pinv(inputs) @ inputs)
    line = Line(lambda t: weights @ (inputs[0] + t * inputs[1]))
    level = noise_on(line).level
    assert line.calls == 4 * 9 and (level[:100] > 1e-17).all() and (level[:100] < 1e-14).all()
