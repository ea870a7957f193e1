"""The sentences of a report that say which of the user's files ran, and how they were built."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..support.wording import listed
from .building.linking import Library
from .building.unit import heeds_cpu_only
from .program import Program
from .reading.layer_class import LayerClass
from .reading.tree import HEADER_SUFFIXES


def what_ran(program: Program) -> Iterator[str]:
    found, main = program.layer_class, program.builder.main.path
    first, *others = program.built.values()
    files = [*_paths(first), *_own_headers(found)]
    yield f"{found.type_name} ran from {_listed(files, main)}."
    kernels = [path for library in others for path in _paths(library) if path not in files]
    if kernels:
        yield f"Its GPU code is from {_listed(kernels, main)}."
    is_emulated = program.cpu_needs_emulator or found.gpu_only_passes
    heeds = any(heeds_cpu_only(found.tree.file(path)) for path in files)
    if first.cpu_only_error:
        yield f"It was built without CPU_ONLY, with which it has an error: {first.cpu_only_error}"
    elif first.is_cpu_only and heeds and not is_emulated:
        yield "For cpu it was built with CPU_ONLY."
    if found.tree.path.is_file() and found.tree.path not in (*files, *kernels):
        yield f"Nothing in {found.tree.path.name} ran, since no GPU device was asked for."
    if main != found.tree.path:
        rivals = LayerClass(found.tree, found.name).files_defining("Forward_cpu")
        if unused := [path for path in rivals if path not in files]:
            yield f"Another {found.name}, in {_listed(unused, main)}, did not run."
    if passes := found.gpu_only_passes:
        yield f"{found.name} has no CPU {listed(passes)}, so the emulator stands in for cpu."
    elif program.cpu_needs_emulator:
        yield f"{found.name}'s CPU code also uses a GPU, for which the emulator stands in."


def _paths(library: Library) -> list[Path]:
    return [source.path for source in library.sources]


def _own_headers(found: LayerClass) -> Iterator[Path]:
    """Give the headers that declare the class and its bases, and any that are not Caffe's."""
    yield from filter(None, (each.declaring_file for each in found.lineage))
    for path in (file.path for file in found.compiled):
        is_caffes = "/include/caffe/" in str(path) and path != found.tree.path
        if path.suffix.lower() in HEADER_SUFFIXES and not is_caffes:
            yield path


def _listed(paths: Iterable[Path], main: Path) -> str:
    """Name the main file in full, and the others from its folder."""
    names = (str(path) if path == main else os.path.relpath(path, main.parent) for path in paths)
    return listed(dict.fromkeys(names))
