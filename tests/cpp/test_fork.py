import pickle
from pathlib import Path

import numpy as np
import pytest

import layerkit as lk
from layerkit.cpp.fork import Fork
from layerkit.cpp.layer import CppLayer
from layerkit.cpp.program import Program
from layerkit.cuda import CompileError
from tests.cpp.samples import FORK, LAYERS, write_layer
from tests.helpers import codes, one_line, run_forward, verdict_on

CUBE = LAYERS / "cube_layer.cpp"


def test_other_sources_and_the_forks_additions_to_the_core():
    layer = lk.cpp.load(CUBE)
    assert run_forward(layer, [-1, 2])[1][0].data.tolist() == [0, -8]
    assert lk.check(layer, [(2, 3)]).findings == []
    assert codes(verdict_on(lk.cpp.load(CUBE, factor=2), [(2, 3)])) == ["wrong-scale"]


def test_gpu_code_that_is_declared_and_not_defined(emulator):
    report = lk.check(lk.cpp.load(CUBE), [(2, 3)], device=emulator)
    assert codes(report, "warning") == ["cpu-fallback"]
    assert "CubeLayer has no forward_gpu and CubeLayer has no backward_gpu" in one_line(report)


@pytest.mark.parametrize("name", ["twice_layer.cpp", "twice_layer.cu"])
def test_a_layer_with_no_cpu_code_takes_the_emulator_and_says_so(name, emulator):
    report = lk.check(lk.cpp.load(LAYERS / name), [(2, 3)])
    assert "no CPU forward and backward, so the emulator stands in for cpu" in one_line(report)


def test_a_header_of_many_layers():
    header = FORK / "include/caffe/vision_layers.hpp"
    with pytest.raises(ValueError, match=r"several layers: .*ReLULayer, CubeLayer and TwiceLayer"):
        lk.cpp.load(header)
    with pytest.raises(ValueError, match=r"no layer 'Cub'\. Did you mean 'CubeLayer'"):
        lk.cpp.load(header, "Cub")
    assert run_forward(lk.cpp.load(header, "Cube"), [2])[1][0].data == -8


def test_a_folder_supplies_only_what_is_lacking(registry):
    def relu(fields):
        layer = lk.layer_from_prototxt(f'type: "ReLU" relu_param {{ {fields} }}')
        return run_forward(layer, [9])[1][0].data

    assert lk.cpp.register(FORK) == ["Cube", "ReLU", "Twice"]
    assert (relu("negative_slope: 0"), relu("ceiling: 7")) == (9, 7)
    with pytest.raises(ValueError, match=r"line 1, column 27: .*Did you mean 'ceiling'"):
        relu("celing: 7")
    lk.cpp.register(LAYERS / "relu_layer.cpp")
    assert relu("negative_slope: 0") == 6


def test_a_forks_net(registry):
    lk.cpp.register(FORK)
    text = """layer { name: "data" type: "LabelData" top: "x" }
        layer { name: "tanh" type: "TanH" bottom: "x" top: "y" }
        layer { name: "cube" type: "Cube" bottom: "y" top: "z" loss_weight: 1 }"""
    net = lk.Net(text, inputs={"x": (2,)})
    net.blobs["x"].data = [-1, 1]
    net.forward()
    np.testing.assert_allclose(net.blobs["z"].data, [0, -(np.tanh(1) ** 3)])


def test_a_loose_file_needs_the_tree_that_it_builds_on(tmp_path):
    path = write_layer(
        tmp_path / "small_layer.cpp", "top[0]->CopyFrom(*bottom[0]); top[0]->Negate();"
    )
    with pytest.raises(CompileError, match=r"no member named .Negate"):
        lk.cpp.load(path)
    assert run_forward(lk.cpp.load(path, caffe_root=FORK), [2])[1][0].data == -2
    with pytest.raises(ValueError, match="which is no Caffe tree"):
        lk.cpp.load(path, caffe_root=tmp_path)


def test_what_cannot_be_carried_over_is_named(tmp_path):
    path = write_layer(tmp_path / "small_layer.cpp", "top[0]->data()->Shrink();")
    with pytest.raises(CompileError, match=r"\nShrink: .*/include/caffe/syncedmem.hpp has that"):
        lk.cpp.load(path, caffe_root=FORK)


def test_a_fork_is_read_once_and_listed_with_no_compiler(monkeypatch):
    reads, read_bytes = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: reads.append(path) or read_bytes(path))
    with monkeypatch.context() as no_tools:
        no_tools.setenv("PATH", "")
        fork = Fork(FORK)
        programs = {each.name: Program(fork, each) for each in fork.layer_classes()}
    assert {"CubeLayer", "ReLULayer", "TwiceLayer"} <= set(programs)
    assert len({id(program.schema) for program in programs.values()}) == 1
    assert run_forward(CppLayer(programs["CubeLayer"]), [2])[1][0].data == -8
    assert run_forward(CppLayer(programs["ReLULayer"]), [9])[1][0].data == 6
    of_the_fork = [path for path in reads if path.is_relative_to(FORK)]
    assert CUBE in of_the_fork and len(of_the_fork) == len(set(of_the_fork))


def test_a_folder_lists_its_layers_and_no_other_class(tmp_path):
    write_layer(tmp_path / "small_layer.cpp")
    (tmp_path / "more.cpp").write_text("struct Odd : SmallLayer {}; void Net::Reshape() {}")
    (tmp_path / "test_small.cpp").write_text("struct MockLayer : Layer {};")
    assert [each.name for each in Fork(tmp_path).layer_classes()] == ["Odd", "SmallLayer"]


def test_a_block_that_one_layer_implies_is_not_anothers(tmp_path):
    write_layer(tmp_path / "small_layer.cpp", "this->layer_param_.small_param();")
    (tmp_path / "a.proto").write_text("message SmallParameter { optional int32 n = 1; }")
    fork = Fork(tmp_path)
    assert "small_param" in fork.schema(fork.layer_class("Small")).messages["LayerParameter"]
    assert "small_param" not in fork.schema().messages["LayerParameter"]


def test_a_fork_is_opened_again_only_after_a_change(tmp_path):
    path = write_layer(tmp_path / "small_layer.cpp")
    fork = Fork(tmp_path)
    for change in (lambda: write_layer(path, "edit();"), (tmp_path / "a.h").touch, path.unlink):
        pickled = pickle.dumps(Program(fork, fork.layer_class("Small")))
        assert fork.refreshed() is fork
        change()
        assert fork.refreshed() is not fork
        fork = fork.refreshed()
    with pytest.raises(ValueError, match="has no layer 'SmallLayer'"):
        pickle.loads(pickled)


def test_a_registered_type_is_built_as_its_file_is_at_its_first_use(registry, tmp_path):
    path = write_layer(tmp_path / "small_layer.cpp", "stale();")
    lk.cpp.register(path)
    write_layer(path, "edited();")
    with pytest.raises(CompileError, match="edited"):
        lk.layer_from_prototxt('type: "Small"')
