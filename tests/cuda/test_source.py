"""Reading source and signatures, which needs no compiler."""

import re
from pathlib import Path

import pytest

from layerkit.cuda import CompileError, Kernels


def place_of(text, kernels):
    """Where a compiler would say that `text` is."""
    for line in kernels._code.split("\n"):
        if directive := re.fullmatch(r'#line (\d+) "(.*)"', line):
            number, file = int(directive[1]), Path(directive[2]).name
        elif text in line:
            return f"{file}:{number}"
        else:
            number += 1
    return None


def test_a_text_built_at_run_time_counts_its_own_lines():
    assert place_of("third", Kernels("\n".join(["", "", "third"]))) == "<source>:3"


def test_a_header_is_inlined_once_and_lines_are_kept(tmp_path):
    (tmp_path / "a.cuh").write_text('#pragma once\n#include "b.cuh"\nin_a')
    (tmp_path / "b.cuh").write_text('#include "a.cuh"\nin_b')
    (tmp_path / "k.cu").write_text('#include "a.cuh" /* and\n*/\n#include "b.cuh"\nin_k')
    kernels = Kernels(tmp_path / "k.cu")
    places = [place_of(text, kernels) for text in ("in_a", "in_b", "in_k")]
    assert places == ["a.cuh:3", "b.cuh:2", "k.cu:4"]
    assert kernels._code.count("in_b") == 1


def test_a_comment_after_a_directive_swallows_no_line():
    kernels = Kernels("\n".join(["#if 1", "#endif /* a", "b */", "fourth"]))
    assert place_of("fourth", kernels) == "<source>:4" and "\\\n#line" not in kernels._code


def test_launch_bounds_in_a_macro_do_not_end_it():
    source, _ = Kernels("#define HEAD __launch_bounds__(32, \\\n 2) void")._unit("")
    assert re.search(r"#define HEAD +\\\n +void", source)


def test_a_file_is_read_at_the_first_launch(tmp_path):
    kernels = Kernels(tmp_path / "missing.cu")
    with pytest.raises(FileNotFoundError, match=r"missing\.cu"):
        kernels.launch("k", threads=1)


def test_a_file_name_is_not_taken_for_source():
    with pytest.raises(ValueError, match=r"pass Path\('relu.cu'\)"):
        Kernels("relu.cu")


def test_caffe_headers_are_refused_with_advice():
    with pytest.raises(CompileError, match=r"<source>:2: .*caffe/layer.hpp.* Keep only"):
        Kernels('\n#include "caffe/layer.hpp"').launch("k", threads=1)


def test_only_definitions_are_kernels():
    kernels = Kernels("""
        // __global__ void commented(int* y) {}
        #define DEFINE(name) \\
          __global__ void name(int* y) {}
        #if 0
        __global__ void disabled(int* y) {}
        #endif
        __device__ void helper() { printf("} __global__ void quoted() { //"); }
        template <typename T> __global__ void real(T* y, unsigned, T const* const x = nullptr);
        template <typename T> __global__ void real(T* y, unsigned, T const* const x) {}
        template <> __global__ void real<float>(float* y, unsigned, const float* x) {}
        extern "C" { __global__ void plain(void) {} }
    """)
    signatures, refusals = kernels._kernels
    assert (list(signatures), refusals) == (["real", "plain"], {})
    parameters = signatures["real"].parameters
    assert list(map(str, parameters)) == ["Dtype* y", "unsigned int #2", "Dtype* x"]


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("template <typename T, int N> __global__ void k(T* y) {}", "only template parameter"),
        ("__global__ void k(Shape shape) {}", "`Shape shape` is not one of float"),
        ("__global__ void k(float** rows) {}", r"`float\*\* rows`"),
        ("__global__ void k(int& n) {}", "`int& n`"),
        ("__global__ void k(int* y) {} __global__ void k(float* y) {}", "defined twice"),
    ],
)
def test_a_kernel_that_cannot_be_launched_says_why(source, text):
    with pytest.raises(TypeError, match=f"kernel k cannot be launched: .*{text}"):
        Kernels(source).launch("k", threads=1)
