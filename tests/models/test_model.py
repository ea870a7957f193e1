import json

import numpy as np
import pytest

import layerkit as lk
from layerkit.blob import as_array
from tests.helpers import DTYPES, Square, codes, normal, one_line
from tests.models.resnet import TEXT, port, trained
from tests.net.text import dense, layer

HEAD = "input: 'x' input_shape { dim: [2, 4] }\n"


def compared(first, second, inputs=None, **options):
    return lk.compare(first, second, inputs or {}, raise_exception=False, **options)


def blamed(report):
    return [(f.code, f.blob) for f in report.findings if f.severity == "error"]


def column(report, name):
    return {row["name"]: row[name] for row in json.loads(report.to_json())["layers"]}


def module(torch, function, *arrays):
    """`function` takes the inputs, and then parameters with the values of `arrays`."""

    class Port(torch.nn.Module):
        def forward(self, *inputs):
            return function(*inputs, *self.own)

    model = Port()
    model.own = torch.nn.ParameterList(torch.tensor(as_array("", x)) for x in arrays)
    return model


def small(*parts, **options):
    np.random.seed(0)
    return lk.Net(HEAD + "".join(parts), **options)


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_right_port_passes(torch, dtype, folded):
    net = trained(dtype)
    report = lk.compare(net, port(torch, net, folded=folded), {"data": normal(2, 3, 12, 12)})
    assert f"PASS: Net small against Port (compare, {np.dtype(dtype)}, cpu)" in str(report)
    tops, gradients = column(report, "top"), column(report, "gradient")
    assert (tops["res1a/bn"], tops["res1a/scale"], tops["res2"]) == ("fused", "agrees", "agrees")
    assert (gradients["input"], gradients["res1a"]) == ("agrees", "" if folded else "agrees")
    assert ("no equal of stem/param[0], stem/scale/param[0]" in one_line(report)) == folded
    assert column(report, "port")["res1/relu"] == "blocks.0 (relu_)"


@pytest.mark.parametrize(
    ("mistake", "blob", "says"),
    [
        ("BGR", "stem/top[0]", "three channels in reverse order"),
        ("floor", "pool/top[0]", "pass ceil_mode=True. With that"),
        ("floor", "pool/top[0]", "Later the port raises RuntimeError"),
        ("pool padding", "pool/top[0]", "padding is (1, 1), and the net's (0, 0)"),
        ("pad not counted", "mean/top[0]", "count_include_pad=True"),
        ("scale factor", "res2a/bn/top[0]", "does not divide the mean and the variance by"),
        ("eps", "res2a/bn/top[0]", "eps is 0.001, and the net's 1e-05"),
        ("training", "stem/bn/top[0]", "training mode, and takes the batch's statistics"),
        ("dropout", "drop/top[0]", "training mode, and drops values"),
        ("gain and shift", "res2a/scale/top[0]", "the scale and the bias swapped"),
        ("flipped", "res2a/top[0]", "flipped in space"),
        ("transposed kernel", "res2a/top[0]", "transposed in height and width"),
        ("transposed", "fc2/top[0]", "weights are transposed"),
        ("flatten", "fc1/top[0]", "flattens in the order H, W, C"),
        ("logits", "prob/top[0]", "meant to end there, skip 'prob'"),
        ("one weight", "res2a/top[0]", "the port has blocks.1.a.0 (convolution), which is off by"),
        ("one gain", "res2a/scale/top[0]", "No parameter of the port equals its param[0]"),
        ("one mean", "res2a/bn/top[0]", "If the port fuses it with res2a/scale"),
        ("no relu", "res2a/relu/top[0]", "Its bottoms agree, but its top does not"),
        ("no shortcut", "res2/top[0]", "Its bottoms agree, but its top does not"),
        ("detach", "res2b/bottom[0]", "is zero in the port: look for detach"),
        ("detached shortcut", "res1/relu/top[0]", "layers that read res1/relu (ReLU) are added"),
    ],
)
def test_a_mistake_is_located_and_named_only_if_confirmed(torch, mistake, blob, says):
    net = trained(np.float32)
    report = compared(net, port(torch, net, mistake))
    code = "backward-mismatch" if "detach" in mistake else "forward-mismatch"
    assert blamed(report) == [(code, blob)] and says in one_line(report)
    is_well_known = mistake != "logits" and not mistake.startswith(("one", "no", "detach"))
    assert ("the two agree" in one_line(report)) == is_well_known


def test_a_cause_is_found_inside_a_folded_convolution(torch):
    net = trained()
    report = compared(port(torch, net, "eps", folded=True), net)
    assert blamed(report) == [("forward-mismatch", "res2a/bn/top[0]")]
    assert "FAIL: Port against Net small" in str(report) and "eps is 0.001" in one_line(report)


def test_estimated_is_the_references_value(torch):
    net, model = small(layer("y", "TanH", "x", "y")), module(torch, lambda x: 1.01 * x.tanh())
    for pair, ratio in (((net, model), 1.01), ((model, net), 1 / 1.01)):
        worst = compared(*pair).mismatches[0]
        assert worst.estimated / worst.computed == pytest.approx(ratio)


def test_both_sides_are_left_as_they_were(torch):
    net = trained(phase="TRAIN", text=TEXT.replace("'Dropout'", "'Power'"))
    model = port(torch, net, "training").float()
    model.fc1.requires_grad_(False)
    state = {name: x.clone() for name, x in model.state_dict().items()}
    statistics, draws = net.params["stem/bn"][0].data.copy(), torch.get_rng_state()
    report = lk.compare(net, model, {}, dtype="float64")
    assert column(report, "gradient")["fc1"] == "agrees"
    for name, x in model.state_dict().items():
        assert x.dtype == state[name].dtype and torch.equal(x, state[name])
    assert not model.fc1.weight.requires_grad and model.fc2.weight.grad is None
    assert not any(part._forward_hooks for part in model.modules())
    assert torch.equal(torch.get_rng_state(), draws) and not net.blobs["prob"].data.any()
    np.testing.assert_array_equal(net.params["stem/bn"][0].data, statistics)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_float32_script_is_seen_into(torch):
    net, x = trained(), torch.zeros(2, 3, 12, 12)
    right, wrong = (torch.jit.trace(port(torch, net, m).float(), x) for m in ("", "flipped"))
    assert "(compare, float32, cpu)" in str(lk.compare(net, right, {}))
    assert blamed(compared(net, wrong)) == [("forward-mismatch", "res2a/top[0]")]


def test_a_net_in_training_is_told_so(torch):
    net = trained(phase="TRAIN")
    assert 'Read the net with phase="TEST"' in one_line(compared(net, port(torch, net)))
    report = compared(small(layer("d", "Dropout", "x", "y")), torch.nn.Dropout())
    assert report.verdict == "inconclusive" and "d (Dropout) draws random" in one_line(report)


def test_a_skipped_end_is_not_asked_of_the_port(torch):
    net = trained()
    report = lk.compare(net, port(torch, net, "logits"), {}, skip=["prob"])
    assert "prob" not in column(report, "top") and "Skipped prob (skip)" in one_line(report)


def test_labels_reach_the_port_as_integers_unless_their_readers_are_skipped(torch):
    labels = "input: 'label' input_shape { dim: 2 }"
    net = small(labels, dense("a", "x"), layer("loss", "SoftmaxWithLoss", "a label", "loss"))
    functional, params = torch.nn.functional, net.params["a"]
    whole = module(torch, lambda x, y, w, b: functional.cross_entropy(x @ w.T + b, y), *params)
    assert lk.compare(net, whole, {}).findings == []
    assert (
        lk.compare(net, module(torch, functional.linear, *params), {}, skip="loss").findings == []
    )


def test_outputs_pair_by_value_and_must_be_returned(torch):
    net = small(layer("a", "TanH", "x", "a"), layer("b", "Sigmoid", "x", "b"))
    more = module(torch, lambda x: {"b": x.sigmoid(), "rest": [x.tanh()[..., None], x.cos()]})
    assert "The net has nothing like the port's output 2" in one_line(lk.compare(net, more, {}))
    for wrong in (
        lambda x: (x.tanh(), x.sigmoid().exp()),
        lambda x: (x.tanh(), x.sigmoid().ravel()),
    ):
        report = compared(net, module(torch, wrong))
        assert blamed(report) == [("forward-mismatch", "b/top[0]")]
        assert "in sigmoid. But it returns other values" in one_line(report)


def test_a_difference_that_later_layers_hide_is_still_one(torch):
    net = small(dense("a", "x"), layer("r", "ReLU", "a", "a"))
    weights, bias = net.params["a"]
    bias.data = [-50, 1, 1, 1]
    model = module(torch, lambda x, w, b: (x @ w.T + b).relu(), weights, np.array([-60.0, 1, 1, 1]))
    assert blamed(compared(net, model)) == [("forward-mismatch", "a/top[0]")]


def test_a_saturated_softmax_is_no_false_alarm_and_hides_nothing(torch):
    net = small(dense("a", "x"), layer("p", "Softmax", "a", "p"), dtype=np.float32)
    weights, bias = net.params["a"]
    bias.data = [25, 0, 0, 0]
    for factor, found in ((1, []), (2, [("backward-mismatch", "a/bottom[0]")])):
        model = module(torch, lambda x, w, b: (x @ w + b).softmax(1), factor * weights.data.T, bias)
        report = compared(net, model)
        assert blamed(report) == found and report.verdict == ("fail" if found else "pass")


def test_rounding_that_a_layer_magnifies_is_no_difference(torch):
    net = small(layer("bn", "BatchNorm", "x", "y"), phase="TEST", dtype=np.float32)
    for blob, value in zip(net.params["bn"], (3000, 0.7, 3), strict=True):
        blob.data = value
    model = torch.nn.BatchNorm1d(4, affine=False).eval()
    model.running_mean += 1000
    model.running_var *= 0.7 / 3
    assert lk.compare(net, model, {"x": 1000 + normal(2, 4)}).findings == []


def test_a_wrong_custom_backward_is_located(torch):
    class Twice(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x * x)
        backward = staticmethod(lambda context, diff: 2 * diff)

    square = layer("square", "Power", "a", "b", "power_param { power: 2 }")
    net = small(dense("a", "x"), square, layer("t", "TanH", "b", "b"))
    model = module(torch, lambda x, w, b: Twice.apply(x @ w.T + b).tanh(), *net.params["a"])
    report = compared(net, model)
    assert blamed(report) == [("backward-mismatch", "square/bottom[0]")]
    assert column(report, "gradient") == {
        "input": "differs",
        "a": "differs",
        "square": "DIFFERS",
        "t": "",
    }
    assert report.mismatch_count and report.plot().axes


def test_weights_that_the_net_shares_must_be_tied_in_the_port(torch):
    net = small(*(dense(*names, "param { name: 'w' }") for names in ("ax", "ba")))
    weights = net.params["a"][0]
    tied = module(torch, lambda x, w: x @ w.T @ w.T, weights)
    apart = module(torch, lambda x, v, w: x @ v.T @ w.T, weights, weights)
    assert lk.compare(net, tied, {}).findings == []
    assert codes(compared(net, apart)) == ["backward-mismatch"]


def test_a_gradient_that_the_text_stops_must_stop_in_the_port(torch):
    net = small(dense("a", "x"), layer("y", "Eltwise", "a x", "y", "propagate_down: [t, f]"))
    params = net.params["a"]
    stops = module(torch, lambda x, w, b: x @ w.T + b + x.detach(), *params)
    assert lk.compare(net, stops, {}).findings == []
    flows = module(torch, lambda x, w, b: x @ w.T + b + x, *params)
    assert codes(compared(net, flows)) == ["backward-mismatch"]


@lk.register("OwnRule")
class OwnRule(lk.layers.Bias):
    def backward_cpu(self, top, propagate_down, bottom):
        super().backward_cpu(top, propagate_down, bottom)
        self.blobs[0].diff = 7


def test_an_update_rule_is_left_out_if_declared_or_skipped(torch):
    net = small(layer("c", "OwnRule", "x", "y"))
    model = module(torch, lambda x, b: x + b, *net.params["c"])
    assert blamed(compared(net, model)) == [("backward-mismatch", "c/param[0]")]
    assert "c/param[0] (skip)" in one_line(lk.compare(net, model, {}, skip=["c/param[0]"]))
    net.layers["c"].not_true_gradient = ("param[0]",)
    assert "c/param[0] (not_true_gradient)" in one_line(lk.compare(net, model, {}))


def test_what_shows_nothing_is_inconclusive(torch):
    dead = compared(small(layer("r", "ReLU", "x", "y")), torch.nn.ReLU(), {"x": -np.ones((2, 4))})
    assert dead.verdict == "inconclusive" and "Every gradient is zero" in one_line(dead)
    outside = compared(small(layer("l", "Log", "x", "y")), module(torch, torch.log))
    assert outside.verdict == "inconclusive" and "l/top[0] is not finite" in one_line(outside)


def test_a_port_that_raises_at_once_keeps_its_exception(torch):
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        lk.compare(small(dense("a", "x")), torch.nn.Linear(3, 3), {})


def test_two_nets_pair_without_names():
    net, other = trained(), trained(text=TEXT.replace("res", "block").replace("'data'", "'image'"))
    assert lk.compare(net, other, {}).findings == lk.compare(net, net, {}).findings == []
    other.layers["block2a/bn"].eps = 1e-3
    report = compared(net, other)
    assert blamed(report) == [("forward-mismatch", "res2a/bn/top[0]")]
    assert "eps is 0.001" in one_line(report)


def test_two_nets_draw_the_same_masks_and_their_gradients_are_compared(monkeypatch):
    monkeypatch.setitem(lk.registry._registered, "Square", Square)
    right, wrong = (
        small(layer("d", "Dropout", "x", "x"), layer("s", "Square", "x", "y")) for _ in "ab"
    )
    assert lk.compare(right, wrong, {}).findings == []
    wrong.layers["s"].factor = 1.001
    assert blamed(compared(right, wrong)) == [("backward-mismatch", "s/bottom[0]")]
    assert lk.compare(right, wrong, {}, rtol=0.002).findings == []


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (Square(), {}, "with a torch Module or a Net, not Square"),
        (None, {"params": {}}, "each side of a model keeps its own"),
        (None, {"inputs": [(2, 4)]}, "give a dict by input name"),
        (None, {"skip": ["a"]}, "nothing to compare"),
        (None, {"device": ["cpu", "cuda"]}, "one device at a time"),
    ],
)
def test_misuse(other, options, message):
    net = small(dense("a", "x"))
    with pytest.raises((TypeError, ValueError), match=message):
        compared(net, other or net, **options)
