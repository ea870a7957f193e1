"""Compiling the emulator's runtime, and kernels for it, with g++."""

import platform
import re
import shutil
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ...native.cache import cached, digest, gcc_version, run_compiler
from ..errors import CompileError, DeviceUnavailableError

SOURCES = Path(__file__).resolve().parent
BUILD_FOLDER = "/@build"  # what debug information calls the folder that g++ ran in

_COMMON_FLAGS = ("-std=c++17", "-fPIC", "-fno-omit-frame-pointer", "-fno-strict-aliasing", "-pipe")
_RUNTIME_FLAGS = (
    "-O2",
    "-shared",
    "-fvisibility=hidden",
    "-fno-gnu-unique",
    "-fcf-protection=none",
)
_WRAPPED_CALLS = ("memcpy", "memmove", "memset", "printf", "__assert_fail", "__stack_chk_fail")
_KERNEL_FLAGS = (
    # Higher levels move loads out of their branches, which invents races and blurs lines.
    *("-Og", "-gdwarf-4", "-g1", "-w", "-Wno-narrowing", "-fwrapv", "-fno-exceptions"),
    # The sanitizers only insert calls. The runtime answers them, not libtsan or libubsan.
    "-fsanitize=thread,bounds-strict,integer-divide-by-zero,return",
    "--param=tsan-instrument-func-entry-exit=0",
    *("-fstack-protector-strong", "-fstack-clash-protection", "-U_FORTIFY_SOURCE"),
    *(f"-fno-builtin-{function}" for function in _WRAPPED_CALLS),
    "-fno-ipa-reference-addressable",  # or shared memory that is never written folds to zero
    "-fno-gnu-unique",  # or modules share the variables of templates with the same name
    *("-fno-threadsafe-statics", "-fno-math-errno", "-fno-plt", "-fvisibility=hidden"),
    "-ftls-model=local-dynamic",
)
WRAP_FLAGS = tuple(f"-Wl,--wrap={function}" for function in _WRAPPED_CALLS)
_LINK_FLAGS = ("-shared", "-Wl,-z,defs,-Bsymbolic", *WRAP_FLAGS)
# The prelude already declares what these would.
CUDA_HEADERS = (
    *("cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "device_launch_parameters.h"),
    *("device_functions.h", "driver_types.h", "math_constants.h", "vector_types.h"),
)

_DYNAMIC_SHARED = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
    | \b(?P<qualifiers>extern\s+(?:volatile\s+)?__shared__ | __shared__\s+extern)\b
      (?P<type>[^;\[]*?) \b(?P<name>\w+) (?P<brackets>\s*\[\s*\]) (?P<rows>(?:\s*\[[^\]]+\])*)""",
    re.VERBOSE | re.DOTALL,
)


def runtime_library() -> Path:
    """The shared library that implements runtime.h."""
    return _toolkit() / _runtime_name()


def compile_module(source: str, entries: Sequence[str], flags: Sequence[str] = ()) -> Path:
    """A shared library for `lk_load`. Each entry is an `extern "C" __global__` function."""
    for entry in entries:
        if not entry.isidentifier():
            raise ValueError(f"{entry!r} is not the name of a kernel")
    exports = "".join(f"LK_EXPORT_ENTRY({entry})\n" for entry in entries)
    unit = f'{with_shared_pointers(source)}\n\n#line 1 "<entries>"\n{exports}'
    toolkit = _toolkit()

    def build(folder: Path) -> None:
        (folder / "kernels.cu").write_text(unit, encoding="utf-8")
        prelude = ("-I", toolkit, "-include", toolkit / "prelude.h")
        names = f"-fdebug-prefix-map={folder}={BUILD_FOLDER}"
        _run_compiler(folder, *kernel_flags(), *flags, *prelude, names, "-xc++", "-c", "kernels.cu")
        _run_compiler(
            folder, *_LINK_FLAGS, *flags, "kernels.o", runtime_library(), "-o", "kernels.so"
        )
        (folder / "kernels.o").unlink()

    name = digest(_fingerprint(), unit, *flags)
    return cached("emulator", f"module-{name}", build) / "kernels.so"


def with_shared_pointers(source: str) -> str:
    """Rewrite `extern __shared__ T name[]`, which no macro can, and keep the line count."""
    return _DYNAMIC_SHARED.sub(_as_pointer, source)


def _as_pointer(match: re.Match[str]) -> str:
    if not match["name"]:
        return match[0]  # a comment or a literal
    volatile = "volatile" if "volatile" in match["qualifiers"] else ""
    newlines = "\n" * (match["qualifiers"] + match["brackets"]).count("\n")
    pointer = f"{match['type']}(*const {match['name']}){match['rows']}"
    return f"{volatile}{pointer} = lk::DynamicShared(){newlines}"


@cache
def _toolkit() -> Path:
    """The folder with the runtime and the precompiled prelude."""

    def build(folder: Path) -> None:
        name, runtime = _runtime_name(), SOURCES / "host" / "runtime.cpp"
        flags = (*_COMMON_FLAGS, *_RUNTIME_FLAGS, f"-Wl,-soname,{name}")
        _run_compiler(folder, *flags, runtime, "-o", name, "-ldl", "-pthread")
        for header in CUDA_HEADERS:
            (folder / header).touch()
        (folder / "prelude.h").write_text("#include <device/language.h>\n")
        _run_compiler(folder, *kernel_flags(), "-xc++-header", "prelude.h")

    try:
        return cached("emulator", f"toolkit-{_fingerprint()}", build)
    except CompileError as error:
        raise DeviceUnavailableError(
            f'"cuda-emulated" needs GCC 9 or later, and {_compiler()} could not build it:\n{error}'
        ) from None


def _runtime_name() -> str:
    return f"liblayerkit-emulator-{_fingerprint()}.so"


def kernel_flags() -> tuple[str | Path, ...]:
    # An unset local then holds a huge number, and not whatever an earlier launch left there.
    poison = (
        ("-ftrivial-auto-var-init=pattern",)
        if int(gcc_version(_compiler()).split(".")[0]) >= 12
        else ()
    )
    return (*_COMMON_FLAGS, *_KERNEL_FLAGS, *poison, "-I", SOURCES)


@cache
def _fingerprint() -> str:
    """Everything but a kernel's source that decides what is built."""
    files = [SOURCES / "build.py", *sorted(SOURCES.rglob("*.h")), *sorted(SOURCES.rglob("*.cpp"))]
    texts = (file.read_text(encoding="utf-8") for file in files)
    return digest(_compiler(), gcc_version(_compiler()), *platform.libc_ver(), str(SOURCES), *texts)


@cache
def _compiler() -> str:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise DeviceUnavailableError(
            f'"cuda-emulated" runs only on x86-64 Linux, not {platform.machine()} {sys.platform}; '
            "use WSL or a container, such as `docker run --platform linux/amd64`"
        )
    compiler = shutil.which("g++")
    if compiler is None or shutil.which("addr2line") is None:
        raise DeviceUnavailableError(
            f'"cuda-emulated" needs {"addr2line" if compiler else "g++"}, which is not on the '
            "PATH; install g++ and binutils, for example with `apt install g++`"
        )
    return compiler


def _run_compiler(folder: Path, *arguments: str | Path) -> None:
    run_compiler([_compiler(), *arguments], folder)
