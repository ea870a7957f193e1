"""Fork: the user's files, read once for any number of layers. Nothing here runs a compiler."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from .messages.schema import Field, Schema, merged_schema, resolved, unlisted_blocks
from .reading.finding import chosen_class, layer_classes, type_names
from .reading.layer_class import LayerClass
from .reading.tree import Tree

AnyPath = str | os.PathLike[str]


class Fork:
    """A Caffe fork's folder, a folder of loose layers, or one source file with what lies near it.

    The arguments are those of `load`. To build some of many layers:

        fork = Fork("path/to/fork")
        for layer_class in fork.layer_classes():
            layer = CppLayer(Program(fork, layer_class))  # only this compiles

    A Fork does not see edits to the files that it has read. `refreshed` gives one that does.
    """

    def __init__(
        self, path: AnyPath, caffe_root: AnyPath | None = None, proto: AnyPath | None = None
    ) -> None:
        self.caffe_root = None if caffe_root is None else _existing(caffe_root)
        self.proto = None if proto is None else _existing(proto)
        self.path = _existing(path)
        self.tree = Tree(self.path, self.caffe_root)
        self._schemas: dict[tuple[Field, ...], Schema] = {}  # by the blocks that are added

    def __reduce__(self) -> tuple[Any, ...]:
        return Fork, (self.path, self.caffe_root, self.proto)

    def refreshed(self) -> Fork:
        """Give this fork, or a new one if its files have changed since it read them."""
        if self.tree.is_current():
            return self
        return Fork(self.path, self.caffe_root, self.proto)

    def layer_classes(self) -> list[LayerClass]:
        """List the layer classes of the file or the folder, with those that are only bases."""
        return layer_classes(self.tree)

    def layer_class(self, wanted: str | None = None) -> LayerClass:
        """Find a file's layer, which needs no name if it is the only one, or a folder's by type.

        Like the listings, it estimates each #if. `Program.of` asks the compiler instead.
        """
        return chosen_class(self.tree, wanted)

    def type_names(self) -> list[str]:
        """List the types that a prototxt may name. `layer_class` takes each of them."""
        return type_names(self.tree)

    def schema(self, layer_class: LayerClass | None = None) -> Schema:
        """Give the messages. All layers share one Schema, but for those of `unlisted_blocks`."""
        added = unlisted_blocks(self._merged_schema, layer_class.blocks if layer_class else [])
        if added not in self._schemas:
            self._schemas[added] = resolved(self._merged_schema, added)
        return self._schemas[added]

    @cached_property
    def _merged_schema(self) -> Schema:
        return merged_schema(self.tree, self.proto)


def _existing(given: AnyPath) -> Path:
    """Make a path absolute, and raise the system's own error if nothing is there."""
    path = Path(os.path.abspath(os.path.expanduser(given)))
    os.stat(path)
    return path
