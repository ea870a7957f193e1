"""Kernels: Caffe-style CUDA source, compiled on first use and launched with checked arguments."""

from __future__ import annotations

import sys
from functools import cached_property
from pathlib import Path
from typing import Any, SupportsIndex

from numpy.typing import DTypeLike

from ..support.recorder import Tracer, tracer
from ..support.wording import suggestion
from .arguments import Packer, float_type_of
from .backend import Backend, Launch, Module
from .geometry import MAX_SHARED_BYTES, Extent, bounded, grid_and_block
from .signatures import Signature, find_kernels
from .source import Origin, read_source
from .translation_unit import translation_unit


class Kernels:
    """CUDA C++ text, or the `Path` of a .cu file.

    A kernel is `template <typename Dtype> __global__ void name(...)`, or is not a template.
    CUDA_KERNEL_LOOP and FLT_MAX are defined. Nothing is read or compiled before the first launch.
    """

    def __init__(self, source: str | Path) -> None:
        if not isinstance(source, (str, Path)):
            raise TypeError(f"Kernels takes CUDA source or a Path, not {type(source).__name__}")
        if isinstance(source, str) and source.endswith(".cu") and "\n" not in source:
            raise ValueError(f"a string is CUDA source; for a file, pass Path({source!r})")
        caller = sys._getframe(1)
        self._source = source.absolute() if isinstance(source, Path) else source
        self._origin = Origin(caller.f_code.co_filename, caller.f_lineno)
        self._packers: dict[tuple[str, str], Packer] = {}
        self._modules: dict[tuple[Backend, str, Tracer | None], Module] = {}

    def launch(
        self,
        name: str,
        *arguments: Any,
        threads: SupportsIndex | None = None,
        grid: Extent | None = None,
        block: Extent | None = None,
        shared: SupportsIndex = 0,
        dtype: DTypeLike | None = None,
    ) -> None:
        """Run a kernel on at least `threads` threads, or on a `grid` of blocks of size `block`.

        A pointer takes a blob's gpu_data or gpu_diff, or None for null. The arrays choose the
        device and Dtype; `dtype` is for a kernel with no float array. `shared` is the size in
        bytes of an `extern __shared__` array. With no threads to run, nothing happens.
        """
        signature = self._signature(name)
        float_type = float_type_of(signature, arguments, dtype)
        packer = self._packers.get((name, float_type))
        if packer is None:
            packer = self._packers[name, float_type] = Packer(signature, float_type)
        backend, packed, arrays = packer.pack(arguments)
        grid, block = grid_and_block(name, threads, grid, block)
        shared = bounded(name, "shared", shared, MAX_SHARED_BYTES)
        if 0 in grid:
            return
        module = self._modules.get(build := (backend, float_type, tracer.get()))
        if module is None:
            module = self._modules[build] = backend.load(*self._unit(float_type))
        module.launch(Launch(signature.entry, name, grid, block, shared, packed, arrays))

    def __deepcopy__(self, memo: dict[int, Any]) -> Kernels:
        return self  # so that a layer's copies share what is compiled

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_packers": {}, "_modules": {}}

    @cached_property
    def _code(self) -> str:
        return read_source(self._source, self._origin)

    @cached_property
    def _kernels(self) -> tuple[dict[str, Signature], dict[str, str]]:
        return find_kernels(self._code)

    def _signature(self, name: str) -> Signature:
        signatures, refusals = self._kernels
        if name in signatures:
            return signatures[name]
        if name in refusals:
            raise TypeError(f"kernel {name} cannot be launched: {refusals[name]}")
        known = [*signatures, *refusals]
        advice = suggestion(name, known) or (
            f" The source defines {', '.join(known) or 'no __global__ function'}; "
            "a kernel that a macro generates is not seen."
        )
        raise ValueError(f"there is no kernel {name!r}.{advice}")

    def _unit(self, float_type: str) -> tuple[str, list[str]]:
        """The source and entries of the templates for `float_type`, or without one, of the rest."""
        signatures = [
            signature
            for signature in self._kernels[0].values()
            if bool(signature.type_parameter) == bool(float_type)
        ]
        entries = [signature.entry for signature in signatures]
        return translation_unit(self._code, signatures, float_type), entries
