import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import layerkit as lk
from layerkit.cuda import CompileError, Kernels

KERNELS = Kernels("""
template <typename Dtype>
__global__ void scale(const int n, const Dtype* x, Dtype factor, Dtype* y) {
  CUDA_KERNEL_LOOP(i, n) y[i] = factor * x[i];
}

namespace outer { namespace inner {
constexpr int kBlock = 64;
template <class T>
static __global__ void __launch_bounds__(kBlock * (sizeof(T) / 4))
reverse(const T* __restrict__ x, /* not x, again) */ T y[]) {
  extern __shared__ unsigned char bytes[];
  T* staged = reinterpret_cast<T*>(bytes);
  staged[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}
}}

template <typename Dtype>
__global__ void width(int* size) { *size = sizeof(Dtype); }

extern "C" __global__ void scalars(bool a, double b, int c, size_t d, unsigned e, long long f,
                                   float g, unsigned long long h, const int* null, double* y,
                                   bool i) {
  y[0] = a; y[1] = b; y[2] = c; y[3] = d; y[4] = e; y[5] = f; y[6] = g; y[7] = h;
  y[8] = null == nullptr; y[9] = i; y[10] = FLT_MAX;
}

__global__ void extents(int* y) {
  if (blockIdx.x + blockIdx.y + blockIdx.z + threadIdx.x + threadIdx.y + threadIdx.z) return;
  y[0] = gridDim.x; y[1] = gridDim.y; y[2] = gridDim.z;
  y[3] = blockDim.x; y[4] = blockDim.y; y[5] = blockDim.z;
}

__global__ void last_stride(int* y) { *y = layerkit_index(INT_MAX + 1000LL); }
""")
SCALARS = (True, 0.1, -(2**31), 2**40, 2**32 - 1, -(2**50), 0.5, 2**63, None)


def ints(count, device):
    return lk.Blob(count, dtype=np.int32, device=device)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [{"threads": 1000}, {"grid": 2, "block": 32}])
def test_the_arrays_choose_dtype(gpu_device, dtype, size):
    x = lk.Blob.from_array(np.arange(1000), dtype, gpu_device)
    y = lk.Blob(1000, dtype=dtype, device=gpu_device)
    KERNELS.launch("scale", np.int64(1000), x.gpu_data, 0.1, y.gpu_data, **size)
    np.testing.assert_array_equal(y.data, dtype(0.1) * x.data)


def test_an_integer_arrives_in_a_float_as_its_value(gpu_device):
    x = lk.Blob.from_array([1, 2], np.float32, gpu_device)
    KERNELS.launch("scale", 2, x.gpu_data, np.int32(3), x.gpu_diff, threads=2)
    assert x.diff.tolist() == [3, 6]


def test_namespaces_launch_bounds_and_dynamic_shared_memory(gpu_device):
    x = lk.Blob.from_array(np.arange(64), device=gpu_device)
    KERNELS.launch("reverse", x.gpu_data, x.gpu_diff, grid=1, block=64, shared=64 * 8)
    np.testing.assert_array_equal(x.diff, x.data[::-1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dtype_serves_a_kernel_with_no_float_array(gpu_device, dtype):
    size = ints(1, gpu_device)
    KERNELS.launch("width", size.gpu_data, grid=1, block=1, dtype=dtype)
    assert size.data[0] == np.dtype(dtype).itemsize


def test_every_scalar_type_arrives_whole(gpu_device):
    y = lk.Blob(11, device=gpu_device)
    KERNELS.launch("scalars", *SCALARS, y.gpu_data, np.False_, grid=1, block=1)
    assert y.data.tolist() == [*SCALARS[:-1], 1, 0, float(np.finfo(np.float32).max)]


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ({"threads": 257}, [2, 1, 1, 256, 1, 1]),
        ({"threads": np.int64(65), "block": 32}, [3, 1, 1, 32, 1, 1]),
        ({"grid": (2, np.int32(3)), "block": [4, 5, 6]}, [2, 3, 1, 4, 5, 6]),
        ({"threads": 0}, [0] * 6),
        ({"grid": (3, 0), "block": 8}, [0] * 6),
    ],
)
def test_grid_and_block(gpu_device, size, expected):
    y = ints(6, gpu_device)
    KERNELS.launch("extents", y.gpu_data, **size)
    assert y.data.tolist() == expected


def test_the_loop_index_does_not_wrap(gpu_device):
    y = ints(1, gpu_device)
    KERNELS.launch("last_stride", y.gpu_data, grid=1, block=1)
    assert y.data[0] == 2**31 - 1


@pytest.mark.parametrize(
    ("size", "error", "text"),
    [
        ({}, TypeError, "either threads=, or grid= and block="),
        ({"grid": 1}, TypeError, "either threads="),
        ({"threads": 1, "grid": 1, "block": 1}, TypeError, "either threads="),
        ({"threads": 2.0}, TypeError, "threads must be an integer"),
        ({"threads": -1}, ValueError, "threads must be from 0"),
        ({"threads": 4, "block": (2, 2)}, ValueError, "one dimension"),
        ({"grid": 1, "block": 0}, ValueError, "1 to 1,024 threads"),
        ({"grid": 1, "block": (64, 32)}, ValueError, "has 2,048"),
        ({"grid": 1, "block": (1, 1, 65)}, ValueError, "block.z must be from 0 to 64"),
        ({"grid": (1, 65536), "block": 1}, ValueError, "grid.y must be from 0 to 65,535"),
        ({"grid": (1, 1, 1, 1), "block": 1}, ValueError, "1 to 3 dimensions"),
        ({"threads": 1, "shared": 2**16}, ValueError, "shared must be from 0 to 49,152"),
    ],
)
def test_a_bad_size_is_refused(emulator, size, error, text):
    with pytest.raises(error, match=f"kernel extents: .*{text}"):
        KERNELS.launch("extents", ints(6, emulator).gpu_data, **size)


def test_a_bad_argument_is_named(emulator):
    blob = lk.Blob(2, device=emulator)
    x, single = blob.gpu_data, lk.Blob(2, dtype=np.float32, device=emulator).gpu_data
    for arguments, error, text in [
        ((2, x, 1), TypeError, r"\(int n, Dtype\* x, .* takes 4 arguments, not 3"),
        ((2.0, x, 1, x), TypeError, "`int n` needs an integer, not 2.0"),
        ((2**31, x, 1, x), OverflowError, "`int n` cannot hold 2147483648"),
        ((2, x, "1", x), TypeError, "`Dtype factor` needs a number"),
        ((2, x, x, x), TypeError, "`Dtype factor` needs a number, not DeviceArray"),
        ((2, np.zeros(2), 1, x), TypeError, r"`Dtype\* x` .* not a host array"),
        ((2, x, 1, blob), TypeError, r"`Dtype\* y` .* not a Blob; pass its gpu_data"),
        ((2, x, 1, single), TypeError, r"`Dtype\* y` needs an array of float64, not of float32"),
        ((2, ints(2, emulator).gpu_data, 1, x), TypeError, "float32 or float64 array, not int32"),
        ((2, None, 1, None), TypeError, "pass dtype="),
    ]:
        with pytest.raises(error, match=f"kernel scale.*{text}"):
            KERNELS.launch("scale", *arguments, threads=2)


@pytest.mark.parametrize(
    ("position", "value", "text"),
    [(0, 0.5, "`bool a` needs True or False"), (4, -1, "`unsigned int e` cannot hold -1")],
)
def test_a_scalar_is_not_bent_to_fit(emulator, position, value, text):
    arguments = [*SCALARS, lk.Blob(11, device=emulator).gpu_data, False]
    arguments[position] = value
    with pytest.raises((TypeError, OverflowError), match=text):
        KERNELS.launch("scalars", *arguments, threads=1)


def test_a_launch_has_one_device(cuda, emulator):
    x, y = (lk.Blob(2, device=device).gpu_data for device in (cuda, emulator))
    with pytest.raises(ValueError, match=r"y` is on cuda-emulated, but `x` is on cuda"):
        KERNELS.launch("scale", 2, x, 1, y, threads=2)


def test_a_launch_needs_a_device():
    with pytest.raises(TypeError, match="no array to choose its device"):
        KERNELS.launch("extents", None, threads=1)


def test_a_misspelt_kernel_gets_the_nearest():
    with pytest.raises(ValueError, match="Did you mean 'scale'"):
        KERNELS.launch("scael", threads=1)


def test_a_compile_error_is_at_the_python_line(gpu_device):
    kernels = Kernels("""
        __global__ void broken(int* y) {
          *y = undeclared;
        }""")
    line = Path(__file__).read_text().splitlines().index("          *y = undeclared;") + 1
    with pytest.raises(CompileError, match=rf"test_kernels\.py[:(]{line}\b.*undeclared"):
        kernels.launch("broken", ints(1, gpu_device).gpu_data, threads=1)


def test_a_compile_error_is_at_the_line_of_a_header(gpu_device, tmp_path):
    folder = tmp_path / "a folder's name"
    folder.mkdir()
    (folder / "parts.cuh").write_text("#pragma once\n\n__device__ int f() { return undeclared; }")
    (folder / "main.cu").write_text('#include "parts.cuh"\n__global__ void k(int* y) { *y = f(); }')
    with pytest.raises(CompileError, match=r"parts\.cuh[:(]3\b.*undeclared"):
        Kernels(folder / "main.cu").launch("k", ints(1, gpu_device).gpu_data, threads=1)


def test_a_layer_that_holds_kernels_can_be_copied(emulator):
    y = ints(6, emulator)
    KERNELS.launch("extents", y.gpu_data, threads=1)
    assert copy.deepcopy(KERNELS) is KERNELS
    pickle.loads(pickle.dumps(KERNELS)).launch("extents", y.gpu_data, grid=7, block=1)
    assert y.data[0] == 7
