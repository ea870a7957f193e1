"""What runtime/ calls, to run a kernel or to raise a fault. Exceptions pass through the C++."""

import sys
from functools import cache
from pathlib import Path

from ..cuda import DeviceUnavailableError, KernelFault
from ..cuda.emulator import build as emulator
from ..cuda.emulator.backend import EmulatedModule, array_of
from ..cuda.emulator.binding import Config, load_runtime
from ..native.lines import source_line
from ..support import emulation
from ..support.recorder import recorders
from .prebuilt import HERE, PYTHON_HEADERS, TORCH

Calls = list[tuple[str, int]]  # a call stack, as libraries and offsets into them

_NOT_THE_USERS = (emulator.SOURCES, HERE, TORCH, PYTHON_HEADERS)


def launch(library: str, label: str, code: int, config_at: int, addresses: list[int]) -> None:
    """Run the lk_kernel at `code`. `label` names it and the arguments, which hold `addresses`."""
    kernel, *names = label.split(",")
    if len(names) != len(addresses):  # as for a pack of arguments
        names = [f"argument {number}" for number, _ in enumerate(addresses, 1)]
    pairs = zip(names, addresses, strict=True)
    pointers = array_of([(name, address, 0) for name, address in pairs if address])
    config = Config.from_address(config_at)
    config.pointers, config.pointer_count = pointers, len(pointers)
    try:
        _module(library).launch_code(kernel, code, config)
    except KernelFault as fault:
        emulation.launched.add(kernel)
        if not recorders():
            emulation.last_fault.append(str(fault))
        raise
    # Only now, since a wrapper may catch a refusal and fall back.
    emulation.launched.add(kernel)
    for recorder in recorders():
        if not recorder.is_in_reference:
            recorder.kernels.add(kernel)


@cache
def _module(library: str) -> EmulatedModule:
    return EmulatedModule(load_runtime(), Path(library), (), _NOT_THE_USERS)


def raise_unsupported(text: str, calls: Calls) -> None:
    raise DeviceUnavailableError(f"host code, at {_place(calls)}, {text}")


def raise_host_fault(deed: str, calls: Calls) -> None:
    raise KernelFault("out-of-bounds", "", _place(calls), f"it {deed}")


def print_host_fault(deed: str, calls: Calls) -> None:
    print(f"layerkit: host code, at {_place(calls)}, {deed}", file=sys.__stderr__, flush=True)


def _place(calls: Calls) -> str:
    """Find the innermost line of the user's in the calls of an extension."""
    own = [(library, at) for library, at in calls if Path(library).name == "extension.so"]
    offsets = tuple(at for library, at in own if library == own[0][0])
    return source_line(Path(own[0][0]), offsets, _NOT_THE_USERS) if own else ""
