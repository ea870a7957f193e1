"""C++ layers as types that a prototxt may name. Each is compiled when one first does."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from typing import Any

from ..layer import Layer
from ..prototxt.message import Message
from ..registry import register_original
from .layer import CppLayer
from .messages.fields import Fields, text_fields
from .messages.schema import LAYER
from .program import Program, Recipe
from .reading.layer_class import LayerClass, classes_in, is_left_to_the_net
from .reading.tree import Tree

# The other fields of a layer's text are the net's business, or Layer's.
_READ_BY_CODE = ("name", "bottom", "top")
# Until January 2015 the type was an enum in capitals, and only the second argument had its name.
_REGISTERED = re.compile(
    r"(?m)^\s*REGISTER_LAYER_(?:CLASS|CREATOR)\s*\(\s*([A-Z]\w*)(?:\s*,\s*(?:Get)?(\w+)Layer)?"
)


def register_types(recipe: Recipe) -> list[str]:
    tree, is_fork = Tree(recipe.path, recipe.caffe_root), recipe.path.is_dir()
    if is_fork:
        texts = (tree.text(file) for file in tree.code_files if file.is_relative_to(tree.root))
        found = (
            pair for text in texts if "REGISTER_" in text for pair in _REGISTERED.findall(text)
        )
        names = {second if first.isupper() and second else first for first, second in found}
        names = {name for name in names if not is_left_to_the_net(name)}
    else:
        names = {LayerClass(tree, name).type_name for name in classes_in(tree.source(tree.path))}
    if not names:
        raise ValueError(
            f"{recipe.path} has no Caffe layer: nothing there has a REGISTER_LAYER_CLASS"
        )
    for name in names:
        register_original(name, _layer_type(name, replace(recipe, class_name=name)), is_fork)
    return sorted(names)


def _layer_type(name: str, recipe: Recipe) -> type[Layer]:
    program = cache(lambda: Program(recipe))

    class Original(Layer):
        def __new__(cls, _fields: Fields | None = None, **options: Any) -> Any:
            layer = CppLayer(program(), _fields, **options)
            layer._remarks = [
                f"{name} ran from {program().layer_class.main.path}.",
                *layer._remarks,
            ]
            return layer

        @staticmethod
        def _keywords_of(text: Message, general: Collection[str]) -> dict[str, Any]:
            is_v1 = text.name == "layers"
            kept = {*_READ_BY_CODE, *(() if is_v1 else ("param", "propagate_down"))}
            return {"_fields": text_fields(program().schema, LAYER, text, set(general) - kept)}

    Original.__name__ = Original.__qualname__ = name
    return Original
