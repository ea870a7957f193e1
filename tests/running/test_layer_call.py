import numpy as np
import pytest

import layerkit as lk
from layerkit.running.layer_call import LayerCall, failed_pass
from tests.helpers import normal
from tests.zoo.kit import Dropout, layer_rng

FLOAT = np.dtype(float)


def started(layer, *arrays, **options):
    call = LayerCall(layer, arrays, FLOAT, "cpu", **options)
    call.set_up(0)
    return call


def test_outputs_and_gradients():
    layer = lk.layers.InnerProduct(num_output=3, weight_filler={"type": "gaussian"})
    x, dy = normal(2, 4), normal(2, 3)
    call = started(layer, x)
    weight = layer.blobs[0].data
    np.testing.assert_allclose(call.forward()[0], x @ weight.T)
    for _ in range(2):  # the parameters' diffs do not pile up
        bottoms, params = call.pull_back([dy], [True])
        np.testing.assert_allclose(bottoms[0], dy @ weight)
        np.testing.assert_allclose(params[0], dy.T @ x)
    assert call.pull_back([dy], [False]).bottoms == {}


def test_each_call_keeps_its_own_context():
    layer, ones = Dropout(layer_rng), np.ones(64)
    calls, masks = [], []
    for seed in (1, 2):
        calls.append(started(layer, ones))
        masks += calls[-1].forward(seed)
    assert (masks[0] != masks[1]).any()
    for call, mask in zip(calls, masks, strict=True):
        np.testing.assert_array_equal(call.pull_back([ones], [True]).bottoms[0], mask)


def test_in_place_leaves_the_callers_array_alone():
    x = np.array([-1.0, 2.0])
    call = started(lk.layers.ReLU(), x, in_place=[0])
    assert call.top[0] is call.bottom[0]
    assert call.forward()[0].tolist() == [0, 2] and x.tolist() == [-1, 2]


def test_an_error_says_where_it_came_from():
    with pytest.raises(ValueError, match=r"Concat's setup, with bottom shapes \(2, 3\)") as raised:
        started(lk.layers.Concat(), normal(2, 3), normal(3, 3))
    assert failed_pass(raised.value) == "setup"
    with pytest.raises(ValueError, match="backward needs a forward"):
        started(lk.layers.ReLU(), normal(2)).pull_back([normal(2)], [True])
