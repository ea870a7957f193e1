"""From a path to a module, its layer classes and a layer."""

import os
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ..layer import Layer
from ..support.wording import suggestion
from . import stand_in
from .errors import LoadError
from .legacy.importer import run_file
from .legacy.script import Adaptations, adaptations_of
from .python_layer import PythonLayer

FilePath = str | os.PathLike[str]


class Loaded(NamedTuple):
    module: ModuleType
    adaptations: Sequence[str]  # it grows as the module's code runs


def load(
    path: FilePath,
    class_name: str | None = None,
    param_str: str = "",
    *,
    python: int | None = None,
    **common: Any,
) -> Layer:
    """Run a layer file, adapting old code in memory, and make a layer of one of its classes.

    class_name: may be left out if the file defines one layer.
    python: 2 or 3, the version that the file was written for. By default its contents decide.
    common: `loss_weight` and `phase`; for a `Layer` subclass, any of its options.
    """
    cls = layer_class(load_module(path, python).module, class_name)
    if not issubclass(cls, Layer):
        return PythonLayer(cls, param_str, **common)
    if param_str:
        common["param_str"] = param_str
    return with_adaptations(cls(**common))


def with_adaptations(layer: Layer) -> Layer:
    """A modern layer's file may still import old ones, which its reports should say."""
    if adaptations := adaptations_of(type(layer)):
        layer._remarks = (*layer._remarks, *adaptations)
    return layer


def load_module(path: FilePath, python: int | None = None) -> Loaded:
    if python not in (None, 2, 3):
        raise ValueError(f"python must be 2, 3 or None, not {python!r}")
    try:
        script = run_file(Path(path).resolve(), python)
    except ImportError as error:
        raise LoadError(_failed_import(path, error)) from error
    return Loaded(script.module, Adaptations(script))


def layer_classes(module: ModuleType) -> dict[str, type]:
    """The layers that `module` defines itself. A base class that has no forward is not one."""
    return {
        name: value
        for name, value in vars(module).items()
        if _is_layer(value) and value.__module__ == module.__name__ and value.__name__ == name
    }


def layer_class(module: ModuleType, name: str | None) -> type:
    classes, file = layer_classes(module), module.__file__
    names = ", ".join(classes) or "none"
    if name is None:
        if len(classes) == 1:
            return next(iter(classes.values()))
        if classes:
            raise LoadError(f"{file} defines {len(classes)} layers; name one of {names}")
        raise LoadError(
            f"{file} defines no layer: no caffe.Layer or layerkit.Layer with a forward. For torch "
            "or JAX code, call layerkit.gradcheck"
        )
    if name not in vars(module):
        raise LoadError(
            f"{file} has no class {name!r}; its layers: {names}.{suggestion(name, classes)}"
        )
    cls: type = vars(module)[name]
    if not _is_layer(cls):
        raise LoadError(f"{name} in {file} is not a layer with a forward; its layers: {names}")
    return cls


def _is_layer(value: object) -> bool:
    if not isinstance(value, type):
        return False
    if issubclass(value, Layer):
        return (value.forward_cpu, value.forward_gpu) != (Layer.forward_cpu, Layer.forward_gpu)
    if issubclass(value, stand_in.Layer):
        return hasattr(value, "forward")
    return all(hasattr(value, hook) for hook in ("setup", "reshape", "forward"))


def _failed_import(path: FilePath, error: ImportError) -> str:
    place = os.fspath(path)
    for frame, line in traceback.walk_tb(error.__traceback__):
        if script := frame.f_globals.get("__script__"):
            place = f"{script.path}, line {line}"
    problem = str(error).strip().partition("\n")[0]
    if isinstance(error, ModuleNotFoundError) and not str(error.name).startswith("caffe"):
        problem += "; install it, or put its folder on PYTHONPATH"
    return f"{place}: {problem}"
