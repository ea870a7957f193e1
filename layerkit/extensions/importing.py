"""A project's modules, with its extensions among them, for the length of a block.

Afterwards they are put aside, so that another project may have modules of the same names. The next
block on the same folder gets them back, unless a file has changed: a module that registers an
operator with torch cannot be run twice.
"""

import ast
import ctypes
import inspect
import os
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from importlib.abc import Loader, MetaPathFinder, SourceLoader
from importlib.machinery import FileFinder, ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple
from unittest.mock import patch

from ..native.cache import cached, digest
from ..native.errors import CompileError
from ..native.gcc import write_source
from ..native.lexer import line_directive
from . import prebuilt
from .building import Extension
from .setup_script import declared_in, modules_within


class _PutAside(NamedTuple):
    modules: dict[str, ModuleType]
    built: dict[Extension, str]  # the extensions that they have loaded, with their fingerprints
    dates: dict[str, int]  # of their files

    def is_current(self) -> bool:
        with suppress(OSError, CompileError):  # a file has gone
            is_built = all(each.fingerprint() == old for each, old in self.built.items())
            return is_built and all(os.stat(f).st_mtime_ns == old for f, old in self.dates.items())
        return False


_put_aside: dict[Path, _PutAside] = {}
_names: dict[Path, str] = {}  # of the libraries that were built
_first_libraries: dict[str, Path] = {}  # by the name of their module
_refused: dict[Path, CompileError] = {}  # a library defers its operators only when first loaded
_just_in_time: set[str] = set()  # the names that `load` has put in sys.modules
_finders: dict[Path, "_Finder"] = {}  # of the projects that are importable now


@contextmanager
def importable(project: Path) -> Iterator[None]:
    """Make a project's Python and its extensions importable, and write no bytecode meanwhile."""
    if project in _finders:  # an outer block has it
        yield
        return
    with patch.object(sys, "dont_write_bytecode", True):
        declared = declared_in(project)
        finder, before = _Finder(declared.extensions), set(sys.modules)
        folders = list(map(str, dict.fromkeys([project, *declared.folders])))
        earlier = _put_aside.pop(project, None)
        is_usable = earlier and not before & earlier.modules.keys() and earlier.is_current()
        if earlier and is_usable and finder.declares_the_same_as(earlier):
            sys.modules.update(earlier.modules)
            finder.built = earlier.built
        _finders[project] = finder
        sys.meta_path.insert(0, finder)  # before a library that a real build has left there
        sys.path[:0] = folders
        try:
            with finder.as_if_built_in_place(project, declared.written):
                yield
        finally:
            del _finders[project]
            sys.meta_path.remove(finder)
            for folder in set(folders).intersection(sys.path):
                sys.path.remove(folder)
            _put_aside[project] = _take_out(project, finder, before)


def _take_out(project: Path, finder: "_Finder", before: set[str]) -> _PutAside:
    names = {
        *modules_within(project, but_not=before),
        *finder.extensions.keys() & sys.modules.keys(),
    }
    modules = {name: sys.modules.pop(name) for name in names - before}
    files = (getattr(module, "__file__", None) for module in modules.values())
    dates = {file: os.stat(file).st_mtime_ns for file in files if file and os.path.exists(file)}
    return _PutAside(modules, finder.built, dates)


class _Finder(MetaPathFinder, Loader):
    """Builds an extension when it is first looked for."""

    def __init__(self, extensions: Sequence[Extension]) -> None:
        self.extensions: dict[str, list[Extension]] = {}
        for each in extensions:
            self.extensions.setdefault(each.name, []).append(each)
        self.built: dict[Extension, str] = {}

    def declares_the_same_as(self, earlier: _PutAside) -> bool:
        known = (each for each in earlier.built if each.name in self.extensions)
        return all(each in self.extensions[each.name] for each in known)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.extensions:
            return None
        extension, *others = self.extensions[name]
        if others:
            raise CompileError(
                f"the setup.py files in {extension.folder} and {others[0].folder} both declare "
                f"{name}; give emulate_cuda the folder of the one that you mean"
            )
        spec = ModuleSpec(name, self, origin=str(_built(extension)))
        spec.has_location = True
        return spec

    def as_if_built_in_place(
        self, project: Path, written: Mapping[Path, bytes]
    ) -> AbstractContextManager[object]:
        """Let a search of a folder find the libraries and modules that setup.py would put there."""
        search = FileFinder.find_spec

        def find_spec(finder: FileFinder, name: str, target: Any = None) -> ModuleSpec | None:
            place = Path(finder.path, name.rpartition(".")[2])
            if (file := place.with_suffix(".py")) in written:
                return spec_from_file_location(name, file, loader=_Written(file, written[file]))
            if place.is_relative_to(project) and "." not in name:  # as for `load_library`
                for known in self.extensions:
                    if place.match(known.replace(".", "/")):
                        return self.find_spec(known)
            return search(finder, name, target)

        return patch.object(FileFinder, "find_spec", find_spec)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _module_of(spec.name, Path(str(spec.origin)))

    def exec_module(self, module: ModuleType) -> None:
        """Do nothing more."""


class _Written(SourceLoader):
    """Loads a module that setup.py has written, as if it lay in the project."""

    def __init__(self, file: Path, text: bytes) -> None:
        self._file, self._text = file, text

    def get_filename(self, fullname: str) -> str:
        return str(self._file)

    def get_data(self, path: str) -> bytes:
        return self._text


def _built(extension: Extension) -> Path:
    """Build an extension's library. It is not yet loaded: a package may look for several."""
    fingerprint, library = extension.fingerprint(), extension.build()
    _names[library] = extension.name
    for finder in _finders.values():
        finder.built[extension] = fingerprint
    return library


def load_if_ours(path: str) -> None:
    """Go before `torch.ops.load_library`, which would not register the library's operators."""
    if Path(path) in _names:
        _load(_names[Path(path)], Path(path))


@cache
def _load(name: str, library: Path) -> None:
    try:
        ctypes.CDLL(str(library))
    except OSError as error:  # as an ImportError, a wrapper would take it for a reason to fall back
        problem = str(error).removeprefix(f"{library}: ")
        raise CompileError(f"{name} compiles, but does not load: {problem}") from None
    if library in _refused:
        raise _refused[library]
    try:
        prebuilt.runtime().register_libraries()
    except RuntimeError as error:
        _refused[library] = CompileError(
            f"torch refuses the operators of {name}. It keeps operators until Python exits, so "
            f"after an edit of a source with TORCH_LIBRARY, start Python again.\n{error}"
        )
        raise _refused[library] from None


@cache
def _module_of(name: str, library: Path) -> ModuleType:
    _load(name, library)
    if not hasattr(ctypes.CDLL(str(library)), f"PyInit_{name.rpartition('.')[2]}"):
        raise CompileError(
            f"{name} defines no Python module of that name. Give it "
            "PYBIND11_MODULE(TORCH_EXTENSION_NAME, m), or load it with is_python_module=False"
        )
    # pybind11 keeps a module by its name, and would give that of an earlier library again.
    is_first = _first_libraries.setdefault(name, library) == library
    own_name = name if is_first else f"{library.parent.name}.{name}"
    try:
        module = prebuilt.import_library(own_name, library)
    except ImportError as error:
        raise CompileError(f"{name} compiles, but does not load: {error}") from None
    module.__name__ = name
    return module


def load_just_in_time(arguments: Mapping[str, Any], scratch: Path) -> Any:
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
    library = _built(
        Extension(name, Path.cwd(), sources, flags("extra_cflags"), flags("extra_cuda_cflags"))
    )
    if not arguments["is_python_module"]:
        _load(name, library)
        return str(library)
    module = _module_of(name, library)
    if name not in sys.modules or name in _just_in_time:  # some import it by name afterwards
        _just_in_time.add(name)
        sys.modules[name] = module
    return module


def forget_just_in_time() -> None:
    """Take the modules of `load` out of sys.modules."""
    while _just_in_time:
        sys.modules.pop(_just_in_time.pop(), None)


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
