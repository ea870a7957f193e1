"""Each trap of guessed inputs, on a small layer that would be misjudged without its rule."""

import json
import pickle
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import layerkit as lk
from layerkit.checks import Details, Observation, Options, build_report, check_layer
from layerkit.cli import app
from layerkit.inference import NoInputs, Target, infer, objections
from layerkit.support.recorder import Crash
from tests.helpers import one_line
from tests.zoo.kit import Formula, Loss, elementwise

pytestmark = pytest.mark.usefixtures("small_maps")


def clamped_log():
    return elementwise(lambda x: np.log(np.maximum(x, 1e-9)), lambda x: 1 / np.maximum(x, 1e-9))


def pick(x, labels):
    return x[np.arange(len(x)), labels.astype(int)]


def pick_gradient(dy, x, labels):
    return dy[:, None] * (np.arange(x.shape[1]) == labels[:, None]), None


def squared_error(gradient):
    return Loss(lambda x, y: ((x - y) ** 2).sum(), gradient)


@pytest.mark.parametrize(
    ("layer", "verdict", "says"),
    [
        (elementwise(np.log, np.reciprocal), "pass", '["2x3x2x2:0.1..0.9"]'),
        (clamped_log(), "pass", 'and wrong on ["2x3x2x2"], where only a clamp'),
        (elementwise(np.abs, np.ones_like), "fail", '0.1..0.9"], and wrong on ["2x3x2x2"].'),
        (Formula(pick, pick_gradient), "pass", '["4x3", "4:labels=3"]'),
        (Formula(np.multiply, lambda dy, x, y: (dy * y, 2 * dy * x)), "fail", "of bottom[1]"),
        (Formula(lambda *xs: sum(xs), lambda dy, *xs: (dy, *[-dy] * 2)), "fail", "of bottom[1]"),
        (squared_error(lambda dy, x, y: (2 * dy * (x - y), None)), "inconclusive", "For a target"),
        (squared_error(lambda dy, x, y: (dy * (x - y), None)), "fail", "wrong-scale"),
        (
            Formula(lambda x, w: x * w, lambda dy, x, w: (dy * w, dy.sum()), params=[()]),
            "fail",
            "Only a parameter is at fault: the gradient of bottom[0] is right",
        ),
    ],
)
def test_a_failure_is_the_layers_fault(layer, verdict, says):
    report = lk.check(layer, raise_exception=False)
    assert report.verdict == verdict and says in one_line(report), report


def of_two(layer):
    layer.num_bottoms = 2
    return layer


def cross_entropy(x, target):
    return -(target * (x - np.log(np.exp(x).sum(axis=1, keepdims=True)))).sum()


def softmax_less_target(dy, x, target):
    return dy * (np.exp(x) / np.exp(x).sum(axis=1, keepdims=True) - target), None


@pytest.mark.parametrize(
    ("layer", "skip", "says"),
    [
        (
            of_two(Formula(np.add, lambda dy, x, y: (dy, dy.sum(axis=1, keepdims=True)))),
            (),
            'right on ["2x6x5x7", "2x1x5x7"], and wrong on ["2x3x2x2", "2x3x2x2"]',
        ),
        (
            of_two(Loss(cross_entropy, softmax_less_target)),
            ["bottom[1]"],
            'right on ["2x3x2x2", "2x3x2x2:probabilities"]',
        ),
        (
            elementwise(np.sin, lambda x: np.cos(x) * (1 + 4e-6 * (x < 0))),
            (),
            "but only slightly, as if forward iterates",
        ),
        (
            elementwise(lambda x: np.sqrt(abs(x)), lambda x: 0.5 / np.sqrt(abs(x))),
            (),
            "Give inputs of the range that it is meant for",
        ),
    ],
    ids=["broadcast", "probabilities", "slight", "domain"],
)
def test_only_its_author_knows_whether_these_inputs_count(layer, skip, says):
    report = lk.check(layer, skip=skip, raise_exception=False)
    assert report.verdict == "inconclusive" and says in one_line(report), report


class Refuses(Formula):
    num_bottoms = 2

    def backward_cpu(self, top, propagate_down, bottom):
        if propagate_down[1]:
            raise ValueError("cannot propagate to its second bottom")
        super().backward_cpu(top, propagate_down, bottom)


def test_a_gradient_that_backward_refuses_is_skipped_or_named():
    layer = Refuses(np.multiply, lambda dy, x, y: (dy * y, None))
    assert infer(Target.of(layer), Options()).guess.skip == ("bottom[1]",)
    with pytest.raises(ValueError, match=r"refuses the gradient of bottom\[1\]. Add skip="):
        lk.check(layer, ["3", "3"])


def test_a_shape_that_a_message_spells_is_taken():
    def total(x, y):
        if y.shape != (3, 11):
            raise ValueError("bottom[1] must be (3, 11)")
        return x + y.sum()

    layer = of_two(Formula(total, lambda dy, x, y: (dy, np.full_like(y, dy.sum()))))
    assert infer(Target.of(layer), Options()).arguments[-1] == "3x11"


def test_a_python_replay_repeats_the_check():
    layer = lk.layers.SoftmaxWithLoss()
    first = json.loads(lk.check(layer, seed=5).to_json())
    again = json.loads(eval(first["replay"], {"lk": lk, "layer": layer}).to_json())
    assert all(first[key] == again[key] for key in ("resolution", "checked", "forward_calls"))


def test_a_comparison_needs_no_inputs():
    report = lk.compare(lk.layers.ReLU(), lk.layers.ReLU(negative_slope=1), raise_exception=False)
    assert report.verdict == "fail" and 'reference, ["2x3x2x2"]' in str(report)


def test_giving_up_says_what_was_tried_and_the_objection():
    def refuse(x):
        raise ValueError("needs a packed record")

    result = infer(Target.of(Formula(refuse, None)), Options())
    assert isinstance(result, NoInputs) and pickle.loads(pickle.dumps(result)) == result
    with pytest.raises(ValueError, match=r"in \d+ guesses, with 1, 2 or 3 .* a packed record"):
        lk.check(Formula(refuse, None))


def test_an_endless_loop_ends_the_search(monkeypatch):
    def endless(x):
        while True:
            pass

    monkeypatch.setattr(objections, "_CPU_SECONDS", 0.02)
    with pytest.raises(ValueError, match="endless loop"):
        lk.check(Formula(endless, None))


GAIN = """
import json
import caffe

class Gain(caffe.Layer):
    def setup(self, bottom, top):
        self.gain = json.loads(self.param_str)["gain"]
        assert bottom[0].shape[1] == 8
    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)
    def forward(self, bottom, top):
        mask = bottom[1].data
        top[0].data[...] = bottom[0].data * self.gain * mask
    def backward(self, top, propagate_down, bottom):
        if propagate_down[0]:
            bottom[0].diff[...] = top[0].diff * abs(self.gain) * bottom[1].data
"""
NET = """layer { type: "Python" bottom: "x" bottom: "y" top: "z"
  python_param { module: "gain" layer: "Gain" param_str: '{"gain": -2}' } }"""


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("gain.py").write_text(GAIN)

    def run(command):
        monkeypatch.setattr(sys, "argv", shlex.split(command))
        with pytest.raises(SystemExit) as stop:
            app()
        return stop.value.code, "".join(capfd.readouterr())

    return run


def test_a_file_alone_is_enough_and_its_replay_repeats_the_check(run):
    first = json.loads(run("layerkit check gain.py --json")[1])
    assert first["verdict"] == "pass" and first["checked"]["bottom[0]"][1] == 8
    assert """--param-str '{"gain": 0.5}' --skip 'bottom[1]'""" in first["replay"]
    again = json.loads(run(first["replay"])[1])
    assert all(first[key] == again[key] for key in ("resolution", "checked", "replay"))


def test_the_options_of_a_net_are_tried(run):
    Path("train.prototxt").write_text(NET)
    status, said = run("layerkit check gain.py")
    assert status == 1 and """--param-str '{"gain": -2}'""" in said


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        ("check gain.py -b 2x8 --param-str '{\"gain\":1}'", 2, "reads bottom[1]; give another -b"),
        ("check SoftmaxWithLoss -b 4x5 -b 4", 2, "given floats. Give it as -b 4:labels=5"),
        (
            "check InnerProduct -b 2x4",
            0,
            "Replay: layerkit check InnerProduct -b 2x4 -o num_output",
        ),
        ("check Convolution -o num_output=2", 0, "to param[0] (2, 3,"),
        ("layers gain.py", 0, "param_str (no default)"),
    ],
)
def test_what_is_given_is_kept_and_what_is_wrong_with_it_is_named(run, arguments, status, says):
    code, said = run(f"layerkit {arguments}")
    assert code == status and says in said, said


def test_in_python_an_option_that_is_missing_is_named():
    class Scaled:
        def setup(self, bottom, top):
            self.factor = float(self.param_str)

        def reshape(self, bottom, top):
            top[0].reshape(*bottom[0].shape)

        def forward(self, bottom, top):
            top[0].data[...] = self.factor * bottom[0].data

    with pytest.raises(ValueError, match="Scaled needs param_str, as in param_str='3'"):
        lk.check(lk.pycaffe.PythonLayer(Scaled))


UNASKED = """
import layerkit as lk

class Halves(lk.Layer):
    def reshape(self, bottom, top):
        top[0].reshape_like(bottom[0])
        top[1].reshape_like(bottom[0])
    def forward_cpu(self, bottom, top):
        top[0].data = top[1].data = bottom[0].data / 2

class Repeat(lk.Layer):
    def __init__(self, times: int = 0):
        super().__init__()
        self.n = times
    def reshape(self, bottom, top):
        top[0].reshape(bottom[0].count // (bottom[0].count // self.n))
    def forward_cpu(self, bottom, top):
        top[0].data = bottom[0].data[: top[0].count] ** 2
"""


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("Halves -b 6 --tops 1", "the layer needs 2 tops. Add --tops 2"),
        ("Repeat -b 6", "times was not given, and is 0; add -o times=3"),
    ],
)
def test_what_a_layer_uses_without_asking_is_named(run, arguments, says):
    Path("unasked.py").write_text(UNASKED)
    code, said = run(f"layerkit check unasked.py:{arguments}")
    assert code == 2 and says in " ".join(said.split()), said


def test_a_crash_on_every_input_is_the_layers_fault():
    def overruns(x):
        raise Crash("out-of-bounds", "forward", "a.cpp:3", "reads past its bottom")

    layer = Formula(overruns, None)
    layer.num_bottoms = 1
    report = lk.check(layer, raise_exception=False)
    assert report.verdict == "fail" and "That happens on all" in one_line(report), report


def test_a_loss_that_waits_for_a_flag_of_one_gets_flags():
    layer = Loss(lambda x, f: (x**2 * (f == 1)).sum(), lambda dy, x, f: (dy * x * (f == 1), None))
    report = lk.check(of_two(layer), raise_exception=False)
    assert report.verdict == "fail" and "wrong-scale" in str(report), report


def test_a_target_for_each_score_is_binary():
    def loss(x, y):
        if x.shape != y.shape:
            raise ValueError(f"bottom[1] must be {x.shape}")
        return (x**2 * (y == 0) + x * (y == 1)).sum()

    layer = of_two(Loss(loss, lambda dy, x, y: (dy * np.where(y == 1, 1, 2 * x), None)))
    checked = infer(Target.of(layer), Options())
    assert checked.report.verdict == "pass" and checked.arguments[-1].endswith(":labels=2")


class Reports(lk.Layer):
    """Its second top is the mean of its bottom, and gives no gradient."""

    num_bottoms = 1

    def __init__(self, is_loss):
        super().__init__()
        self.axes = None if is_loss else 0

    def reshape(self, bottom, top):
        top[0].reshape(bottom[0].data.sum(axis=self.axes).shape)
        top[1].reshape(())

    def forward_cpu(self, bottom, top):
        top[0].data[...] = (bottom[0].data ** 2).sum(axis=self.axes)
        top[1].data[...] = bottom[0].data.mean()

    def backward_cpu(self, top, propagate_down, bottom):
        bottom[0].diff[...] = 2 * bottom[0].data * top[0].diff


@pytest.mark.parametrize(
    ("is_loss", "verdict", "says"),
    [(True, "pass", "taken for a report"), (False, "fail", "For a report, add skip=['top[1]']")],
)
def test_a_top_whose_diff_is_never_read(is_loss, verdict, says):
    report = lk.check(Reports(is_loss), raise_exception=False)
    assert report.verdict == verdict and says in one_line(report), report


def test_a_top_that_only_another_device_needs_is_added():
    class Sine(Reports):
        def reshape(self, bottom, top):
            for each in top:
                each.reshape_like(bottom[0])

        def forward_cpu(self, bottom, top):
            for each in top:
                each.data[...] = np.sin(bottom[0].data)

        def backward_cpu(self, top, propagate_down, bottom):
            bottom[0].diff[...] = sum(each.diff for each in top) * np.cos(bottom[0].data)

    def as_with_kernels(_, case):
        crash = Observation("native-fault", place="a.cu:1", detail="it follows a null pointer")
        failure = build_report(Details("Sine", "exhaustive", "", [crash]), [])
        return check_layer(Sine(False), case) if case.options.tops == 2 else failure

    report, guess = infer(Target.of(Sine(False)), Options(), as_with_kernels)
    assert (report.verdict, guess.tops) == ("pass", 2)
