"""`allow`, faults after which a check goes on, a report's truth, and the version."""

import json
import warnings
from importlib.metadata import version

import numpy as np
import pytest
from typer.testing import CliRunner

import layerkit as lk
from layerkit.cli import app
from tests.helpers import Square, codes, one_line, run_forward, verdict_on
from tests.net.text import layer as text_of

KERNELS = lk.cuda.Kernels("""
template <typename Dtype>
__global__ void square(int n, int races, int strays, int reach, const Dtype* x, Dtype* y) {
  __shared__ int total;
  int i = threadIdx.x;
  if (i == 0) total = 0;
  __syncthreads();
  if (races) total += 1;
  y[i] = x[i] * x[i];
  if (strays) y[i] += x[i + reach] * (strays - 1);
}""")


class Faulty(Square):
    def __init__(self, factor=1.0, races=0, strays=0, reach=1):
        super().__init__(factor)
        self.faults = races, strays, reach

    def forward_gpu(self, bottom, top):
        x, n = bottom[0].gpu_data, bottom[0].count
        KERNELS.launch("square", n, *self.faults, x, top[0].gpu_data, grid=1, block=n)


class Accumulates(Square):
    def backward_cpu(self, top, propagate_down, bottom):
        bottom[0].diff += propagate_down[0] * self.factor * 2 * bottom[0].data * top[0].diff


@pytest.mark.parametrize(("fault", "code"), [("races", "data-race"), ("strays", "out-of-bounds")])
def test_the_values_are_judged_after_a_fault(fault, code, emulator):
    right, wrong = Faulty(**{fault: 1}), Faulty(3, **{fault: 1})
    options = {"device": emulator, "raise_exception": False}
    checks = {
        "wrong-scale": lambda layer, **more: lk.check(layer, [(4,)], **options, **more),
        "backward-mismatch": lambda layer, **more: lk.compare(
            layer, Square(), [(4,)], **options, **more
        ),
    }
    for of_values, run in checks.items():
        assert codes(run(right)) == [code]
        assert set(codes(run(wrong))) == {code, of_values}
        assert codes(run(wrong, allow=[code])) == [of_values]
        report = run(right, allow=[code])
        assert report.verdict == "pass" and code in codes(report, "warning")
        assert "was allowed" in one_line(report) and f"allow=['{code}']" in one_line(report)
    assert set(codes(lk.sweep(wrong, ["N"], cases=3, **options))) == {code, "wrong-gradient"}
    assert lk.sweep(right, ["N"], cases=3, allow=code, **options).verdict == "pass"
    with pytest.raises(lk.cuda.KernelFault, match=code):
        run_forward(right, [1.0, 2.0], device=emulator)


def test_an_allowed_race_hides_no_stray_read_and_parts_no_devices(emulator):
    options = {"device": ["cpu", emulator], "allow": ["data-race"]}
    assert "out-of-bounds" in codes(verdict_on(Faulty(races=1, strays=1), [(4,)], **options))
    lk.check(Faulty(races=1), [(4,)], **options)


def test_an_allowed_error_that_ends_the_check_is_no_pass(emulator):
    layer, options = Faulty(strays=1, reach=2**28), {"device": emulator, "allow": "out-of-bounds"}
    with pytest.raises(lk.InconclusiveError, match="the values were not judged"):
        lk.check(layer, [(4,)], **options)
    with pytest.raises(lk.InconclusiveError, match="the values were not judged"):
        lk.compare(layer, Square(), [(4,)], **options)


def test_nor_is_a_forward_that_never_repeats():
    class Drifts(Square):
        def forward_cpu(self, bottom, top):
            top[0].data = np.random.default_rng().random()

    assert verdict_on(Drifts(), [(2,)], allow="stateful-forward").verdict == "inconclusive"


def test_in_a_net():
    lk.register("Accumulates")(Accumulates)
    net = lk.Net("input: 'x' input_shape { dim: 2 }" + text_of("own", "Accumulates", "x", "y"))
    report = verdict_on(net, None, allow=["accumulates-bottom-diff"])
    assert codes(report, "warning") == ["accumulates-bottom-diff"]


@pytest.mark.parametrize(
    ("allow", "words"),
    [("data-rase", "Did you mean 'data-race'"), ("wrong-scale", "cannot be allowed")],
)
def test_codes_that_are_refused(allow, words):
    with pytest.raises(ValueError, match=words):
        lk.check(Square(), [(2,)], allow=[allow])


def test_a_report_is_true_and_warns_unless_it_passed():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert lk.check(Square(), [(2,)])
    with pytest.warns(UserWarning, match="report.verdict"):
        assert verdict_on(Square(2), [(2,)])


def test_one_version_everywhere():
    assert CliRunner().invoke(app, ["--version"]).output == f"layerkit {lk.__version__}\n"
    in_json = json.loads(lk.check(Square(), [(2,)]).to_json())["layerkit"]
    assert in_json == lk.__version__ == version("layerkit")


def test_layerkit_itself_never_asks_for_a_reports_truth():
    lk.register("Doubled")(
        type("Doubled", (Square,), {"__init__": lambda self: Square.__init__(self, 2)})
    )
    net = lk.Net("input: 'x' input_shape { dim: 2 }" + text_of("own", "Doubled", "x", "y"))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for report in (
            verdict_on(net, None),
            lk.sweep(Square(2), ["N"], cases=2, raise_exception=False),
        ):
            assert "wrong-scale" in str(report) and "wrong-scale" in report.to_json()
