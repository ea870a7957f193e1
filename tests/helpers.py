"""Small tools that many tests share."""

import numpy as np
import pytest

import layerkit as lk

DTYPES = [np.float64, np.float32]


def sampled(cases, step):
    """Named cases as parameters, of which `make test` runs one in `step`."""
    whole = pytest.mark.whole_sweeps
    return [pytest.param(c, id=c.name, marks=[whole] * bool(i % step)) for i, c in enumerate(cases)]


def blobs(*arrays, dtype=None, device="cpu"):
    return [lk.Blob.from_array(array, dtype=dtype, device=device) for array in arrays]


def new_tops(count=1):
    return [lk.Blob() for _ in range(count)]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def run_forward(layer, *arrays, tops=1, dtype=None, device="cpu"):
    bottom, top = blobs(*arrays, dtype=dtype, device=device), new_tops(tops)
    layer.setup(bottom, top)
    layer.forward(bottom, top)
    return bottom, top


def one_line(report):
    return " ".join(str(report).split())


def verdict_on(layer, bottom, **options):
    return lk.check(layer, bottom, raise_exception=False, **options)


def codes(report, severity="error"):
    return sorted(finding.code for finding in report.findings if finding.severity == severity)


class Square(lk.Layer):
    """y = x^2, with a gradient that is `factor` times the right one."""

    num_bottoms = num_tops = 1

    def __init__(self, factor=1.0, **common):
        super().__init__(**common)
        self.factor = factor

    def reshape(self, bottom, top):
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom, top):
        top[0].data = bottom[0].data ** 2

    def backward_cpu(self, top, propagate_down, bottom):
        if propagate_down[0]:
            bottom[0].diff = self.factor * 2 * bottom[0].data * top[0].diff
