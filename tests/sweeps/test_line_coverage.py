"""A sweep lists exactly the lines that say "unreached" in a comment."""

import re
import sys
from functools import partial
from pathlib import Path

import numba
import numpy as np
import pytest

import layerkit as lk
from layerkit.adapters import FunctionLayer, JaxLayer, TorchLayer
from tests.helpers import codes, one_line
from tests.zoo.kit import Neuron

HERE, CAP = Path(__file__), Path(__file__).with_name("cpp") / "cap_layer.cu"


def marked(word, path=HERE):
    lines = enumerate(path.read_text().splitlines(), 1)
    return [(str(path), n) for n, line in lines if re.search(f"(#|//) unreached {word}$", line)]


def swept(make, **keywords):
    return lk.sweep(make, ["NxC"], sizes={"N": [1, 2], "C": 3}, cases=20, **keywords)


def twice(x):
    if x.max() > 1e30:
        x = x.copy()  # unreached in Python
    return 2 * x


def never_called(x):
    return x


class Branches(Neuron):
    def __init__(self, flip=False):
        self.flip = flip

    def reshape(self, bottom, top):
        if bottom[0].count == 0:
            never_called(bottom)
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom, top):
        if bottom[0].count == 0:
            raise ValueError(
                "a refusal computes nothing, so that it is no line to be reached by any sweep"
            )
        top[0].data = twice(bottom[0].data) * (-1 if self.flip else 1)

    def bottom_gradient(self, top, bottom):
        if bottom.count == 0:  # pragma: no cover
            return 0
        if bottom.count > 1e30:
            return never_called(top.diff)  # unreached in Python
        if self.flip:
            return -2 * top.diff  # unreached without flip
        return 2 * top.diff


def test_python():
    report = swept(Branches, options={"flip": [False, True]})
    assert report.unreached == marked("in Python") and codes(report, "warning") == [
        "unreached-code"
    ]
    lines = ",".join(str(line) for _, line in report.unreached)
    assert (
        f"No case ran 2 lines of forward and backward: test_line_coverage.py:{lines}."
        in one_line(report)
    )
    assert swept(Branches).unreached == sorted(marked("in Python") + marked("without flip"))


def test_nothing_is_listed_when_all_ran():
    report = swept(FunctionLayer(lambda x: 2 * x, lambda dy, x: 2 * dy))
    assert (report.unreached, report.findings) == ([], [])
    assert "The cases ran 1 of 1 line of" in one_line(report)


@numba.njit
def slope(x):
    if x > 1e30:
        return 0.0  # unreached in numba
    return 2.0


@numba.njit
def times_slope(dy, x):
    dx = np.empty_like(x)
    for i in range(x.size):
        dx.flat[i] = dy.flat[i] * slope(x.flat[i])
    return dx


def test_numba():
    assert swept(FunctionLayer(lambda x: 2 * x, times_slope)).unreached == marked("in numba")
    assert "__call__" not in vars(numba.core.dispatcher.Dispatcher)


def test_python_2(tmp_path):
    (path := tmp_path / "old.py").write_text("""import caffe
class Old(caffe.Layer):
    def setup(self, bottom, top): pass
    def reshape(self, bottom, top): top[0].reshape(*bottom[0].shape)
    def forward(self, bottom, top):
        if bottom[0].count == 0:
            print "empty"
        top[0].data[...] = bottom[0].data
    def backward(self, top, propagate_down, bottom):
        bottom[0].diff[...] = top[0].diff
""")
    assert swept(partial(lk.pycaffe.load, path)).unreached == [(str(path), 7)]


def in_a_framework(x):
    if x.shape[0] > 9:
        return x  # unreached in a framework
    return x * x


@pytest.mark.whole_sweeps
def test_torch(torch):
    assert swept(TorchLayer(in_a_framework)).unreached == marked("in a framework")


@pytest.mark.whole_sweeps
def test_jax_under_jit(jax):
    report = lk.sweep(JaxLayer(jax.jit(in_a_framework)), ["Nx2"], sizes={"N": 2}, cases=2)
    assert report.unreached == marked("in a framework")


KERNELS = lk.cuda.Kernels("""
template <typename Dtype> __global__ void twice(int n, const Dtype* x, Dtype* y) {
  CUDA_KERNEL_LOOP(i, n) {
    if (x[i] > 1e30) {
      y[i] = 0;  // unreached in a kernel
      continue;
    }
    y[i] = 2 * x[i];
  }
}
__global__ void never_launched(int* y) {
  *y = 0;
}
""")


class OnGpu(Neuron):
    def forward_gpu(self, bottom, top):
        KERNELS.launch("twice", n := top[0].count, bottom[0].gpu_data, top[0].gpu_data, threads=n)

    def backward_gpu(self, top, propagate_down, bottom):
        if propagate_down[0]:
            KERNELS.launch(
                "twice", n := top[0].count, top[0].gpu_diff, bottom[0].gpu_diff, threads=n
            )


def test_kernels(emulator):
    for _ in range(2):  # the library stays loaded
        assert swept(OnGpu, device=emulator).unreached == marked("in a kernel")


def test_cpp_with_its_booleans_and_enums(emulator):
    report = swept(partial(lk.cpp.load, CAP), raise_exception=False)
    assert report.unreached == marked("on cpu", CAP)
    assert "only with curve='SQUARE' and only with halve=True" in one_line(report)
    assert "curve='LINE', 'SQUARE'; halve=False, True" in one_line(report)

    report = swept(partial(lk.cpp.load, CAP), options={"halve": True}, device=emulator)
    assert report.unreached == marked("on cuda-emulated", CAP) and "halve=False" not in str(report)


def test_a_debugger_keeps_its_hook():
    def hook(frame, event, argument):
        return None

    before = sys.gettrace()
    sys.settrace(hook)
    try:
        swept(Branches)
        assert sys.gettrace() is hook
    finally:
        sys.settrace(before)


def test_pytest_cov_is_not_disturbed(pytester):
    pytest.importorskip("pytest_cov")
    pytester.makepyfile(
        mine="""
        def forward(x):
            if x.size == 0:
                return x
            return 2 * x

        def backward(dy, x):
            return 2 * dy

        def afterwards():
            return True
        """,
        test_mine="""
        import layerkit as lk, mine

        def test():
            report = lk.sweep(lk.adapters.FunctionLayer(mine.forward, mine.backward), "N", cases=3)
            assert report.unreached == [(mine.__file__, 3)]
            assert mine.afterwards()
        """,
    )
    result = pytester.runpytest_subprocess("--cov=.", "--cov-report=term-missing", "-Werror")
    result.assert_outcomes(passed=1)
    result.stdout.re_match_lines([r"mine.py +8 +1 +88% +3$", r"test_mine.py +5 +0 +100%"])
    assert [path.name for path in pytester.path.glob(".cov*")] == [".coverage"]


def test_the_code_around_a_lambda_is_not_the_layers():
    layer = FunctionLayer(lambda x: 2 * x, lambda dy, x: 2 * dy)
    report = swept(layer)
    assert report.unreached == [] and "ran 1 of 1 line " in one_line(report)
