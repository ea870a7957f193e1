import subprocess
import sys

import pytest

from layerkit.testing import LayerTest

TESTS = """
import numpy as np
import layerkit as lk
from layerkit.testing import LayerTest


class Doubler(lk.Layer):
    def __init__(self, slope):
        self.slope = slope

    def reshape(self, bottom, top):
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom, top):
        top[0].data = 2 * bottom[0].data

    def backward_cpu(self, top, propagate_down, bottom):
        bottom[0].diff = self.slope * top[0].diff


class TestRight(LayerTest):
    def layer(self):
        return Doubler(2)

    def bottom(self, rng):
        return [rng.normal(size=(2, 3))]


class WrongGradient(TestRight):
    def layer(self):
        return Doubler(-2)


class TestWrongOutput(TestRight):
    def expected(self, x):
        return 3 * x


def test_fixtures(layer_dtype, layer_device):
    assert lk.Blob(dtype=layer_dtype, device=layer_device).dtype == layer_dtype
"""


def test_failures_show_the_report_alone_also_under_xdist(pytester):
    pytester.makepyfile(TESTS)
    result = pytester.runpytest_subprocess("-n2", "-k", "cpu")
    result.assert_outcomes(passed=10, failed=4)
    output = " ".join(result.stdout.str().split())
    assert "the sign is wrong" in output and "top[0] is 0.666667 times the reference's" in output
    assert "testing.py:" not in output and "check.py" not in output


SWEPT = """
import numpy as np
import pytest
import layerkit as lk
from layerkit.testing import LayerTest


@pytest.mark.parametrize("slope, rows", [(0.1, 2), (0.5, 3)])
class TestLeaky(LayerTest):
    def layer(self, slope):
        return lk.layers.ReLU(negative_slope=slope)

    def bottom(self, rng, rows):
        return [rng.normal(size=(rows, 9))]

    def expected(self, x, slope):
        assert len(x) == {0.1: 2, 0.5: 3}[slope]
        return np.where(x > 0, x, slope * x)


@pytest.mark.parametrize("wrong_at", [0, 1])
class TestSwept(LayerTest):
    sweep = {"bottom": ["NxC"], "options": {"factor": [2, 3]}, "sizes": {"C": 2}, "cases": 9}

    def layer(self, factor, wrong_at):
        return lk.adapters.FunctionLayer(
            lambda x: factor * x, lambda dy, x: dy * (2 if len(x) == wrong_at else factor)
        )


class TestNoLongerSwept(TestLeaky):
    sweep = {}
"""


def test_parametrize_and_a_sweep(pytester):
    pytester.makepyfile(SWEPT)
    result = pytester.runpytest_inprocess("-k", "cpu and float64", "-rf")
    result.assert_outcomes(passed=4 + 5 + 4, failed=1)
    output = " ".join(result.stdout.str().split())
    assert "TestSwept::test_sweep[float64-cpu-1]" in output
    assert "only with factor=3 and only when N is 1" in output


def test_a_malformed_sweep_is_refused():
    with pytest.raises(TypeError, match=r"TestIt\.sweep must be a dict"):
        type("TestIt", (LayerTest,), {"sweep": ["NxC"]})


def test_the_plugin_loads_without_the_library():
    code = "import sys, layerkit.pytest_plugin; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
