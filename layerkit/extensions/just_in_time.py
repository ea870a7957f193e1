"""What `cpp_extension.load` and `load_inline` do within a block."""

import ast
import inspect
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..native.cache import cached, digest
from ..native.errors import CompileError
from ..native.gcc import write_source
from ..native.lexer import line_directive
from . import loading, prebuilt
from .building import Extension

_imported: set[str] = set()  # the names that `load` has put in sys.modules


def load(arguments: Mapping[str, Any], scratch: Path) -> Any:
    """Do the work of `cpp_extension.load`. Sources in `scratch` are those of `load_inline`."""

    def flags(name: str) -> tuple[str, ...]:
        searched = (f"-I{folder}" for folder in arguments["extra_include_paths"] or ())
        return *searched, *shlex.split(" ".join(arguments[name] or ()))

    if arguments["is_standalone"]:
        raise CompileError("emulate_cuda builds no programs: leave is_standalone out")
    given = arguments["sources"]
    paths = map(Path, [given] if isinstance(given, str) else given)
    sources = tuple(str(_kept(path) if path.parent == scratch else path) for path in paths)
    name = arguments["name"]
    library = loading.built(
        Extension(name, Path.cwd(), sources, flags("extra_cflags"), flags("extra_cuda_cflags"))
    )
    if not arguments["is_python_module"]:
        loading.load(name, library)
        return str(library)
    module = loading.module_of(name, library)
    if name not in sys.modules or name in _imported:  # some import it by name afterwards
        _imported.add(name)
        sys.modules[name] = module
    return module


def forget_modules() -> None:
    """Take the modules of `load` out of sys.modules."""
    while _imported:
        sys.modules.pop(_imported.pop(), None)


def _kept(source: Path) -> Path:
    """Keep a source of `load_inline` in the cache, with the lines of the Python that it is from."""
    text = source.read_text("utf-8")
    for literal, line, file in _callers_literals():
        text = text.replace(f"\n{literal}", f"\n{line_directive(line, file)}\n{literal}", 1)
    folder = cached(
        "extensions",
        f"inline-{digest(source.name, text)}",
        lambda at: write_source(at / source.name, text),
    )
    return folder / source.name


def _callers_literals() -> Iterator[tuple[str, int, str]]:
    """Give the strings with C++ in the file that has called torch, with their lines and file."""
    libraries = prebuilt.HERE, prebuilt.TORCH
    files = (Path(frame.filename) for frame in inspect.stack(context=0))
    file = next(each for each in files if not any(map(each.is_relative_to, libraries)))
    with suppress(OSError, SyntaxError):  # as in a notebook
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and ";" in node.value:
                yield node.value, node.lineno, str(file.absolute())
