"""What a check that cannot pass advises."""

import numpy as np
import pytest

from tests.helpers import normal, one_line, verdict_on
from tests.zoo import formulas as f
from tests.zoo.hidden_in_noise import masked, norm_without_its_mean, sine, tanh_from_its_top
from tests.zoo.kit import Formula

MODES = pytest.mark.parametrize("mode", ["exhaustive", "projected"])


@MODES
def test_an_rtol_is_advised_only_where_each_wrong_entry_is_slightly_wrong(mode):
    slight = sine(lambda x: 1 + 1e-3 * np.sin(9 * x))
    assert "give an rtol" in one_line(verdict_on(slight, [normal(12)], mode=mode))
    norm = Formula(f.layer_norm, norm_without_its_mean)
    text = one_line(verdict_on(norm, [normal(1, 400)], mode=mode))
    assert text.startswith("FAIL") and "rtol" not in text


@MODES
def test_float64_is_not_advised_in_float64(mode):
    text = one_line(verdict_on(masked(-1e30, 7, forgets=True), [normal(4, 8)], mode=mode))
    assert text.startswith("INCONCLUSIVE") and "such as -1e4" in text and "Try float64" not in text


@MODES
def test_saturation_is_named(mode):
    text = one_line(verdict_on(tanh_from_its_top(), [np.float32([9.5, -10, 11])], mode=mode))
    assert text.startswith("INCONCLUSIVE") and "as when it saturates" in text


def test_an_rtol_that_could_hide_a_quarter_gives_no_pass():
    text = one_line(verdict_on(sine(lambda x: 1.5), [normal(6)], rtol=0.9))
    assert text.startswith("INCONCLUSIVE") and "Try a smaller rtol" in text


@pytest.mark.parametrize(("at_zero", "verdict"), [(0, "pass"), (100, "inconclusive")])
def test_a_gradient_that_is_claimed_where_no_step_settles_is_no_pass(at_zero, verdict):
    def gradient(dy, x):
        return dy * np.where(x == 0, at_zero, 0.5 / np.sqrt(x + (x == 0)))

    report = verdict_on(Formula(lambda x: np.sqrt(np.abs(x)), gradient), [np.array([0.0, 1, 2, 3])])
    assert report.verdict == verdict
    assert ("do not settle" in one_line(report)) == bool(at_zero)
