"""torch's CUDA extensions on the emulator, with the CPU build of torch.

The idea is to give torch a real CUDA device, as a CUDA build would, through the seams that torch
has for devices. Its memory is the emulator's, and ATen's operators on it run their CPU code. So
torch itself knows where each tensor is, in Python, in C++, in the dispatcher and in autograd, and
nothing has to pretend. An extension's sources are compiled by g++, against torch's own headers.

A line imports only from those below it.

block            `emulate_cuda`
importing        a project's modules, and its extensions among them
just_in_time     `cpp_extension.load` and `load_inline`
loading          an extension's library, its operators and its module in this process
setup_script     running a setup.py for the extensions that it declares
torch_internals  `torch.cuda` and `cpp_extension` for the length of a block: all private names
launching        what runtime/ calls, to run a kernel or to raise a fault
building         an `Extension`, compiled and linked through the cache
prebuilt         the compiler's flags, torch's precompiled headers, and runtime/ as a library
includes         the headers that a source needs, found without a compiler
rewriting        from a preprocessed source to what g++ compiles
unsupported      refusals in place of the code that needs cuBLAS, CUB and the like

include/ is what comes before each source, and runtime/ is the device.
"""

from .block import emulate_cuda

__all__ = ["emulate_cuda"]
