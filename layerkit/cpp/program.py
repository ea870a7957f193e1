"""A layer class that is ready to run: its schema and its library for each device."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..support.recorder import Tracer, tracer
from .building.compiling import Toolchain
from .building.linking import Project
from .messages.fields import Fields, encode
from .messages.schema import LAYER, schema_for
from .process.child import NeedsGpu, child_of
from .process.instance import Instance, Placement
from .reading.layer_class import chosen_class
from .reading.tree import Tree

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Recipe:
    """All that decides what is built. `flags` go to the compiler and the linker."""

    path: Path
    class_name: str | None = None
    caffe_root: Path | None = None
    proto: Path | None = None
    flags: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        path: AnyPath,
        class_name: str | None,
        caffe_root: AnyPath | None,
        proto: AnyPath | None,
    ) -> Recipe:
        def existing(given: AnyPath) -> Path:
            os.stat(absolute := Path(os.path.abspath(os.path.expanduser(given))))
            return absolute

        root, messages = (
            None if given is None else existing(given) for given in (caffe_root, proto)
        )
        return cls(existing(path), class_name, root, messages)


class Program:
    """Copies of a layer share it. It builds for a device when a layer first runs there."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        tree = Tree(recipe.path, recipe.caffe_root)
        self.layer_class = chosen_class(tree, recipe.class_name)
        self.schema = schema_for(tree, recipe.proto, self.layer_class.blocks)
        general = self.schema.messages[LAYER]
        self.blocks = [
            block
            for block in self.layer_class.blocks
            if block in general and general[block].type in self.schema.messages
        ]
        tail = f"LAYERKIT_EXPORT({self.layer_class.full_name});\n"
        self.project = Project(tree, self.schema, self.layer_class.main, tail)
        self._libraries: dict[tuple[str, Tracer | None], Path] = {}  # by device
        self.cpu_needs_emulator = False
        self._library("cpu")  # now, or options would be blamed for a missing header or message

    def __deepcopy__(self, memo: dict[int, Any]) -> Program:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.recipe,)

    def take_emulator(self, refusal: NeedsGpu) -> None:
        """From now on, run CPU code as a GPU build of Caffe would. Raises if it ran so already."""
        if refusal.library != self._libraries.get(("cpu", tracer.get())):
            raise refusal
        self.cpu_needs_emulator = True

    def _library(self, device: str) -> Path:
        tracing = None if device == "cuda" else tracer.get()
        if (device, tracing) not in self._libraries:
            flags = self.recipe.flags + (tracing.flags() if tracing else ())
            path = self.project.build(Toolchain.of(device, flags))
            self._libraries[device, tracing] = tracing.adopt(path) if tracing else path
        return self._libraries[device, tracing]

    def create(self, fields: Fields, at: Placement) -> Instance:
        device = "cuda-emulated" if at.device == "cpu" and self.cpu_needs_emulator else at.device
        child = child_of(self._library(device), self.schema)
        param = encode(self.schema, LAYER, fields)
        try:
            return Instance.create(child, 0, self.layer_class.name, at, param)
        except NeedsGpu as refusal:
            self.take_emulator(refusal)
            return self.create(fields, at)
