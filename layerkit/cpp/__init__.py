"""Original C++ and CUDA Caffe layers, run unedited. A source file runs as code."""

from typing import Any

from ..layer import Layer
from .layer import CppLayer
from .program import AnyPath, Program, Recipe
from .registration import register_types

__all__ = ["load", "register"]


def load(
    path: AnyPath,
    class_name: str | None = None,
    *,
    caffe_root: AnyPath | None = None,
    proto: AnyPath | None = None,
    **options: Any,
) -> Layer:
    """Compile the layer in a .cpp, .cu or .hpp file. Its companions and messages are found.

    class_name: which layer, if the file has several.
    caffe_root: a Caffe tree, for loose files that build on Caffe's own layers.
    proto: a caffe.proto or a fragment of one, if the layer's message is not found beside it.
    options: fields of the `*_param` message that the layer reads, or of LayerParameter. Enums are
        strings, messages are dicts, and repeated fields are lists.
    """
    return CppLayer(Program(Recipe.of(path, class_name, caffe_root, proto)), **options)


def register(
    path: AnyPath, *, caffe_root: AnyPath | None = None, proto: AnyPath | None = None
) -> list[str]:
    """Make the types of a source file, or of a fork's folder, known to prototxts, and list them.

    A file's type replaces a built-in one. A folder's serves where layerkit has no such type, or
    where a layer's text has fields that the built-in one lacks. Only what is used is compiled.
    """
    return register_types(Recipe.of(path, None, caffe_root, proto))
