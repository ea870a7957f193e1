"""Compiling the emulator's runtime, and kernels for it, with g++.

A kernel is compiled as C++, after the prelude device/language.h, which defines CUDA's built-ins.
ThreadSanitizer's instrumentation puts a call before each load and store. Its library is left out:
the runtime in host/ defines those functions, and so sees and judges every access.
"""

import platform
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ...native.cache import cached, digest
from ...native.gcc import Gcc, find_tool
from ...native.launches import with_shared_pointers
from ...native.lines import BUILD_FOLDER
from ..errors import CompileError, DeviceUnavailableError

SOURCES = Path(__file__).resolve().parent


_WHO_NEEDS = '"cuda-emulated" needs'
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


def runtime_library() -> Path:
    """Give the shared library that implements runtime.h."""
    return _prebuilt() / _runtime_name()


def compile_module(source: str, entries: Sequence[str], flags: Sequence[str] = ()) -> Path:
    """Build a shared library for `lk_load`. Each entry is an `extern "C" __global__` function."""
    for entry in entries:
        if not entry.isidentifier():
            raise ValueError(f"{entry!r} is not the name of a kernel")
    exports = "".join(f"LK_EXPORT_ENTRY({entry})\n" for entry in entries)
    unit = f'{with_shared_pointers(source)}\n\n#line 1 "<entries>"\n{exports}'
    prebuilt = _prebuilt()

    def build(folder: Path) -> None:
        (folder / "kernels.cu").write_text(unit, encoding="utf-8")
        names = f"-fdebug-prefix-map={folder}={BUILD_FOLDER}"
        all_flags = [*kernel_flags(), *flags, "-I", str(prebuilt), names]
        compiled = compiler().compile(folder, "kernels.cu", all_flags, prebuilt / "prelude.h")
        compiler().run(
            folder, *_LINK_FLAGS, *flags, compiled.name, runtime_library(), "-o", "kernels.so"
        )
        compiled.unlink()

    name = digest(_fingerprint(), unit, *flags)
    return cached("emulator", f"module-{name}", build) / "kernels.so"


@cache
def _prebuilt() -> Path:
    """Give the folder with the runtime, the precompiled prelude, and CUDA's headers, empty."""

    def build(folder: Path) -> None:
        name, runtime = _runtime_name(), SOURCES / "host" / "runtime.cpp"
        flags = (*_COMMON_FLAGS, *_RUNTIME_FLAGS, f"-Wl,-soname,{name}")
        compiler().run(folder, *flags, runtime, "-o", name, "-ldl", "-pthread")
        for header in CUDA_HEADERS:
            (folder / header).touch()
        compiler().precompile(
            folder / "prelude.h", "#include <device/language.h>\n", kernel_flags()
        )

    try:
        return cached("emulator", f"toolkit-{_fingerprint()}", build, keep=True)
    except CompileError as error:
        raise DeviceUnavailableError(
            f'{compiler().path} could not build "cuda-emulated":\n{error}'
        ) from None


def _runtime_name() -> str:
    return f"liblayerkit-emulator-{_fingerprint()}.so"


def kernel_flags() -> list[str]:
    """Give the flags that instrument a kernel's source, for any prelude that has language.h."""
    flags = [*_COMMON_FLAGS, *_KERNEL_FLAGS, "-I", str(SOURCES)]
    if compiler().major_version >= 11:  # before that, the runtime answers these calls with nothing
        flags.append("--param=tsan-instrument-func-entry-exit=0")
    if compiler().major_version >= 12:
        # An unset local then holds a huge number, and not whatever an earlier launch left there.
        flags.append("-ftrivial-auto-var-init=pattern")
    return flags


@cache
def _fingerprint() -> str:
    """Give a digest of everything but a kernel's source that decides what is built."""
    files = [Path(__file__), *SOURCES.rglob("*.h"), *SOURCES.rglob("*.cpp")]
    return digest(compiler().fingerprint(files), str(SOURCES))


@cache
def compiler() -> Gcc:
    """Find the compiler, and refuse a machine on which the emulator cannot run."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise DeviceUnavailableError(
            f'"cuda-emulated" runs only on x86-64 Linux, not {platform.machine()} {sys.platform}; '
            "use WSL or a container, such as `docker run --platform linux/amd64`"
        )
    gcc = Gcc.find(_WHO_NEEDS)
    find_tool("addr2line", _WHO_NEEDS)  # now, and not at the first fault
    return gcc
