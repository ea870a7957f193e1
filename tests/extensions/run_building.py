"""What is built, when, and what is refused."""

import ctypes
import re
import subprocess
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec

import pytest

import layerkit as lk
from tests.extensions.kit import PROJECT, place

SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import CUDAExtension
setup(ext_modules=[CUDAExtension("tiny", ["a.cpp", "b.cu"])])
"""
INLINE = """
__global__ void count(float* y) { y[threadIdx.x] = threadIdx.x; }

torch::Tensor counted(torch::Tensor like, int threads) {
  auto y = torch::empty_like(like);
  count<<<1, threads>>>(y.data_ptr<float>());
  return y;
}
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def compiled(capsys):
    """Name the sources that were compiled since the last call."""
    return sorted(re.findall(r"layerkit: compiling /.*/(.*)", capsys.readouterr().err))


def test_a_repeat_compiles_nothing_and_an_edit_one_file(block, tmp_path, capsys):
    from torch.utils.cpp_extension import load

    def answer():
        sources = [str(tmp_path / "a.cpp"), str(tmp_path / "b.cu")]
        return ctypes.CDLL(load("tiny", sources, is_python_module=False)).answer()

    first = 'int part(); extern "C" int answer() { return 40 + part(); }'
    second = '#include "b.h"\nint part() { return PART; }'
    write(tmp_path, {"a.cpp": first, "b.cu": second, "b.h": "#define PART 2"})
    assert (answer(), compiled(capsys)) == (42, ["a.cpp", "b.cu"])
    assert (answer(), compiled(capsys)) == (42, [])
    write(tmp_path, {"b.h": "#define PART 3"})
    assert (answer(), compiled(capsys)) == (43, ["b.cu"])


def test_an_edited_module_takes_the_place_of_the_old_one(block, tmp_path):
    for version in 1, 2:
        body = f'PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ m.attr("version") = {version}; }}'
        source = f"#include <torch/extension.h>\n{body}"
        write(tmp_path, {"setup.py": SETUP, "a.cpp": source, "b.cu": ""})
        write(tmp_path, {"wrapper.py": "from tiny import version"})
        with lk.emulate_cuda(tmp_path):
            assert import_module("wrapper").version == version


def test_a_macro_that_torch_tests_keeps_the_precompiled_headers(block, tmp_path, monkeypatch):
    from torch.utils.cpp_extension import load

    def stop(text, has_kernels):
        raise InterruptedError("pch_preprocess" in text)

    monkeypatch.setattr("layerkit.extensions.building.rewritten", stop)
    write(tmp_path, {"a.cpp": "#include <torch/extension.h>"})
    with pytest.raises(InterruptedError, match="True"):
        load("tiny", str(tmp_path / "a.cpp"), extra_cflags=["-DUSE_CUDA", "-DNDEBUG"])


def test_a_source_gets_the_headers_that_are_not_precompiled(block, tmp_path):
    from torch.utils.cpp_extension import load

    body = 'extern "C" int size() { return torch::OrderedDict<int, int>({{1, 2}}).size(); }'
    write(tmp_path, {"a.cpp": f"#include <torch/torch.h>\n{body}"})
    assert ctypes.CDLL(load("tiny", str(tmp_path / "a.cpp"), is_python_module=False)).size() == 1


def test_a_compile_error_is_at_the_users_line(block, tmp_path):
    broken = "__global__ void k(float* x) {\n  x[0] = nowhere;\n}"
    write(tmp_path, {"setup.py": SETUP, "a.cpp": "", "b.cu": broken})
    with lk.emulate_cuda(tmp_path), pytest.raises(lk.cuda.CompileError) as raised:
        import_module("tiny")
    assert re.search(r"b\.cu:2:\d+: error: .nowhere. was not declared", str(raised.value))
    assert len(str(raised.value).splitlines()) < 10


def test_an_undefined_symbol_is_no_import_error_which_a_wrapper_would_catch(block, tmp_path):
    write(tmp_path, {"setup.py": SETUP, "a.cpp": "int lost(); int a = lost();", "b.cu": ""})
    with lk.emulate_cuda(tmp_path), pytest.raises(lk.cuda.CompileError, match=r"symbol.*lost"):
        import_module("tiny")


def test_a_package_that_searches_its_folder_finds_the_library(squares):
    spec = PathFinder.find_spec("_C", [str(PROJECT / "squares")])
    assert spec.origin == squares._C.__file__


def test_load_library_registers_the_operators_and_looking_for_it_does_not(block, torch, tmp_path):
    library = '#include <torch/library.h>\nTORCH_LIBRARY(tiny, m) { m.def("nothing() -> ()"); }'
    write(tmp_path, {"setup.py": SETUP, "a.cpp": library, "b.cu": ""})
    with lk.emulate_cuda(tmp_path):
        path = find_spec("tiny").origin
        assert not hasattr(torch.ops.tiny, "nothing")
        torch.ops.load_library(path)
        assert hasattr(torch.ops.tiny, "nothing")


def test_load_inline_gives_the_lines_of_the_python_file(block, torch):
    from torch.utils.cpp_extension import load_inline

    declaration = "torch::Tensor counted(torch::Tensor like, int threads);"
    module = load_inline("counting", declaration, INLINE, functions=["counted"])
    assert import_module("counting") is module
    assert module.counted(torch.ones(3).cuda(), 3).tolist() == [0, 1, 2]
    with pytest.raises(lk.cuda.KernelFault, match="element 3 of tensor y") as raised:
        module.counted(torch.ones(3).cuda(), 4)
    file, line = raised.value.location.split(":")
    with open(file) as text:
        assert "void count(float* y)" in text.readlines()[int(line) - 1]


@pytest.mark.parametrize("way", ["pointer", "no-return", "half"])
def test_other_ways_to_launch_and_to_compute(squares, torch, way):
    assert squares._C.doubled(torch.tensor([1.0, 2]).cuda(), way).tolist() == [2, 4]


@pytest.mark.parametrize(("way", "name"), [("ptx", "PTX"), ("cub", "CUB"), ("cublas", "cuBLAS")])
def test_what_the_emulator_lacks_is_refused_when_it_is_reached(squares, torch, way, name):
    x = torch.ones(2).cuda().requires_grad_()
    with pytest.raises(lk.cuda.DeviceUnavailableError, match=name) as raised:
        lk.gradcheck(lambda x: squares._C.doubled(x, way), (x,))
    assert place(way) in str(raised.value)


def test_exit_does_not_end_python(squares, torch):
    with pytest.raises(RuntimeError, match=re.escape(f"{place('exit')}: the extension calls exit")):
        squares._C.doubled(torch.ones(2).cuda(), "exit")


def test_nothing_is_written_into_the_project(squares):
    written = (path for path in PROJECT.rglob("*") if path.is_file())
    assert {path.suffix for path in written} == {".py", ".cpp", ".cu", ".h"}
    assert squares.version == 1 and not (PROJECT / "squares/version.py").exists()


def test_bad_projects(torch, emulator, tmp_path):
    with pytest.raises(NotADirectoryError, match="nowhere"), lk.emulate_cuda(tmp_path / "nowhere"):
        pass
    write(tmp_path, {"setup.py": SETUP})
    with lk.emulate_cuda(tmp_path), pytest.raises(lk.cuda.CompileError, match="does not exist"):
        import_module("tiny")
    write(tmp_path, {"setup.py": SETUP + "1 / 0"})
    with pytest.raises(lk.cuda.CompileError, match="ZeroDivision"), lk.emulate_cuda(tmp_path):
        pass
    assert not torch.cuda.is_available()


def test_a_cuda_build_of_torch_is_refused(torch, emulator):
    code = "import torch, layerkit; torch._C._has_cuda = True; layerkit.emulate_cuda().__enter__()"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "DeviceUnavailableError: emulate_cuda needs the CPU build of torch" in said


@pytest.mark.parametrize("workers", ["0", "1"])
def test_pytest_runs_the_projects_own_gpu_tests(torch, emulator, workers):
    command = [sys.executable, "-m", "pytest", "--emulate-cuda", "-p", "no:cacheprovider"]
    command += ["-n", workers, str(PROJECT / "gpu_tests.py")]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    assert "2 failed, 2 passed" in output and place("overrun") in output
    assert "a kernel's fault was caught: data-race in kernel race_kernel" in output
    assert (
        "launched overrun_kernel, race_kernel, square_backward_kernel and square_kernel" in output
    )
