import io
import json
import sys
import time

import numpy as np
import pytest

import layerkit as lk
from tests.helpers import DTYPES, codes, normal, one_line, verdict_on
from tests.recorded import read_cases


@lk.register("DeafLoss")
class DeafLoss(lk.layers.EuclideanLoss):
    def backward_cpu(self, top, propagate_down, bottom):
        weight, top[0].diff = top[0].diff.copy(), 1
        super().backward_cpu(top, propagate_down, bottom)
        top[0].diff = weight


def digit_net(batch, size, widths, head):
    """The layout of LeNet."""
    filler = 'weight_filler { type: "xavier" }'
    text = f'name: "digits" input: "data" input_shape {{ dim: [{batch}, 1, {size}, {size}] }}'
    below = "data"
    for i, width in enumerate(widths[:2]):
        text += f"""
        layer {{ name: "conv{i}" type: "Convolution" bottom: "{below}" top: "conv{i}"
                convolution_param {{ num_output: {width} kernel_size: 5 {filler} }} }}
        layer {{ name: "pool{i}" type: "Pooling" bottom: "conv{i}" top: "pool{i}"
                pooling_param {{ kernel_size: 2 stride: 2 }} }}"""
        below = f"pool{i}"
    return f"""{text}
        layer {{ name: "hidden" type: "InnerProduct" bottom: "pool1" top: "hidden"
                inner_product_param {{ num_output: {widths[2]} {filler} }} }}
        layer {{ name: "relu" type: "ReLU" bottom: "hidden" top: "hidden" }}
        layer {{ name: "scores" type: "InnerProduct" bottom: "hidden" top: "scores"
                inner_product_param {{ num_output: 10 }} }}
        {head}"""


SOFTMAX = 'layer { name: "prob" type: "Softmax" bottom: "scores" top: "prob" }'
LOSS = """
    layer { name: "labels" type: "Input" top: "label" input_param { shape { dim: 2 } } }
    layer { name: "drop" type: "Dropout" bottom: "scores" top: "scores" }
    layer { name: "accuracy" type: "Accuracy" bottom: "scores" bottom: "label" top: "accuracy" }
    layer { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" }"""
REGRESSION = """
    input: "x" input_shape { dim: 2 dim: 3 }  input: "y" input_shape { dim: 2 dim: 2 }
    layer { name: "fc" type: "InnerProduct" bottom: "x" top: "fc"
            inner_product_param { num_output: 2 weight_filler { type: "xavier" } } }
    layer { name: "loss" type: "%s" bottom: "fc" bottom: "y" top: "loss" loss_weight: 0.25 }"""


def verdicts(report):
    layers = json.loads(report.to_json())["layers"]
    return {layer["name"]: layer["report"] and layer["report"]["verdict"] for layer in layers}


def test_lenet_at_its_real_size():
    report = lk.check(lk.Net(digit_net(64, 28, (20, 50, 500), SOFTMAX)))
    assert list(verdicts(report).values()) == [None, *["pass"] * 9]


@pytest.mark.parametrize("dtype", DTYPES)
def test_labels_are_drawn_valid_and_the_net_is_left_alone(dtype):
    net = lk.Net(digit_net(2, 16, (2, 3, 8), LOSS), dtype=dtype)
    state = np.random.get_state()[1].tolist()
    report = lk.check(net)
    assert verdicts(report)["accuracy"] is None and verdicts(report)["(whole loss)"] == "pass"
    assert f"PASS: Net digits ({np.dtype(dtype)}, cpu)" in str(report)
    assert "Drew data, label, conv0/param[1]" in one_line(report)
    assert not net.blobs["data"].data.any() and not net.params["scores"][0].data.any()
    assert np.random.get_state()[1].tolist() == state


@pytest.mark.parametrize("case", read_cases("nets.jsonl"))
def test_the_recorded_nets_pass_both_checkers(case):
    net = lk.Net(case["net"], phase=case.get("phase", "TRAIN"))
    assert lk.check(net, case["inputs"], params=case["params"]).verdict == "pass"
    for name, values in case["inputs"].items():
        net.blobs[name].data = values
    for name, arrays in case["params"].items():
        for blob, values in zip(net.params[name], arrays, strict=True):
            blob.data = values
    assert lk.GradientChecker(1e-6, 1e-5, kink_range=1e-5).check_gradient_net(net).verdict == "pass"


def test_a_faulty_layer_is_named_once():
    net = lk.Net(REGRESSION % "DeafLoss")
    report = verdict_on(net, {"x": normal(5, 3), "y": normal(5, 2)})
    assert verdicts(report) == {"input": None, "fc": "pass", "loss": "fail", "(whole loss)": "fail"}
    assert [(f.code, f.blob) for f in report.findings] == [("ignores-top-diff", "loss/bottom[0]")]
    assert "In loss: 20 mismatches in 20 entries" in one_line(report)
    assert lk.check(net, skip=["loss"]).verdict == "pass"


def test_check_gradient_net():
    checker = lk.GradientChecker(1e-2, 1e-2)
    right, wrong = (lk.Net(REGRESSION % name) for name in ("EuclideanLoss", "DeafLoss"))
    for net in (right, wrong):
        net.blobs["x"].data, net.blobs["y"].data = normal(2, 3), normal(2, 2)
    assert checker.check_gradient_net(right).verdict == "pass"
    with pytest.raises(lk.GradientError, match="In loss") as raised:
        checker.check_gradient_net(wrong)
    assert codes(raised.value.report) == ["ignores-top-diff"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bottom": {"xx": normal(2, 3)}}, "no such input: 'xx'. Did you mean 'x'"),
        ({"bottom": [normal(2, 3)]}, "give a dict by input name"),
        ({"bottom": {"x": normal(2, 4)}}, "parameters of 'fc' have shapes"),
        ({"skip": ["los"]}, "Did you mean 'loss'"),
        ({"in_place": True}, "for one layer"),
    ],
)
def test_misuse(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lk.check(lk.Net(REGRESSION % "EuclideanLoss"), **options)


@lk.register("GpuCopy")
class GpuCopy(lk.Layer):
    right = True

    def reshape(self, bottom, top):
        top[0].reshape_like(bottom[0])

    def forward_gpu(self, bottom, top):
        top[0].gpu_data.set(bottom[0].gpu_data)

    def backward_gpu(self, top, propagate_down, bottom):
        bottom[0].gpu_diff.set(top[0].gpu_diff if self.right else 2 * top[0].diff)


@lk.register("Misspelt")
class Misspelt(lk.Layer):
    reshape = GpuCopy.reshape

    def forward_cpu(self, bottom, top):
        top[0].data = bottom[0].data


def with_middle(kind, extra=""):
    middle = f'layer {{ name: "middle" type: "{kind}" bottom: "fc" top: "middle" {extra} }}'
    text = REGRESSION.replace('bottom: "fc"', 'bottom: "middle"') % "EuclideanLoss"
    return text.replace('layer { name: "loss"', f'{middle} layer {{ name: "loss"')


def test_a_net_is_checked_on_its_own_device_with_its_layers_as_they_are_now(gpu_device):
    net = lk.Net(with_middle("GpuCopy"), device=gpu_device)
    assert verdicts(lk.check(net))["middle"] == "pass"
    net.layers["middle"].right = False
    assert codes(verdict_on(net, {})) == ["wrong-scale"]


def test_a_missing_backward_is_no_pass_unless_it_is_meant():
    with pytest.raises(lk.InconclusiveError, match="middle has no backward"):
        lk.check(lk.Net(with_middle("Misspelt")))
    assert lk.check(lk.Net(with_middle("Misspelt", "propagate_down: false"))).verdict == "pass"


def test_unset_statistics_do_not_saturate_the_loss():
    head = LOSS.replace('"Dropout"', '"BatchNorm"')
    assert lk.check(lk.Net(digit_net(2, 16, (2, 3, 16), head), phase="TEST")).verdict == "pass"


def test_a_terminal_shows_the_layer_under_check(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    def after_a_redraw(*arguments):
        while line not in terminal.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
        backward(*arguments)

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setenv("TERM", "xterm")
    line, deadline = "Checking middle, layer 3 of 4", time.monotonic() + 60
    net = lk.Net(with_middle("TanH"))
    backward, net.layers["middle"].backward_cpu = net.layers["middle"].backward_cpu, after_a_redraw
    lk.check(net)
    assert line in terminal.getvalue()
    assert "Checking the whole loss" in terminal.getvalue()


@lk.register("Grid")
class Grid(lk.Layer):
    reshape = GpuCopy.reshape

    def forward_cpu(self, bottom, top):
        top[0].data.ravel()[:] = np.arange(top[0].count)

    def backward_cpu(self, top, propagate_down, bottom):
        """Nothing depends on the bottom's values."""


def test_a_constant_layer_is_no_doubt_but_a_flat_one_is():
    assert "middle Grid - constant" in one_line(lk.check(lk.Net(with_middle("Grid"))))
    flat = lk.Net(with_middle("Clip", "clip_param { min: 50 max: 60 }"))
    assert verdicts(verdict_on(flat, {}))["middle"] == "inconclusive"


@lk.register("Unpool")
class Unpool(lk.Layer):
    def reshape(self, bottom, top):
        top[0].reshape(4)

    def forward_cpu(self, bottom, top):
        top[0].data = bottom[0].data.item() * (np.arange(4) == bottom[1].data.item())

    def backward_cpu(self, top, propagate_down, bottom):
        assert not propagate_down[1]
        if propagate_down[0]:
            bottom[0].diff = top[0].diff[int(bottom[1].data.item())]


def test_the_positions_that_pooling_chose_are_not_moved():
    net = lk.Net("""input: "x" input_dim: [1, 1, 2, 2]
        layer { type: "Pooling" bottom: "x" top: "y" top: "at" pooling_param { kernel_size: 2 } }
        layer { type: "Unpool" bottom: "y" bottom: "at" top: "z" }""")
    assert verdicts(lk.check(net))["z"] == "pass"
