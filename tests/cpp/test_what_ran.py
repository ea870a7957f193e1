"""The code that runs is the code that was named, as the compiler reads it, and reports say so."""

import pytest

import layerkit as lk
from layerkit.cpp.fork import Fork
from layerkit.cpp.program import Program
from layerkit.cuda import CompileError
from layerkit.traits import traits_of
from tests.cpp.samples import LAYERS, PLANTED, planted, write_layer
from tests.helpers import one_line, run_forward, verdict_on

HEADER = """#include "caffe/layers/neuron_layer.hpp"
namespace caffe { template <class T> struct SmallLayer : NeuronLayer<T> {
  using NeuronLayer<T>::NeuronLayer; typedef const vector<Blob<T>*>& Blobs;
  void Forward_cpu(Blobs, Blobs);
  void Backward_cpu(Blobs, const vector<bool>&, Blobs) { NOT_IMPLEMENTED; }
}; }"""
SOURCE = """#include "caffe/layers/small.hpp"
namespace caffe { template <class T> void SmallLayer<T>::Forward_cpu(Blobs, Blobs top) {
  top[0]->mutable_cpu_data()[0] = VALUE; }
INSTANTIATE_CLASS(SmallLayer); REGISTER_LAYER_CLASS(Small); }"""
# The estimate of each #if here is wrong, and the class and one gradient are behind macros.
DISTANCE = """#include "caffe/layers/loss_layer.hpp"
#define NAMED(name) name##Layer
#define TARGET bottom[1]
#define VERSION 2
namespace caffe {
#if VERSION == 1
template <class T> struct OldLayer : LossLayer<T> {};
#else
template <class T> struct NAMED(Distance) : LossLayer<T> {
  using LossLayer<T>::LossLayer; typedef const vector<Blob<T>*>& Blobs;
  T gap(Blobs bottom) { return bottom[0]->cpu_data()[0] - TARGET->cpu_data()[0]; }
  void Forward_cpu(Blobs bottom, Blobs top) {
#ifdef CPU_ONLY
    top[0]->mutable_cpu_data()[0] = gap(bottom) * gap(bottom) / 2;
#endif
  }
  void Backward_cpu(Blobs top, const vector<bool>& down, Blobs bottom) {
    T gradient = gap(bottom) * top[0]->cpu_diff()[0];
    if (down[0]) bottom[0]->mutable_cpu_diff()[0] = gradient;
#ifndef INT_MAX
    NOT_IMPLEMENTED;
#else
#include "second.inc"
#endif
  }
};
#endif
}"""


def remarks(layer):
    return " ".join(traits_of(layer).remarks)


def test_the_preprocessor_decides_which_class_and_which_gradients_there_are(tmp_path):
    (tmp_path / "distance.cpp").write_text(DISTANCE)
    (tmp_path / "second.inc").write_text("if (down[1]) TARGET->mutable_cpu_diff()[0] = gradient;")
    layer = lk.cpp.load(tmp_path / "distance.cpp")
    report = verdict_on(layer, [(1,), (1,)])
    assert "wrong-scale: The gradient of bottom[1] is -1 times" in one_line(report)
    assert "For cpu it was built with CPU_ONLY." in remarks(layer)


def test_of_two_versions_the_named_one_runs(tmp_path):
    def main(name, wanted=None):
        return Program.of(Fork(tmp_path / name), wanted).builder.main.path.relative_to(tmp_path)

    for folder, value in (("one", "1"), ("two", "2")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "small.hpp").write_text(HEADER)
        (tmp_path / folder / "small.cpp").write_text(SOURCE.replace("VALUE", value))
    (tmp_path / "two/a_copy.cpp").write_text(SOURCE)
    (tmp_path / "two/whole.cu").write_text(SOURCE)
    write_layer(tmp_path / "two/inline.hpp")
    for name in ("a_copy.cpp", "whole.cu", "inline.hpp"):
        assert str(main(f"two/{name}")) == f"two/{name}"
    assert str(main("two/small.hpp")) == "two/small.cpp"

    layer = lk.cpp.load(tmp_path, "Small")
    assert run_forward(layer, [0])[1][0].data == 1
    assert f"Small ran from {tmp_path}/one/small.cpp and small.hpp." in remarks(layer)
    assert "Another SmallLayer, in ../two/a_copy.cpp" in remarks(layer)


def test_a_header_takes_no_methods_from_another_headers_source(tmp_path):
    for name, text in {"small.hpp": HEADER, "new.hpp": HEADER, "small.cpp": SOURCE}.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=r"small\.cpp defines only for another class of that"):
        run_forward(lk.cpp.load(tmp_path / "new.hpp"), [0])


def test_a_report_names_the_files_of_each_device(emulator):
    kernels = PLANTED.with_suffix(".cu")
    report = lk.check(lk.cpp.load(kernels), [(2,)])
    assert f"Planted ran from {PLANTED} and planted_layer.hpp." in report._details.remarks
    assert "Nothing in planted_layer.cu ran" in " ".join(report._details.remarks)
    report = lk.check(planted(), [(2,)], device=emulator)
    assert "Its GPU code is from planted_layer.cu." in report._details.remarks
    assert "relu_layer.cpp" in remarks(lk.cpp.load(LAYERS / "cube_layer.cpp"))


@pytest.mark.parametrize(
    ("for_the_cpu", "words"),
    [("NO_GPU;", "emulator stands in"), ("typo;", "without CPU_ONLY, with which it has an")],
)
def test_code_that_needs_a_gpu_build_of_caffe_gets_one(for_the_cpu, words, emulator, tmp_path):
    forward = f"""*top[0]->mutable_cpu_data() = 5;
#ifdef CPU_ONLY
      if (top.size()) {for_the_cpu}
#endif
    """
    layer = lk.cpp.load(write_layer(tmp_path / "small.cpp", forward))
    assert run_forward(layer, [0])[1][0].data == 5 and words in remarks(layer)


def test_a_pointer_that_the_forks_net_would_set_is_no_finding(tmp_path):
    core = tmp_path / "include/caffe/layer.hpp"
    core.parent.mkdir(parents=True)
    core.write_text("""#pragma once
        namespace caffe { template <class Dtype> struct Net { int iteration; };
        template <class Dtype> class Layer { Net<Dtype>* GetNet() { return net_; }
          Net<Dtype>* net_; }; }""")
    forward = "*top[0]->mutable_cpu_data() = this->GetNet()->iteration;"
    layer = lk.cpp.load(write_layer(tmp_path / "src/caffe/layers/small.cpp", forward))
    with pytest.raises(ValueError, match=r"small\.cpp:6: .* uses GetNet, .* It needs that Net"):
        run_forward(layer, [0])


def test_bad_code_that_shows_no_layer_gets_the_compilers_error(tmp_path):
    path = tmp_path / "small.cpp"
    path.write_text(HEADER.replace("struct", "strukt"))
    with pytest.raises(CompileError, match=r"small\.cpp:2:\d+: error: .strukt"):
        lk.cpp.load(path)
