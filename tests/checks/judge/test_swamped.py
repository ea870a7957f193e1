"""Outputs of -1e30, for which backward gives no gradient."""

import numpy as np
import pytest

from tests.helpers import DTYPES, normal, one_line, verdict_on
from tests.zoo.kit import Formula

KEPT = np.arange(8) < 5


def log_softmax(x):
    z = np.where(KEPT, x, -1e30)
    z = z - z.max(1, keepdims=True)
    return z - np.log(np.exp(z).sum(1, keepdims=True))


def without_masked_diffs(dy, x):
    return KEPT * (dy - np.exp(log_softmax(x)) * (dy * KEPT).sum(1, keepdims=True))


def is_high(x):
    return x > np.median(x, axis=1, keepdims=True)


LAYERS = {
    "filled": (lambda x: np.where(KEPT, x, -1e30), lambda dy, x: dy * KEPT, "pass"),
    "filled by value": (
        lambda x: np.where(is_high(x), x, -1e30),
        lambda dy, x: dy * is_high(x),
        "pass",
    ),
    "added": (lambda x: x - 1e30 * ~KEPT, lambda dy, x: dy * KEPT, "inconclusive"),
    "normalised": (log_softmax, without_masked_diffs, "inconclusive"),
}


@pytest.mark.parametrize("mode", ["auto", "projected"])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", LAYERS)
def test_they_are_left_out_only_if_they_do_not_depend_on_the_blob(name, dtype, mode):
    function, gradient, verdict = LAYERS[name]
    report = verdict_on(Formula(function, gradient), [normal(4, 8).astype(dtype)], mode=mode)
    assert report.verdict == verdict, report
    assert ("rounding hides what bottom[0] does" in one_line(report)) == (verdict != "pass")


def test_outputs_that_are_only_large_are_not_swamped():
    def gradient(dy, x):
        return 1e30 * dy * np.sign(x) / np.cosh(x) ** 2

    layer = Formula(lambda x: 1e30 * np.tanh(np.abs(x)), gradient)
    assert verdict_on(layer, [np.array([0, 0.5, 9.5, 11, -12])]).verdict == "pass"
