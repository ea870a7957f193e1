"""Compiling a layer's units and linking them, through the cache."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from ...cuda.driver import gpu_architecture
from ...cuda.emulator import build as emulator
from ...cuda.errors import CompileError
from ...cuda.nvcc import find_nvcc, nvcc_flags, nvcc_identity
from ...native.cache import cached, digest, run_compiler
from ..launches import with_emulated_launches
from ..reading.fork_additions import INCLUDE
from . import prebuilt as kit
from .unit import MAIN, Unit

# Only what the layer can reach is kept, so only that must be defined.
_LINK_FLAGS = ("-shared", "-Wl,--version-script=exports,--gc-sections,--allow-multiple-definition")
_GUARDED_HEAP = "-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free"


@dataclass(frozen=True)
class Linked:
    library: Path  # which exists only if nothing is undefined
    undefined: dict[str, str]  # each symbol, and how C++ spells it


@dataclass(frozen=True)
class Toolchain:
    """For one device. `architecture` is nvcc's, and `flags` are for the layer's units and link."""

    device: str
    architecture: str = ""
    flags: tuple[str, ...] = ()

    @classmethod
    def of(cls, device: str, flags: tuple[str, ...] = ()) -> Self:
        return cls(device, gpu_architecture() if device == "cuda" else "", flags)

    def compile(self, unit: Unit) -> Path:
        """Give the object file."""
        is_emulated = unit.is_cuda and self.device != "cuda"
        main, identity = "unit.cpp", kit.fingerprint()
        if is_emulated:
            command = [kit.tool("g++"), *kit.kernel_flags(), *self.flags]
            prelude = kit.emulator_toolkit() / "prelude.hpp"
        elif unit.is_cuda:
            nvcc, for_host = find_nvcc(), [*kit.COMMON_FLAGS, *kit.user_flags("CXX"), *self.flags]
            command = [nvcc, *nvcc_flags(nvcc, self.architecture), *kit.SEARCH_PATH, "-w"]
            command += [f"-Xcompiler={flag}" for flag in for_host]
            main, identity = "unit.cu", identity + nvcc_identity(nvcc)
            prelude = INCLUDE / "layerkit/prelude.hpp"
        else:
            command = [kit.tool("g++"), *kit.host_flags(), *self.flags]
            prelude = kit.toolkit() / "prelude.hpp"

        def build(folder: Path) -> None:
            for name, text in unit.files.items():
                text = emulator.with_shared_pointers(text) if is_emulated else text
                kit.write(folder / (main if name == MAIN else name), text)
            inputs = ["-include", str(prelude), main]
            if is_emulated:  # after the preprocessor, since macros hide launches
                run_compiler([*command, "-E", "-fpch-preprocess", *inputs, "-o", "unit.ii"], folder)
                text = (folder / "unit.ii").read_text("utf-8", "surrogateescape")
                kit.write(folder / "unit.ii", with_emulated_launches(text))
                inputs = ["unit.ii"]
            run_compiler([*command, "-c", *inputs, "-o", "unit.o"], folder)

        name = digest(identity, *command, str(prelude), *unit.files.values())
        return cached("cpp", f"unit-{name}", build) / "unit.o"

    def link(self, objects: Sequence[Path], uses_cuda: bool, stubs: str = "") -> Linked:
        """`stubs` is C++ that needs no header."""
        runtime = kit.toolkit()
        inputs = [*_LINK_FLAGS, "-Wl,--wrap=exit", *self.flags, *map(str, objects)]
        if self.device == "cuda":  # whose runtime must keep its own malloc
            inputs += [str(runtime / "device.o"), *_cuda_runtime(find_nvcc())]
        elif uses_cuda:
            inputs += [_GUARDED_HEAP, *emulator.WRAP_FLAGS, str(runtime / "device.o")]
            for library in (kit.emulator_toolkit() / "libemulated.so", emulator.runtime_library()):
                inputs += [str(library), "-Xlinker", f"-rpath={library.parent}"]
        else:
            inputs += [_GUARDED_HEAP]
        inputs += [str(runtime / "libruntime.so"), *kit.user_flags("LD")]

        def build(folder: Path) -> None:
            kit.write(folder / "exports", "{ local: *; };")
            kit.write(folder / "stubs.cpp", stubs)
            output = "-Wl,-z,defs,--no-demangle", "-o", "layer.so"
            try:
                kit.run_gcc(folder, *["-fPIC", "stubs.cpp"] * bool(stubs), *inputs, *output)
            except CompileError as error:
                undefined = sorted(set(re.findall(r"undefined reference to .(\w+)", str(error))))
                if stubs or not undefined:
                    raise
                spelt = run_compiler([kit.tool("c++filt"), *undefined]).splitlines()
                kit.write(folder / "undefined", "".join(map("{} {}\n".format, undefined, spelt)))

        folder = cached("cpp", f"library-{digest(*inputs, stubs)}", build)
        is_whole = (folder / "layer.so").exists()
        lines = [] if is_whole else (folder / "undefined").read_text("utf-8").splitlines()
        return Linked(folder / "layer.so", dict(line.split(" ", 1) for line in lines))


@cache
def _cuda_runtime(nvcc: str) -> list[str]:
    """nvcc may be a wrapper script, so ask it where its headers are."""
    rule = run_compiler([nvcc, "-M", "-x", "cu", os.devnull])
    headers = Path(re.findall(r"((?:\\ |\S)+)/cuda_runtime\.h\b", rule)[0].replace("\\ ", " "))
    folders = [f"-L{headers.parent / name}" for name in ("lib64", "lib")]
    return [*folders, "-lcudart_static", "-lrt", "-ldl", "-pthread"]
