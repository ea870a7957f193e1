import os
import select
import signal
import subprocess
import sys

import pytest

from layerkit.native.errors import CompileError, DeviceUnavailableError
from layerkit.native.gcc import Gcc, find_tool, run_tool
from layerkit.native.launches import with_emulated_launches
from tests.conftest import open_or_skip

PRELUDE = """namespace layerkit {
struct Launch { Launch on(int, int); void operator()(int); };
template <class Kernel> Launch kernel(const char*, Kernel) { return {}; }
}"""


@pytest.fixture
def gcc():
    return open_or_skip("cuda-emulated", lambda: Gcc.find("this test needs"))


def test_launches_compile_after_the_callers_own_precompiled_prelude(gcc, tmp_path):
    prelude, flags = tmp_path / "mine.h", ["-std=c++17"]
    gcc.precompile(prelude, PRELUDE, flags)
    prelude.write_text("#error only the precompiled form will do")
    (tmp_path / "a.cu").write_text("#define GO k<<<1, 2>>>\nvoid k(int); void f() { GO(3); }")
    assert gcc.compile(tmp_path, "a.cu", flags, prelude, rewrite=with_emulated_launches).is_file()
    with pytest.raises(CompileError, match=r"a\.cu:\d+:\d+: error"):
        gcc.compile(tmp_path, "a.cu", flags, prelude)


def test_a_fingerprint_changes_with_its_files(gcc, tmp_path):
    header, seen = tmp_path / "a.h", []
    for text in ("one", "two", "one"):
        header.write_text(text)
        seen.append(gcc.fingerprint([header]))
    assert seen[0] == seen[2] != seen[1]


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def test_cxx_is_used_with_its_own_tools_and_words(gcc, tmp_path, monkeypatch):
    theirs = program(tmp_path / "my-g++-9", f'PATH="{os.environ["PATH"]}" exec {gcc.path} "$@"')
    beside = program(tmp_path / "my-objdump", "")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CXX", theirs)
    assert (Gcc.find("").path, find_tool("objdump", "")) == (theirs, beside)
    monkeypatch.setenv("CXX", f"{theirs} -DWORD=7")
    assert "#define WORD 7" in run_tool([*Gcc.find("").command, "-E", "-dM", "-xc++", os.devnull])


@pytest.mark.parametrize(
    ("macros", "words"),
    [
        (None, "CXX is .*/cxx, which is not found"),
        ("#define __GNUC__ 8", "/cxx is GCC 8"),
        ("#define __GNUC__ 12\n#define __clang__ 1", "/cxx is not GCC"),
    ],
)
def test_another_cxx_is_refused_by_name(macros, words, gcc, tmp_path, monkeypatch):
    if macros:
        program(tmp_path / "cxx", f"echo '{macros}'")
    monkeypatch.setenv("CXX", str(tmp_path / "cxx"))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(DeviceUnavailableError, match=f"layers need GCC 9 or later, and .*{words}"):
        Gcc.find("layers need")


def test_a_cxx_for_other_builds_gives_way_to_gcc_with_a_warning(gcc, tmp_path, monkeypatch):
    usual = program(tmp_path / "g++", "echo '#define __GNUC__ 12'")
    monkeypatch.setenv("CXX", program(tmp_path / "clang++", "echo '#define __clang__ 1'"))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.warns(UserWarning, match=r"CXX is .*clang\+\+, which is not GCC, so .*g\+\+ is"):
        assert Gcc.find("").path == usual


def test_an_interrupt_stops_the_tools_and_their_children(gcc, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    tool = program(tmp_path / "tool", f"sleep 30 > '{tmp_path}/pipe'; true")
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from layerkit.native.gcc import in_parallel, run_tool;"
        f"in_parallel(lambda _: in_parallel(run_tool, [[{tool!r}]] * 9), range(9))"
    )
    with (
        subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as python,
        open(tmp_path / "pipe") as pipe,  # which waits for a tool to start
    ):
        python.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in python.communicate(timeout=20)[1]
        assert select.select([pipe], [], [], 5)[0] and pipe.read() == ""  # all have ended
