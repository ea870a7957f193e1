"""From a TARGET on the command line to a layer or a net."""

import ast
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import layerkit as lk  # which loads lk.cpp only if it is used

from ..layer import Layer
from ..net.build import layer_from_message
from ..prototxt.layer_spec import layer_blocks
from ..prototxt.parser import parse
from ..prototxt.source import Source
from ..pycaffe import PythonLayer
from ..pycaffe.loading import layer_class, load_module, with_adaptations
from ..registry import layer_types
from ..support.wording import type_suggestion
from .request import Request

_CPP = re.compile(r"(?is)(.+\.(?:cpp|cc|cxx|cu|hpp|h|cuh))(?::(\w+))?")


def is_net(target: str) -> bool:
    """Whether it is a prototxt with more to it than one layer."""
    if not is_prototxt(target):
        return False
    message = parse(Source.from_file(target))
    return len(layer_blocks(message)) > 1 or "input" in message.fields


def declared_tops(target: str) -> int | None:
    """How many tops the prototxt of one layer names."""
    if not is_prototxt(target):
        return None
    message = parse(Source.from_file(target))
    return len(next(iter(layer_blocks(message)), message).all("top", str)) or None


def load_types(path: Path, request: Request) -> None:
    if path.is_dir() or _CPP.fullmatch(str(path)):
        lk.cpp.register(path, caffe_root=request.caffe_root, proto=request.proto)
    else:
        load_module(path, request.python)


def load_layers(
    request: Request, *targets: str, classes: dict[str, type] | None = None
) -> list[Layer]:
    """--param-str goes to the pycaffe layers and --option to the others. Neither may go unused.

    `classes` keeps those that are found, so that a file which is loaded again does not run again.
    """
    classes = {} if classes is None else classes
    if request.weights:
        raise ValueError("--weights is for a net: a prototxt that also says what its inputs are")
    options, unused = (
        _options(request.option),
        {"--option": request.option, "--param-str": request.param_str},
    )
    layers = []
    for target in targets:
        layer: Layer
        if cpp := _CPP.fullmatch(target):
            places = {"caffe_root": request.caffe_root, "proto": request.proto}
            layer, unused["--option"] = lk.cpp.load(cpp[1], cpp[2], **places | options), None
        elif is_prototxt(target):
            layer = layer_from_message(parse(Source.from_file(target)))
        else:
            cls = classes[target] = classes.get(target) or _find_class(target, request.python)
            if issubclass(cls, Layer):
                layer, unused["--option"] = with_adaptations(cls(**options)), None
            else:
                layer, unused["--param-str"] = PythonLayer(cls, request.param_str or ""), None
        if request.phase is not None:
            Layer.__init__(layer, phase=request.phase)
        layers.append(layer)
    for flag, value in unused.items():
        if value:
            raise ValueError(
                f"{flag} does not apply to {' or '.join(targets)}: --param-str is for pycaffe "
                "classes, and --option for layerkit's"
            )
    return layers


def is_prototxt(target: str) -> bool:
    name = target.lower()
    if name.endswith((".py", ".onnx")) or ".py:" in name or _CPP.fullmatch(target):
        return False
    return (
        "." in target or "/" in target or (Path(target).is_file() and target not in layer_types())
    )


def _find_class(target: str, python: int | None) -> type:
    if target.lower().endswith(".py"):
        return layer_class(load_module(target, python).module, None)
    if ":" in target:
        path, name = target.rsplit(":", 1)
        return layer_class(load_module(path, python).module, name)
    types = layer_types()
    if target not in types:
        hint = type_suggestion(target, types)
        raise ValueError(f"{target!r} is no file and no layer type.{hint}")
    return types[target]


def read_option(pair: str) -> tuple[str, Any]:
    """NAME=VALUE, where a comma in VALUE makes a list."""
    name, equals, text = pair.partition("=")
    if not (equals and name.strip().partition(".")[0].isidentifier()):
        raise ValueError(f"--option {pair!r} is malformed: give NAME=VALUE")
    try:
        return name.strip(), ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return name.strip(), {"true": True, "false": False}.get(text, text)


def _options(pairs: Sequence[str]) -> dict[str, Any]:
    """A dot in a name reaches into a message."""
    options: dict[str, Any] = {}
    for name, value in map(read_option, pairs):
        outer, *_ = *blocks, field = name.split(".")
        group = options
        for block in blocks:
            group = group.setdefault(block, {}) if isinstance(group, dict) else group
        if not isinstance(group, dict) or field in group:
            raise ValueError(f"--option {outer} is given twice; for a list, write {outer}=1,2")
        group[field] = value
    return options
