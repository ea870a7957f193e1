"""Write api.md from the public docstrings: python docs/api.py"""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import layerkit as lk
from layerkit.support.options import declared_options

PAGE = Path(__file__).with_suffix(".md")
SUBMODULES = ["adapters", "cpp", "pycaffe", "cuda", "testing", "fillers", "layers"]
OPENING = """\
# API

Every public name, after `import layerkit as lk`. `help` shows the same text, with the types.
[api.py](api.py) makes this page from the docstrings.
"""
# Users get these from layerkit, so their constructors are not shown.
NEVER_CALLED = (BaseException, lk.Report, lk.Finding, lk.Mismatch, lk.cuda.DeviceArray)
NOT_PUBLIC = {"Net.on_new_blobs"}  # only the checks call it
# In a docstring, a line such as `rtol, seed: ...` begins the entry of an argument or attribute.
ENTRY = re.compile(r"^((?:[a-z_]+, )*[a-z_]+): ", re.M)


def page() -> str:
    """Give the whole page: an index, and then a section for each module."""
    modules = {"lk": lk} | {f"lk.{name}": import_module(f"layerkit.{name}") for name in SUBMODULES}
    index = ["| module | names |", "| --- | --- |"]
    sections = []
    for prefix, module in modules.items():
        names = public_names(module)
        links = (f"[{name}](#{anchor(f'{prefix}.{name}')})" for name in names)
        index.append(f"| `{prefix}` | {', '.join(links)} |")
        sections.append(f"## {prefix}\n\n{summary(module)}")
        sections += [describe(f"{prefix}.{name}", getattr(module, name)) for name in names]
    return "\n\n".join([OPENING.rstrip(), "\n".join(index), *sections]) + "\n"


def public_names(module: ModuleType) -> list[str]:
    names = (name for name in module.__all__ if not inspect.ismodule(getattr(module, name)))
    return sorted(names, key=str.lower)


def anchor(heading: str) -> str:
    return heading.replace(".", "").lower()


def summary(value: Any) -> str:
    return docstring(value).partition("\n\n")[0]


def describe(name: str, value: Any) -> str:
    """Give the section of one function or class."""
    parts = [f"### {name}"]
    if not (inspect.isclass(value) and issubclass(value, NEVER_CALLED)):
        parts.append(f"`{name.rpartition('.')[2]}({arguments(value)})`")
    parts.append(as_markdown(docstring(value)))
    if inspect.isclass(value) and (items := list(members(value))):
        parts += ["Methods and properties:", "\n".join(items)]
    return "\n\n".join(filter(None, parts))


def members(cls: type) -> Iterator[str]:
    """Give a list item for each method and property. Those of a Layer are given only once."""
    if issubclass(cls, lk.Layer) and cls is not lk.Layer:
        return
    for name, member in vars(cls).items():
        is_method = inspect.isfunction(member) or isinstance(member, classmethod)
        if name.startswith("_") or not (is_method or isinstance(member, property)):
            continue
        if f"{cls.__name__}.{name}" in NOT_PUBLIC:
            continue
        call = f"({arguments(getattr(cls, name))})" if is_method else ""
        text = as_markdown(docstring(getattr(cls, name)))
        yield f"- `{name}{call}`: " + re.sub(r"\n(?=.)", "\n  ", text)


def arguments(value: Any) -> str:
    """Give a signature without types. A built-in layer's has its options."""
    if value.__module__.startswith("layerkit.layers."):
        options = sorted(declared_options(value, lk.Layer), key=lambda o: hasattr(value, o))
        return ", ".join(f"{o}={getattr(value, o)!r}" if hasattr(value, o) else o for o in options)
    if inspect.isclass(value) and issubclass(value, lk.Layer):
        value = value.__init__
    plain = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(value).parameters.values()
        if each.name not in ("self", "unknown")
    ]
    text = str(inspect.Signature(plain))[1:-1].replace("=Ellipsis", "")  # a required argument
    return re.sub(r"<class 'numpy\.(\w+)'>", r"np.\1", text)


def docstring(value: Any) -> str:
    if not value.__doc__:
        raise ValueError(f"{getattr(value, 'fget', value)} is public, and has no docstring")
    return inspect.cleandoc(value.__doc__)


def as_markdown(text: str) -> str:
    """Make the entries a list, and keep `*` and `<` outside code from being read as markup."""
    pieces = text.split("`")
    pieces[::2] = [re.sub(r"([*<])", r"\\\1", prose) for prose in pieces[::2]]
    return ENTRY.sub(lambda m: f"- `{m[1].replace(', ', '`, `')}`: ", "`".join(pieces))


if __name__ == "__main__":
    PAGE.write_text(page())
