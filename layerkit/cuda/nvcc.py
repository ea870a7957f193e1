"""Compiles CUDA source to cubins with nvcc, and keeps them on disk."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from .errors import CompileError, DeviceUnavailableError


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
    key = repr((_version(nvcc), options, extra_options, source)).encode()
    cubin = _cache_folder() / f"{hashlib.sha256(key).hexdigest()}.cubin"
    if not cubin.exists():
        # Built beside its place and then renamed, so that no other process sees half a file.
        with tempfile.TemporaryDirectory(dir=cubin.parent) as folder:
            Path(folder, "kernels.cu").write_text(source, encoding="utf-8")
            _run([nvcc, *options, "-o", "kernels.cubin", "kernels.cu"], folder)
            Path(folder, "kernels.cubin").replace(cubin)
    return cubin.read_bytes()


def _cache_folder() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("LAYERKIT_CACHE_DIR") or user_cache / "layerkit", "cubins")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DeviceUnavailableError(
            f"cannot keep compiled kernels in {folder} ({error.strerror}); "
            "set LAYERKIT_CACHE_DIR to a folder that you can write to"
        ) from None
    return folder.resolve()


@cache
def _version(nvcc: str) -> str:
    return _run([nvcc, "--version"], None)


def _run(command: list[str], folder: str | None) -> str:
    command = [os.path.abspath(command[0]), *command[1:]]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise CompileError(f"nvcc failed:\n{result.stderr}{result.stdout}".rstrip())
    return result.stdout
