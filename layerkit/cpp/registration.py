"""C++ layers as types that a prototxt may name. Each is compiled when one first does."""

from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

from ..layer import Layer
from ..prototxt.message import Message
from ..registry import register_original
from .building.preprocessing import Preprocessor
from .fork import Fork
from .layer import CppLayer
from .messages.fields import Fields, text_fields
from .messages.schema import LAYER
from .program import Program, named_file_as_compiled
from .reading.finding import class_of_type, type_names
from .stock import changes_of


def register_types(fork: Fork) -> list[str]:
    """Put each type of a file or a folder into the registry, and list them."""
    names = type_names(fork.tree, named_file_as_compiled(fork, Preprocessor(fork.tree)))
    if not names:
        raise ValueError(
            f"{fork.path} has no Caffe layer: nothing there has a REGISTER_LAYER_CLASS"
        )
    programs = _Programs(fork)
    for name in names:
        register_original(name, _layer_type(name, programs), fork.path.is_dir())
    return names


class _Programs:
    """The program of each type of a fork, built from the files as they are at its first use."""

    def __init__(self, fork: Fork) -> None:
        self._fork = fork
        self._built: dict[str, Program] = {}

    def changed_source(self, type_name: str) -> Path | None:
        """Give the source of a stock layer, if the fork has changed it. Nothing is built."""
        found = class_of_type(self._fork.tree, type_name)
        changes = changes_of(self._fork, found) if found else None
        return found.main.path if found and changes and changes.is_changed else None

    def __getitem__(self, type_name: str) -> Program:
        if type_name not in self._built:
            self._fork = self._fork.refreshed()
            program = Program.of(self._fork, type_name)
            program.build()
            self._built[type_name] = program
        return self._built[type_name]


def _layer_type(name: str, programs: _Programs) -> type[Layer]:
    """Make the class that the registry wants for a type. Calling it gives a CppLayer."""

    class Original(Layer):
        def __new__(cls, _fields: Fields | None = None, **options: Any) -> Any:
            return CppLayer(programs[name], _fields, **options)

        @staticmethod
        @cache
        def _changed_source() -> Path | None:
            return programs.changed_source(name)

        @staticmethod
        def _keywords_of(text: Message, general: Collection[str]) -> dict[str, Any]:
            """Read a layer's text. Of the `general` fields, keep those that C++ code reads."""
            kept = {"name", "bottom", "top"}
            if text.name != "layers":  # in that old format `param` is a name, and not a message
                kept |= {"param", "propagate_down"}
            return {"_fields": text_fields(programs[name].schema, LAYER, text, set(general) - kept)}

    Original.__name__ = Original.__qualname__ = name
    return Original
