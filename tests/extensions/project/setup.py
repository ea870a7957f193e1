"""As many a setup.py does, this asks for a GPU and a toolkit first, and writes into its package."""

import subprocess

import torch
from setuptools import setup
from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CUDAExtension

if not (torch.cuda.is_available() and torch.backends.cuda.is_built() and CUDA_HOME):
    raise SystemExit("this needs CUDA")
assert "release" in subprocess.check_output([f"{CUDA_HOME}/bin/nvcc", "-V"], text=True)
with open("squares/version.py", "w") as file:
    file.write("version = 1\n")

setup(
    name="squares",
    packages=["squares"],
    ext_modules=[
        CUDAExtension(
            "squares._C",
            ["csrc/bindings.cpp", "csrc/kernels.cu"],
            define_macros=[("USE_CUDA", None)],  # which torch's own headers test
            extra_compile_args={"cxx": ["-std=c++14"], "nvcc": ["-arch=sm_70", "-DBLOCK=32"]},
        ),
        CUDAExtension("squares._library", ["csrc/library.cu"]),
    ],
    cmdclass={"build_ext": BuildExtension},
)
