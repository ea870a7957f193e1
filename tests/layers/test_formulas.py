"""Layers against their formulas, on each dtype and device."""

import numpy as np

import layerkit as lk
from layerkit.testing import LayerTest


class TestInnerProduct(LayerTest):
    def layer(self):
        return lk.layers.InnerProduct(num_output=4)

    def bottom(self, rng):
        return [(3, 5)]

    def expected(self, x, weight, bias):
        return x @ weight.T + bias


class TestPReLU(LayerTest):
    options = {"in_place": True}

    def layer(self):
        return lk.layers.PReLU()

    def bottom(self, rng):
        return [(3, 5)]

    def expected(self, x):
        return np.maximum(x, 0.25 * x)


class TestChamferDistanceLoss(LayerTest):
    def layer(self):
        return lk.layers.ChamferDistanceLoss()

    def bottom(self, rng):
        return [rng.random((2, 5, 3)), rng.random((2, 4, 3))]

    def expected(self, a, b):
        squared = np.square(a[:, :, None] - b[:, None]).sum(axis=-1)
        return squared.min(axis=1).mean() + squared.min(axis=2).mean()


class TestSoftmaxWithLoss(LayerTest):
    options = {"tops": 2}

    def layer(self):
        return lk.layers.SoftmaxWithLoss()

    def bottom(self, rng):
        return [(4, 3), rng.integers(3, size=4)]

    def expected(self, x, labels):
        prob = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
        return -np.log(prob[np.arange(4), labels]).mean(), prob


class TestBatchNorm(LayerTest):
    def layer(self):
        return lk.layers.BatchNorm(eps=0.1)

    def bottom(self, rng):
        return [(5, 3)]

    def expected(self, x):
        return (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0) + 0.1)


class TestDropout(LayerTest):
    def layer(self):
        return lk.layers.Dropout()

    def bottom(self, rng):
        return [(4, 5)]


class TestThreshold(LayerTest):
    def layer(self):
        return lk.layers.Threshold()

    def bottom(self, rng):
        return [np.array([1.0, -1.0])]

    def expected(self, x):
        return [1.0, 0.0]
