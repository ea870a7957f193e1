"""The compiler, its flags, and what is built once for all layers: the preludes and the runtime."""

import os
import platform
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypeVar

from ...cuda.emulator import build as emulator
from ...cuda.errors import CompileError, DeviceUnavailableError
from ...native.cache import cached, digest, gcc_version, run_compiler
from ..reading.fork_additions import INCLUDE

Item = TypeVar("Item")
Result = TypeVar("Result")
RUNTIME = INCLUDE.with_name("runtime")

SEARCH_PATH = ("-I", str(INCLUDE), "-I", str(emulator.SOURCES))
COMMON_FLAGS = (
    *("-fPIC", "-fno-semantic-interposition", "-fno-strict-aliasing", "-fwrapv"),
    *("-w", "-fpermissive", "-Wno-narrowing"),  # for code that was written for GCC 4
    *("-g1", "-gdwarf-4", "-ffunction-sections", "-fdata-sections"),
)
_GCC_FLAGS = ("-std=gnu++17", "-pipe", "-fmax-errors=3", *SEARCH_PATH, *COMMON_FLAGS)
# The runtime in parts of about equal work, since each costs a start of the compiler.
_RUNTIME_PARTS = (
    ("blob_base", "layer_base", "logging", "message", "state"),
    ("arena", "channel", "exchange", "faults", "server", "synced_memory"),
    ("math_functions", "random"),
    ("device",),
)


def host_flags() -> list[str]:
    """For a .cpp file. GCC can crash on a unit whose flags are not its precompiled header's."""
    traps = "-fsanitize=return,bounds", "-fsanitize-undefined-trap-on-error"
    stack = "-fstack-protector-strong", "-U_FORTIFY_SOURCE"
    return [*_GCC_FLAGS, "-O1", *traps, *stack, *user_flags("CXX")]


def kernel_flags() -> list[str]:
    """For a .cu file on the emulator, which has host code too."""
    for_host = "-fexceptions", "-fvisibility=default"
    return [*map(str, emulator.kernel_flags()), *_GCC_FLAGS, *for_host, *user_flags("CXX")]


def user_flags(kind: str) -> list[str]:
    return shlex.split(os.environ.get(f"LAYERKIT_{kind}FLAGS", ""))


def toolkit() -> Path:
    """The folder with prelude.hpp, libruntime.so, device.o and the program `host`."""

    def build(folder: Path) -> None:
        write(folder / "prelude.hpp", "#include <layerkit/prelude.hpp>\n")
        blas = [*_GCC_FLAGS, "-O2", "-c", str(RUNTIME / "blas.cpp")]
        _run_all(folder, [[*host_flags(), "prelude.hpp"], blas])
        for part in _RUNTIME_PARTS:
            includes = (f"#include <../runtime/{name}.cpp>\n" for name in part)
            write(folder / f"{part[0]}.cpp", "".join(includes))
        flags = [*host_flags(), "-include", "prelude.hpp", "-c"]
        _run_all(folder, [[*flags, f"{part[0]}.cpp"] for part in _RUNTIME_PARTS])
        objects = ["blas.o", *(f"{part[0]}.o" for part in _RUNTIME_PARTS[:-1])]
        library = "-shared", "-Wl,-soname,libruntime.so", "-o", "libruntime.so"
        run_gcc(folder, *objects, *library, "-pthread", "-ldl")
        run_gcc(folder, "libruntime.so", "-Wl,-rpath,$ORIGIN", "-o", "host")

    try:
        return cached("cpp", f"toolkit-{digest(fingerprint(), *host_flags())}", build)
    except CompileError as error:
        raise DeviceUnavailableError(
            f"C++ layers need GCC 9 or later, and {tool('g++')} could not build their runtime:\n"
            f"{error}"
        ) from None


def emulator_toolkit() -> Path:
    """The folder with the prelude.hpp for kernels, and libemulated.so."""
    libraries = [str(emulator.runtime_library()), str(toolkit() / "libruntime.so")]

    def build(folder: Path) -> None:
        prelude = "#include <device/language.h>\n#include <layerkit/prelude.hpp>\n"
        write(folder / "prelude.hpp", prelude)
        cuda = [*_of_runtime("emulated.cpp"), *libraries, "-shared", "-o", "libemulated.so"]
        _run_all(folder, [[*kernel_flags(), "prelude.hpp"], cuda])

    return cached("cpp", f"emulator-{digest(*libraries)}", build)


def gtest_object() -> Path:
    """The part of the runtime that only test files need."""
    command = ["-c", *_of_runtime("gtest.cpp")]
    return cached("cpp", f"gtest-{digest(*command)}", lambda f: run_gcc(f, *command)) / "gtest.o"


def _of_runtime(name: str) -> list[str]:
    return [*host_flags(), "-include", str(toolkit() / "prelude.hpp"), str(RUNTIME / name)]


@cache
def fingerprint() -> str:
    """Everything but the user's code and the flags that decides what is built."""
    files = [*INCLUDE.rglob("*.*"), *RUNTIME.iterdir(), *emulator.SOURCES.rglob("*.h")]
    files += [INCLUDE.with_name("launches.py")]
    files += [Path(__file__), Path(__file__).with_name("compiling.py")]
    texts = (file.read_text("utf-8") for file in sorted(files))
    return digest(tool("g++"), gcc_version(tool("g++")), *platform.libc_ver(), *texts)


def is_installed(header: str) -> bool:
    try:
        run_gcc(None, *user_flags("CXX"), "-M", "-xc++", "-include", header, os.devnull)
    except CompileError:
        return False
    return True


def tool(name: str) -> str:
    if sys.platform != "linux":
        raise DeviceUnavailableError(
            f"C++ layers run only on Linux, not {sys.platform}; use WSL or a container"
        )
    if path := shutil.which(name):
        return path
    raise DeviceUnavailableError(
        f"C++ layers need {name}, which is not on the PATH; install g++ and binutils, for example "
        "with `apt install g++`"
    )


def run_gcc(folder: Path | None, *arguments: str) -> None:
    run_compiler([tool("g++"), *arguments], folder)


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(work, items))


def write(path: Path, text: str) -> None:
    path.write_text(text, "utf-8", "surrogateescape")


def _run_all(folder: Path, commands: Iterable[Sequence[str]]) -> None:
    in_parallel(lambda command: run_gcc(folder, *command), commands)
