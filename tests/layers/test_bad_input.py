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
        ("Convolution", {"kernel_size": 3}, "needs the option num_output"),
        ("Convolution", {"num_output": 2, "stride": 0}, "stride must be at least 1"),
        ("Convolution", {"num_output": 3, "group": 2}, r"group \(2\) must divide num_output"),
        ("Pooling", {"kernel_size": 2, "stride": 0}, "stride must be at least 1"),
        ("Pooling", {"kernel_h": 2}, "give kernel_size, or both kernel_h and kernel_w"),
        ("Pooling", {"global_pooling": True, "pad": 1}, "takes no kernel, stride or pad"),
        ("LRN", {"local_size": 4}, "must be odd"),
        ("Dropout", {"dropout_ratio": 1}, "must be below 1"),
        ("Log", {"base": 0}, "base must be positive"),
        ("Reshape", {"shape": (-1, -1)}, "may hold one -1"),
        ("Reshape", {"shape": {"dims": 1}}, "Did you mean 'dim'"),
        ("Tile", {"tiles": 2**40}, "must fit in 32 bits"),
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
        (
            "Convolution",
            {"num_output": 1, "kernel_size": 4},
            [(1, 1, 3, 9)],
            "larger than the input",
        ),
        ("Convolution", {"num_output": 2, "kernel_size": 1, "group": 2}, [(1, 3, 3)], "divide its"),
        ("Convolution", {"num_output": 1}, [(1, 1, 3)], "kernel_size has 0 values"),
        ("Deconvolution", {"num_output": 1, "kernel_size": 1, "pad": 2}, [(1, 1, 3)], "no output"),
        ("Pooling", {"kernel_size": 4}, [(1, 1, 3, 3)], "larger than the input"),
        ("Pooling", {"kernel_size": 2, "pad": 2}, [(1, 1, 3, 3)], "smaller than the kernel"),
        ("Pooling", {"kernel_size": 1, "stride": 2}, [(1, 1, 4, 4)], "last window is empty"),
        ("Concat", {}, [(2, 3), (3, 3)], "may differ on axis 1 alone"),
        ("Crop", {"axis": 0, "offset": 2}, [(3,), (2,)], "does not fit"),
        ("Reshape", {"shape": (4, -1)}, [(2, 3)], "6 values do not fit"),
        ("Scale", {}, [(2, 3), (2,)], r"must go on as \(2,\)"),
        ("LSTM", {"num_output": 1}, [(3, 2, 1), (2, 3)], r"needs the shape \(3, 2\)"),
    ],
)
def test_bad_shapes(name, options, shapes, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        run_forward(getattr(layers, name)(**options), *map(np.zeros, shapes))


@pytest.mark.parametrize(
    ("layer", "arrays"),
    [
        (layers.Embed(num_output=1, input_dim=2), [[0, 2]]),
        (layers.BatchReindex(), [normal(2, 1), [-1]]),
        (layers.HingeLoss(), [normal(1, 2), [2]]),
        (layers.MultinomialLogisticLoss(), [[[0.5, 0.5]], [2]]),
        (layers.InfogainLoss(), [normal(1, 2), [2], np.eye(2)]),
        (layers.Accuracy(), [normal(1, 2), [2]]),
    ],
)
def test_an_index_out_of_range(layer, arrays):
    with pytest.raises(ValueError, match="out of range: it must be a whole number from 0 to 1"):
        run_forward(layer, *arrays)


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
