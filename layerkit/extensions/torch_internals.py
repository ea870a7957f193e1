"""`torch.cuda` and `cpp_extension`, as they are for the length of a block. All private names.

runtime/ gives torch the device itself. What is left is the Python that a CUDA build has beside it.
Where a private function lies behind public ones, that is what is replaced, so that a name which
was imported before the block works too.
"""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch.utils import cpp_extension

from . import prebuilt

CUDA_VERSION = "12.8"  # as in include/for_cuda.h
_DTYPES = "BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short"

# Takes the arguments of `cpp_extension.load` by name, and the folder for `load_inline`'s sources.
Loader = Callable[[Mapping[str, Any], Path], Any]


@contextmanager
def cuda_device(load: Loader, before_load_library: Callable[[str], None]) -> Iterator[None]:
    """Give torch the emulator as its CUDA device, and then put everything back."""
    runtime = prebuilt.runtime()
    _start_autograd()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="layerkit-")))
        replacements = (
            (torch._C, _driver(runtime)),
            (torch.cuda, _module()),
            (torch.cuda.streams, {"Stream": Stream, "Event": Event}),
            (torch.cuda.nvtx, {"_nvtx": _Idle()}),
            (torch.UntypedStorage, {"__new__": _new_storage}),
            (torch.version, {"cuda": CUDA_VERSION}),
            (torch.autograd.Variable, {"_execution_engine": _EngineOnCallersThread()}),
            (cpp_extension, _builder(load, scratch)),
            (type(torch.ops), {"load_library": _library_loader(before_load_library)}),
        )
        for owner, attributes in replacements:
            stack.enter_context(patch.multiple(owner, create=True, **attributes))
        runtime.plug_in()
        stack.callback(runtime.unplug)
        stack.callback(_leave_default_device)
        try:
            yield
        finally:  # a fault of host code must not wait for the next block
            runtime.raise_pending()


def _start_autograd() -> None:
    """At its first backward, autograd starts a lasting thread for each device. Let it see none."""
    with torch.inference_mode(False), torch.enable_grad():
        torch.zeros((), device="cpu", requires_grad=True).backward()


def _leave_default_device() -> None:
    if torch.get_default_device().type == "cuda":
        torch.set_default_device(None)


class _EngineOnCallersThread:
    """Autograd's engine, which runs each backward on the thread that asks for it."""

    def __init__(self) -> None:
        self._engine = torch.autograd.Variable._execution_engine

    def run_backward(self, *arguments: Any, **options: Any) -> Any:
        with torch.autograd.set_multithreading_enabled(False):
            return self._engine.run_backward(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)


def _nothing(*arguments: object, **options: object) -> None:
    """Stand for what the emulator has no need of."""


class _Idle:
    """A module whose functions all do nothing."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        return _nothing


def _use_device(index: int) -> int:
    """Take an index, of which a negative one is no device, and give the one that was in use."""
    if index > 0:
        raise RuntimeError("CUDA error: invalid device ordinal")
    return min(index, 0)


def _driver(runtime: Any) -> dict[str, Any]:
    """Give the functions that a CUDA build has in torch._C."""
    idle = "emptyCache resetPeakMemoryStats resetAccumulatedMemoryStats setStream sleep ipc_collect"
    return {
        **{f"_cuda_{name}": _nothing for name in idle.split()},
        "_has_cuda": True,
        "_scatter": lambda tensor, *devices_and_sizes: [tensor.cuda()],  # for DataParallel
        "_set_default_tensor_type": partial(_set_default_type, torch._C._set_default_tensor_type),
        "_cuda_getDeviceCount": lambda: 1,
        "_cuda_getDevice": lambda: 0,
        "_cuda_setDevice": _use_device,
        "_cuda_synchronize": runtime.raise_pending,
        "_cuda_memoryStats": lambda device: {},
        "_cuda_getArchFlags": lambda: "sm_90",
        "_cuda_getCompiledVersion": lambda: 12080,
        "_cuda_getCurrentRawStream": lambda device: 0,
    }


def _module() -> dict[str, Any]:
    """Give what takes another value in torch.cuda."""
    properties = SimpleNamespace(  # as in cuda/emulator/cudart/properties.h
        name="layerkit's emulator",
        major=9,
        minor=0,
        multi_processor_count=1,
        max_threads_per_multi_processor=2048,
        warp_size=32,
        total_memory=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
    )
    return {
        "_initialized": True,
        "_cached_device_count": 1,
        # Each is a function of its own, since torch.compile tells them apart by identity.
        "_exchange_device": lambda index: _use_device(index),
        "_maybe_exchange_device": lambda index: _use_device(index),
        "_get_device_properties": lambda device: properties,
        "default_generators": (torch.default_generator,),
        "is_current_stream_capturing": lambda: False,
        "current_stream": lambda device=None: Stream(),
        "default_stream": lambda device=None: Stream(),
        "Stream": Stream,
        "Event": Event,
        "mem_get_info": lambda device=None: (properties.total_memory,) * 2,
        **{f"{name}Tensor": _TensorType(f"torch.cuda.{name}Tensor", (), {}) for name in _DTYPES},
    }


class _TensorType(type):
    """The type of torch.cuda.FloatTensor and its like. `Tensor.type` goes by their names."""

    is_cuda = True

    @property
    def on_cpu(cls) -> Any:
        return getattr(torch, cls.__name__.rpartition(".")[2])

    @property
    def dtype(cls) -> Any:
        return cls.on_cpu.dtype

    def __call__(cls, *arguments: Any, device: Any = "cuda") -> Any:
        return torch.empty(0, dtype=cls.dtype, device=device).new(*arguments)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch.Tensor) and value.type() == cls.__name__


def _set_default_type(on_cpu: Callable[[Any], None], kind: Any) -> None:
    on_cpu(kind.on_cpu if isinstance(kind, _TensorType) else kind)
    torch.set_default_device("cuda" if kind.is_cuda else None)


def _new_storage(cls: type, *arguments: Any, **options: Any) -> Any:
    """Make an UntypedStorage, as `deepcopy` and `torch.load` do, on any device."""
    if torch.device(options.get("device") or "cpu").type != "cuda":
        return torch._C.StorageBase.__new__(cls, *arguments, **options)
    return torch.cuda.ByteTensor(*arguments).untyped_storage()


class Stream(torch.Stream):  # type: ignore[misc]
    """torch.cuda.Stream. All are the one stream that the emulator has."""

    cuda_stream = 0

    def __new__(cls, device: Any = None, priority: int = 0) -> Any:
        return super().__new__(cls, "cuda:0")


class Event(torch.Event):  # type: ignore[misc]
    """torch.cuda.Event."""

    def __new__(cls, enable_timing: bool = False, **ignored: bool) -> Any:
        return torch.Event("cuda", enable_timing=enable_timing)  # which times only its own type


def _library_loader(before: Callable[[str], None]) -> Callable[[Any, str], None]:
    original = type(torch.ops).load_library

    def load_library(operators: Any, path: str) -> None:
        before(path)
        original(operators, path)

    return load_library


def _builder(load: Loader, scratch: Path) -> dict[str, Any]:
    """Give what takes another value in cpp_extension. `load` and `load_inline` end in one call."""
    signature = inspect.signature(cpp_extension._jit_compile)

    def compile_and_load(*arguments: Any, **options: Any) -> Any:
        return load(signature.bind(*arguments, **options).arguments, scratch)

    return {
        "CUDA_HOME": str(prebuilt.toolkit(CUDA_VERSION)),
        "_jit_compile": compile_and_load,
        "_get_build_directory": lambda name, verbose: str(scratch),
        "_check_and_build_extension_h_precompiler_headers": _nothing,
        "remove_extension_h_precompiler_headers": _nothing,
    }
