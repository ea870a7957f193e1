"""Compiles CUDA source to cubins with nvcc, and keeps them on disk."""

import os
import shutil
from functools import cache
from pathlib import Path

from ..native.cache import cached, digest
from ..native.gcc import run_tool
from ..support.wording import listed
from .errors import DeviceUnavailableError


def find_nvcc() -> str:
    """Find nvcc, and see that it will find a compiler for host code, which it does itself."""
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


def nvcc_flags(nvcc: str, architecture: str) -> list[str]:
    """Give the flags for an `architecture` such as "sm_90", if nvcc knows it."""
    known = _output(nvcc, "--list-gpu-code").split()
    if architecture not in known:
        raise DeviceUnavailableError(
            f"this GPU is {architecture}, and {nvcc} compiles only for {listed(known)}. Install a "
            'CUDA toolkit that knows it, or use device="cuda-emulated".'
        )
    # Relaxed, since the emulator cannot refuse std::max or numeric_limits in a kernel.
    return ["-std=c++17", "--expt-relaxed-constexpr", "-lineinfo", f"-arch={architecture}"]


def nvcc_identity(nvcc: str) -> str:
    """Give a digest of all that decides what nvcc makes of a command."""
    extra_flags = [os.environ.get(f"NVCC_{end}_FLAGS") for end in ("PREPEND", "APPEND")]
    return digest(_output(nvcc, "--version"), repr(extra_flags))


def compile_cubin(nvcc: str, source: str, architecture: str) -> bytes:
    options = ["-cubin", *nvcc_flags(nvcc, architecture)]

    def build(folder: Path) -> None:
        (folder / "kernels.cu").write_text(source, encoding="utf-8")
        run_tool([nvcc, *options, "-o", "kernels.cubin", "kernels.cu"], folder)

    name = digest(nvcc_identity(nvcc), *options, source)
    return (cached("cubins", name, build) / "kernels.cubin").read_bytes()


@cache
def _output(nvcc: str, question: str) -> str:
    return run_tool([nvcc, question])
