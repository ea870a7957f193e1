"""Planted bugs: each is reported with its code, kernel and line, and the emulator lives on."""

import os
import signal
import threading
from pathlib import Path

import numpy as np
import pytest

import layerkit as lk
from layerkit.cuda import DeviceArray, KernelFault, Kernels

SOURCE = Path(__file__).with_name("emulator_bugs.cu")
KERNELS = Kernels(SOURCE)

RACES = {
    "missing_atomic": "thread 4 of block 0 reads y[0], and thread 0 of block 0 writes it",
    "missing_atomic_on_zeros": "Use atomicAdd",
    "across_blocks": "thread 0 of block 1 reads y[0], and thread 0 of block 0 writes it",
    "two_writers": "writes y[0], and thread 0 of block 0 writes a different value",
    "same_then_different": "thread 63 of block 1 writes y[0]",
    "read_before_barrier": "Put __syncthreads() between",
    "write_before_barrier": "thread 63 of block 0 writes tile[63], and thread 0 of block 0 reads",
    "zero_then_add": "thread 0 of block 1 atomically updates y[0]",
    "syncwarp_across_warps": "reads tile[63]",
    "syncwarp_of_half": "reads tile[16]",
    "missing_fence": "reads y[1]",
    "global_race": "reads total[0]",
    "divergent_barrier": "must reach the same barrier",
    "deadlocked_shuffle": "thread 0 of block 0 waits in a warp operation for thread 16",
    "not_in_mask": "thread 16 of block 0 calls a warp operation with the mask 0x0000ffff",
}
STRAYS = {
    "write_past": "thread 63 of block 1 writes y[128], but y has 128 elements",
    "read_before": "reads x[-1]",
    "far_past": "reads x[100000]",
    "helper_overrun": "writes y[128]",
    "overrun_by_a_call": "writes y[128]",
    "atomic_overrun": "atomically updates y[128]",
    "library_overrun": "reads x[128]",
    "memcpy_overrun": "writes bytes 4 to 515 of y, but y has 512 bytes",
    "shared_overrun": "index 8 in an array of type 'float [8]'",
    "shared_overrun_by_pointer": "writes tile[64], but tile has 64 elements",
    "no_dynamic_shared": "Launch with shared=",
    "local_overrun": "index -1 in an array of type 'float [4]'",
    "long_local_overrun": "past the end of a local array",
    "short_local_overrun": "past the end of a local array",
    "null_pointer": "null pointer",
    "wild_pointer": "far from every array",
    "misaligned": "misaligned",
    "division_by_zero": "divides an integer by zero",
    "division_overflow": "quotient does not fit",
    "recursion": "overflows its stack",
    "failed_assert": "thread 36 of block 1 fails assert(I < 100)",
    "trap": "__trap()",
}
UNWRITTEN = {
    "unwritten_shared": "thread 60 of block 0 reads tile[60], which nothing has written",
    "never_written_shared": "reads sum[0]",
    "shared_of_another_block": "thread 0 of block 1 atomically updates sum[0]",
    "no_return": "must return a value",
}
BUGS = [
    pytest.param(code, kernel, words, id=kernel)
    for code, bugs in (
        ("data-race", RACES),
        ("out-of-bounds", STRAYS),
        ("uninitialized-read", UNWRITTEN),
    )
    for kernel, words in bugs.items()
]


def line_marked(mark):
    for number, line in enumerate(SOURCE.read_text().splitlines(), 1):
        if mark in line.partition("  // ")[2].split():
            return f"{SOURCE}:{number}"
    return None


def launch(kernel, x, y):
    KERNELS.launch(kernel, 128, x, y, grid=2, block=64)


def fault_of(kernel, x, y):
    with pytest.raises(KernelFault) as caught:
        launch(kernel, x, y)
    return caught.value


@pytest.fixture
def x(emulator):
    return lk.Blob.from_array(np.arange(1, 129), np.float32, emulator).gpu_data


@pytest.fixture
def y(emulator):
    return lk.Blob(128, dtype=np.float32, device=emulator).gpu_data


@pytest.mark.parametrize(("code", "kernel", "words"), BUGS)
def test_planted_bug_is_reported_and_survived(code, kernel, words, x, y):
    fault = fault_of(kernel, x, y)
    assert (fault.code, fault.kernel, fault.location) == (code, kernel, line_marked(kernel))
    assert words in fault.detail
    if other := line_marked(f"other:{kernel}"):
        assert f"at {other}" in fault.detail
    launch("right", x, y)
    np.testing.assert_array_equal(y.get(), x.get())


def test_a_crash_inside_libc_is_survived(x, y):
    for _ in range(3):
        assert "invalid or misaligned address" in fault_of("wild_call", x, y).detail


def test_the_rest_of_an_allocation_is_out_of_bounds(x, y):
    assert "writes y[100], but y has 100 elements" in fault_of("right", x, y[:100]).detail


def test_an_empty_array_is_named(x, emulator):
    empty = lk.Blob(0, dtype=np.float32, device=emulator).gpu_data
    assert "writes y[0], but y has 0 elements" in fault_of("right", x, empty).detail


def test_an_allocation_that_was_not_passed_is_out_of_bounds(x, y):
    kernels = Kernels("__global__ void peek(float* y, size_t at) { y[0] = *(float*)at; }")
    with pytest.raises(KernelFault, match="out-of-bounds"):
        kernels.launch("peek", y, x.ptr, grid=1, block=1)


def test_overlapping_arguments_race(emulator):
    values = lk.Blob.from_array(np.arange(129), np.float32, emulator).gpu_data
    launch("right", values, values)
    assert "reads x[1] (which is also y[0])" in fault_of("right", values, values[1:]).detail


def test_unwritten_memory_stays_so_through_a_copy(x, y, emulator):
    fresh = DeviceArray._empty(128, np.float32, emulator)
    fresh[:100].fill(0)
    x.set(fresh)
    fault = fault_of("right", x, y)
    assert fault.code == "uninitialized-read"
    assert "reads x[100]" in fault.detail


def test_more_shared_memory_than_a_block_has(emulator):
    kernels = Kernels("__global__ void k(int* y) { __shared__ int a[13000]; *y = *a = 1; }")
    with pytest.raises(KernelFault, match="more than the 48 KiB of shared memory"):
        kernels.launch("k", lk.Blob(1, dtype=np.int32, device=emulator).gpu_data, threads=1)


@pytest.mark.parametrize("condition", ["true", "x[0] == x[0]", "__syncthreads_or(1)"])
def test_ctrl_c_stops_an_endless_kernel(condition, emulator):
    kernels = Kernels(f"__global__ void spin(int go, double* x) {{ while (go && {condition}); }}")
    x = lk.Blob(1, device=emulator).gpu_data
    kernels.launch("spin", 0, x, grid=1, block=2)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            kernels.launch("spin", 1, x, grid=1, block=2)
    finally:
        signal.signal(signal.SIGINT, handler)
    kernels.launch("spin", 0, x, grid=1, block=2)
