"""Program: one layer class of a fork, built for each device when it is first needed there."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from ..support.recorder import Tracer, tracer
from .building.compiling import Toolchain
from .building.definitions import Definitions, main_source
from .building.linking import Library, LibraryBuilder
from .building.preprocessing import Preprocessor
from .fork import Fork
from .messages.fields import Fields, encode
from .messages.schema import LAYER
from .process.child import NeedsGpu, child_of
from .process.instance import Instance, Placement
from .reading.finding import chosen_class, layer_classes
from .reading.layer_class import LayerClass
from .reading.net_pointers import net_pointer
from .reading.outline import CppFile

_EXPORTED = 0  # the child numbers the classes that it can make, and a layer's library has one


class Program:
    """Makes C++ objects of a layer class. All layers of that class, and their copies, share it."""

    def __init__(
        self, fork: Fork, layer_class: LayerClass, preprocessor: Preprocessor | None = None
    ) -> None:
        self.fork, self.layer_class = fork, layer_class
        self.schema = fork.schema(layer_class)
        self.cpu_needs_emulator = False
        self.built: dict[str, Library] = {}  # by device
        self._preprocessor = preprocessor or Preprocessor(fork.tree)
        self._libraries: dict[tuple[str, Tracer | None], Path] = {}  # by device and tracer

    @classmethod
    def of(cls, fork: Fork, wanted: str | None = None) -> Program:
        """As `Fork.layer_class` chooses, but the compiler says which layers a named file has."""
        preprocessor = Preprocessor(fork.tree)
        compiled = named_file_as_compiled(fork, preprocessor)
        return cls(fork, chosen_class(fork.tree, wanted, compiled), preprocessor)

    @property
    def blocks(self) -> list[str]:
        """The `*_param` messages that the code reads, whose fields are the layer's options."""
        general = self.schema.messages[LAYER]
        return [
            block
            for block in self.layer_class.blocks
            if block in general and general[block].type in self.schema.messages
        ]

    @cached_property
    def builder(self) -> LibraryBuilder:
        main = main_source(self._preprocessor, self.layer_class)
        name = replace(self.layer_class, compiled=self._preprocessor.files(main)).full_name
        export = f"LAYERKIT_EXPORT({name});\n"  # tells the child how to make one
        return LibraryBuilder(self._preprocessor, self.schema, main, export)

    def __deepcopy__(self, memo: dict[int, Any]) -> Program:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.fork, self.layer_class.name)

    def build(self) -> None:
        """Compile for the CPU, unless something is built already. It may raise a CompileError."""
        if not self._libraries:
            self._library("cpu")

    def create(self, fields: Fields, at: Placement) -> Instance:
        """Construct an object in the child process, with `fields` as its LayerParameter."""
        device = "cuda-emulated" if at.device == "cpu" and self.cpu_needs_emulator else at.device
        child = child_of(self._library(device), self.schema)
        child.net_pointer = self._net_pointer
        param = encode(self.schema, LAYER, fields)
        try:
            return Instance.create(child, _EXPORTED, self.layer_class.name, at, param)
        except NeedsGpu as refusal:
            self.take_emulator(refusal)
            return self.create(fields, at)

    def take_emulator(self, refusal: NeedsGpu) -> None:
        """From now on, run CPU code as a GPU build of Caffe would. Raises if it ran so already.

        Some layers launch kernels from Forward_cpu or LayerSetUp, which shows only when they run.
        """
        if refusal.library != self._libraries.get(("cpu", tracer.get())):
            raise refusal
        self.cpu_needs_emulator = True

    def _library(self, device: str) -> Path:
        """Give the library for a device. While a sweep counts lines, it is one that marks them."""
        tracing = None if device == "cuda" else tracer.get()
        known = self._libraries.get((device, tracing))
        if known is None or not (tracing or known.exists()):  # the cache may have dropped it
            library = self.builder.library(Toolchain.of(device, tracing.flags() if tracing else ()))
            if not self.built:
                self.layer_class = self._as_compiled(library)
            self.built[device], path = library, library.path
            self._libraries[device, tracing] = tracing.adopt(path) if tracing else path
        return self._libraries[device, tracing]

    def _as_compiled(self, library: Library) -> LayerClass:
        """Read the class from what is built, and from the sources that a GPU build would add."""

        def expanded(sources: list[CppFile], cpu_only: bool) -> tuple[CppFile, ...]:
            seen = (file for each in sources for file in self._preprocessor.files(each, cpu_only))
            return tuple(dict.fromkeys(seen))

        found = replace(self.layer_class, compiled=expanded(library.sources, library.is_cpu_only))
        definitions = Definitions(self._preprocessor, self.builder.main)
        kernels: list[CppFile] = []
        for each in found.lineage:
            for method in ("Forward_gpu", "Backward_gpu"):
                kernels += islice(definitions.sources_of(f"{each.name}::{method}"), 1)
        return replace(found, compiled_for_gpu=expanded([*kernels, *library.sources], False))

    @cached_property
    def _net_pointer(self) -> str:
        return net_pointer(self.layer_class)


def named_file_as_compiled(fork: Fork, preprocessor: Preprocessor) -> list[CppFile]:
    """Give the file that a fork was opened at, with and without CPU_ONLY. A folder gives none.

    If it speaks of a layer and shows none, it is compiled, so that bad C++ gets its own error.
    """
    if fork.path.is_dir():
        return []
    named = fork.tree.file(fork.path)
    seen = [preprocessor.files(named, cpu_only)[0] for cpu_only in (False, True)]
    if "Layer" in named.code and not layer_classes(fork.tree, seen):
        LibraryBuilder(preprocessor, fork.schema(), named).build(Toolchain.of("cpu"))
    return seen


def _unpickled(fork: Fork, class_name: str) -> Program:
    if not fork.path.is_dir():
        return Program.of(fork, class_name)
    layer_class = LayerClass(fork.tree, class_name)
    if not layer_class.is_in_tree:
        raise ValueError(f"{fork.path} has no layer {class_name!r}")
    return Program(fork, layer_class)
