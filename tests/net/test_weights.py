import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import layerkit as lk
from tests.helpers import normal, one_line
from tests.net.text import caffemodel, dense, field, layer

HEAD = "input: 'x' input_shape { dim: [2, 4] }\n"
TEXT = HEAD + dense("a", "x", outputs=3) + layer("relu", "ReLU", "a", "a") + dense("b", "a")
VALUES = {
    "a": [normal(3, 4), normal(3)],
    "relu": [],
    "b": [normal(4, 3, seed=1), np.zeros(4)],
    "only in training": [normal(7)],
}
WHOLE = caffemodel(VALUES)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="model.caffemodel"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


def held(net):
    return [blob.data.tolist() for blobs in net.params.values() for blob in blobs]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "form",
    [
        {},
        {"double": True},
        {"old_sizes": True},
        {"version": 1, "old_sizes": True},
        {"version": 0, "old_sizes": True},
        {"extra": field(9001, field(1, b"a fork's block")) + field(9002, 5)},
    ],
    ids=str,
)
def test_each_form_of_file(saved, form):
    net = lk.Net(TEXT, weights=saved(caffemodel(VALUES, **form)))
    dtype = np.float64 if form.get("double") else np.float32
    assert held(net) == [array.astype(dtype).tolist() for array in VALUES["a"] + VALUES["b"]]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (
            caffemodel(VALUES | {"b": [normal(3, 4), normal(4)]}),
            r": layer 'b': param\[0\] has shape \(3, 4\) in the file, but the net needs \(4, 3\)",
        ),
        (caffemodel(VALUES | {"b": [normal(1, 1, 4, 3), normal(4)]}), r": layer 'b': param\[0\]"),
        (caffemodel(VALUES | {"b": [normal(4, 3)]}), ": layer 'b': the file has 1 parameter, but"),
        (caffemodel(VALUES | {"relu": [normal(1)]}), ": layer 'relu': the file has 1 parameter"),
        (
            WHOLE.replace(field(5, bytes(16)), field(55, bytes(15))),
            r": layer 'b': param\[1\] has 0 values for shape \(4,\)",
        ),
        (
            WHOLE[: WHOLE.index(bytes(16))],
            " is cut short.* the weights of layer 'b' cannot be read",
        ),
        (WHOLE[:-1], " is cut short, damaged or no .caffemodel$"),
        (TEXT.encode(), " is cut short, damaged or no .caffemodel"),
        (b"version https://git-lfs.github.com/spec/v1\nsize 5\n", " is a Git LFS pointer"),
        (b"\x89HDF\r\n\x1a\n", " is in HDF5"),
        (b"PK\x03\x04", " is a zip archive"),
        (b"\n<!DOCTYPE html>\n<html>", " is a web page"),
        (gzip.compress(WHOLE), " is compressed with gzip"),
        (field(1, 500) + field(2, b"iter_500.caffemodel"), " is no .* as a .solverstate"),
        (
            WHOLE.replace(field(5, bytes(16)), field(12, bytes(16))),
            r": layer 'b': param\[1\] is in NVCaffe's raw_data",
        ),
        (b"", " has weights for no layer, but the net needs them for a and b"),
        (caffemodel({"c": [normal(2)]}), " has weights for c, but the net needs them for a and b"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_changes_nothing(saved, content, problem):
    net = lk.Net(TEXT)
    before = held(net)
    with pytest.raises(ValueError, match=f"model.caffemodel{problem}"):
        net.copy_from(saved(content))
    assert held(net) == before and "Drew x, a/param[1] and b/param[1]" in one_line(lk.check(net))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("net: 'train.prototxt' base_lr: 0.01", "line 1, column 1: this is a solver's prototxt"),
        ("version https://git-lfs.github.com/spec/v1\nsize 5\n", "is a Git LFS pointer"),
        ("<html><body>", "is a web page"),
    ],
)
def test_a_wrong_kind_of_net_is_named(saved, text, problem):
    with pytest.raises(ValueError, match=problem):
        lk.Net.from_file(saved(text.encode()))


def test_weights_that_diverged_are_loaded_with_a_warning(saved):
    path = saved(caffemodel(VALUES | {"b": [normal(4, 3), [0, np.nan, 0, 0]]}))
    with pytest.warns(UserWarning, match=r"model.caffemodel holds NaN for b/param\[1\], as after"):
        net = lk.Net(TEXT, weights=path)
    assert np.isnan(net.params["b"][1].data[1])


def test_weights_are_copied_in_the_files_order(saved):
    shared = "param { name: 'w' }"
    head = "input: 'x' input_shape { dim: [1, 1] }"
    net = lk.Net(head + dense("a", "x", shared, 1) + dense("b", "x", shared, 1))
    for last, names in enumerate(["ba", "ab", "aa"], 1):
        parts = (caffemodel({name: [[[k * last]], [0]]}) for k, name in enumerate(names))
        net.copy_from(saved(b"".join(parts)))
        assert net.params["a"][0].data == net.params["b"][0].data == last


def test_a_file_past_the_limit_is_not_read(saved):
    with open(path := saved(b""), "wb") as file:
        file.truncate(2**31)
    with pytest.raises(ValueError, match="larger than the 2 GiB"):
        lk.Net(TEXT, weights=path)


@pytest.mark.filterwarnings("error")
def test_layers_without_weights_are_named_until_a_file_has_them(saved):
    with pytest.warns(UserWarning, match="first has no weights for b") as caught:
        net = lk.Net(TEXT, weights=saved(caffemodel({"a": VALUES["a"]}), "first"))
    assert caught[0].filename == __file__
    assert "No file gave weights to b. Drew x and b/param[1]" in one_line(lk.check(net))
    net.copy_from(saved(caffemodel({"b": VALUES["b"]})))
    assert "gradient. Drew x at random." in one_line(lk.check(net))  # not b's given zeros


@pytest.mark.filterwarnings("error")
def test_a_layer_gets_the_weights_that_it_shares(saved):
    shared = "param { name: 'w' } param { name: 'b' }"
    path = saved(caffemodel({"b": [np.eye(4), np.zeros(4)]}))
    net = lk.Net(HEAD + dense("a", "x", shared) + dense("b", "a", shared), weights=path)
    assert held(net)[0] == np.eye(4).tolist() and "Drew x at random" in one_line(lk.check(net))


def test_pycaffes_order_of_arguments_is_explained():
    with pytest.raises(ValueError, match=r"pass weights='model\.caffemodel'"):
        lk.Net.from_file("deploy.prototxt", "model.caffemodel")


def test_protobuf_and_torch_load_only_when_they_are_used():
    script = (
        f"import sys, layerkit as lk; net = lk.Net({TEXT!r}); lk.compare(net, net, {{}});"
        "print(*{'google.protobuf', 'torch'} & set(sys.modules))"
    )
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root).split() == []
