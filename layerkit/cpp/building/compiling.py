"""Compiling a unit and linking objects, each through the cache.

A .cpp file is compiled by g++ for every device. A .cu file is compiled by nvcc for
"cuda", and otherwise by g++ for the emulator. A link that fails for undefined symbols is cached
too, as their list, so that a repeat of linking.py's search runs no tool at all.
"""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Self

from ...cuda.driver import gpu_architecture
from ...cuda.emulator import build as emulator
from ...cuda.nvcc import find_nvcc, nvcc_flags, nvcc_identity
from ...native.cache import cached, digest
from ...native.errors import CompileError
from ...native.gcc import find_tool, run_tool, write_source
from ...native.launches import with_emulated_launches, with_shared_pointers
from ..reading.stand_in import INCLUDE
from . import prebuilt, repairs
from .compile_errors import missing_libraries
from .unit import MAIN, Unit

# Only what the layer can reach is kept, so only that must be defined.
_LINK_FLAGS = ("-shared", "-Wl,--version-script=exports,--gc-sections,--allow-multiple-definition")
# The layer's own allocations then lie against guard pages too, in runtime/arena.cpp.
_GUARDED_HEAP = "-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free"
_MOST_ROUNDS = 8  # of repairs. Each finds the uses of what the one before has left out


@dataclass(frozen=True)
class Linked:
    """What came of a link."""

    library: Path  # which exists only if nothing is undefined
    undefined: dict[str, str]  # each mangled symbol, and how C++ spells it


@dataclass(frozen=True)
class Toolchain:
    """Builds for one device. `architecture` is nvcc's, and `flags` go to compiler and linker."""

    device: str
    architecture: str = ""
    flags: tuple[str, ...] = ()

    @classmethod
    def of(cls, device: str, flags: tuple[str, ...] = ()) -> Self:
        return cls(device, gpu_architecture() if device == "cuda" else "", flags)

    def compile(self, unit: Unit) -> Path:
        """Compile a unit, and give its object file."""
        if unit.is_cuda and self.device == "cuda":
            return self._compile_with_nvcc(unit)
        gcc = prebuilt.gcc()
        if unit.is_cuda:
            flags = [*prebuilt.kernel_flags(), *self.flags]
            prelude = prebuilt.emulator_folder() / "prelude.hpp"
        else:
            flags = [*prebuilt.host_flags(), *self.flags]
            prelude = prebuilt.runtime_folder() / "prelude.hpp"

        def compile_copies(folder: Path, copies: dict[str, str], *further: str) -> None:
            for name, text in copies.items():
                if unit.is_cuda:
                    text = with_shared_pointers(text)
                write_source(folder / ("unit.cpp" if name == MAIN else name), text)
            rewrite = with_emulated_launches if unit.is_cuda else None
            gcc.compile(folder, "unit.cpp", [*flags, *further], prelude, rewrite=rewrite)

        def build(folder: Path) -> None:
            _compile_with_repairs(unit, partial(compile_copies, folder))

        return _cached_object(unit, [gcc.path, *flags, str(prelude)], build)

    def _compile_with_nvcc(self, unit: Unit) -> Path:
        nvcc = find_nvcc()
        for_host = [*prebuilt.COMMON_FLAGS, *prebuilt.user_flags("CXX"), *self.flags]
        command = [nvcc, *nvcc_flags(nvcc, self.architecture), *prebuilt.SEARCH_PATH, "-w"]
        command += [f"-Xcompiler={flag}" for flag in for_host]
        command += ["-include", str(INCLUDE / "layerkit/prelude.hpp")]

        def build(folder: Path) -> None:
            for name, text in unit.files.items():
                write_source(folder / ("unit.cu" if name == MAIN else name), text)
            run_tool([*command, "-c", "unit.cu", "-o", "unit.o"], folder)

        return _cached_object(unit, [nvcc_identity(nvcc), *command], build)

    def link(self, objects: Sequence[Path], uses_cuda: bool, stubs: str = "") -> Linked:
        """Link a library, or find what it lacks. `stubs` is C++ that defines all of that."""
        inputs = [*_LINK_FLAGS, "-Wl,--wrap=exit", "-pthread", *self.flags, *map(str, objects)]
        inputs += self._runtime_inputs(uses_cuda)

        def build(folder: Path) -> None:
            write_source(folder / "exports", "{ local: *; };")
            sources = []
            if stubs:
                write_source(folder / "stubs.cpp", stubs)
                sources = ["-fPIC", "stubs.cpp"]
            output = "-Wl,-z,defs,--no-demangle", "-o", "layer.so"
            try:
                prebuilt.gcc().run(folder, *sources, *inputs, *output)
            except CompileError as error:
                undefined = sorted(set(re.findall(r"undefined reference to .(\w+)", str(error))))
                if stubs or not undefined:
                    raise
                spelt = run_tool([find_tool("c++filt", prebuilt.WHO_NEEDS), *undefined])
                rows = map("{} {}\n".format, undefined, spelt.splitlines())
                write_source(folder / "undefined", "".join(rows))

        folder = cached("cpp", f"library-{digest(*inputs, stubs)}", build)
        if (folder / "layer.so").exists():
            return Linked(folder / "layer.so", {})
        rows = (folder / "undefined").read_text("utf-8").splitlines()
        return Linked(folder / "layer.so", dict(row.split(" ", 1) for row in rows))

    def _runtime_inputs(self, uses_cuda: bool) -> list[str]:
        """Give the linker's arguments for our runtime, for CUDA's, and for the user's libraries."""
        runtime = prebuilt.runtime_folder()
        if self.device == "cuda":  # whose runtime must keep its own malloc
            inputs = [str(runtime / "device.o"), *_cuda_runtime(find_nvcc())]
        elif uses_cuda:
            inputs = [_GUARDED_HEAP, *emulator.WRAP_FLAGS, str(runtime / "device.o")]
            emulated = prebuilt.emulator_folder() / "libemulated.so"
            for library in (emulated, emulator.runtime_library()):
                inputs += [str(library), "-Xlinker", f"-rpath={library.parent}"]
        else:
            inputs = [_GUARDED_HEAP]
        return [*inputs, str(runtime / "libruntime.so"), *prebuilt.user_flags("LD")]


def _compile_with_repairs(unit: Unit, compile_copies: Callable[..., None]) -> None:
    """Compile a unit, and again for as long as repairs.py changes something that has failed."""
    copies = unit.files
    further: tuple[str, ...] = ()
    missing: list[str] = []
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        try:
            return compile_copies(copies, *further)
        except CompileError as error:
            missing = list(dict.fromkeys([*missing, *missing_libraries(unit, str(error))]))
            repaired = repairs.repaired(unit, copies, str(error), missing)
            if repaired == copies or not rounds_left:
                raise
            copies, further = repaired, repairs.FLAGS


def _cached_object(unit: Unit, command: Sequence[str], build: Callable[[Path], None]) -> Path:
    """Give a unit's object file. Errors with CPU_ONLY are kept too, as a build goes on without."""

    def build_and_tidy(folder: Path) -> None:
        try:
            build(folder)
        except CompileError as error:
            if not (unit.is_cpu_only and re.search(r":\d+: error: ", str(error))):
                raise
            write_source(folder / "errors", str(error))
        for copy in (*folder.glob("*.h"), *folder.glob("*.ii")):
            copy.unlink()

    present = prebuilt.installed(unit.not_found)
    name = digest(prebuilt.fingerprint(), *command, *present, *unit.files.values())
    folder = cached("cpp", f"unit-{name}", build_and_tidy)
    if (folder / "errors").exists():
        raise CompileError((folder / "errors").read_text("utf-8"))
    return folder / "unit.o"


@cache
def _cuda_runtime(nvcc: str) -> list[str]:
    """Give the flags that link CUDA's runtime. nvcc may be a script, so ask it for its folder."""
    rule = run_tool([nvcc, "-M", "-x", "cu", os.devnull])
    headers = Path(re.findall(r"((?:\\ |\S)+)/cuda_runtime\.h\b", rule)[0].replace("\\ ", " "))
    folders = [f"-L{headers.parent / name}" for name in ("lib64", "lib")]
    return [*folders, "-lcudart_static", "-lrt", "-ldl", "-pthread"]
