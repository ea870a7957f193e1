"""Layers with a million inputs, and kinks among them."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from layerkit.checks import Case, Options, check_layer
from tests.helpers import DTYPES, codes, normal, one_line, verdict_on
from tests.zoo.kit import Formula


def windows(x):
    return x.reshape(len(x), -1, 4)


def to_first_maximum(dy, x):
    return (dy[..., None] * (np.arange(4) == windows(x).argmax(-1)[..., None])).reshape(x.shape)


def to_every_maximum(dy, x):
    return (dy[..., None] * (windows(x) == windows(x).max(-1, keepdims=True))).reshape(x.shape)


LAYERS = {
    "relu": (lambda x: np.maximum(x, 0), lambda dy, x: dy * (x > 0)),
    "l1 loss": (lambda x: np.abs(x - 0.3).sum(), lambda dy, x: dy * np.sign(x - 0.3)),
    "max pooling": (lambda x: windows(x).max(-1), to_first_maximum),
}


def calls(report):
    return report.forward_calls + report.backward_calls


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", LAYERS)
def test_one_element_in_a_million(name, dtype):
    function, gradient = LAYERS[name]
    x = normal(1000, 1000).astype(dtype)
    x[::7, ::5] = 0
    report = verdict_on(Formula(function, gradient), [x])
    assert report.verdict == "pass" and calls(report) <= 100, report

    spoilt = np.flatnonzero(gradient(np.ones_like(function(x)), x) * x)[123_457]

    def off_by_one_percent(dy, x):
        values = np.array(gradient(dy, x))
        values.flat[spoilt] *= 1.01
        return values

    case = replace(Case.of([x], Options()), explains=False)  # causes have a budget of their own
    report = check_layer(Formula(function, off_by_one_percent), case)
    to_locate, for_backwards_noise = 400, 56  # the jitter takes 28 passes of each kind
    assert codes(report) == ["wrong-gradient"], report
    assert calls(report) <= to_locate + for_backwards_noise, report
    (entry,) = report.mismatches
    assert entry.feat_id == spoilt and entry.computed / entry.estimated == pytest.approx(1.01)


def test_a_tie_whose_gradient_goes_to_every_input():
    x = np.maximum(normal(100, 400), 0)
    function = LAYERS["max pooling"][0]
    assert verdict_on(Formula(function, to_first_maximum), [x]).verdict == "pass"
    assert "is wrong at a tie" in one_line(verdict_on(Formula(function, to_every_maximum), [x]))


@pytest.mark.parametrize(
    ("share", "verdict"),
    [((1, 1), "fail"), ((0, 0), "fail"), ((1, 0), "pass"), ((0.5, 0.5), "pass")],
)
def test_many_ties_between_two_blobs(share, verdict):
    def gradient(dy, a, b):
        return dy * ((a > b) + share[0] * (a == b)), dy * ((b > a) + share[1] * (a == b))

    inputs = np.maximum(np.random.default_rng(0).normal(size=(2, 160, 192)), 0)
    report = verdict_on(Formula(np.maximum, gradient), list(inputs))
    assert report.verdict == verdict
    assert ("is wrong at a tie" in one_line(report)) == (verdict == "fail")


@pytest.mark.parametrize("gap", [0, 1e-12, 1e-8])
def test_every_output_on_a_tie(gap, seeds):
    x = np.repeat(normal(100, 100), 4, axis=1) * (1 + gap * normal(100, 400))
    function = LAYERS["max pooling"][0]
    right, wrong = (
        Formula(function, to_first_maximum),
        Formula(function, lambda dy, x: np.repeat(dy, 4, 1)),
    )
    for seed in range(2 * len(seeds)):
        assert verdict_on(right, [x], seed=seed).verdict == "pass"
        assert verdict_on(wrong, [x], seed=seed).verdict == "fail"


def test_a_long_plain_sum_stays_within_the_calls():
    layer = Formula(lambda x: np.cumsum(x * x)[-1], lambda dy, x: 2 * dy * x)
    report = verdict_on(layer, [normal(500, 1000)])
    assert report.verdict == "pass" and calls(report) <= 100, report


def test_kinks_in_a_large_float32_sum_raise_no_alarm():
    layer = Formula(lambda x: np.maximum(1 - np.float32(x), 0).sum(), lambda dy, x: -dy * (x < 1))
    x = np.random.default_rng(0).standard_normal((64, 200))
    assert verdict_on(layer, [x], seed=0).verdict != "fail"


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.01, "fail")])
def test_a_loss_over_sorted_errors_is_decided_though_every_move_meets_kinks(factor, verdict):
    positive = np.arange(50_000) % 3 == 0

    def weights(errors):  # of the Lovasz extension of the Jaccard loss
        order = np.argsort(-errors)
        found, false = positive[order].cumsum(), (~positive[order]).cumsum()
        steps = np.diff(1 - (found[-1] - found) / (found[-1] + false), prepend=0)
        return steps[np.argsort(order)] * (errors > 0)

    layer = Formula(lambda x: x @ weights(x), lambda dy, x: factor * dy * weights(x))
    assert verdict_on(layer, [1 + normal(50_000)]).verdict == verdict


def test_kinks_in_a_hidden_layer_are_not_gone_round_for_a_slight_gain():
    a, b = normal(40, 2000, seed=1), normal(2000, 40, seed=2)
    layer = Formula(lambda x: (x @ a).clip(0) @ b, lambda dy, x: (dy @ b.T * (x @ a > 0)) @ a.T)
    report = verdict_on(layer, [normal(200, 40)], seed=1)
    assert (report.verdict, report.findings) == ("pass", []) and calls(report) < 250
    assert 2**-14 < report._details.bound.resolution < 2**-12


def test_the_few_kinks_of_a_loss_are_gone_round_even_if_its_bound_is_nearly_tight():
    report = verdict_on(Formula(*LAYERS["l1 loss"]), [normal(35_000)])
    assert codes(report, "note") == ["kink"] and report._details.bound.resolution < 1e-6


def test_memory_is_a_constant_multiple_of_the_blobs():
    multiples = []
    for rows in (50, 500):
        x = normal(rows, 1000)
        tracemalloc.start()
        verdict_on(Formula(*LAYERS["relu"]), [x])
        multiples.append(tracemalloc.get_traced_memory()[1] / x.nbytes)
        tracemalloc.stop()
    assert multiples[1] <= 1.1 * multiples[0]


def test_a_loss_on_two_blobs_needs_no_more_calls():
    def gradients(dy, a, b):
        return dy * np.sign(a - b), -dy * np.sign(a - b)

    report = verdict_on(Formula(lambda a, b: np.abs(a - b).sum(), gradients), [(500, 1000)] * 2)
    assert report.verdict == "pass" and calls(report) <= 100, report


@pytest.mark.parametrize("shape", [(40,), (128, 384)])
def test_a_gelu_passes_where_its_tanh_is_within_a_rounding_of_minus_one(shape):
    c, a = np.sqrt(2 / np.pi), 0.044715

    def gradient(dy, x):
        t = np.tanh(c * (x + a * x**3))
        return dy * (1 + t + x * (1 - t * t) * c * (1 + 3 * a * x * x)) / 2

    x = 2 * normal(*shape)
    x.flat[:30] = np.linspace(-7.3, -6.9, 30)
    layer = Formula(lambda x: x * (1 + np.tanh(c * (x + a * x**3))) / 2, gradient)
    for seed in range(3):
        assert verdict_on(layer, [x], seed=seed).verdict == "pass"
