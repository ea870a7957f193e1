"""What cancels to zero is a few bits of rounding, and says nothing about a layer."""

import numpy as np
import pytest

import layerkit as lk
from layerkit.adapters import FunctionLayer
from tests.helpers import DTYPES, codes, verdict_on


def softmax(x, shift):
    return np.exp(x + shift) / np.exp(x + shift).sum()


def softmax_backward(dy, x, shift):
    dx = softmax(x, shift) * (dy - dy @ softmax(x, shift))
    return dx, dx.sum(keepdims=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_gradient_that_cancels_is_not_nonlinear(dtype):
    for seed in range(20):
        layer = FunctionLayer(softmax, softmax_backward)
        report = lk.check(layer, [(4,), (1,)], dtype=dtype, seed=seed)
        assert [(f.code, f.blob) for f in report.findings] == [("zero-gradient", "bottom[1]")]


def centring(factor):
    def forward(x):
        return (y := np.sin(x) - np.sin(x).mean(0)), y.mean(0)

    return FunctionLayer(forward, lambda dy, _, x: factor * (dy - dy.mean(0)) * np.cos(x))


def test_a_top_that_cancels_does_not_dim_the_check():
    for seed in range(10):
        report = lk.check(centring(1), [(5, 2)], seed=seed)
        assert report.findings == [] and report._details.bound.resolution < 1e-6
        assert codes(verdict_on(centring(1.00001), [(5, 2)], seed=seed)) == ["wrong-scale"]
