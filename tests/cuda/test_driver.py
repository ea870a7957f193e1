"""The device "cuda". What would spoil or end a process runs in one of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import layerkit as lk
from layerkit.cuda.backend import backend_of

ROOT = Path(__file__).resolve().parents[2]
PREAMBLE = """
import os, sys, threading
import layerkit as lk
kernels = lk.cuda.Kernels('''
  __global__ void fine(double* y, long long at) { y[at] = 1; }
  __global__ void stray(double* y, long long at) { y[at] = 1; }''')
def attempt(action):
    try:
        action()
    except (lk.cuda.DeviceUnavailableError, lk.cuda.KernelFault) as error:
        print(type(error).__name__, error, flush=True)
"""
OPEN = "attempt(lambda: lk.Blob(1, device='cuda')); assert lk.Blob(1).data == 0"
FAKE_DRIVER = """
class Error(Exception): pass
class Device:
    def __init__(self, index): pass
    def count(): return 1
def init():
    {}
"""


def output_of(script, **environment):
    """Exit must be clean: pycuda aborts or warns where a context is mishandled."""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c"]
    result = subprocess.run(
        [*command, PREAMBLE + textwrap.dedent(script)],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_importing_layerkit_loads_neither_pycuda_nor_numba():
    assert output_of("print({'pycuda', 'numba'} & set(sys.modules))") == "set()\n"


def test_no_pycuda():
    message = output_of("sys.modules['pycuda'] = None; " + OPEN)
    assert "needs pycuda" in message and "pip install" in message and "cuda-emulated" in message


@pytest.mark.parametrize(
    ("driver", "text"),
    [
        ("raise ImportError('libcuda.so.1: cannot open shared object')", "needs NVIDIA's driver"),
        ("raise ImportError('undefined symbol: cuCtxCreate_v4')", "Rebuild it"),
        (FAKE_DRIVER.format("raise Error('cuInit failed: unknown error')"), "does not start"),
        (FAKE_DRIVER.format("raise Error('no CUDA-capable device is detected')"), "needs a GPU"),
        (FAKE_DRIVER.format("pass"), "nvcc, which is not on PATH"),
    ],
    ids=["no driver", "broken pycuda", "broken driver", "no GPU", "no nvcc"],
)
def test_what_is_missing_is_named(tmp_path, driver, text):
    (tmp_path / "pycuda").mkdir()
    (tmp_path / "pycuda" / "__init__.py").touch()
    (tmp_path / "pycuda" / "driver.py").write_text(driver)
    script = f"sys.path.insert(0, {str(tmp_path)!r}); {OPEN}"
    assert text in output_of(script, PATH=str(tmp_path), CUDA_HOME="")


def test_a_hidden_gpu_is_named(cuda):
    assert "needs a GPU" in output_of(OPEN, CUDA_VISIBLE_DEVICES="")


def test_threads_may_come_and_go(cuda):
    script = """
        blobs = []
        def work():
            blobs.append(lk.Blob(1, device="cuda"))
            kernels.launch("fine", blobs[-1].gpu_data, 0, grid=1, block=1)
        for _ in range(2):
            thread = threading.Thread(target=work)
            thread.start(), thread.join()
        print(blobs.pop().data, blobs[0].data)
    """
    assert output_of(script) == "[1.] [1.]\n"


def test_a_forked_child_is_told_and_its_parent_carries_on(cuda):
    script = """
        blob = lk.Blob(1, device="cuda")
        kernels.launch("fine", blob.gpu_data, 0, grid=1, block=1)
        if not os.fork():
            attempt(lambda: blob.data)
            sys.exit()
        print(os.wait()[1], blob.data)
    """
    child, parent = output_of(script).splitlines()
    assert "does not survive a fork" in child and parent == "0 [1.]"


def test_a_check_learns_which_kernel_strayed(cuda):
    script = """
        blob = lk.Blob(1, device="cuda")
        kernels.launch("fine", blob.gpu_data, 0, grid=1, block=1)
        from layerkit.support.recorder import recording
        with recording() as recorder:
            attempt(lambda: kernels.launch("stray", blob.gpu_data, 2**40, grid=1, block=1))
        attempt(lambda: blob.data)
        print(len(recorder.crashes))
    """
    fault, later, count = output_of(script).splitlines()
    assert fault.startswith("KernelFault out-of-bounds in kernel stray:")
    assert "cuda-emulated" in fault and "Restart Python" in later and count == "1"


def test_outside_a_check_a_later_call_names_the_suspects(cuda):
    script = """
        blob = lk.Blob(1, device="cuda")
        kernels.launch("fine", blob.gpu_data, 0, grid=1, block=1)
        attempt(lambda: (kernels.launch("stray", blob.gpu_data, 2**40, grid=1, block=1), blob.data))
    """
    assert "out-of-bounds in kernel fine or stray:" in output_of(script)


def test_memory_is_reused_at_its_exact_size_only(cuda):
    allocate = backend_of(cuda).allocate
    address = allocate(1001).address
    assert allocate(1000).address != address
    held = allocate(1001)
    assert held.address == address and allocate(1001).address != address


def test_running_out_of_memory_is_survived(cuda):
    blob = lk.Blob(3, device=cuda)
    blob.gpu_data.fill(2)
    with pytest.raises(MemoryError, match="the GPU is out of memory"):
        backend_of(cuda).allocate(2**50)
    np.testing.assert_array_equal(blob.data, 2)
