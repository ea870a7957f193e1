import gc
import io
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
from matplotlib.figure import Figure

import layerkit as lk
from layerkit.checks.report import evidence
from tests.helpers import blobs, new_tops, normal


class Cube(lk.Layer):
    def reshape(self, bottom, top):
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom, top):
        top[0].data[...] = bottom[0].data ** 3

    def backward_cpu(self, top, propagate_down, bottom):
        if propagate_down[0]:
            bottom[0].diff[...] = 3 * bottom[0].data ** 2 * top[0].diff
            self.spoil(bottom[0].diff, top[0].diff)

    def spoil(self, diff, top_diff):
        pass


@lk.register("HalvedCube")
class Halved(Cube):
    def spoil(self, diff, top_diff):
        diff /= 2


class OneWrong(Cube):
    def spoil(self, diff, top_diff):
        diff[301] += 0.01 * top_diff[101]


class NotANumber(Cube):
    def spoil(self, diff, top_diff):
        diff[1] = np.nan


class Overrun(Cube):
    kernels = lk.cuda.Kernels(
        "template <typename Dtype> __global__ void fill(int n, Dtype* y) { y[n] = 0; }"
    )

    def forward_gpu(self, bottom, top):
        self.kernels.launch("fill", top[0].count, top[0].gpu_data, threads=1)


NET = r"""
name: "$\\bad{$" input: "$\\x{$" input_shape { dim: 2 dim: 3 }
layer { name: "fc" type: "InnerProduct" bottom: "$\\x{$" top: "y"
        inner_product_param { num_output: 4 weight_filler { type: "xavier" } } }
layer { name: "$\\cube{$" type: "HalvedCube" bottom: "y" top: "z" }
"""


def check(layer, *bottom, **options):
    return lk.check(layer, list(bottom), raise_exception=False, **options)


def caffe(layer, x, *arguments, method="check_gradient_exhaustive", **options):
    run = getattr(lk.GradientChecker(1e-2, 1e-3, **options), method)
    return run(layer, blobs(x), new_tops(), *arguments, raise_exception=False)


def compare(layer, reference):
    return lk.compare(layer, reference, [(9,)], raise_exception=False)


def texts(axes):
    return " ".join(" ".join(text.get_text() for text in axes.texts).split())


def legend(axes):
    return axes.get_legend_handles_labels()[1]


# Each kind of report, and which of its five panels have data.
KINDS = {
    "pass": (lambda: check(lk.layers.InnerProduct(num_output=3), (2, 5)), "x-xxx"),
    "fail": (lambda: check(Halved(), (9,), dtype="float32"), "xxxxx"),
    "flat": (lambda: check(lk.layers.ReLU(), -np.ones(3)), "x-xxx"),
    "infinite": (lambda: check(Cube(), np.array([np.inf])), "-----"),
    "nan": (lambda: check(NotANumber(), (5,)), "x-xxx"),
    "projected pass": (lambda: check(Cube(), (9,), mode="projected"), "-----"),
    "projected fail": (lambda: check(Halved(), (9,), mode="projected"), "xxxxx"),
    "caffe pass": (lambda: caffe(Cube(), normal(9)), "x-xxx"),
    "caffe nan": (lambda: caffe(NotANumber(), normal(9)), "x-xxx"),
    "caffe kink": (lambda: caffe(lk.layers.ReLU(), np.array([1, 0.002, -1])), "xxxxx"),
    "caffe skips": (lambda: caffe(Halved(), normal(9), kink_range=0.5), "xxxxx"),
    "caffe sum": (lambda: caffe(Halved(), normal(9), method="check_gradient"), "xxxxx"),
    "caffe single": (
        lambda: caffe(Halved(), normal(9), -1, 0, 2, method="check_gradient_single"),
        "xxxxx",
    ),
    "compare": (lambda: compare(Halved(), Cube()), "x-xxx"),
    "compare shapes": (lambda: compare(lk.layers.Reduction(), Cube()), "-----"),
    "net": (lambda: lk.check(lk.Net(NET), raise_exception=False), "xxxxx"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_report_is_drawn_after_a_pickle(kind):
    make, expected = KINDS[kind]
    figure = pickle.loads(pickle.dumps(make())).plot()
    assert isinstance(figure, Figure)
    assert "".join("-" if "No data" in texts(axes) else "x" for axes in figure.axes[:5]) == expected
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_kernel_fault(emulator):
    figure = check(Overrun(), (4,), device="cuda-emulated").plot()
    assert "out-of-bounds" in figure.get_suptitle()
    assert all("No data" in texts(axes) for axes in figure.axes)


@pytest.mark.parametrize("run", [check, caffe])
def test_a_factor_of_two(run):
    x = np.array([1.0, -2, 3])
    scatter, sweep, computed, estimated, difference = run(Halved(), x).plot().axes[:5]
    dots = np.asarray(scatter.collections[-1].get_offsets())
    assert dots == pytest.approx(np.c_[3 * x**2, 6 * x**2], rel=1e-3)
    assert legend(scatter)[-4:] == ["6 accepted", "3 mismatched", "slope 1: equal", "slope 2"]
    for axes, factor in (computed, 3), (estimated, 6), (difference, -3):
        image = np.asarray(axes.images[0].get_array())
        assert image == pytest.approx(np.diag(factor * x**2), rel=1e-3)
    assert "top[0][2] by bottom[0][2]" in sweep.get_title()
    assert sweep.lines[0].get_ydata() == pytest.approx([27] * 10, rel=0.05)


@pytest.mark.parametrize("size", [0.02, 3])
def test_the_band_is_what_the_threshold_accepts(size):
    checker, x = lk.GradientChecker(1e-4, 0.1), np.array([size])
    report = checker.check_gradient_exhaustive(Cube(), blobs(x), new_tops())
    band = report.plot().axes[0].collections[0].get_paths()[0]
    reach = band.vertices[:, 0].max()
    points = np.random.default_rng(0).uniform(-reach, reach, (2000, 2))
    accepted = np.ptp(points, axis=1) <= 0.1 * np.abs(points).max(axis=1, initial=1)
    assert (band.contains_points(points) == accepted).all() and accepted.any()


def test_small_jacobians_show_their_numbers():
    computed, estimated, difference = caffe(Halved(), np.array([1.0, -2])).plot().axes[2:5]
    assert (texts(computed), texts(estimated)) == ("3 0 0 12", "6 0 0 24")
    assert [frame.get_xy() for frame in difference.patches] == [(0, 0), (1, 1)]
    assert not texts(KINDS["caffe pass"][0]().plot().axes[2])


def test_the_sweep_shows_a_step_at_fault():
    steps, errors = KINDS["caffe kink"][0]().plot().axes[1].lines[0].get_data()
    assert errors[steps == 1e-2] == pytest.approx(0.8)
    assert not (errors[steps < 0.002] > 1e-6).any()


def test_blobs_are_named_and_parted():
    axes = KINDS["pass"][0]().plot().axes[2]
    names = [label.get_text() for label in axes.get_xticklabels()]
    assert sorted(names) == ["bottom[0]", "param[0]", "param[1]"]
    assert [line.get_xdata()[0] for line in axes.lines] == [15, 18]


@pytest.mark.parametrize("run", [check, caffe])
@pytest.mark.parametrize("limit", [2**22, 2**14])
def test_one_wrong_entry_stays_visible(run, limit, monkeypatch):
    monkeypatch.setattr(evidence, "ENTRIES_KEPT", limit)
    report = run(OneWrong(), normal(500))
    assert (
        sum(block.computed.size for block in report._details.tested.evidence.blocks) < 1.1 * limit
    )
    difference = report.plot().axes[4]
    image = difference.images[0].get_array()
    assert np.argwhere(image.filled(0) > 0.01).tolist() == [[101 * 96 // 500, 301 * 96 // 500]]
    assert difference.collections[0].get_offsets().tolist() == [[301.5, 101.5]]


def test_entries_that_are_not_finite_are_counted_and_marked():
    scatter, _, computed, estimated, _ = KINDS["nan"][0]().plot().axes[:5]
    assert "5 not finite, not drawn" in legend(scatter)
    assert np.nonzero(computed.images[1].get_array() == 1)[1].tolist() == [1] * 5
    assert len(estimated.images) == 1


def test_a_net_shows_its_faulty_layer_by_its_literal_name():
    figure = KINDS["net"][0]().plot(io.BytesIO())  # as mathtext, the names would raise
    assert r"Shown: $\cube{$" in figure.get_suptitle()
    assert "slope 2" in legend(figure.axes[0])


@pytest.mark.parametrize("run", [check, caffe, lambda layer, _: compare(layer, Cube())])
def test_a_report_does_not_hold_its_layer(run):
    layer = Halved()
    report, alive = run(layer, normal(4)), weakref.ref(layer)
    del layer
    gc.collect()
    assert alive() is None and report.plot()


def test_matplotlib_is_optional_and_left_as_it_was(tmp_path):
    script = """if True:
        import sys, layerkit as lk
        report = lk.check(lk.layers.Flatten(), [(2, 2)])
        assert "matplotlib" not in sys.modules
        sys.modules["matplotlib"] = None
        try:
            report.plot()
        except ImportError as error:
            print(error)
        del sys.modules["matplotlib"]
        import matplotlib
        before = dict(dict.items(matplotlib.rcParams))
        report.plot(sys.argv[1])
        assert dict(dict.items(matplotlib.rcParams)) == before
        assert "matplotlib.pyplot" not in sys.modules
    """
    path = tmp_path / "report.svg"
    assert b"layerkit[plot]" in subprocess.check_output([sys.executable, "-c", script, path])
    assert "<svg" in path.read_text()
