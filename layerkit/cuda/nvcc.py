"""Compiles CUDA source to cubins with nvcc, and keeps them on disk."""

import os
import shutil
from functools import cache
from pathlib import Path

from .build_cache import cached, digest, run_compiler
from .errors import DeviceUnavailableError


def find_nvcc() -> str:
    toolkit = os.environ.get("CUDA_HOME")
    nvcc = shutil.which("nvcc") or (toolkit and shutil.which("nvcc", path=Path(toolkit, "bin")))
    if not nvcc:
        raise DeviceUnavailableError(
            'device "cuda" compiles kernels with nvcc, which is not on PATH. Install the CUDA '
            "toolkit, and add its bin folder to PATH or set CUDA_HOME."
        )
    if os.name == "posix" and not (shutil.which("g++") or os.environ.get("NVCC_CCBIN")):
        raise DeviceUnavailableError(
            'device "cuda" compiles kernels with nvcc, which needs g++. Install it, for example '
            "with `apt install g++`, or name another C++ compiler in NVCC_CCBIN."
        )
    return nvcc


def compile_cubin(nvcc: str, source: str, architecture: str) -> bytes:
    """`architecture` is such as "sm_90"."""
    options = ["-cubin", "-std=c++17", "-lineinfo", f"-arch={architecture}"]
    extra_options = [os.environ.get(f"NVCC_{end}_FLAGS") for end in ("PREPEND", "APPEND")]

    def build(folder: Path) -> None:
        (folder / "kernels.cu").write_text(source, encoding="utf-8")
        run_compiler([nvcc, *options, "-o", "kernels.cubin", "kernels.cu"], folder)

    name = digest(_version(nvcc), repr(extra_options), *options, source)
    return (cached("cubins", name, build) / "kernels.cubin").read_bytes()


@cache
def _version(nvcc: str) -> str:
    return run_compiler([nvcc, "--version"])
