"""Program: one layer class of a fork, built for each device when it is first needed there."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..support.recorder import Tracer, tracer
from .building.compiling import Toolchain
from .building.linking import LibraryBuilder
from .fork import Fork
from .messages.fields import Fields, encode
from .messages.schema import LAYER
from .process.child import NeedsGpu, child_of
from .process.instance import Instance, Placement
from .reading.layer_class import LayerClass

_EXPORTED = 0  # the child numbers the classes that it can make, and a layer's library has one


class Program:
    """Makes C++ objects of a layer class. All layers of that class, and their copies, share it."""

    def __init__(self, fork: Fork, layer_class: LayerClass) -> None:
        self.fork, self.layer_class = fork, layer_class
        self.schema = fork.schema(layer_class)
        general = self.schema.messages[LAYER]
        # The `*_param` messages that the code reads, whose fields are the layer's options.
        self.blocks = [
            block
            for block in layer_class.blocks
            if block in general and general[block].type in self.schema.messages
        ]
        export = f"LAYERKIT_EXPORT({layer_class.full_name});\n"  # tells the child how to make one
        self.builder = LibraryBuilder(fork.tree, self.schema, layer_class.main, export)
        self.cpu_needs_emulator = False
        self._libraries: dict[tuple[str, Tracer | None], Path] = {}  # by device and tracer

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
        if (device, tracing) not in self._libraries:
            path = self.builder.build(Toolchain.of(device, tracing.flags() if tracing else ()))
            self._libraries[device, tracing] = tracing.adopt(path) if tracing else path
        return self._libraries[device, tracing]


def _unpickled(fork: Fork, class_name: str) -> Program:
    layer_class = LayerClass(fork.tree, class_name)
    if not layer_class.is_in_tree:
        raise ValueError(f"{fork.path} has no layer {class_name!r}")
    return Program(fork, layer_class)
