import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import layerkit as lk
from layerkit.checks import Observation, sentence
from layerkit.traits import traits_of
from tests.cpp.samples import PLANTED, line_of, planted, tool
from tests.helpers import blobs, codes, new_tops, normal, one_line, run_forward, verdict_on

SIZES = pytest.mark.parametrize("size", [6, 100_000], ids=["copied at once", "copied on demand"])


class Port(lk.Layer):
    def layer_setup(self, bottom, top):
        self.blobs = [lk.Blob(1)]

    def reshape(self, bottom, top):
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom, top):
        top[0].data = 1.5 * self.blobs[0].data * bottom[0].data ** 2

    def backward_cpu(self, top, propagate_down, bottom):
        self.blobs[0].diff += 1.5 * np.sum(top[0].diff * bottom[0].data ** 2)
        bottom[0].diff = 3 * self.blobs[0].data * bottom[0].data * top[0].diff


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_right_layer_passes_every_kind_of_check(dtype):
    layer, bottom = planted(), blobs(normal(2, 3), dtype=dtype)
    assert lk.check(layer, bottom).findings == []
    lk.GradientChecker(1e-2, 1e-2).check_gradient_exhaustive(layer, bottom, new_tops())
    lk.compare(layer, Port(), bottom)


@pytest.mark.parametrize(
    ("bug", "code"),
    [("OVERWRITES_PARAM_DIFF", "overwrites-param-diff"), ("CHANGES_BOTTOM", "modifies-input")],
)
def test_a_wrong_layer_gets_its_cause(bug, code):
    assert code in codes(verdict_on(planted(bug), [(2, 3)]))


def test_advice_is_in_cpp():
    seen = Observation("ignores-top-diff", "bottom[0]", tops=["top[0]"], top="top[0]")
    message = sentence(seen, traits_of(planted()).vocabulary)
    assert message.endswith("Multiply the gradient by top[0]->cpu_diff().")


@SIZES
@pytest.mark.parametrize("rounds", [1, 2])
def test_the_caller_sees_all_that_a_pass_writes_and_nothing_else(size, rounds):
    def after_forward(bug):
        layer, (bottom, top) = planted(bug), (blobs(np.ones(size)), new_tops())
        layer.setup(bottom, top)
        for _ in range(rounds):
            top[0].data, top[0].diff, bottom[0].data, bottom[0].diff = 4, 5, 1, 6
            layer.forward(bottom, top)
        sides = top[0].data, top[0].diff, bottom[0].data, bottom[0].diff
        return [side[[0, -1]].tolist() for side in sides]

    assert after_forward("NONE") == [[3, 3], [5, 5], [1, 1], [6, 6]]
    assert after_forward("SKIPS_LAST") == [[3, 4], [5, 5], [1, 1], [6, 6]]
    assert after_forward("CHANGES_BOTTOM") == [[3, 3], [5, 5], [7, 1], [6, 6]]
    assert after_forward("WRITES_DIFF_IN_FORWARD") == [[3, 3], [5, 5], [1, 1], [7, 6]]


@SIZES
def test_pointers_that_are_kept_from_setup(size):
    layer = tool("KEPT_POINTER")
    bottom, top = run_forward(layer, np.zeros(size))
    bottom[0].data = 4
    layer.forward(bottom, top)
    assert (top[0].data == 8).all()


@SIZES
def test_shared_data_and_diffs(size):
    layer = tool("VIEW")
    bottom, top = run_forward(layer, np.zeros((2, size // 2)))
    for seed in range(2):  # from the second round on, the blobs share their memory
        x, dy = normal(2, size, seed=seed)
        bottom[0].data, bottom[0].diff, top[0].data = x.reshape(2, -1), 9, np.nan
        layer.forward(bottom, top)
        assert np.array_equal(top[0].data, x) and (bottom[0].diff == 9).all()
        top[0].diff = dy
        layer.backward(top, [True], bottom)
        assert np.array_equal(bottom[0].diff.ravel(), dy)
    assert lk.check(layer, [(2, 3)]).findings == []


def test_both_kinds_of_random_numbers_follow_the_layers_rng():
    def draws(seed):
        layer.rng = np.random.default_rng(seed)
        return run_forward(layer, np.ones(4))[1][0].data

    layer = tool("NOISE")
    assert np.array_equal(draws(1), draws(1)) and (draws(1) != draws(2)).all()
    assert lk.check(layer, [(2, 3)], dtype="float32").findings == []


def test_cpu_code_that_uses_the_gpu_takes_the_emulator(emulator):
    report = lk.check(tool("NOISE_WITH_GPU"), [(2, 3)])
    assert report.findings == [] and "also uses a GPU, for which the emulator" in one_line(report)


def test_loss_weights_are_those_of_the_code_or_the_caller():
    for layer, weight in (tool("LOSS"), 3), (tool("LOSS", loss_weight=0.1), 0.1):
        bottom, top = run_forward(layer, [1, 2], [3, 4])
        assert (top[0].diff, layer.forward(bottom, top)) == (weight, 11 * weight)


def test_what_the_code_declares_constant_is_left_out():
    report = lk.check(tool("LOSS", filler={"type": "gaussian"}), [(2, 3), (2, 3)])
    assert report._details.skipped == {
        "param[0]": "its lr_mult is 0",
        "bottom[1]": "refused by AllowForceBackward, and backward writes no diff",
    }
    with pytest.raises(ValueError, match="PlantedLayer: takes exactly 1 bottom, got 2"):
        lk.check(planted(), [(2,), (2,)])


def test_a_large_layer(gpu_device):
    assert lk.check(planted(), [(7, 10_000)], device=["cpu", gpu_device]).findings == []


def test_in_place_and_other_shapes():
    layer, bottom = planted(), blobs([1, 2])
    layer.setup(bottom, bottom)
    layer.forward(bottom, bottom)
    assert bottom[0].data.tolist() == [3, 12]
    bottom, top = blobs(np.ones((3, 2))), new_tops()
    layer.forward(bottom, top)
    assert top[0].data.tolist() == [[3, 3]] * 3 and (bottom[0].data == 1).all()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_its_own_parameters(clone):
    layer = planted()
    bottom, top = run_forward(layer, [2.0])
    twin = clone(layer)
    twin.blobs[0].data = 4
    with pytest.raises(ValueError, match="needs a new forward after a copy"):
        twin.backward(top, [True], bottom)
    assert [(each.forward(bottom, top), top[0].data[0])[1] for each in (twin, layer)] == [24, 12]


def test_a_check_leaves_a_layer_between_its_passes():
    layer = planted()
    bottom, top = run_forward(layer, [2.0])
    lk.check(layer, [(3, 4)], dtype="float32")
    top[0].diff = 1
    layer.backward(top, [True], bottom)
    assert (layer.blobs[0].diff, bottom[0].diff) == (6, 12)


@pytest.mark.parametrize(
    ("bug", "words"),
    [
        ("REFUSES", f"at {line_of('REFUSES')}: Check failed: n < 2 (3 vs. 2) too many"),
        ("ASSERTS", f"at {line_of('ASSERTS')}: Check failed: n < 2"),
        ("THROWS", "throws an exception: vector"),
    ],
)
def test_a_failed_check_is_a_refusal(bug, words):
    with pytest.raises(ValueError, match="PlantedLayer's forward") as caught:
        lk.check(planted(bug), [(3,)])
    assert words in str(caught.value)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (7, 3, 17), (100, 260, 1030)])
@pytest.mark.parametrize("flips", [(False, False), (False, True), (True, False), (True, True)])
def test_the_matrix_product(sizes, flips, dtype):
    a, b = normal(*sizes[:2]), normal(*sizes[1:], seed=1)
    layer = tool("PRODUCT", transpose_a=flips[0], transpose_B=flips[1])
    _, top = run_forward(layer, a.T if flips[0] else a, b.T if flips[1] else b, dtype=dtype)
    np.testing.assert_allclose(top[0].data, 2 * a @ b, atol=2000 * np.finfo(dtype).eps)


def test_the_other_arithmetic(gpu_device):
    a, b = normal(5), np.arange(1.0, 6)
    _, top = run_forward(tool("ARITHMETIC"), a, b, device=gpu_device)
    expected = [a - b, a / b, 2 * a + b, 2 * a + 3 * b, b**1.5, np.exp(a), np.log(b), np.sign(a)]
    expected += [b + abs(a).sum(), a * b[0] + b, a * b[0], np.full(5, a @ b)]
    np.testing.assert_allclose(top[0].data, expected)


@pytest.mark.parametrize(
    "filler",
    [
        {"type": "uniform", "min": -1, "max": 3},
        {"type": "gaussian", "mean": 2, "std": 3},
        {"type": "gaussian", "sparse": 10},
        {"type": "xavier", "variance_norm": "FAN_OUT"},
        {"type": "msra", "variance_norm": "AVERAGE"},
        {"type": "positive_unitball"},
        {"type": "bilinear"},
    ],
    ids=str,
)
def test_fillers_are_like_the_built_in_ones(filler):
    layer, built_in = tool("VIEW", filler=filler), lk.layers.Parameter(shape=[40, 100, 4, 4])
    layer.rng = np.random.default_rng(0)
    run_forward(layer, np.zeros((40, 100, 4, 4)))
    built_in.setup([], new_tops())
    lk.fillers.Filler._from_option("", filler).fill(built_in.blobs[0], np.random.default_rng(0))
    ours, theirs = (np.quantile(x.blobs[0].data, [0.05, 0.5, 0.95]) for x in (layer, built_in))
    np.testing.assert_allclose(ours, theirs, atol=0.02 * np.ptp(theirs))


def test_prints_and_logs_do_not_bury_a_report():
    script = (
        "from tests.cpp.samples import lk, tool; from tests.helpers import run_forward;"
        "layer = tool('ECHO'); [run_forward(layer, [1]) for _ in range(3)];"
        "layer = tool('LOSS'); lk.check(layer, [(2,), (2,)]); run_forward(layer, [1], [1])"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=PLANTED.parents[3], capture_output=True, text=True
    )
    assert (result.stderr.count("shown once"), result.stderr.count("never shown")) == (1, 0)
    assert result.stdout == "set up\n" * 2  # once in the check, and once outside it


class TestLayerTest(lk.testing.LayerTest):
    def layer(self):
        return planted()

    def bottom(self, rng):
        return [rng.normal(size=(2, 3))]


def test_a_net_of_registered_layers(registry):
    assert lk.cpp.register(PLANTED) == ["Planted"]
    net = lk.Net("""force_backward: true input: "x" input_shape { dim: 2 dim: 3 }
        layer { name: "a" type: "Planted" bottom: "x" top: "y" planted_param { scale: 2 } }
        layer { name: "b" type: "Planted" bottom: "y" top: "z" loss_weight: 0.5 }""")
    assert f"Planted ran from {PLANTED} and planted_layer.hpp." in one_line(lk.check(net))
