from pathlib import Path

import pytest

from layerkit.cuda import CompileError, Kernels
from layerkit.cuda import nvcc as compiler

ROOT = Path(__file__).resolve().parents[2]
FILES = sorted([*ROOT.glob("layerkit/**/*.cu"), *ROOT.glob("examples/**/*.cu")])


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
    monkeypatch.delattr(compiler, "run_compiler")
    assert compiler.compile_cubin(nvcc, "__global__ void k() {}", "sm_90") == cubin


def test_an_error_is_at_the_source_line_and_leaves_nothing(nvcc, tmp_path, monkeypatch):
    monkeypatch.setenv("LAYERKIT_CACHE_DIR", str(tmp_path))
    source, _ = Kernels("\n__global__ void k(int* y) {\n *y = undeclared; }")._unit("")
    with pytest.raises(CompileError, match=r'<source>\(3\): error: identifier "undeclared"'):
        compiler.compile_cubin(nvcc, source, "sm_90")
    assert not list((tmp_path / "cubins").iterdir())
