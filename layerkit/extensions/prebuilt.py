"""The compiler's flags, and what is built once for all extensions.

That is torch's headers, precompiled, and runtime/ as a library. Nothing of ours is among those
headers, so they are compiled again only for another torch, Python or compiler.
"""

import sys
import sysconfig
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

import torch

from ..cuda.emulator import build as emulator
from ..native.cache import cached, digest
from ..native.errors import CompileError, DeviceUnavailableError
from ..native.gcc import Gcc, in_parallel

HERE = Path(__file__).resolve().parent
TORCH = Path(torch.__file__).resolve().parent
PYTHON_HEADERS = Path(sysconfig.get_path("include"))
_OLDEST_GCC = 11  # for torch's C++20

# torch/extension.h, less the C++ front end. g++ instantiates a precompiled header's templates
# again for each source, and those of torch::nn would double the time of every one.
_COMMON_HEADERS = (
    *("torch/csrc/utils/pybind.h", "torch/csrc/Exceptions.h", "torch/types.h", "torch/library.h"),
    *("torch/cuda.h", "torch/utils.h", "torch/version.h", "ATen/AccumulateType.h"),
    *("fstream", "iomanip", "iostream", "numeric", "random"),
)
_SEARCH_PATH = (
    *("-isystem", str(TORCH / "include"), "-isystem", str(PYTHON_HEADERS)),
    *("-isystem", str(TORCH / "include/torch/csrc/api/include")),
)


@cache  # and first asked before torch is given a device
def gcc() -> Gcc:
    """Find the compiler, and refuse a machine or a torch on which extensions cannot run."""
    if torch.backends.cuda.is_built():
        raise DeviceUnavailableError(
            f"emulate_cuda needs the CPU build of torch, and {torch.__version__} has a CUDA of its "
            "own. Install the CPU build in another environment"
        )
    found = emulator.compiler()
    if found.major_version < _OLDEST_GCC:
        raise DeviceUnavailableError(
            f"torch's headers need GCC {_OLDEST_GCC} or later, and {found.path} is GCC "
            f"{found.major_version}; name another g++ in CXX"
        )
    if not (PYTHON_HEADERS / "Python.h").is_file():
        raise DeviceUnavailableError(
            f"extensions need Python's headers, which are not in {PYTHON_HEADERS}; install them, "
            "for example with `apt install python3-dev`"
        )
    return found


def flags() -> list[str]:
    """Give the flags for every C++ source. Host code is instrumented too, or it could use device
    memory unseen."""
    for_host = "-fexceptions", "-fthreadsafe-statics", "-fpermissive", "-fmax-errors=3"
    return [*emulator.kernel_flags(), *for_host, *_torch_flags()]


def _torch_flags() -> list[str]:
    abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"
    return ["-std=gnu++20", abi, *_SEARCH_PATH]


def libraries() -> list[str]:
    """Give the linker's arguments for torch and for the emulator."""
    names = "c10", "torch_cpu", "torch_python"
    return linked_with(emulator.runtime_library(), *(TORCH / f"lib/lib{n}.so" for n in names))


def linked_with(*libraries: Path) -> list[str]:
    return [word for each in libraries for word in (str(each), "-Xlinker", f"-rpath={each.parent}")]


@cache
def identity() -> str:
    """Give a digest of the compiler, torch and Python."""
    versions = torch.__version__, torch.version.git_version, sys.version
    return digest(gcc().path, gcc().version, *versions, *_torch_flags())


def headers_identity() -> str:
    """Give a digest of all that decides the precompiled header. Where layerkit lies does not."""
    options = (flag for flag in flags() if flag != str(emulator.SOURCES))
    return digest(identity(), *_COMMON_HEADERS, *options)


@cache
def torch_headers() -> Path:
    """Give the precompiled header of what most sources need of torch."""

    def build(folder: Path) -> None:
        text = "".join(f"#include <{name}>\n" for name in _COMMON_HEADERS)
        announce("torch's headers, once: this takes about a minute")
        gcc().precompile(folder / "torch.h", text, flags())

    return cached("extensions", f"headers-{headers_identity()}", build, keep=True) / "torch.h"


@cache
def runtime_library() -> Path:
    """Give the library that is built from runtime/."""
    sources = [*(HERE / "runtime").iterdir(), HERE / "include/libraries.h"]
    name = digest(identity(), gcc().fingerprint(sources), *libraries())

    def build(folder: Path) -> None:
        source = "-I", emulator.SOURCES, HERE / "runtime/module.cpp"
        options = "-O0", "-w", "-fPIC", "-shared", "-Wl,-Bsymbolic", f"-Wl,-soname,{name}.so"
        announce("a CUDA device for torch, once")
        gcc().run(folder, *_torch_flags(), *options, *source, *libraries(), "-o", f"{name}.so")

    return cached("extensions", f"runtime-{name}", build, keep=True) / f"{name}.so"


@cache
def runtime() -> ModuleType:
    """Build all that extensions share, side by side, and import runtime/module.cpp."""
    gcc()
    try:
        _, library = in_parallel(lambda build: build(), [torch_headers, runtime_library])
    except CompileError as error:
        first = "\n".join(str(error).splitlines()[:20])
        raise DeviceUnavailableError(
            f"{gcc().path} could not build a CUDA device for torch {torch.__version__}:\n{first}"
        ) from None
    return import_library("layerkit_cuda", library)


def import_library(name: str, path: Path) -> ModuleType:
    """Make a module of a shared library, and leave sys.modules as it is."""
    spec = spec_from_file_location(name, path)
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def announce(work: str) -> None:
    """Say what takes the time, on a line of its own: builds overlap, and a CI has no terminal."""
    print(f"layerkit: compiling {work}\n", end="", file=sys.stderr, flush=True)


def toolkit(version: str) -> Path:
    """Give a folder for CUDA_HOME. Its nvcc only tells its version, which many a setup.py asks."""

    def build(folder: Path) -> None:
        nvcc = folder / "bin/nvcc"
        nvcc.parent.mkdir()
        nvcc.write_text(
            f"#!/bin/sh\necho 'Cuda compilation tools, release {version}, V{version}.0'\n"
        )
        nvcc.chmod(0o755)

    return cached("extensions", f"toolkit-{digest(version)}", build, keep=True)
