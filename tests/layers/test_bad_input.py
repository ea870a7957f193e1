import numpy as np
import pytest

from layerkit import layers
from tests.helpers import normal, run_forward


@pytest.mark.parametrize("label", [3, -1, 0.5, np.nan, np.inf, 1e30])
def test_a_label_out_of_range(label):
    with pytest.raises(
        ValueError, match=r"SoftmaxWithLoss: bottom\[1\]\[1\] holds the label.*0 to 2"
    ):
        run_forward(layers.SoftmaxWithLoss(), normal(2, 3), [0, label])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ReLU", {"negative_slop": 1}, "no option 'negative_slop'. Did you mean 'negative_slope'"),
        ("ReLU", {"negative_slope": "1"}, "negative_slope must be a number"),
        ("ReLU", {"phase": "train"}, "phase must be 'TRAIN' or 'TEST'"),
        ("InnerProduct", {}, "needs the option num_output"),
        ("InnerProduct", {"num_output": 0}, "num_output must be at least 1"),
        ("InnerProduct", {"num_output": 2.5}, "num_output must be an integer"),
        ("SoftmaxWithLoss", {"normalization": "ALL"}, "must be one of FULL, VALID"),
    ],
)
def test_bad_options(name, options, message):
    with pytest.raises((ValueError, TypeError), match=f"{name}.*{message}"):
        getattr(layers, name)(**options)


@pytest.mark.parametrize(
    ("name", "options", "shapes", "message"),
    [
        ("EuclideanLoss", {}, [(2, 3), (3, 2)], r"bottom\[1\] has shape \(3, 2\).*same batch"),
        ("EuclideanLoss", {}, [(0, 3), (0, 3)], "no empty axis"),
        ("InnerProduct", {"num_output": 1, "axis": 2}, [(2, 3)], "axis 2 is out of range"),
        ("SoftmaxWithLoss", {}, [(2, 3), (3,)], "it needs 2 labels"),
    ],
)
def test_bad_shapes(name, options, shapes, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        run_forward(getattr(layers, name)(**options), *map(np.zeros, shapes))


def test_blobs_that_change_behind_a_layers_back():
    layer = layers.InnerProduct(num_output=2)
    bottom, top = run_forward(layer, normal(2, 3))
    with pytest.raises(ValueError, match="cannot work in place"):
        layer.setup(bottom, bottom)
    layer.setup(bottom, top)
    bottom[0].reshape(2, 4)
    with pytest.raises(ValueError, match="the weights need 3 values"):
        layer.forward(bottom, top)
    bottom[0].reshape(2, 3)
    layer.blobs[0].reshape(1)
    with pytest.raises(ValueError, match=r"parameters have shapes \[\(1,\), \(2,\)\]"):
        layer.forward(bottom, top)


def test_a_label_has_no_gradient():
    layer = layers.SoftmaxWithLoss()
    bottom, top = run_forward(layer, normal(2, 3), [0, 1])
    with pytest.raises(ValueError, match=r"bottom\[1\] has no gradient"):
        layer.backward(top, [True, True], bottom)
