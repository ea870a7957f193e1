"""Causes that a sample or a coincidence could make false, and misplaced values from a sample."""

import numpy as np
import pytest

from layerkit.checks.explain import lab
from tests.helpers import codes, one_line, verdict_on
from tests.zoo import formulas as f
from tests.zoo.kit import Formula, Loss, elementwise


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def sampled(layer, x):
    report = verdict_on(layer, [x], mode="projected")
    assert report.verdict == "fail"
    return report


def scaled(factor, x):
    return one_line(verdict_on(elementwise(np.exp, lambda x: factor * np.exp(x)), [x]))


def test_a_transposed_map_in_a_sample():
    report = sampled(Formula(lambda x: x.cumsum(1), lambda g, x: g.cumsum(1)), normal(20, 40))
    assert codes(report) == ["misplaced-gradient"] and "transposed map" in one_line(report)


def test_values_at_other_inputs_are_no_factor_of_zero():
    layer = Formula(lambda x: x.repeat(3, 0), lambda g, x: g.reshape(3, *x.shape).sum(0))
    said = one_line(sampled(layer, normal(20, 40)))
    assert "should give to bottom[0]" in said and "factor" not in said


def test_values_from_another_output():
    layer = Formula(lambda x: np.exp(x).sum(1), lambda g, x: g[0] * np.exp(x))
    assert "it gets from top[0][0]" in one_line(sampled(layer, normal(20, 40)))


def test_a_leak_is_no_factor():
    def weights(mask):
        return mask * np.exp(scores) / (mask * np.exp(scores)).sum(1, keepdims=True)

    scores = normal(24, 24)
    layer = Formula(lambda x: weights(np.tri(24)) @ x, lambda g, x: weights(1).T @ g)
    said = one_line(sampled(layer, normal(24, 30)))
    assert "does not depend on" in said and "factor" not in said


def test_a_sample_holds_small_entries_too(monkeypatch):
    monkeypatch.setattr(lab, "_KEPT", 64)
    layer = Loss(
        lambda x: np.maximum(0.9 * x, -0.1 * x).sum(), lambda g, x: g * np.where(x > 0, 0.1, -0.9)
    )
    assert "adding 0.8 gives" in one_line(sampled(layer, normal(20, 40)))


def test_a_weight_that_differs_between_rows_is_not_one():
    def norm(x):
        return np.linalg.norm(x, axis=1, keepdims=True)

    def gradient(g, x):
        return g / norm(x) - x * f.row_mean(g * x) * x.shape[1] / norm(x) ** 2

    said = one_line(sampled(Formula(lambda x: x / norm(x), gradient), normal(64, 384)))
    assert "off by one number for each row" in said


@pytest.mark.parametrize("factor, shape", [(1.2, (4, 6)), (1.2, (1, 1, 5, 6)), (5, (5, 25))])
def test_a_coincidence_is_no_meaning(factor, shape):
    assert f"is {factor} times the true one." in scaled(factor, normal(*shape))


def test_a_meaning_is_what_the_factor_equals():
    assert "that factor equals the batch size, 5" in scaled(5, normal(5, 7))
    assert "last two axes' sizes, 13 / 7" in scaled(13 / 7, normal(1, 1, 7, 13))


def test_one_faint_entry_makes_no_place():
    x = np.r_[0.002, np.linspace(0.06, 2, 23) * (-1) ** np.arange(23)].reshape(4, 6)
    report = verdict_on(elementwise(np.exp, lambda x: np.exp(x) + x**3 / 10), [x])
    assert report.verdict == "fail" and "wrong where" not in one_line(report)


def test_a_wide_bracket_names_no_threshold():
    x = np.r_[np.linspace(-3, -1.1, 12), np.linspace(1.1, 3, 12)].reshape(4, 6)
    layer = elementwise(np.exp, lambda x: np.exp(x) * (1 + (x < -1)))
    assert "< some number between -1.1 and 1.1" in one_line(verdict_on(layer, [x]))
