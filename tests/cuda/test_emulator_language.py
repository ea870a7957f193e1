"""Right kernels give CUDA's values on the emulator, and raise no alarm."""

import math

import numpy as np
import pytest

import layerkit as lk
from layerkit.cuda import Kernels

HEAD = """
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cuda.h>
#include <cuda_runtime.h>
#include <float.h>
#include <math.h>
#define ALL 0xffffffff
"""
T = np.arange(64)
LANE = T % 32


@pytest.fixture
def run(emulator):
    """Runs a body in which `t` is the thread and `i` its place in the grid, and gives `y`."""

    def run(body, size=64, *, before="", dtype=np.float64, grid=1, block=64, shared=0):
        kernels = Kernels(
            f"{HEAD}{before}\ntemplate <typename Dtype> __global__ void test(Dtype* y) {{"
            f"const int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;\n{body}\n}}"
        )
        y = lk.Blob(size, dtype=dtype, device=emulator)
        kernels.launch("test", y.gpu_data, grid=grid, block=block, shared=shared)
        return y.data

    return run


def rows(run, expressions, **options):
    """Each expression's value in each of 64 threads."""
    body = "".join(f"y[{row} * 64 + t] = {text};\n" for row, text in enumerate(expressions))
    return dict(zip(expressions, run(body, (len(expressions), 64), **options), strict=True))


def test_indices_in_three_dimensions(run):
    body = """dim3 size = blockDim, one;
    int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int at = block * 30 + (threadIdx.z * size.y + threadIdx.y) * size.x + t;
    y[at] = at * one.z + std::min(blockDim.z, 9u) - 2;"""
    assert run(body, 360, grid=(2, 3, 2), block=(5, 3, 2)).tolist() == list(range(360))


def test_tree_reduction_in_the_largest_block(run):
    body = """static __shared__ Dtype sums[1024];
    sums[t] = i;
    for (int half = 512; half; half /= 2) {
      __syncthreads();
      if (t < half) sums[t] += sums[t + half];
    }
    if (t == 0) y[blockIdx.x] = sums[0];"""
    assert run(body, 2, grid=2, block=1024).tolist() == [sum(range(1024)), sum(range(1024, 2048))]


@pytest.mark.parametrize(
    ("before", "declaration"),
    [
        ("", "extern __shared__ Dtype tile[];"),
        ("", "extern volatile __shared__\nDtype tile [ ];"),
        ("", "extern __shared__ __align__(16) char raw[]; Dtype* tile = (Dtype*)raw;"),
        ("", "extern __shared__ Dtype rows[][64]; Dtype* tile = rows[0];"),
        ("extern __shared__ double tile[];", ""),
    ],
)
def test_dynamic_shared_memory(run, before, declaration):
    body = f"{declaration} tile[t] = t; __syncthreads(); y[t] = tile[63 - t];"
    np.testing.assert_array_equal(run(body, before=before, shared=512), T[::-1])


def test_neighbouring_bytes_and_padded_structs(run):
    body = """struct Best { double value; int index; };
    __shared__ bool odd[64];
    __shared__ Best best[64];
    if (t % 8 == 0) memset(odd + t, 0, 8);
    __syncthreads();
    odd[t] = t % 2; best[t].value = t; best[t].index = 1;
    __syncthreads();
    Best copy = best[63 - t];
    y[t] = copy.value + copy.index * odd[t ^ 1];"""
    np.testing.assert_array_equal(run(body), 64 - T - T % 2)


def test_shared_structs_with_an_empty_constructor(run):
    before = "struct Box { int value; __device__ Box() {} };\n__shared__ Box outer[64];"
    body = """__shared__ Box inner[64];
    inner[t].value = outer[t].value = t;
    __syncthreads();
    y[t] = inner[63 - t].value + outer[63 - t].value;"""
    assert (run(body, before=before) == 2 * T[::-1]).all()


def test_barriers_count_votes_after_an_early_return(run):
    body = """if (t >= 40) return;
    y[t] = __syncthreads_count(t % 4) + 100 * __syncthreads_and(t < 40)
        + 200 * __syncthreads_and(t) + 1000 * __syncthreads_or(t == 7)
        + 2000 * __syncthreads_or(0);"""
    assert run(body).tolist() == [1130] * 40 + [0] * 24


def test_syncwarp_orders_its_lanes_also_through_a_third(run):
    body = """__shared__ Dtype tile[64];
    tile[t] = t;
    __syncwarp();
    y[t] = tile[t ^ 31];
    __syncwarp();
    if (t == 0) tile[0] = 100;
    if (t < 2) __syncwarp(0b011);
    if (t == 1 || t == 2) __syncwarp(0b110);
    if (t == 2) y[2] = tile[0];"""
    np.testing.assert_array_equal(run(body), np.where(T == 2, 100, T ^ 31))


def test_warp_operations(run):
    expected = {
        "__shfl_sync(ALL, t, 35)": T - LANE + 3,
        "__shfl_sync(ALL, Dtype(t), 1, 8)": T - T % 8 + 1,
        "__shfl_up_sync(ALL, float(t), 2)": np.where(LANE < 2, T, T - 2),
        "__shfl_down_sync(ALL, -1ll * t, 3, 16)": -np.where(T % 16 < 13, T + 3, T),
        "__shfl_xor_sync(ALL, t, 5)": T ^ 5,
        "__shfl_xor_sync(ALL, t, 16, 16)": T & ~16,
        "t % 2 ? __shfl_sync(0xaaaaaaaa, t, 1) : __shfl_sync(0x55555555, t, 0)": T - LANE + T % 2,
        "__ballot_sync(ALL, t % 32 < 3)": 7,
        "__any_sync(ALL, t == 40)": T >= 32,
        "__all_sync(ALL, t != 40)": T < 32,
        "__activemask()": 2**32 - 1,
        "t % 32 < 4 ? __activemask() : 0": np.where(LANE < 4, 15, 0),
    }
    for text, values in rows(run, expected).items():
        np.testing.assert_array_equal(values, expected[text], text)


def test_a_last_warp_that_is_not_full(run):
    assert run("y[t] = __ballot_sync(ALL, 1);", 35, block=35)[31:].tolist() == [2**32 - 1, 7, 7, 7]


def test_atomics(run):
    cases = [  # type, start, call, and the result after threads 0 to 63
        *((kind, 0, "atomicAdd(p, t)", 2016) for kind in ("float", "double", "int", "unsigned")),
        ("unsigned long long", 2**40, "atomicAdd(p, t)", 2**40 + 2016),
        ("int", 0, "atomicSub(p, t)", -2016),
        ("int", 5, "atomicMin(p, -t)", -63),
        ("unsigned", 5, "atomicMax(p, t)", 63),
        ("unsigned long long", 0, "atomicMax(p, 1ull << t % 50)", 2**49),
        ("float", 0, "atomicExch(p, 2.5f)", 2.5),
        ("int", 3, "atomicCAS(p, 3, 9)", 9),
        ("int", 3, "atomicCAS(p, 4, 9)", 3),
        ("int", 255, "atomicAnd(p, ~(t % 8))", 248),
        ("unsigned", 64, "atomicOr(p, t)", 127),
        ("int", 0, "atomicXor(p, t + 1)", 64),
        ("unsigned", 0, "atomicInc(p, 9)", 4),
        ("unsigned", 0, "atomicDec(p, 9)", 6),
    ]
    body = "".join(
        f"{{ __shared__ {kind} p[1]; *p = {start}; __syncthreads(); {call}; __syncthreads();"
        f"y[{row}] = *p; }}\n"
        for row, (kind, start, call, _) in enumerate(cases)
    )
    assert run(body, len(cases)).tolist() == [case[-1] for case in cases]


def test_a_sum_by_compare_and_swap(run):
    body = """unsigned long long *cell = (unsigned long long*)y, seen = *cell, expected;
    do {
      expected = seen;
      seen = atomicCAS(cell, expected, __double_as_longlong(__longlong_as_double(expected) + i));
    } while (seen != expected);"""
    assert run(body, 1, grid=2) == sum(range(128))


def test_the_last_block_adds_up_after_a_fence(run):
    body = """__shared__ bool is_last;
    if (t == 0) {
      y[blockIdx.x] = blockIdx.x + 1;
      __threadfence();
      is_last = atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1;
    }
    __syncthreads();
    if (is_last && t < gridDim.x) atomicAdd(y + 4, y[t]);"""
    assert run(body, 5, grid=4, before="__device__ unsigned finished;")[4] == 10


def test_writing_the_same_value_is_no_race(run):
    body = "__shared__ Dtype scale; scale = 3; y[0] = scale;"
    assert run(body, 1, grid=2) == 3


def test_device_and_constant_variables(run):
    before = "__constant__ float weights[2] = {2, 3}; __device__ int kept[64];"
    body = """const int table[] = {1, 10, 100};
    kept[t] = t; __syncthreads(); y[t] = kept[63 - t] * weights[t % 2] * table[t % 3];"""
    np.testing.assert_array_equal(run(body, before=before), (63 - T) * (2 + T % 2) * 10 ** (T % 3))


def test_vectors_and_local_arrays(run):
    body = """float local[4] = {3, 1, 2, float(t + 4)};
    std::sort(local, local + 4);
    ((float4*)y)[t] = make_float4(local[0], local[1], make_int2(0, local[2]).y, local[3]);
    __syncthreads();
    y[4 * t] = __ldg((const float4*)y + t).w;"""
    assert run(body, (64, 4), dtype=np.float32)[5].tolist() == [9, 2, 3, 9]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_maths(run, dtype):
    x = 0.3
    plain = "exp expm1 log log1p log2 sqrt cbrt sin cos tan asin atan tanh erf erfc lgamma ceil"
    expected = {
        **{f"{name}{f}(X)": getattr(math, name)(x) for name in plain.split() for f in ("", "f")},
        "rsqrt(X) + rsqrtf(X)": 2 / math.sqrt(x),
        "__expf(X) + __logf(X) + __powf(X, 2)": math.exp(x) + math.log(x) + x**2,
        "pow(X, 2) + std::pow(X, X) + atan2(X, X)": x**2 + x**x + math.pi / 4,
        "fma(X, X, X) + __fmaf_rn(X, 2, 1) + __fdividef(X, 2)": x * x + 3.5 * x + 1,
        "abs(-X) + fabs(-X) + abs(-2)": 2 * x + 2,
        "max(X, 0.) + min(X, 1.f) + max(X, Dtype(NAN)) + min(2, 3u) + max(-1ll, -2ll)": 3 * x + 1,
        "isnan(X / 0 * 0) + isinf(X / 0) + isfinite(X) + signbit(-X)": 4,
        "normcdf(X) + sinpi(X)": (1 + math.erf(x / 2**0.5)) / 2 + math.sin(math.pi * x),
        "sine_over_cosine(X)": math.tan(x),
        "__saturatef(5 * X) + __float2int_rn(2.5f)": 3,
        "__float_as_int(1) == 0x3f800000 && __int_as_float(0x40000000) == 2": 1,
        "__popc(7) + __ffs(8) + __clz(1) + __brev(1u << 31)": 39,
        "sizeof(exp(X)) + sizeof(max(X, X)) + sizeof(rsqrt(X))": 3 * np.dtype(dtype).itemsize,
    }
    before = f"""#define X Dtype({x})
    template <class T>
    __device__ T sine_over_cosine(T x) {{ T s, c; sincos(x, &s, &c); return s / c; }}"""
    for text, values in rows(run, expected, before=before, dtype=dtype).items():
        assert values[0] == pytest.approx(expected[text], rel=1e-6), text


def test_printf_keeps_text_that_looks_like_a_declaration(run, capfd):
    run('assert(t < 64); if (t == 3) printf("extern __shared__ int a[]; %d %.1f\\n", t, 0.5f);')
    assert capfd.readouterr().out == "extern __shared__ int a[]; 3 0.5\n"


def test_macros_with_common_names(run):
    assert run("y[t] = size;", before="#define size 4\n#define call 1\n#define aligned 2")[0] == 4
