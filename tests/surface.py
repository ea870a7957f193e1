"""Describing the public surface. `python -m tests.surface` prints it, to record a release."""

import inspect
import json
from importlib import import_module

import typer

import layerkit as lk
from layerkit.cli import app
from layerkit.support.options import declared_options
from tests.helpers import Square

MODULES = ["", ".adapters", ".cpp", ".cuda", ".fillers", ".layers", ".pycaffe", ".testing"]


def surface():
    """A set of promises. A later release may add to it, and must not take from it."""
    return {*python_names(), *command_line(), *json_keys()}


def python_names():
    for path in MODULES:
        module = import_module(f"layerkit{path}")
        for name in module.__all__:
            yield from describe(f"lk{path}.{name}", getattr(module, name))


def describe(name, value):
    yield name
    if inspect.isfunction(value):
        for position, argument in enumerate(inspect.signature(value).parameters.values()):
            default = "" if argument.default is argument.empty else f"={argument.default!r}"
            is_positional = argument.kind is argument.POSITIONAL_OR_KEYWORD
            if argument.name not in ("self", "cls") and argument.kind is not argument.VAR_KEYWORD:
                place = f"{position}: " if is_positional else ""
                yield f"{name}({place}{argument.name}{default})"
                yield f"{name}({place}{argument.name})"  # one that was required may gain a default
    elif name.startswith("lk.layers."):
        yield f"{name} is a Layer: {issubclass(value, lk.Layer)}"
        for option in declared_options(value, lk.Layer):
            yield f"{name}({option}={getattr(value, option, ...)!r})"
    elif inspect.isclass(value):
        own = [base for base in value.__mro__ if base.__module__.startswith("layerkit")]
        members = {m for base in own for m in (*vars(base), *inspect.get_annotations(base))}
        if issubclass(value, lk.Layer) and value is not lk.Layer:
            members -= {*vars(lk.Layer), *inspect.get_annotations(lk.Layer)} - {"__init__"}
        for member in members:
            if member == "__init__" or not member.startswith("_"):
                found = getattr(value, member, None)
                yield from describe(f"{name}.{member}", getattr(found, "__func__", found))


def command_line():
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"layerkit {name} {flag}" for each in command.params for flag in each.opts)


def json_keys():
    net = lk.Net('input: "x" input_shape { dim: 2 } layer { type: "TanH" bottom: "x" top: "y" }')
    for report in lk.check(Square(2), [(2,)], raise_exception=False), lk.check(net):
        fields = json.loads(report.to_json())
        yield f"json version {fields['version']}"
        for key, value in fields.items():
            yield f"json {key}: {type(value).__name__}"
            for item in value if isinstance(value, list) else ():
                yield from (f"json {key}[].{inner}" for inner in item if isinstance(item, dict))


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
