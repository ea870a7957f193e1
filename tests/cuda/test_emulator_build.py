"""The emulator's builds, its refusals, and its use from several threads."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import layerkit as lk
from layerkit.cuda import CompileError, KernelFault, Kernels
from layerkit.cuda.backend import Launch, backend_of
from layerkit.cuda.emulator.build import compile_module

NOTHING = 'extern "C" __global__ void nothing(int) {}'


@pytest.fixture
def cache(emulator, tmp_path, monkeypatch):
    folder = tmp_path / "a cache, $with 'odd' text"
    monkeypatch.setenv("LAYERKIT_CACHE_DIR", str(folder))
    return folder / "emulator"


def opening_error(script="", **environment):
    script += "\nimport layerkit as lk; lk.Blob(1); lk.Blob(1, device='cuda-emulated')"
    result = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(lk.__file__).parents[1],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    return result.stderr.splitlines()[-1]


def test_concurrent_builds_leave_one_module_which_is_reused(cache):
    with ThreadPoolExecutor(3) as pool:
        (path,) = set(pool.map(lambda _: compile_module(NOTHING, ["nothing"]), range(3)))
    built = path.stat().st_mtime_ns
    assert list(cache.iterdir()) == [path.parent]
    assert compile_module(NOTHING, ["nothing"]).stat().st_mtime_ns == built
    assert compile_module(NOTHING + " ", ["nothing"]) != path


def test_a_compile_error_has_the_users_line_and_leaves_nothing(cache):
    with pytest.raises(CompileError, match=r"mine\.cu:41:\d+: error: .*missing"):
        compile_module('#line 40 "mine.cu"\n\nint f() { return missing; }', [])
    assert not list(cache.iterdir())


def test_an_undefined_function_is_a_compile_error(emulator):
    with pytest.raises(CompileError, match="helper"):
        compile_module('int helper(); extern "C" __global__ void k() { helper(); }', ["k"])


def test_an_entry_is_only_a_name(emulator):
    with pytest.raises(ValueError, match="not the name of a kernel"):
        compile_module(NOTHING, ["nothing) int x; ("])


def test_a_cache_that_cannot_be_written(cache):
    cache.parent.touch()
    with pytest.warns(UserWarning, match="set LAYERKIT_CACHE_DIR") as caught:
        modules = [compile_module(source, ["nothing"]) for source in (NOTHING, f"{NOTHING} ")]
    assert len(caught) == 1
    assert all(module.is_file() for module in modules)


def test_a_missing_compiler(emulator, tmp_path):
    assert "needs g++, which is not on the PATH; install" in opening_error(PATH=str(tmp_path))


def test_an_unsupported_platform():
    error = opening_error("import platform; platform.machine = lambda: 'riscv64'")
    assert 'DeviceUnavailableError: "cuda-emulated" runs only on x86-64 Linux' in error


@pytest.mark.parametrize("name", ["<source>", "kernels/é 1:2.cu", "/my/include/layer.cu"])
def test_a_fault_keeps_the_name_of_its_file(cache, emulator, name):
    source = f'#line 7 "{name}"\nextern "C" __global__ void k() {{ __trap(); }}'
    with pytest.raises(KernelFault) as caught:
        module = backend_of(emulator).load(source, ["k"])
        module.launch(Launch("k", "k", (1, 1, 1), (1, 1, 1), 0, b"", []))
    assert caught.value.location == f"{name}:7"


@pytest.mark.parametrize(
    ("block", "arguments", "arrays", "words"),
    [
        ((64, 32, 1), bytes(4), [], "1 to 1024 threads"),
        ((1, 1, 1), bytes(2), [], "size of the kernel's parameters"),
        ((1, 1, 1), bytes(4), [("x", 4096, 8)], "not in device memory"),
    ],
)
def test_an_invalid_launch(emulator, block, arguments, arrays, words):
    module = backend_of(emulator).load(NOTHING, ["nothing"])
    with pytest.raises(ValueError, match=words):
        module.launch(Launch("nothing", "nothing", (1, 1, 1), block, 0, arguments, arrays))


def test_memory_refuses_what_it_cannot_hold(emulator):
    backend = backend_of(emulator)
    allocation = backend.allocate(8)
    with pytest.raises(ValueError, match="within one allocation"):
        backend.upload(allocation.address, np.zeros(2))
    with pytest.raises(MemoryError):
        backend.allocate(2**60)


def test_host_threads_launch_at_once(emulator):
    kernels = Kernels("""__global__ void reverse(double* x) {
      __shared__ double tile[64];
      tile[threadIdx.x] = x[threadIdx.x];
      __syncthreads();
      x[threadIdx.x] = tile[63 - threadIdx.x];
    }""")

    def reverse_often(start):
        blob = lk.Blob.from_array(np.arange(64) + start, device=emulator)
        for _ in range(101):
            kernels.launch("reverse", blob.gpu_data, grid=1, block=64)
        return blob.data[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(reverse_often, range(4))) == [63, 64, 65, 66]
