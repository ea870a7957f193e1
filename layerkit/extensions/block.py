"""`emulate_cuda`: the block within which torch has a CUDA device, and builds extensions for it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

from ..cuda import DeviceUnavailableError
from ..support import emulation


@contextmanager
def emulate_cuda(*projects: str | os.PathLike[str]) -> Iterator[None]:
    """Run torch's CUDA extensions, unedited, with no GPU, for the length of a `with` block.

        with lk.emulate_cuda("path/to/project"):
            from my_op import my_op

            x = torch.rand(2, 3, dtype=torch.float64, device="cuda", requires_grad=True)
            lk.gradcheck(my_op, (x,))

    projects: folders, which become importable. The extensions that a setup.py in one declares are
        built on first import. So are those of `torch.utils.cpp_extension.load` and `load_inline`,
        which need no folder. Each setup.py and all sources run as code, with your rights.

    Within the block torch has one CUDA device, which is the emulator. A tensor is on it or on the
    CPU, and says which. A kernel's races, overruns and reads of unset memory are findings in a
    check, where the devices "cuda-emulated" and "cuda" both mean this one. Outside a check they
    raise `lk.cuda.KernelFault`. Blocks may nest.

    After the block, also after an exception, torch has no CUDA again, and the projects' modules
    are no longer imported. All that a CUDA tensor can then do is `.cpu()`, if it was detached.

    It needs x86-64 Linux, the CPU build of torch, and GCC 11 or later. It raises
    `lk.cuda.DeviceUnavailableError` if one is missing, and also when code is reached that needs
    what the emulator lacks, such as cuBLAS. An import raises `lk.cuda.CompileError` if a source
    does not compile. What is built goes to layerkit's cache, and nothing to the project.
    """
    folders = [Path(project).resolve() for project in projects]
    for folder in folders:
        if not folder.is_dir():
            raise NotADirectoryError(f"emulate_cuda takes a project's folder, and {folder} is none")
    if find_spec("torch") is None:
        raise DeviceUnavailableError("emulate_cuda needs the CPU build of torch: pip install torch")
    from . import importing, just_in_time, loading, torch_internals

    with ExitStack() as stack:
        if not emulation.is_on():
            loaders = just_in_time.load, loading.load_if_ours
            stack.enter_context(torch_internals.cuda_device(*loaders))
            stack.callback(just_in_time.forget_modules)
        stack.enter_context(emulation.turned_on())
        for folder in reversed(folders):  # so that the first comes first on the path
            stack.enter_context(importing.importable(folder))
        yield
