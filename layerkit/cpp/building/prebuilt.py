"""The compiler's flags, and what is built once for all layers: the preludes and the runtime.

This is why a layer compiles in a second or two. All of the stand-in that is the same for every fork
is in a precompiled prelude or in libruntime.so, and only the user's own code is left.
"""

import os
import re
import shlex
import sys
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import Literal

from ...cuda.emulator import build as emulator
from ...native.cache import cached, digest
from ...native.errors import CompileError, DeviceUnavailableError
from ...native.gcc import Gcc, in_parallel, write_source
from ..reading.stand_in import INCLUDE, RUNTIME

WHO_NEEDS = "C++ layers need"
SEARCH_PATH = ("-I", str(INCLUDE), "-I", str(emulator.SOURCES))
COMMON_FLAGS = (
    *("-fPIC", "-fno-semantic-interposition", "-fno-strict-aliasing", "-fwrapv"),
    *("-w", "-fpermissive", "-Wno-narrowing"),  # for code that was written for GCC 4
    # Line numbers, for a fault's place. In the other order they ask for all debug information.
    *("-gdwarf-4", "-g1"),
    *("-ffunction-sections", "-fdata-sections"),  # so that the linker can drop what is not used
)
_GCC_FLAGS = ("-std=gnu++17", "-pipe", "-fmax-errors=3", *SEARCH_PATH, *COMMON_FLAGS)
_PRELUDE = "#include <layerkit/prelude.hpp>\n"
# The runtime in parts of about equal work, since each costs a start of the compiler.
_RUNTIME_PARTS = (
    ("blob_base", "layer_base", "logging", "message", "state"),
    ("arena", "channel", "exchange", "faults", "prints", "server", "synced_memory"),
    ("math_functions", "random", "boost_text"),
)


def gcc() -> Gcc:
    """Find the compiler, and refuse a system on which the runtime cannot run."""
    if sys.platform != "linux":
        raise DeviceUnavailableError(
            f"C++ layers run only on Linux, not {sys.platform}; use WSL or a container"
        )
    return Gcc.find(WHO_NEEDS)


def host_flags() -> list[str]:
    """Give the flags for a .cpp file, and for its prelude."""
    traps = "-fsanitize=return,bounds", "-fsanitize-undefined-trap-on-error"
    stack = "-fstack-protector-strong", "-U_FORTIFY_SOURCE"
    return [*_GCC_FLAGS, "-O1", *traps, *stack, *user_flags("CXX")]


def kernel_flags() -> list[str]:
    """Give the flags for a .cu file on the emulator, which has host code too, and its prelude."""
    for_host = "-fexceptions", "-fvisibility=default"
    return [*emulator.kernel_flags(), *_GCC_FLAGS, *for_host, *user_flags("CXX")]


def user_flags(tool: Literal["CXX", "LD"]) -> list[str]:
    """Read LAYERKIT_CXXFLAGS or LAYERKIT_LDFLAGS."""
    return shlex.split(os.environ.get(f"LAYERKIT_{tool}FLAGS", ""))


def installed(headers: Iterable[str]) -> list[str]:
    """Give those of the `headers` that the compiler finds by itself. A repeat does not run it."""
    compiler, flags = gcc(), user_flags("CXX")

    def ask_for_folders(folder: Path) -> None:
        # It lists its search path only among its messages, which `run_tool` gives after an error.
        write_source(folder / "fails.cpp", "#error")
        try:
            compiler.run(folder, *flags, "-E", "-v", "fails.cpp")
        except CompileError as error:
            found = re.findall(r'(?m)^(?: |ignoring nonexistent directory ")(/[^"\n]*)', str(error))
            write_source(folder / "folders", "\n".join(found))

    paths = [os.environ.get(name, "") for name in ("CPATH", "CPLUS_INCLUDE_PATH")]
    entry = cached("cpp", f"search-{digest(fingerprint(), *flags, *paths)}", ask_for_folders)
    folders = (entry / "folders").read_text("utf-8", "surrogateescape").splitlines()
    return [name for name in headers if any(os.path.isfile(f"{at}/{name}") for at in folders)]


def runtime_folder() -> Path:
    """Give the folder with the prelude.hpp for .cpp files, libruntime.so, device.o and `host`.

    `host` is the child's program. It has no code of its own, since `main` is in libruntime.so.
    """
    try:
        return cached("cpp", f"runtime-{digest(fingerprint(), *host_flags())}", _build_runtime)
    except CompileError as error:
        raise DeviceUnavailableError(
            f"{gcc().path} could not build the runtime of C++ layers:\n{error}"
        ) from None


def _build_runtime(folder: Path) -> None:
    compiler, prelude = gcc(), folder / "prelude.hpp"

    def compile_part(names: tuple[str, ...]) -> Path:
        source = f"{names[0]}.cpp"
        write_source(folder / source, "".join(f"#include <../runtime/{n}.cpp>\n" for n in names))
        return compiler.compile(folder, source, host_flags(), prelude)

    first_jobs = (
        partial(compiler.precompile, prelude, _PRELUDE, host_flags()),
        partial(compiler.run, folder, *_GCC_FLAGS, "-O2", "-c", RUNTIME / "blas.cpp"),
    )
    in_parallel(lambda job: job(), first_jobs)
    # device.o goes into each layer's library, and not into the runtime's.
    *objects, _ = in_parallel(compile_part, [*_RUNTIME_PARTS, ("device",)])
    library = "-shared", "-Wl,-soname,libruntime.so", "-o", "libruntime.so"
    compiler.run(folder, "blas.o", *objects, *library, "-pthread", "-ldl")
    compiler.run(folder, "libruntime.so", "-Wl,-rpath,$ORIGIN", "-o", "host")


def emulator_folder() -> Path:
    """Give the folder with the prelude.hpp for .cu files, and libemulated.so: CUDA's runtime."""
    libraries = [str(emulator.runtime_library()), str(runtime_folder() / "libruntime.so")]

    def build(folder: Path) -> None:
        prelude = f"#include <device/language.h>\n{_PRELUDE}"
        cuda = [*_arguments_for("emulated.cpp"), *libraries, "-shared", "-o", "libemulated.so"]
        jobs = (
            partial(gcc().precompile, folder / "prelude.hpp", prelude, kernel_flags()),
            partial(gcc().run, folder, *cuda),
        )
        in_parallel(lambda job: job(), jobs)

    return cached("cpp", f"emulator-{digest(*libraries)}", build)


def gtest_object() -> Path:
    """Give the part of the runtime that only test files need."""
    arguments = ["-c", *_arguments_for("gtest.cpp")]
    folder = cached("cpp", f"gtest-{digest(*arguments)}", lambda at: gcc().run(at, *arguments))
    return folder / "gtest.o"


def _arguments_for(runtime_source: str) -> list[str]:
    prelude = runtime_folder() / "prelude.hpp"
    return [*host_flags(), "-include", str(prelude), str(RUNTIME / runtime_source)]


@cache
def fingerprint() -> str:
    """Give a digest of all that decides what is built, but for the user's code and the flags."""
    files = [*INCLUDE.rglob("*.*"), *RUNTIME.iterdir(), *emulator.SOURCES.rglob("*.h")]
    ours = ("compiling.py", "prebuilt.py", "preprocessing.py", "repairs.py")
    return gcc().fingerprint([*files, *map(Path(__file__).with_name, ours)])
