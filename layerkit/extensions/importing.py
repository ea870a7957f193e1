"""A project's modules, with its extensions among them, for the length of a block.

Afterwards they are put aside, so that another project may have modules of the same names. The next
block on the same folder gets them back, unless a file has changed: a module that registers an
operator with torch cannot be run twice.
"""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib.abc import Loader, MetaPathFinder, SourceLoader
from importlib.machinery import FileFinder, ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple
from unittest.mock import patch

from ..native.errors import CompileError
from . import loading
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


@contextmanager
def importable(project: Path) -> Iterator[None]:
    """Make a project's Python and its extensions importable, and write no bytecode meanwhile."""
    if project in loading.ledgers:  # an outer block has it
        yield
        return
    with patch.object(sys, "dont_write_bytecode", True):
        declared = declared_in(project)
        finder, before = _Finder(declared.extensions), set(sys.modules)
        folders = list(map(str, dict.fromkeys([project, *declared.folders])))
        loading.ledgers[project] = {}
        earlier = _put_aside.pop(project, None)
        is_usable = earlier and not before & earlier.modules.keys() and earlier.is_current()
        if earlier and is_usable and finder.declares_the_same_as(earlier):
            sys.modules.update(earlier.modules)
            loading.ledgers[project] = earlier.built
        sys.meta_path.insert(0, finder)  # before a library that a real build has left there
        sys.path[:0] = folders
        try:
            with finder.as_if_built_in_place(project, declared.written):
                yield
        finally:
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
    return _PutAside(modules, loading.ledgers.pop(project), dates)


class _Finder(MetaPathFinder, Loader):
    """Builds an extension when it is first looked for."""

    def __init__(self, extensions: Sequence[Extension]) -> None:
        self.extensions: dict[str, list[Extension]] = {}
        for each in extensions:
            self.extensions.setdefault(each.name, []).append(each)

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
        spec = ModuleSpec(name, self, origin=str(loading.built(extension)))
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
        return loading.module_of(spec.name, Path(str(spec.origin)))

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
