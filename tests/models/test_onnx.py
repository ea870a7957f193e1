import sys

import numpy as np
import pytest

import layerkit as lk
from layerkit.cli import app
from tests.helpers import one_line
from tests.models import graphs
from tests.models.test_model import blamed, column, compared
from tests.net.text import caffemodel

WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2]}


@pytest.fixture
def graph(onnx, tmp_path):
    return lambda *changes, **more: graphs.saved(onnx, tmp_path / "model.onnx", *changes, **more)


def test_the_right_graph_is_proved_forward(graph):
    path = graph(shape=("batch", 3, 8, 8))
    content, report = path.read_bytes(), lk.compare(graphs.net(), path, {})
    assert "PASS: Net against model.onnx (compare, float32, cpu)" in str(report)
    assert "no gradients, so only forward was compared" in one_line(report)
    tops = column(report, "top")
    assert (tops["conv/bn"], tops["norm"], tops["drop"]) == ("fused", "agrees", "copies")
    assert column(report, "port")["pool"] == "pool (MaxPool)" and path.read_bytes() == content
    assert lk.compare(str(path), graphs.net(), {}).findings == []


@pytest.mark.parametrize(
    ("nodes", "weights", "layer", "says"),
    [
        ({}, {"kernel": lambda w: w[:, ::-1]}, "conv", "three channels in reverse order"),
        ({}, {"kernel": lambda w: w + 0.5}, "conv", "the port has conv (Conv), which is off"),
        ({}, {"kernel": np.cos, "mean": np.cos, "matrix": np.cos}, "conv", "equals its param[0]"),
        ({"conv": [("Conv", "kernel", {})]}, {}, "conv", "of shape (1, 6, 6, 6) for (1, 6, 8, 8)"),
        ({}, {"mean": lambda x: x * 2}, "conv/bn", "If the port fuses it with conv/scale"),
        ({}, {"shift": lambda x: x * 2}, "conv/scale", "equals its param[1]"),
        ({}, {"bias": lambda x: x + 1}, "fc", "equals its param[1]"),
        ({"relu": [("Clip", "zero six", {})]}, {}, "relu", "ReLU6, which stops at 6"),
        ({"relu": [("Elu", "", {})]}, {}, "relu", "the port has relu (Elu)"),
        ({"norm": []}, {}, "norm", "as if nothing stood there. This shows on drawn inputs with"),
        ({"norm": [("LRN", "", {"size": 3, "alpha": 3e-6})]}, {}, "norm", "alpha is 3e-06"),
        ({"pool": [("MaxPool", "", WINDOW)]}, {}, "pool", "set round_mode: FLOOR, or in the port"),
        ({"pool": [("MaxPool", "", WINDOW)]}, {}, "pool", "onnxruntime cannot run fc (Gemm)"),
        ({"start": [("Div", "six", {})]}, {}, "conv", "another bottom, start (Div), on which"),
        (
            {"flat": [("Transpose", "", {"perm": [0, 2, 3, 1]}), ("Flatten", "", {})]},
            {},
            "fc",
            "flattens in the order H, W, C",
        ),
        ({"prob": [("LogSoftmax", "", {})]}, {}, "prob", "the port has prob (LogSoftmax)"),
    ],
)
def test_a_mistake_in_a_graph_is_located(graph, nodes, weights, layer, says):
    report = compared(graphs.net(), graph(nodes, weights))
    assert blamed(report) == [("forward-mismatch", f"{layer}/top[0]")]
    assert says in one_line(report)


def test_the_command_line_takes_a_graph(graph, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    weights = {name: [blob.data for blob in blobs] for name, blobs in graphs.net().params.items()}
    (tmp_path / "w.caffemodel").write_bytes(caffemodel(weights))
    (tmp_path / "net.prototxt").write_text(graphs.TEXT)
    for nodes, status in (({}, 0), ({"relu": []}, 1)):
        with pytest.raises(SystemExit) as exit:
            app(["compare", "net.prototxt", graph(nodes).name, "--weights", "w.caffemodel"])
        assert (capfd.readouterr().err, exit.value.code) == ("", status)


def test_a_graph_that_cannot_be_compared_says_why(graph):
    with pytest.raises(ValueError, match=r"takes 'image' in the shape \(1, 8, 8, 3\), and the net"):
        compared(graphs.net(), graph(shape=(1, 8, 8, 3)))
    with pytest.raises(ValueError, match="takes float32, so it cannot be compared in float64"):
        compared(graphs.net(), graph(), dtype="float64")
    with pytest.raises(ValueError, match=r"cannot run norm \(Unknown\) of model\.onnx"):
        compared(graphs.net(), graph({"norm": [("Unknown", "", {})]}))


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b"", "is cut short, damaged or no ONNX file"),
        (b"\x08\x08\x3a\x7f", "is cut short, damaged or no ONNX file"),
        (b"version https://git-lfs.github.com/spec/v1", "is a Git LFS pointer"),
        (None, "larger than the limit of 2 GiB"),
    ],
)
def test_a_bad_file_is_named(onnx, tmp_path, content, says):
    path = tmp_path / "model.onnx"
    with path.open("wb") as file:
        file.truncate(2**31) if content is None else file.write(content)
    with pytest.raises(ValueError, match=says):
        compared(graphs.net(), path)


def test_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    (tmp_path / "model.onnx").touch()
    with pytest.raises(ImportError, match=r"layerkit\[onnx\]"):
        compared(graphs.net(), tmp_path / "model.onnx")
