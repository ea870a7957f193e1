"""usage: run.py PYTEST_ARGUMENTS

Runs pytest with real pycuda on the stand-in driver. pycuda is built once, in a few minutes, and
kept in the user's cache, where no other run of Python finds it.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from layerkit.cuda import DeviceUnavailableError
from layerkit.cuda.emulator.build import SOURCES, runtime_library
from layerkit.cuda.nvcc import find_nvcc

PYCUDA_VERSION = "2026.1"
HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "layerkit", "standin")
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
SHARED_LIBRARY = ("-shared", "-fPIC", "-Wl,-soname,libcuda.so.1")


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def cuda_headers(nvcc):
    """nvcc may be a wrapper script, so ask it, and do not guess from its path."""
    found = run(nvcc, "-M", "-x", "cu", "-include", "cuda.h", os.devnull)
    return Path(re.search(r"((?:\\ |\S)+)/cuda\.h\b", found)[1].replace("\\ ", " ")).resolve()


def build_wheel(headers, wheels):
    print(f"Building pycuda {PYCUDA_VERSION} into {wheels}, once.", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        requirement = f"pycuda=={PYCUDA_VERSION}"
        run(*PIP, "download", "--no-deps", "--no-binary=pycuda", requirement, cwd=folder)
        run("tar", "-xf", f"pycuda-{PYCUDA_VERSION}.tar.gz", cwd=folder)
        # The linker only has to record the driver's name, and does so for one function it uses.
        stub = "int cuInit(unsigned flags) { return 1; }"
        run("gcc", *SHARED_LIBRARY, "-xc", "-", "-o", "libcuda.so", input=stub, cwd=folder)
        settings = {
            "CUDA_ROOT": str(headers.parent),
            "CUDA_INC_DIR": [str(headers)],
            "CUDA_ENABLE_CURAND": False,
            "CUDADRV_LIB_DIR": [folder],
            "CXXFLAGS": ["-O0", "-g0", "-w"],
            "LDFLAGS": ["-s"],
        }
        source = Path(folder, f"pycuda-{PYCUDA_VERSION}")
        (source / "siteconf.py").write_text("".join(f"{k} = {v!r}\n" for k, v in settings.items()))
        run(*PIP, "wheel", "--no-deps", "--no-cache-dir", "--wheel-dir", wheels, source)


def install_pycuda(headers):
    """The folder that holds pycuda and what it needs."""
    cuda_version = re.search(r"#define CUDA_VERSION (\d+)", (headers / "cuda.h").read_text())[1]
    home = CACHE / f"pycuda-{PYCUDA_VERSION}-cuda-{cuda_version}-{sys.implementation.cache_tag}"
    if not (home / "site").exists():
        if not any(home.glob("*.whl")):
            build_wheel(headers, home)
        run(*PIP, "install", "--upgrade", "--target", home / "draft", *home.glob("*.whl"))
        (home / "draft").rename(home / "site")
    return home / "site"


def build_driver(headers, site, folder):
    # Python binds every symbol at import, so each function that pycuda mentions has to exist.
    symbols = run("nm", "-D", "--undefined-only", *site.glob("pycuda/_driver*.so"))
    refusals = "".join(
        f'extern "C" __attribute__((weak)) int {name}() {{ return 801; /* not supported */ }}\n'
        for name in re.findall(r"\bcu[A-Z]\w+", symbols)
    )
    (folder / "refusals.cpp").write_text(refusals)
    runtime = runtime_library()
    run(
        *("g++", "-std=c++17", "-O1", "-Wall", *SHARED_LIBRARY, "-I", headers, "-I", SOURCES),
        *(HERE / "libcuda.cpp", folder / "refusals.cpp", runtime),
        *("-Xlinker", f"-rpath={runtime.parent}", "-o", folder / "libcuda.so.1"),
    )


def wrap_nvcc(nvcc, folder):
    command = shlex.join([sys.executable, str(HERE / "nvcc.py"), os.path.abspath(nvcc)])
    (folder / "nvcc").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (folder / "nvcc").chmod(0o755)


def main(pytest_arguments):
    nvcc = find_nvcc()
    headers = cuda_headers(nvcc)
    site = install_pycuda(headers)
    with tempfile.TemporaryDirectory() as folder:
        build_driver(headers, site, Path(folder))
        wrap_nvcc(nvcc, Path(folder))
        environment = os.environ | {"LAYERKIT_REQUIRE": "cuda,cuda-emulated,nvcc"}
        for name, first in {"PATH": folder, "LD_LIBRARY_PATH": folder, "PYTHONPATH": site}.items():
            environment[name] = os.pathsep.join(filter(None, (str(first), os.environ.get(name))))
        return subprocess.call([sys.executable, "-m", "pytest", *pytest_arguments], env=environment)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except DeviceUnavailableError as error:
        sys.exit(f"The stand-in driver cannot be built: {error}")
