from pathlib import Path

import numpy as np
import pytest

import layerkit as lk
from layerkit.cuda import CompileError, DeviceUnavailableError, Kernels
from layerkit.cuda import nvcc as compiler

ROOT = Path(__file__).resolve().parents[2]
FILES = sorted([*ROOT.glob("layerkit/**/*.cu"), *ROOT.glob("examples/*.cu")])


def test_there_are_kernels_to_compile():
    assert FILES


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(ROOT)))
def test_nvcc_compiles_every_kernel_in_both_dtypes(nvcc, path):
    kernels = Kernels(path)
    signatures, refusals = kernels._kernels
    assert signatures and not refusals
    for source, entries in map(kernels._unit, ("float", "double", "")):
        if entries:
            assert compiler.compile_cubin(nvcc, source, "sm_90")


def test_a_cubin_is_compiled_once(nvcc, tmp_path, monkeypatch):
    monkeypatch.setenv("LAYERKIT_CACHE_DIR", str(tmp_path / "new"))
    cubin = compiler.compile_cubin(nvcc, "__global__ void k() {}", "sm_90")
    monkeypatch.delattr(compiler, "run_tool")
    assert compiler.compile_cubin(nvcc, "__global__ void k() {}", "sm_90") == cubin


def test_an_error_is_at_the_source_line_and_leaves_nothing(nvcc, tmp_path, monkeypatch):
    monkeypatch.setenv("LAYERKIT_CACHE_DIR", str(tmp_path))
    source, _ = Kernels("\n__global__ void k(int* y) {\n *y = undeclared; }")._unit("")
    with pytest.raises(CompileError, match=r'<source>\(3\): error: identifier "undeclared"'):
        compiler.compile_cubin(nvcc, source, "sm_90")
    assert not list((tmp_path / "cubins").iterdir())


@pytest.mark.parametrize(
    ("header", "value", "expected"),
    [
        ("algorithm", "std::max(y[0], 3.0)", 3),
        ("limits", "-std::numeric_limits<double>::infinity()", -np.inf),
        ("math_constants.h", "CUDART_PI * sqrt(n)", 2 * np.pi),
        ("cmath", "erfinv(erf(1e-9))", 1e-9),
        ("cmath", "erfinv(erf(-1.5)) + erfcinv(erfc(9.0))", 7.5),
        ("cmath", "normcdfinv(normcdf(-2.0))", -2),
    ],
)
def test_the_emulator_and_nvcc_accept_the_same(header, value, expected, nvcc, emulator):
    kernels = Kernels(
        f"#include <{header}>\n__global__ void k(int n, double* y) {{ *y = {value}; }}"
    )
    y = lk.Blob(1, device=emulator)
    kernels.launch("k", 4, y.gpu_data, grid=1, block=1)
    assert y.data[0] == pytest.approx(expected, rel=1e-12, abs=0)
    assert compiler.compile_cubin(nvcc, kernels._unit("")[0], "sm_90")


def test_a_gpu_that_nvcc_does_not_know(nvcc):
    with pytest.raises(DeviceUnavailableError, match=r"this GPU is sm_11, .* only for .*sm_90"):
        compiler.compile_cubin(nvcc, "", "sm_11")
