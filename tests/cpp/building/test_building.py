import platform
import subprocess
import sys
import sysconfig

import pytest

import layerkit as lk
from layerkit.cpp.building import prebuilt
from layerkit.cpp.building.compiling import Toolchain
from layerkit.cpp.building.unit import MAIN, Unit
from layerkit.cpp.fork import Fork
from layerkit.cpp.gtest import Suite
from layerkit.cpp.messages.accessors import generated_header
from layerkit.cpp.program import Program
from layerkit.cpp.reading.stand_in import INCLUDE, RUNTIME
from layerkit.cuda import CompileError, DeviceUnavailableError
from layerkit.native.cache import cached, digest
from layerkit.native.gcc import write_source
from tests.cpp.samples import LAYERS, PLANTED, planted, write_layer
from tests.helpers import run_forward


def test_a_repeat_compiles_nothing(emulator, monkeypatch):
    run_forward(planted(), [1], device=emulator)
    monkeypatch.delattr("layerkit.native.gcc.subprocess")
    assert run_forward(planted(), [1], device=emulator)[1][0].data == 3


def test_files_as_people_save_them_and_an_edit(tmp_path):
    folder = tmp_path / 'my "layers" é'
    path = write_layer(folder / "small layer.cpp", "top[0]->mutable_cpu_data()[0] = VALUE;")
    # The second byte of this character is a backslash.
    comment = "// 注释 \N{CJK UNIFIED IDEOGRAPH-8846}".encode("gbk")
    start = b"\xef\xbb\xbf" + comment + b'\n#include "caffe\\Outer.HPP"'
    path.write_bytes((start + path.read_bytes()).replace(b"\n", b"\r\n"))
    (folder / "outer.hpp").write_text('#define NEXT "inner.h"\n#include NEXT', "utf-16")
    for value in (1, 2):
        (folder / "inner.h").write_text(f"#define VALUE /* a\n b */ {value}")
        assert run_forward(lk.cpp.load(path), [0])[1][0].data == value
    assert len(list(folder.iterdir())) == 3


@pytest.mark.parametrize(
    ("before", "forward", "advice"),
    [
        ("", "int x = 1 +;", ""),
        ('#include "caffe/layers/softmax_layer.hpp"', "SoftmaxLayer<T> inner;", "(--caffe-root)"),
        ("#include <opencv2/absent.hpp>", "cv::absent();", "Not installed: OpenCV. If the code"),
        ("namespace cv { class Mat; }", "cv::Mat image(1, 1, CV_8UC1);", "-DUSE_OPENCV"),
        ("", "this->layer_param_.odd_param();", "defines odd_param. Name the file that does"),
        ("", "FillerParameter().odd();", "If FillerParameter lacks a field"),
        ("#include <boost/absent.hpp>", "boost::absent();", "stands in for Boost's pointers"),
        ("#include <cublas_v2.h>", "cublasSgemm();", "layerkit has no cuBLAS"),
    ],
)
def test_a_compile_error_is_at_its_line_with_the_way_out(before, forward, advice, tmp_path):
    path = write_layer(tmp_path / "small_layer.cpp", forward, before)
    with pytest.raises(CompileError) as caught:
        lk.cpp.load(path, odd=1)  # an option cannot be judged without its message
    first = next(line for line in str(caught.value).splitlines() if "error" in line.split("/")[-1])
    assert first.startswith(f"{path}:6:") and advice in str(caught.value).splitlines()[-1]


def test_what_nothing_defines_is_refused_when_it_is_called(tmp_path):
    layer = lk.cpp.load(write_layer(tmp_path / "small_layer.cpp", "first();", "void first();"))
    with pytest.raises(ValueError, match=r"cpp:6: it calls first, which no source .*--caffe-root"):
        run_forward(layer, [1, 2])


def test_caffes_files_are_left_out_and_it_says_so(tmp_path, capfd):
    before = "namespace google::protobuf { class Message; } namespace caffe { void Read(); "
    before += "void WriteProtoToTextFile(const google::protobuf::Message&, const char*); }"
    forward = f'WriteProtoToTextFile(this->layer_param_, "{tmp_path}/dump"); Read();'
    path = write_layer(tmp_path / "src/caffe/layers/small_layer.cpp", forward, before)
    (tmp_path / "src/caffe/util").mkdir()
    (tmp_path / "src/caffe/util/io.cpp").write_text("namespace caffe { void Read() {} }")
    with pytest.raises(
        ValueError, match=r"calls caffe::Read, of .*io\.cpp, and layerkit leaves out"
    ):
        run_forward(lk.cpp.load(path), [1])
    assert f"has not written {tmp_path}/dump" in capfd.readouterr().err


@pytest.mark.skipif(platform.machine() != "x86_64", reason="its instructions are x86's")
def test_vector_instructions_find_their_alignment(tmp_path):
    forward = "_mm_store_ps((float*)top[0]->mutable_cpu_data(), _mm_set1_ps(2));"
    layer = lk.cpp.load(
        write_layer(tmp_path / "small_layer.cpp", forward, "#include <xmmintrin.h>")
    )
    assert run_forward(layer, range(5), dtype="float32")[1][0].data.tolist() == [2, 2, 2, 2, 0]


def test_a_check_of_a_python_layer_loads_none_of_this():
    script = (
        "import sys, layerkit as lk, layerkit.cli.commands; from tests.helpers import Square;"
        "lk.check(Square(), [(2,)]); sys.exit('layerkit.cpp' in sys.modules)"
    )
    assert subprocess.call([sys.executable, "-c", script], cwd=PLANTED.parents[3]) == 0


def test_bad_paths(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.cpp"):
        lk.cpp.load(tmp_path / "absent.cpp")
    (tmp_path / "main.cpp").write_text("int main() {}")
    for start in (lk.cpp.load, lk.cpp.register):
        with pytest.raises(ValueError, match="has no Caffe layer"):
            start(tmp_path / "main.cpp")
    (tmp_path / "main.cpp").write_text("#ifdef USE_HDF5\nTEST(A, B) {}\n#endif")
    with pytest.raises(ValueError, match="no gtest tests, unless LAYERKIT_CXXFLAGS has -DUSE_HDF5"):
        Suite(Fork(tmp_path / "main.cpp"), "cpu")
    with pytest.raises(ValueError, match="defines no message"):
        lk.cpp.load(PLANTED, proto=tmp_path / "main.cpp")


def test_a_missing_compiler(monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"))
    with pytest.raises(DeviceUnavailableError, match=r"need g\+\+, .* `apt install g\+\+`"):
        planted()


@pytest.mark.parametrize("path", [PLANTED, LAYERS / "twice_layer.cpp"], ids=lambda path: path.name)
def test_nvcc_builds_the_same_files(path, nvcc):
    fork = Fork(path)
    library = Program(fork, fork.layer_class()).builder.build(Toolchain("cuda", "sm_90"))
    symbols = subprocess.check_output(["nm", "--demangle", library], text=True)
    assert "Layer<double>::Backward_gpu" in symbols and "layerkit_no_gpu_pass" not in symbols


def test_the_stand_in_compiles_without_warnings(tmp_path):
    headers = [path.relative_to(INCLUDE) for path in INCLUDE.glob("caffe/**/*.hpp")]
    (tmp_path / "all.cpp").touch()
    fork = Fork(tmp_path / "all.cpp")
    tail = "".join(f'#include "{header}"\n' for header in sorted(headers))
    tail += '#include "boost/filesystem.hpp"\n#include "boost/property_tree/ptree.hpp"\n'
    for name in ("Blob", "Layer", "LossLayer", "NeuronLayer", "GradientChecker"):
        tail += f"template class caffe::{name}<float>;\n"
    tail += "template caffe::Filler<double>* caffe::GetFiller(const caffe::FillerParameter&);"
    unit = Unit(fork.tree, fork.tree.file(fork.path), tail, generated_header(fork.schema()))
    strict = "-std=gnu++17", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", *prebuilt.SEARCH_PATH

    def compile_all(folder):
        for name, text in unit.files.items():
            write_source(folder / name, text)
        runtime = sorted(RUNTIME.glob("*.cpp"))
        (folder / "runtime.cpp").write_text("".join(f'#include "{path}"\n' for path in runtime))
        for source in (MAIN, "runtime.cpp"):
            prebuilt.gcc().run(folder, *strict, "-include", "layerkit/prelude.hpp", "-xc++", source)

    assert cached("cpp", f"strict-{digest(prebuilt.fingerprint(), tail)}", compile_all).is_dir()
