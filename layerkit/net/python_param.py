"""`type: "Python"`: the class that a `python_param` block names."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..layer import Layer
from ..prototxt.layer_spec import LayerSpec
from ..prototxt.message import Message
from ..pycaffe import PythonLayer
from ..pycaffe.errors import LoadError
from ..pycaffe.legacy import search
from ..pycaffe.loading import layer_class, load_module, with_adaptations


def python_layer(spec: LayerSpec, make: Callable[..., Layer]) -> Layer:
    """`make` takes a Layer subclass, its keywords and its other arguments."""
    cls, keywords = _python_class(spec.message, spec.general_fields)
    if issubclass(cls, Layer):
        return with_adaptations(make(cls, keywords))
    return make(PythonLayer, keywords, cls)


def _python_class(layer: Message, general: tuple[str, ...]) -> tuple[type, dict[str, Any]]:
    """The user's class, and its keywords. This runs the module."""
    layer.require_known((*general, "python_param"), " A Python layer's options go in param_str.")
    block = layer.one("python_param", Message) or Message(layer.source)
    block.require_known(("module", "layer", "param_str", "share_in_parallel"))
    module, name = block.one("module", str), block.one("layer", str)
    if not (module and name):
        raise layer.error('it needs python_param { module: "..." layer: "..." }', "python_param")
    try:
        cls = layer_class(load_module(_module_path(module, layer.source.name)).module, name)
    except LoadError as error:
        raise LoadError(f"{block.where()}: {error}") from error
    param_str = block.one("param_str", str)
    return cls, {"param_str": param_str} if param_str else {}


def _module_path(module: str, prototxt: str) -> Path:
    if not all(module.split(".")) or "/" in module:
        raise LoadError(f"module takes a name such as 'lib.layers', not {module!r}")
    folders = [Path(prototxt).parent, Path(), *map(Path, sys.path)]
    if path := search.find(module, folders):
        return path
    hint = "; leave out '.py'" if module.endswith(".py") else ""
    raise LoadError(
        f"no module {module!r} beside the prototxt, in the working directory or on sys.path{hint}"
    )
