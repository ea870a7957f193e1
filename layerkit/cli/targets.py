"""From a TARGET on the command line to a layer or a net."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import layerkit as lk  # which loads lk.cpp only if it is used

from ..inference import Target
from ..layer import Layer
from ..net.build import layer_from_message
from ..prototxt.layer_spec import layer_blocks
from ..prototxt.parser import parse
from ..prototxt.source import Source
from ..pycaffe import PythonLayer
from ..pycaffe.loading import layer_class, layer_classes, load_module, with_adaptations
from ..registry import layer_types
from ..support.options import nested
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


def each_layer(request: Request) -> list[str]:
    """Name every layer of a Python file as a target. Any other target is one layer."""
    if request.target.lower().endswith(".py"):
        names = layer_classes(load_module(request.target, request.python).module)
        if len(names) > 1:
            return [f"{request.target}:{name}" for name in names]
    return [request.target]


def load_types(path: Path, request: Request) -> None:
    if path.is_dir() or _CPP.fullmatch(str(path)):
        lk.cpp.register(path, caffe_root=request.caffe_root, proto=request.proto)
    else:
        load_module(path, request.python)


def load_layers(
    request: Request, *targets: str, classes: dict[str, type] | None = None
) -> list[Layer]:
    """Make each target's layer, with the options as they were given.

    `classes` keeps those that are found, so that a file which is loaded again does not run again.
    """
    layers = []
    for found in _load(request, targets, {} if classes is None else classes):
        layer = with_adaptations(found(**_options(request))) if isinstance(found, type) else found
        layers.append(_in_phase(layer, request))
    return layers


def load_targets(request: Request, *targets: str) -> list[Target]:
    """Give each target as inference takes it. A class may still lack an option that it needs."""

    def target_of(found: Layer | type[Layer], text: str) -> Target:
        if isinstance(found, type):
            plain = Target.of_class(found, _options(request))
        else:
            plain = Target.of(_in_phase(found, request))
        if is_prototxt(text):  # which says all of its layer's options
            plain = plain.with_only(())

        def make(added: Mapping[str, Any]) -> Layer:
            layer = plain.make(added)
            return _in_phase(with_adaptations(layer) if isinstance(found, type) else layer, request)

        return replace(plain, make=make)

    return list(map(target_of, _load(request, targets, {}), targets))


def _load(
    request: Request, targets: Sequence[str], classes: dict[str, type]
) -> list[Layer | type[Layer]]:
    """--param-str goes to the pycaffe layers and --option to the others. Neither may go unused."""
    if request.weights:
        raise ValueError("--weights is for a net: a prototxt that also says what its inputs are")
    options = _options(request)
    unused = {"--option": request.option, "--param-str": request.param_str}
    found: list[Layer | type[Layer]] = []
    for target in targets:
        if cpp := _CPP.fullmatch(target):
            places = {"caffe_root": request.caffe_root, "proto": request.proto}
            found.append(lk.cpp.load(cpp[1], cpp[2], **places | options))
            unused["--option"] = None
        elif is_prototxt(target):
            found.append(layer_from_message(parse(Source.from_file(target))))
        else:
            cls = classes[target] = classes.get(target) or _find_class(target, request.python)
            if issubclass(cls, Layer):
                is_cpp = hasattr(cls, "_keywords_of")  # a type that --load has added
                found.append(cls(**options) if is_cpp else cls)
                unused["--option"] = None
            else:
                found.append(PythonLayer(cls, request.param_str or ""))
                unused["--param-str"] = None
    for flag, value in unused.items():
        if value:
            raise ValueError(
                f"{flag} does not apply to {' or '.join(targets)}: --param-str is for pycaffe "
                "classes, and --option for layerkit's"
            )
    return found


def _options(request: Request) -> dict[str, Any]:
    return nested(map(read_option, request.option))


def _in_phase(layer: Layer, request: Request) -> Layer:
    if request.phase is not None:
        Layer.__init__(layer, phase=request.phase)
    return layer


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
