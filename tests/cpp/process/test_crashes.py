"""Whatever native code does, it is a finding with its line, and no process stays behind."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import layerkit as lk
from layerkit.cpp.process.instance import Placement
from layerkit.support.recorder import Crash
from tests.cpp.samples import PLANTED, line_of, planted
from tests.helpers import blobs, codes, new_tops, normal, run_forward, verdict_on

KERNELS = PLANTED.with_suffix(".cu")
ON_THE_CPU = {
    "OVERRUNS_TOP": ("out-of-bounds", "writes element 6 of top[0]'s data, which has 6 elements"),
    "READS_BEFORE_START": ("out-of-bounds", "reads element -1 of bottom[0]'s data"),
    "SIZED_ONCE": ("out-of-bounds", "writes element 6 of a Blob of its own, which has 6"),
    "OVERRUNS_VECTOR": ("out-of-bounds", "reads byte 12 of an array or vector, which has 12 bytes"),
    "OVERRUNS_MALLOC": ("out-of-bounds", "writes byte 12 of an array or vector"),
    "OVERRUNS_LOCAL": ("crash", "indexes past an array of fixed size"),
    "NULL_POINTER": ("crash", "reads through a null pointer"),
    "RECURSES": ("crash", "endless recursion"),
    "DIVIDES": ("crash", "divides an integer by zero"),
    "EXITS": ("crash", "calls exit(0)"),
    "FREES_TWICE": ("crash", "frees memory twice"),
    "FAILS_IN_THREAD": ("crash", "or a destructor: Check failed: n < 2 (6 vs. 2) too many"),
    "ASKS_TOO_MUCH": ("crash", "runs out of memory when it asks for 1152921504606846976 bytes"),
    "ENDLESS": ("crash", "is still running after 1 s"),
}
ON_THE_EMULATOR = {
    "RACES": ("data-race", "param[0]'s diff, and thread 0 of block 0 writes it"),
    "KERNEL_OVERRUNS": ("out-of-bounds", "reads element 6 of bottom[0]'s data"),
    "UNPINNED": ("out-of-bounds", "In kernel product"),
    "HOST_READS_DEVICE": ("out-of-bounds", "reads device memory outside a kernel"),
    "CPU_FUNCTION_ON_DEVICE": ("out-of-bounds", "gives device memory to a function that wants"),
    "COPIES_TOO_MUCH": ("out-of-bounds", "uses 56 bytes of device memory"),
    "ENDLESS_KERNEL": ("crash", "is still running after 1 s"),
}


def assert_one_finding(bug, code, words, place, device, monkeypatch):
    if "ENDLESS" in bug:
        monkeypatch.setenv("LAYERKIT_TIME_LIMIT", "1")
    report = verdict_on(planted(bug), [(2, 3)], device=device)
    (finding,) = report.findings
    assert (report.verdict, finding.code) == ("fail", code)
    assert f"at {place}: " in finding.message and words in finding.message


@pytest.mark.parametrize("bug", ON_THE_CPU)
def test_on_the_cpu(bug, monkeypatch):
    assert_one_finding(bug, *ON_THE_CPU[bug], line_of(bug), "cpu", monkeypatch)


@pytest.mark.parametrize("bug", ON_THE_EMULATOR)
def test_on_the_emulator(bug, emulator, monkeypatch):
    assert_one_finding(bug, *ON_THE_EMULATOR[bug], line_of(bug, KERNELS), emulator, monkeypatch)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_right_kernels_in_old_spellings(gpu_device, dtype):
    assert lk.check(planted(), [(2, 3)], dtype=dtype, device=["cpu", gpu_device]).findings == []


def test_unset_shared_memory_is_a_warning_unless_it_is_used(emulator):
    report = lk.check(planted("READS_UNSET_SHARED"), [(2, 3)], device=emulator)
    assert codes(report, "warning") == ["uninitialized-read"]
    assert line_of("READS_UNSET_SHARED", KERNELS) in report.findings[0].message
    assert verdict_on(planted("USES_UNSET_SHARED"), [(2, 3)], device=emulator).verdict != "pass"


def test_a_launch_that_cuda_would_refuse(emulator):
    with pytest.raises(ValueError, match=r"\.cu:\d+: cannot launch kernel spin: a block has 1 to"):
        run_forward(planted("BLOCK_TOO_LARGE"), [1], device=emulator)


def test_memory_has_a_bound_beyond_the_blobs(monkeypatch):
    planted()._program.create({}, Placement.of([], [])).child.end()  # a new one reads the bound
    monkeypatch.setenv("LAYERKIT_MEMORY_LIMIT", "0.1")
    assert run_forward(planted(), np.ones(5_000_000))[1][0].data[-1] == 3  # 160 MB in blobs
    (finding,) = verdict_on(planted("LEAKS"), [(2, 3)]).findings
    assert finding.code == "crash" and "uses more than 0.1 GiB of memory" in finding.message
    assert f"at {line_of('LEAKS')}: " in finding.message


def test_what_a_quiet_pass_printed_before_its_crash_is_shown(capfd):
    assert codes(verdict_on(planted("PRINTS_AND_DIES"), [(2, 3)])) == ["crash"]
    output, errors = capfd.readouterr()
    assert output == "pass 1\n" and "pass 1" not in errors
    assert "pass 2\n" in errors and "last words\n" in errors


@pytest.mark.parametrize("limit", ["-v 6000000", "-f 2000000"])
def test_a_small_check_runs_within_ulimit(limit, emulator):
    check = f"-m layerkit check '{PLANTED}' -b 2x3 -o weight_filler.value=2 --device {emulator}"
    command = f"ulimit {limit} && OPENBLAS_NUM_THREADS=1 '{sys.executable}' {check}"
    result = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_caffes_rule_reports_a_crash_too():
    checker, bottom = lk.GradientChecker(1e-2, 1e-2), blobs(normal(2, 3))
    report = checker.check_gradient(planted("NULL_POINTER"), bottom, new_tops(), -1, False)
    assert codes(report) == ["crash"] and "PlantedLayer's backward" in report.findings[0].message


def test_layers_go_on_after_a_crash_of_their_process():
    right = planted()
    bottom, top = run_forward(right, [2.0])
    with pytest.raises(Crash, match="out-of-bounds in PlantedLayer's forward"):
        run_forward(planted("OVERRUNS_TOP"), [2.0])
    bottom[0].data = 1
    right.forward(bottom, top)
    assert top[0].data == 3


def test_a_forked_python_starts_its_own_process():
    layer = planted()
    bottom, top = run_forward(layer, [2.0])
    if not (pid := os.fork()):
        layer.forward(bottom, top)
        layer._instance.child.end()
        os._exit(int(top[0].data[0]))
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 12
    layer.backward(top, [True], bottom)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_process_stays_behind(how):
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from tests.cpp.samples import planted; from tests.helpers import run_forward;"
        "layer = planted('ENDLESS');"
        "from layerkit.cpp.process.child import _latest;"
        "print(_latest[0]._process.pid, flush=True); run_forward(layer, [1])"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=PLANTED.parents[3], **pipes
    ) as python:
        child = Path("/proc", python.stdout.readline().strip())
        assert python.stderr.readline() == "looping\n" and (child / "exe").exists()
        python.send_signal(how)
        errors = python.communicate(timeout=10)[1]  # which waits for the child's pipes too
    assert ("KeyboardInterrupt" in errors) == (how == signal.SIGINT)
    time.sleep(0.05)
    assert not (child / "exe").exists()


def test_a_check_goes_on_after_a_stray_read_or_a_race(emulator):
    assert (
        lk.check(planted("RACES"), [(2, 3)], device=emulator, allow="data-race").backward_calls > 9
    )
    for _ in range(2):  # the gap that the read has opened is closed again
        report = verdict_on(planted("READS_BEFORE_START"), [(2, 3)], allow="out-of-bounds")
        assert codes(report, "warning") == ["out-of-bounds"] and report.backward_calls > 9
