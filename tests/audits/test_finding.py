"""Finding layers, and telling changed stock ones. Nothing here is compiled or run."""

import shutil
import warnings
from pathlib import Path

import pytest

import layerkit as lk
from layerkit import registry
from layerkit.audits.differences import declared_differences
from layerkit.audits.finding import Names, layers_in
from layerkit.cpp import stock

FORK = Path(__file__).parents[2] / "examples" / "fork"
LAYERS = FORK / "src" / "caffe" / "layers"


def found(folder):
    return {each.type: each for each in layers_in(folder, None, None)}


def test_the_example():
    layers = found(FORK)
    assert len(layers) == 12 and not {"SameShape", "Schedule"} & layers.keys()
    assert [name for name, each in layers.items() if each.has_kernels] == ["Blend"]
    assert [name for name, each in layers.items() if not each.has_backward] == ["Step"]
    assert [name for name, each in layers.items() if each.is_changed] == ["Dropout", "TanH"]
    assert list(found(LAYERS / "blend_layer.cu")) == ["Blend"]


@pytest.mark.parametrize(
    "text, expected",
    [
        ("import caffe as c\nclass A(c.Layer):\n def forward(s, b, t): print 'old'", {"A": False}),
        ("from caffe import *\nclass A(Layer):\n def forward(s): f()", {"A": False}),
        ("from keras.layers import Layer\nclass A(Layer):\n def forward(s): f()", {}),
        ("class A(torch.nn.Module):\n def forward(s): f()\n def backward(s): f()", {}),
        ("class A:\n setup = reshape = forward = backward = f", {"A": True}),
        ("import layerkit as lk\nclass A(lk.layers.ReLU): pass", {"A": True}),
        ("from base import Base\nclass A(Base):\n def forward(s): f()", {"A": True}),
        ("import base\nclass A(base.Base):\n forward = f\n def backward(s): pass", {"A": False}),
        ("class A(caffe.Layer, other.Mixin):\n def forward(s): f()", {"A": True}),
        ("class A(caffe.Layer):\n def forward(", {"A": True}),
    ],
)
def test_python_classes_and_their_backward(tmp_path, text, expected):
    (tmp_path / "base.py").write_text("class Base(caffe.Layer):\n def backward(s): f()")
    (tmp_path / "own.py").write_text(text + "\n")
    assert {name: each.has_backward for name, each in found(tmp_path).items()} == expected


def test_namesakes_in_folders_of_any_name_are_told_apart(tmp_path):
    for folder in (tmp_path, tmp_path / "old", tmp_path / "build"):
        folder.mkdir(exist_ok=True)
        shutil.copy(LAYERS / "window_layer.cpp", folder)
    layers = layers_in(tmp_path, None, None)
    names = list(map(Names(layers, tmp_path).of, layers))
    assert names == ["old/window_layer.cpp:WindowLayer", "window_layer.cpp:WindowLayer"]


def test_a_layer_behind_a_flag_is_not_lost(tmp_path):
    text = (LAYERS / "window_layer.cpp").read_text()
    (tmp_path / "window_layer.cpp").write_text(f"#ifdef USE_OPENCV\n{text}#endif\n")
    assert found(tmp_path)["Window"].has_backward


def test_a_backward_behind_a_flag_is_not_lost_if_the_header_is_not_behind_it(tmp_path):
    (tmp_path / "a.hpp").write_text("template <class T> class ALayer : public Layer<T> {};")
    passes = (
        f"template <class T> void ALayer<T>::{x}ward_cpu() {{ f(); }}" for x in ("For", "Back")
    )
    source = "#ifdef USE_OPENCV", *passes, "REGISTER_LAYER_CLASS(A);", "#endif"
    (tmp_path / "a.cpp").write_text("\n".join(source))
    layer = found(tmp_path)["A"]
    assert layer.has_backward and layer.source.name == "a.cpp"


def test_a_patch_of_a_layers_kernels_is_found_beside_the_tree_that_it_is_for(tmp_path):
    tree, patch = tmp_path / "tree", tmp_path / "patch/src/caffe/layers"
    shutil.copytree(FORK, tree)
    (tree / "include/caffe").mkdir(parents=True, exist_ok=True)
    patch.mkdir(parents=True)
    shutil.copy(LAYERS / "blend_layer.cu", patch)
    (layer,) = layers_in(tmp_path / "patch", tree, None)
    assert (layer.type, layer.source) == ("Blend", patch / "blend_layer.cu")


@pytest.fixture
def fork(tmp_path, monkeypatch):
    """A copy of the example, whose Dropout is taken for a version in Caffe's history."""
    files = LAYERS / "dropout_layer.cpp", FORK / "src/caffe/proto/caffe.proto"
    table = stock._table().union(*(stock.digests_of(path, path.read_text()) for path in files))
    monkeypatch.setattr(stock, "_table", lambda: table)
    monkeypatch.setattr(registry, "_of_forks", {})
    shutil.copytree(FORK / "src", tmp_path / "src")
    return tmp_path


def edit(fork, name, old, new):
    (path,) = fork.rglob(name)
    assert old in path.read_text()
    path.write_bytes(path.read_text().replace(old, new).encode())


def test_comments_includes_and_white_space_are_no_change(fork):
    edit(fork, "dropout_layer.cpp", "namespace caffe {", "#include <map>\n/* x */namespace caffe{")
    edit(fork, "dropout_layer.cpp", "\n", "\r\n")
    edit(fork, "caffe.proto", "default = 0.5];", "default = .50]; optional int32 unread = 2;")
    assert found(fork)["Dropout"].is_passed_over


def test_a_default_alone_is_a_change(fork):
    edit(fork, "caffe.proto", "default = 0.5", "default = 0.2")
    layer = found(fork)["Dropout"]
    assert layer.is_changed and not layer.changes.files
    said = list(declared_differences(layer))
    assert said == ["The default of dropout_ratio is 0.2, and 0.5 in Caffe."]


def test_a_new_option(fork):
    edit(fork, "caffe.proto", "default = 0.5];", "default = 0.5]; optional float keep = 2;")
    edit(fork, "dropout_layer.cpp", "dropout_ratio()", "keep()")
    said = list(declared_differences(found(fork)["Dropout"]))
    assert said == ["It has 1 option that Caffe's lacks: keep."]


def test_a_net_is_warned_once_of_a_changed_type(fork):
    lk.cpp.register(fork)
    text = 'input: "x" input_shape { dim: 2 }'
    for i, kind in enumerate(("TanH", "Dropout", "TanH", "ReLU")):
        text += f' layer {{ name: "l{i}" type: "{kind}" bottom: "x" top: "y{i}" }}'
    (fork / "net.prototxt").write_text(text)
    with warnings.catch_warnings(record=True, action="always") as caught:
        lk.Net.from_file(fork / "net.prototxt")
    (message,) = (str(each.message) for each in caught)
    assert "the fork has changed TanH" in message and "tanh_layer.cpp" in message
