from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="channel_gate",
    py_modules=["channel_gate"],
    ext_modules=[CUDAExtension("channel_gate_cuda", ["bindings.cpp", "channel_gate.cu"])],
    cmdclass={"build_ext": BuildExtension},
)
