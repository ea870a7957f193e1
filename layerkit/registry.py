"""Layer classes by the type name that a prototxt uses."""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import TypeVar

from .layer import Layer

LayerType = TypeVar("LayerType", bound=type[Layer])

_registered: dict[str, type[Layer]] = {}
_of_forks: dict[str, type[Layer]] = {}  # for where a built-in type is missing or falls short


def register(name: str) -> Callable[[LayerType], LayerType]:
    """A class decorator that gives a layer its type name: `@register("MyLoss")`."""
    if not isinstance(name, str) or not name:
        raise TypeError('register takes the type name: write @register("MyLoss")')

    def decorate(cls: LayerType) -> LayerType:
        if not (isinstance(cls, type) and issubclass(cls, Layer)):
            raise TypeError(f"cannot register {cls!r} as {name!r}: it is not a Layer subclass")
        # The same class may come again, as when a notebook cell runs twice or a file is loaded.
        taken = _registered.get(name, cls)
        if _definition(taken) != _definition(cls):
            raise ValueError(f"the layer type {name!r} is already taken by {_origin(taken)}")
        _registered[name] = cls
        return cls

    return decorate


def register_original(name: str, cls: type[Layer], is_of_a_fork: bool) -> None:
    """Add a C++ type. Unlike `register` it replaces an earlier one, as after an edit."""
    (_of_forks if is_of_a_fork else _registered)[name] = cls


def fork_type(name: str) -> type[Layer] | None:
    return _of_forks.get(name)


def layer_types() -> dict[str, type[Layer]]:
    """Every known type. A user's layer hides a built-in one, as it would in a fork of Caffe."""
    layers = import_module("layerkit.layers")
    return _of_forks | {name: getattr(layers, name) for name in layers.__all__} | _registered


def _definition(cls: type) -> tuple[str, str]:
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return os.path.realpath(file) if file else cls.__module__, cls.__qualname__


def _origin(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
