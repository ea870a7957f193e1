"""What Caffe's recorded outputs leave out: randomness, state, files, and large blobs."""

import struct

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import layerkit as lk
from layerkit import layers
from tests.helpers import blobs, new_tops, normal, run_forward
from tests.layers.catalogue import FILLED


def top_of(layer, *arrays, **options):
    return run_forward(layer, *arrays, **options)[1][0].data


def test_dropout_drops_its_ratio_afresh_each_time():
    np.random.seed(0)
    layer = layers.Dropout(dropout_ratio=0.25)
    first, second = (top_of(layer, np.ones(40_000)) for _ in range(2))
    assert set(first) == {0, 1 / 0.75} and np.mean(first == 0) == pytest.approx(0.25, abs=0.01)
    assert np.mean((first == 0) & (second == 0)) == pytest.approx(0.25**2, abs=0.01)


def test_stochastic_pooling_picks_in_proportion():
    np.random.seed(0)
    x = np.tile([[1.0, 2], [0, 5]], (20_000, 1, 1, 1))
    picks = top_of(layers.Pooling(pool="STOCHASTIC", kernel_size=2), x)
    shares = [np.mean(picks == value) for value in (0, 1, 2, 5)]
    assert shares == pytest.approx([0, 1 / 8, 2 / 8, 5 / 8], abs=0.01)
    assert top_of(layers.Pooling(pool="STOCHASTIC", kernel_size=2, phase="TEST"), x[:1]) == 30 / 8


@pytest.mark.parametrize(("cls", "memories"), [(layers.RNN, 1), (layers.LSTM, 2)])
def test_a_sequence_in_two_halves_equals_the_whole(cls, memories):
    x, cont = normal(4, 2, 3), np.ones((4, 2))
    carrying = cls(num_output=2, **FILLED)
    whole = top_of(carrying, x, cont)

    bottom, top = run_forward(carrying, x[:2], cont[:2])
    bottom[0].data = x[2:]
    carrying.forward(bottom, top)
    np.testing.assert_allclose(top[0].data, whole[2:])
    carrying.reset()
    carrying.forward(bottom, top)
    assert not np.allclose(top[0].data, whole[2:])

    exposed, state = cls(num_output=2, expose_hidden=True), [np.zeros((1, 2, 2))] * memories
    exposed.blobs = carrying.blobs
    for half in (slice(2), slice(2, 4)):
        _, top = run_forward(exposed, x[half], cont[half], *state, tops=1 + memories)
        np.testing.assert_allclose(top[0].data, whole[half])
        state = [blob.data for blob in top[1:]]


def test_infogain_reads_its_matrix_from_a_file(tmp_path):
    matrix, path = [0.5, 0.25, 2, 1], tmp_path / "matrix.binaryproto"
    content = b"\x08\x01\x10\x01\x18\x02\x20\x02" + b"\x2a\x10" + struct.pack("<4f", *matrix)
    path.write_bytes(content)
    inputs = normal(3, 2), [0, 1, 1]
    assert top_of(layers.InfogainLoss(source=str(path)), *inputs) == top_of(
        layers.InfogainLoss(), *inputs, matrix
    )
    path.write_bytes(content[:-1])
    with pytest.raises(ValueError, match=r"InfogainLoss: cannot read source .* cut short"):
        top_of(layers.InfogainLoss(source=str(path)), *inputs)


def test_dummy_data_refills_only_its_random_tops():
    layer = layers.DummyData(shape=[(2, 3), (4,)], data_filler=[{"value": 7}, {"type": "gaussian"}])
    _, top = run_forward(layer, tops=2)
    assert (top[0].data == 7).all() and top[1].shape == (4,)
    top[0].data, drawn = 1, top[1].data.copy()
    layer.forward([], top)
    assert (top[0].data == 1).all() and (top[1].data != drawn).all()
    _, top = run_forward(layers.DummyData(num=[1, 2], channels=3, height=4, width=5), tops=2)
    assert [blob.shape for blob in top] == [(1, 3, 4, 5), (2, 3, 4, 5)]


def test_filter_is_set_up_for_every_sample_and_may_pass_none():
    layer, bottom, top = layers.Filter(), blobs(normal(3, 2), [0, 0, 0]), new_tops()
    layer.setup(bottom, top)
    assert top[0].shape == (3, 2)
    layer.forward(bottom, top)
    layer.backward(top, [True, False], bottom)
    assert top[0].shape == (0, 2) and not bottom[0].diff.any()


def test_ties_in_rankings():
    assert top_of(layers.Accuracy(), [[1, 1, 0]], [0]) == 0
    assert top_of(layers.ArgMax(top_k=2), [[1, 1, 0]]).ravel().tolist() == [1, 0]


@pytest.mark.parametrize("name", ["ReLU", "ELU", "AbsVal", "BNLL", "Softmax", "PReLU", "Dropout"])
def test_a_nan_is_not_hidden(name):
    assert np.isnan(top_of(getattr(layers, name)(), [[np.nan, 1]])[0, 0])
    assert np.isnan(top_of(layers.Pooling(kernel_size=2), [[[[0, np.nan], [1, 2]]]]))


def test_a_large_convolution_equals_the_formula():
    layer = layers.Convolution(num_output=3, kernel_size=3, pad=1, **FILLED)
    x = normal(5, 16, 50, 50)
    y = top_of(layer, x)
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    weights, bias = (blob.data for blob in layer.blobs)
    np.testing.assert_allclose(
        y, np.einsum("nchwij,ocij->nohw", windows, weights) + bias[:, None, None], atol=1e-10
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Convolution", {"num_output": 2, "kernel_size": 3, "stride": 2}),
        ("Pooling", {"kernel_size": 3, "stride": 2}),
        ("BatchNorm", {}),
        ("LRN", {}),
        ("Softmax", {"axis": -1}),
        ("PReLU", {}),
    ],
)
def test_threaded_sizes(name, options):
    shape = (4, 3, 280, 250) if name == "Softmax" else (3, 7, 100, 100)
    assert lk.check(getattr(layers, name)(**options), [shape]).verdict == "pass"


def test_an_option_that_is_set_later_is_checked_and_used():
    layer = layers.ReLU()
    bottom, top = run_forward(layer, [-1])
    layer.negative_slope = 0.5
    layer.forward(bottom, top)
    assert top[0].data == -0.5
    with pytest.raises(TypeError, match="negative_slope must be a number"):
        layer.negative_slope = "steep"


def test_a_nan_anywhere_in_a_long_softmax_row_is_not_hidden():
    rows = np.where(np.eye(70), np.nan, normal(70, 70))
    assert np.isnan(top_of(layers.Softmax(), rows)).all()
