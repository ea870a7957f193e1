"""Causes behind other findings, in the other checks, and in pictures; and some that were false."""

from dataclasses import replace

import numpy as np
import pytest

import layerkit as lk
from layerkit.checks import details_of
from layerkit.checks.explain.lab import Lab
from layerkit.checks.report.spread import blob_map
from layerkit.checks.report.svg import spread_svg
from tests.helpers import codes, one_line, verdict_on
from tests.zoo import formulas as f
from tests.zoo.kit import Formula, Loss, elementwise

X = np.random.default_rng(0).standard_normal((5, 8))


def leaky(slope):
    return elementwise(lambda x: np.maximum(x, 0.2 * x), lambda x: np.where(x > 0, 1, slope))


def test_a_pass_runs_no_experiment(monkeypatch):
    monkeypatch.setattr(Lab, "__init__", None)
    assert verdict_on(leaky(0.2), [X]).verdict == "pass"


@pytest.mark.parametrize("reduce", [np.sum, np.asarray])
def test_behind_an_ignored_top_diff(reduce):
    layer = Formula(lambda x: reduce(np.abs(x)), lambda g, x: np.where(x > 0, 1, -0.5))
    report = verdict_on(layer, [X])
    assert codes(report) == ["ignores-top-diff"]
    assert "of 1, the gradient of bottom[0] is wrong where bottom[0] < 0" in one_line(report)
    assert "-0.5 in place of -1" in one_line(report)


def test_in_a_comparison():
    said = one_line(lk.compare(leaky(0.12), leaky(0.2), [X], raise_exception=False))
    assert "where bottom[0] < 0" in said and "0.6 times the reference's" in said


def test_in_a_sweep():
    said = one_line(lk.sweep(lambda: leaky(0.12), ["NxC"], cases=12, raise_exception=False))
    assert "where bottom[0] < 0" in said and "0.12 in place of 0.2" in said


def test_gradcheck_uses_its_own_names():
    torch = pytest.importorskip("torch")

    def gated(x, gate):
        return (x.sin() * gate.detach()).detach() + x.sin() - x.sin().detach()

    args = torch.tensor(X, requires_grad=True), torch.tensor(X[::-1] + 4)
    assert "the true one divided by gate" in one_line(
        lk.gradcheck(gated, args, raise_exception=False)
    )


def test_a_huge_error_does_not_hide_the_right_entries():
    layer = Loss(lambda x: np.log(x.clip(1e-20)).sum(), lambda g, x: g / x.clip(1e-20))
    report = verdict_on(layer, [X])
    assert codes(report) == ["wrong-gradient"]
    assert "where bottom[0] < 0" in one_line(report) and "is not zero" in one_line(report)


def test_an_error_that_fades_is_given_no_edge():
    report = verdict_on(elementwise(np.sin, lambda x: np.cos(x) + x**12 / 1e4), [X])
    assert report.verdict == "fail" and "wrong where" not in one_line(report)


def test_one_odd_element_is_no_factor_for_each_index():
    def slope(x):
        factors = np.full(x.shape, 0.5)
        factors[0, 1:], factors[0, 0] = 1, 0.25
        return np.exp(x) * factors

    report = verdict_on(elementwise(np.exp, slope), [X])
    assert report.verdict == "fail" and "for each" not in one_line(report)


def test_what_an_eps_leaves_is_no_factor():
    def forward(x):
        return (x - f.row_mean(x)) / (x.std(1, keepdims=True) + 1e-9)

    def gradient(g, x):
        y = forward(x)
        return (g - f.row_mean(g) - y * f.row_mean(g * y)) / (x.std(1, keepdims=True) + 1e-9)

    report = verdict_on(Formula(forward, gradient), [np.array([[0.674, 2.19]])])
    assert "off by an eps" in one_line(report)


def test_the_html_draws_the_errors_and_escapes_names():
    report = verdict_on(leaky(0.12), [X])
    html = report._repr_html_()
    assert html.count("<circle") == X.size and "error against bottom[0]" in html
    assert html.count('fill="#d55e00"') == 2 * (X < 0).sum()  # a cell and a dot for each
    spread = replace(details_of(report).tested.evidence.spread, name="<b>&")
    assert "error against &lt;b&gt;&amp;" in spread_svg(spread)


def test_the_map_of_a_blob_has_the_mean_error_of_each_cell():
    x = np.random.default_rng(0).normal(size=(6, 2, 3))
    seen = blob_map(details_of(verdict_on(leaky(0.12), [x])).tested.evidence.spread)
    (hidden,) = {0, 1, 2} - set(seen.axes)
    assert seen.errors == pytest.approx(0.08 * (x < 0).mean(axis=hidden))


def test_the_table_says_which_top_diff_its_entries_have():
    assert "The worst, at loss_weight=2: " in one_line(verdict_on(leaky(0.12), [X]))
    assert "The worst: " in one_line(verdict_on(leaky(0.12), [X], loss_weight=1))


def test_the_plot_draws_the_errors():
    pytest.importorskip("matplotlib")
    blob, by_value = verdict_on(leaky(0.12), [X]).plot().axes[5:]
    assert np.array_equal(blob.images[0].get_array() > 0, X < 0)
    values, errors = by_value.collections[1].get_offsets().T
    assert np.array_equal(values, X[X < 0]) and np.allclose(errors, -0.08)
