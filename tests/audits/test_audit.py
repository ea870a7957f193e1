"""Whole audits of Python layers, which need no compiler. run_example.py has the C++."""

import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

import layerkit as lk

LAYER = """
import os, signal, subprocess, time
import caffe

class {name}(caffe.Layer):
    def setup(self, bottom, top):
        {setup}
    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].data.shape)
    def forward(self, bottom, top):
        top[0].data[...] = 3 * bottom[0].data
    def backward(self, top, propagate_down, bottom):
        bottom[0].diff[...] = {factor} * top[0].diff
"""
COMMAND = sys.executable, "-m", "layerkit", "audit"
MARKUP = "<script>alert(1)</script>"


def write(folder, name, setup="pass", factor=3):
    folder.mkdir(exist_ok=True)
    (folder / f"{name.lower()}.py").write_text(LAYER.format(name=name, setup=setup, factor=factor))


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """One audit, by the command line from within the fork, of layers that do their worst."""
    folder = tmp_path_factory.mktemp("audit")
    fork = folder / "fork"
    write(fork, "Right", "print('noise'); open('dump.txt', 'w').close(); import helper")
    write(fork, "Wrong", factor=6)
    write(fork, "Crashes", "os.kill(os.getpid(), signal.SIGSEGV)")
    write(fork, "Exits", "os._exit(0)")
    write(fork, "Refuses", f"raise ValueError({MARKUP!r})")
    write(fork, "Unreadable", "if")
    (fork / "helper.py").write_text("")
    (fork / "script.py").write_text(f"class Job: pass\nopen({str(folder / 'ran')!r}, 'w')\n")
    inputs = folder / "layers.txt"
    inputs.write_text("# mine\nCrashes -b 2\nRefuses -b 2\nWrong -b 2\nWrong -b 3 --seed 1")
    before = sorted(fork.rglob("*"))
    files = "--inputs", inputs, "--save-inputs", inputs, "--html", folder / "audit.html"
    ran = subprocess.run([*COMMAND, ".", "--json", *files], cwd=fork, capture_output=True)
    assert sorted(fork.rglob("*")) == before and not (folder / "ran").exists()
    return folder, ran


def test_each_mishap_costs_only_its_row(audited):
    _, ran = audited
    report = json.loads(ran.stdout)
    assert (ran.returncode, report["verdict"]) == (1, "fail")
    assert [(row["type"], row["status"], row["fault"]) for row in report["layers"]] == [
        ("Crashes", "fail", "crash"),
        ("Exits", "inconclusive", None),
        ("Refuses", "no-inputs", None),
        ("Right", "pass", None),
        ("Unreadable", "not-built", None),
        *[("Wrong", "fail", "gradient")] * 2,
    ]
    crashes, exits, refuses, _, unreadable, _, wrong = report["layers"]
    message = crashes["report"]["findings"][0]["message"]
    assert "crashes.py:7" in message and "SIGSEGV" in message
    assert "exit status 0" in exits["reason"]
    assert "layers.txt, line 3" in refuses["reason"] and "line 7" in unreadable["reason"]
    assert wrong["replay"] == "layerkit check wrong.py:Wrong -b 3 --seed 1"
    assert b"[7/7]" in ran.stderr and b"noise" not in ran.stderr


def test_the_page_stands_alone_and_keeps_text_as_text(audited):
    page = (audited[0] / "audit.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert not any(each in page for each in ("<script", "http", "src=", "href=", "url("))
    assert page.index("Wrong gradients") < page.index("Crashes, stray") < page.index("Passed")


def test_saving_adds_to_the_users_lines(audited):
    lines = (audited[0] / "layers.txt").read_text().splitlines()
    assert lines[:5:4] == ["# mine", "Wrong -b 3 --seed 1"]
    assert lines[5::2] == ["# Exits  # inconclusive", "# Unreadable  # not-built"]
    assert lines[6].startswith("Right -b ")


def test_an_endless_loop_is_stopped(tmp_path, monkeypatch):
    write(tmp_path, "Loops", "while True: time.sleep(1)")
    (tmp_path / "in.txt").write_text("Loops -b 2")
    monkeypatch.setenv("LAYERKIT_AUDIT_TIME_LIMIT", "0.2")
    with pytest.raises(lk.InconclusiveError, match=r"stopped after 0\.2 s"):
        lk.audit(tmp_path, inputs=tmp_path / "in.txt")


def test_allow_and_only(tmp_path):
    write(tmp_path, "Adds", factor="bottom[0].diff + 3")
    write(tmp_path, "Wrong", factor=6)
    report = lk.audit(tmp_path, only="Adds", allow=["accumulates-bottom-diff"])
    assert "1 pass\n" in str(report) and "warnings: accumulates-bottom-diff" in str(report)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ctrl_c_leaves_no_process_and_shows_the_rows_so_far(tmp_path):
    pids, fork = tmp_path / "pids", tmp_path / "fork"
    start = "ids = os.getpid(), os.getppid(), subprocess.Popen(['sleep', '100']).pid"
    note = f"os.symlink('%d %d %d' % ids, {str(pids)!r})"
    write(fork, "First", factor=6)
    write(fork, "Second", f"{start}; {note}; time.sleep(100)")
    write(fork, "Third")
    command = *COMMAND, fork, "--jobs", "1", "--save-inputs", tmp_path / "saved"
    heeds_ctrl_c = partial(
        signal.signal, signal.SIGINT, signal.SIG_DFL
    )  # a background job does not
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, preexec_fn=heeds_ctrl_c) as process:
        assert process.stderr.readline() == b"[1/3] First: fail\n"
        while not pids.is_symlink() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate()
    assert (process.returncode, errors) == (130, b"")
    assert b"wrong-scale" in output and b"2 checks still to do: Second and Third" in output
    assert not any(map(is_running, os.readlink(pids).split()))
    assert not (tmp_path / "saved").exists()


def is_running(pid):
    try:
        return Path("/proc", pid, "cmdline").read_bytes() != b""  # a zombie's is empty
    except OSError:
        return False


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"only": "Rigt"}, "has no layer 'Rigt'. Did you mean 'Right'"),
        ({"jobs": 0}, "jobs must be at least 1"),
        ({"allow": ["wrong-scale"]}, "cannot be allowed"),
        ({"html": "nowhere/audit.html"}, "there is no folder nowhere"),
        ({"inputs": "in.txt", "html": "in.txt"}, "it is also the inputs file"),
        ({"inputs": "in.txt"}, r"in\.txt, line 2: No such option.*--botom"),
    ],
)
def test_bad_arguments(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, "Right")
    Path("in.txt").write_text("Right -b 2\nRight --botom 2\n")
    with pytest.raises(ValueError, match=message):
        lk.audit(".", **arguments)


def test_a_folder_with_no_layer_is_no_pass(tmp_path):
    with pytest.raises(ValueError, match="has no Caffe layer"):
        lk.audit(tmp_path)
