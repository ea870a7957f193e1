import numpy as np
import pytest

import layerkit as lk
from layerkit.net.backward_plan import outputs
from tests.helpers import DTYPES, normal
from tests.net.text import dense, layer
from tests.recorded import assert_close, read_cases

NETS = read_cases("nets.jsonl")


def build(*parts, **options):
    np.random.seed(0)
    return lk.Net("input: 'x' input_shape { dim: [2, 4] }\n" + " ".join(parts), **options)


def run(net):
    net.blobs["x"].data = normal(*net.blobs["x"].shape)
    loss = net.forward()
    net.backward()
    return loss


def steps(net):
    return {step.name: step for step in net.steps}


def slope(net, values):
    """The gradient of the loss with respect to `values`, by central differences."""
    gradient = np.zeros(values.shape)
    for index in np.ndindex(values.shape):
        for step in (1e-6, -1e-6):
            net.blobs["x"].data = normal(2, 4)
            kept = values[index]
            values[index] += step
            gradient[index] += net.forward() / (2 * step)
            values[index] = kept
    return gradient


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("case", NETS, ids=lambda case: case["name"])
def test_matches_caffe(case, dtype):
    tolerance = 1e-7 if dtype == np.float64 else 1e-5
    net = lk.Net(case["net"], phase=case["phase"], dtype=dtype)
    for name, values in case["inputs"].items():
        net.blobs[name].data = values
    for name, arrays in case["params"].items():
        for blob, values in zip(net.params[name], arrays, strict=True):
            blob.data = values
    assert_close(net.forward(), case["loss"], tolerance)
    for name, values in case["blobs"].items():
        assert net.blobs[name].dtype == dtype
        assert_close(net.blobs[name].data, values, tolerance)
    net.backward()
    for name, arrays in case["param_diff"].items():
        for blob, values in zip(net.params[name], arrays, strict=True):
            assert_close(blob.diff, values, tolerance)
    for name, values in case.get("input_diff", {}).items():
        assert_close(net.blobs[name].diff, values, tolerance)


LOSS = layer("loss", "Reduction", "a", "loss", "loss_weight: 3.7 reduction_param { operation: 3 }")
AFTER_A = {
    "one blob as two bottoms": [layer("l", "Eltwise", "a a", "l", "loss_weight: 2"), LOSS],
    "a branch with no loss": [dense("b", "a"), LOSS],
    "a dead in-place chain": [dense("b", "a"), layer("t", "TanH", "b", "b"), LOSS],
    "a branch with no gradient": [layer("t", "Threshold", "a", "t", "loss_weight: 1"), LOSS],
    "no gradient in place": [dense("b", "a"), layer("t", "Threshold", "b", "b"), LOSS],
    "an unused top": [layer("s", "Slice", "a", "p q", "loss_weight: [0, 2]")],
    "a weight in place": [layer("t", "TanH", "a", "a", "loss_weight: 2")],
    "a weight in place, read on": [layer("t", "TanH", "a", "a", "loss_weight: 2"), LOSS],
    "a loss that is read on": [
        dense("b", "x"),
        layer("l", "EuclideanLoss", "a b", "l"),
        layer("p", "Power", "l", "p", "loss_weight: 2 power_param { power: 2 }"),
    ],
    "a loss with no top": [dense("b", "a"), layer("l", "EuclideanLoss", "a b", "")],
}


@pytest.mark.parametrize("case", AFTER_A)
def test_gradients_are_true_whatever_the_diffs_held(case):
    net = build("force_backward: true", dense("a", "x"), *AFTER_A[case])
    weighted = {
        blob
        for step in net.steps
        for blob, weight in zip(step.top, step.loss_weights, strict=True)
        if weight
    }
    given = {steps(net)[name].top[i] for name, i in outputs(net.steps)}  # where force starts
    for blob in set(net.blobs.values()) - weighted - given:
        blob.diff = np.nan
    assert run(net) == run(net) != 0
    x, weights = net.blobs["x"], net.params["a"][0]
    assert_close(x.diff, slope(net, x.data), 1e-6)
    assert_close(weights.diff, 2 * slope(net, weights.data), 1e-6)  # two backwards add up


def test_splits_have_caffes_names():
    net = build(dense("a", "x", "loss_weight: 0.5"), LOSS)
    assert list(net.layers) == ["input", "a", "a_a_0_split", "loss"]
    split = steps(net)["a_a_0_split"]
    assert (split.automatic, split.top_names) == (True, ["a_a_0_split_0", "a_a_0_split_1"])
    assert steps(net)["loss"].bottom == [net.blobs["a_a_0_split_1"]]
    assert list(net.params) == ["a"]


def test_only_what_is_needed_runs_backward():
    frozen = "param { lr_mult: 0 } param { lr_mult: 0 }"
    net = build(dense("f", "x", frozen), dense("a", "f"), dense("spare", "a"), LOSS)
    plan = {step.name: step.propagate_down for step in net.steps if step.needs_backward}
    assert plan == {"a": [False], "a_a_0_split": [True], "loss": [True]}


@pytest.mark.parametrize("force", [False, True])
def test_only_force_backward_passes_a_stop(force):
    stop = "propagate_down: false param { lr_mult: 0 }"
    net = build(f"force_backward: {force}", dense("b", "x"), dense("a", "b", stop), LOSS)
    run(net)
    for blob in (net.blobs["x"], net.params["b"][0], net.params["a"][0]):
        assert blob.diff.any() == force
    assert net.params["a"][1].diff.all()


def test_labels_never_get_a_gradient():
    loss = layer("loss", "SoftmaxWithLoss", "x label", "loss", "propagate_down: [true, true]")
    net = build("force_backward: true input: 'label' input_shape { dim: 2 }", loss)
    assert steps(net)["loss"].propagate_down == [True, False]


def test_a_permissive_share_needs_only_the_count():
    first = dense("b", "x", "param { name: 'w' }", outputs=2)
    net = build(first, dense("a", "b", "param { name: 'w' share_mode: PERMISSIVE }"), LOSS)
    run(net)
    owner, other = net.params["b"][0], net.params["a"][0]
    assert (owner.shape, other.shape) == ((2, 4), (4, 2))
    assert np.shares_memory(owner.data, other.data)
    assert_close(owner.diff, slope(net, owner.data), 1e-6)


def test_layers_of_one_name_are_both_kept():
    net = build(layer("t", "TanH", "x", "y"), layer("t", "ReLU", "y", "z"))
    assert list(net.layers) == ["input", "t", "t#2"]


def test_an_input_can_be_reshaped():
    net = build(dense("a", "x", "loss_weight: 2"))
    net.blobs["x"].reshape(5, 4)
    assert run(net) == pytest.approx(2 * net.blobs["a"].data.sum())
    assert net.blobs["a"].shape == (5, 4)


def test_numpys_seed_decides_the_parameters():
    first, second = (build(dense("a", "x")).params["a"][0].data for _ in range(2))
    assert first.all()
    np.testing.assert_array_equal(first, second)


NAMED = dense("a", "x", "param { name: 'w' lr_mult: 1 }")


@pytest.mark.parametrize(
    ("parts", "problem"),
    [
        ([dense("bad", "xx")], "no earlier layer has the top 'xx'. Did you mean 'x'"),
        ([NAMED, layer("bad", "ReLU", "x", "a")], "'a' is already a top of 'a'"),
        ([NAMED, layer("bad", "ReLU", "x", "x")], "in place, because 'a' reads it too"),
        ([dense("a", "x", "loss_weight: 1"), layer("bad", "ReLU", "a", "a")], "has a loss weight"),
        ([dense("bad", "x", "propagate_down: [t, t]")], "2 values for 1 bottom"),
        ([dense("bad", "x", "param [{}, {}, {}]")], "3 parameters, but the layer has 2"),
        ([NAMED, dense("bad", "a", "param { name: 'w' }", 2)], r"\(2, 4\) here, but \(4, 4\)"),
        ([NAMED, dense("bad", "a", "param { name: 'w' lr_mult: 2 }")], "lr_mult 2 here, but 1"),
        ([layer("bad", "EuclideanLoss", "x", "y")], "takes exactly 2 bottoms"),
    ],
)
def test_an_error_names_the_layer(parts, problem):
    with pytest.raises(ValueError, match=rf"line \d, column \d+: layer 'bad': .*{problem}"):
        build(*parts)


def test_an_error_in_forward_names_the_layer():
    net = build("input: 'y' input_shape { dim: 2 }", layer("bad", "SoftmaxWithLoss", "x y", "l"))
    net.blobs["y"].data = 4
    with pytest.raises(ValueError, match=r"layer 'bad': .*the label 4"):
        net.forward()


def test_a_wrong_name_gets_the_nearest():
    with pytest.raises(KeyError, match="Did you mean 'conv1'"):
        build(dense("conv1", "x")).params["conv"]


def test_force_backward_starts_at_the_outputs_diffs():
    net = lk.Net(
        """force_backward: true input: "x" input_shape { dim: 2 }
        layer { type: "Power" bottom: "x" top: "y" power_param { scale: 3 } }
        layer { type: "ReLU" bottom: "y" top: "y" }"""
    )
    net.blobs["x"].data = [1, -1]
    net.forward()
    net.blobs["y"].diff = 2
    net.backward()
    assert net.blobs["x"].diff.tolist() == [6, 0]
