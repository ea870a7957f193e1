"""The `import` statement of a loaded file. It finds the user's other files and adapts them too."""

import builtins
import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from .. import stand_in
from . import dialect, search, source
from .dialect import Dialect
from .removed_names import OLD_NAMES, RENAMED_MODULES, with_old_names
from .script import Script, script_of

# As with sys.modules, the layers of a net share a module's state; but an edited file runs again.
_scripts: dict[tuple[Path, Dialect, int | None], Script] = {}


def run_file(path: Path, python: int | None, importer: Script | None = None) -> Script:
    text = source.read(path)
    chosen, reason = dialect.choose(text, importer.dialect if importer else None, python)
    if chosen is Dialect.PYTHON2 and not text.python3_error and dialect.misread_line(text.tree):
        text = replace(text, tree=source.python2_tree(path, text.text))
    key, script = (path, chosen, python), Script(text, chosen, reason, python)
    packages = [folder for folder in search.packages_of(path) if not search.is_caffe(folder)]
    if not importer and packages:
        # A package that imports this file must start first, as in Python. But it may need much
        # else, so it is left alone unless the file needs it.
        if dialect.imported_modules(text.tree) & {".", search.dotted_name(packages[0])}:
            for folder in packages:
                Importer(script).load(folder / "__init__.py")
    if key in _scripts and _scripts[key].is_current():
        return _scripts[key]
    _scripts[key] = script  # before it runs, for circular imports
    try:
        script.run(Importer(script))
    except BaseException:
        _scripts.pop(key, None)
        raise
    return script


class Importer:
    """The `__import__` of one script."""

    def __init__(self, script: Script) -> None:
        self._script = script
        self._is_old = script.dialect is not Dialect.MODERN
        self._found: dict[str, Path | None] = {}
        self._modules: dict[Path, ModuleType] = {}

    def __call__(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        parts = name.split(".") if name else []
        if level > 0:
            first = self.load(self._script.path.parents[level - 1])
        elif parts[0] == "caffe":
            first, parts = self._caffe(), parts[1:]
        elif path := self._locate(parts[0]):
            first, parts = self.load(path), parts[1:]
        else:
            return self._import_installed(name, fromlist or ())
        last = first
        for part in parts:
            if not (child := self._child(last, part)):
                place = " in layerkit's stand-in for caffe" if first.__name__ == "caffe" else ""
                raise ModuleNotFoundError(f"No module named {name!r}{place}", name=name)
            last = child
        for item in getattr(last, "__all__", ()) if fromlist == ("*",) else fromlist or ():
            if not hasattr(last, item):
                self._child(last, item)
        return last if fromlist else first

    def load(self, path: Path) -> ModuleType:
        """The module of a file or a folder."""
        if (path / "__init__.py").is_file():
            path /= "__init__.py"
        if path not in self._modules:
            self._modules[path] = self._load(path)
        return self._modules[path]

    def _caffe(self) -> ModuleType:
        """The stand-in, through which a fork's own additions are found if its package is near."""
        folders = [search.root_of(self._script.path), *map(Path, sys.path)]
        fork = search.find("caffe", folders)
        return self.load(fork) if fork and fork.stem == "__init__" else stand_in.MODULES["caffe"]

    def _load(self, path: Path) -> ModuleType:
        if path.stem == "__init__" and search.is_caffe(path.parent):  # it needs a built Caffe
            fork = ModuleType("caffe")
            vars(fork).update(vars(stand_in.MODULES["caffe"]), __path__=[str(path.parent)])
            return fork
        if path.is_dir():
            package = ModuleType(path.name)
            package.__path__ = [str(path)]
            return package
        if module := _imported_by_caller(path):
            if self._script.dialect is Dialect.PYTHON2:
                self._script.note(f"{path.name} was imported before, so it is not adapted")
            return module
        script = run_file(path, self._script.python, self._script)
        self._script.imports.append(script)
        return script.module

    def _child(self, package: ModuleType, name: str) -> ModuleType | None:
        if known := stand_in.MODULES.get(f"{package.__name__}.{name}"):
            return known
        folders = [Path(folder) for folder in getattr(package, "__path__", ())]
        path = search.find(name, folders) or _plain_folder(name, folders)
        child = self.load(path) if path else _extension(name, folders)
        if child:
            vars(package).setdefault(name, child)
        return child

    def _locate(self, name: str) -> Path | None:
        """The user's own module of this name. Libraries call this often, so answers are kept."""
        if name not in self._found or not (self._found[name] or name in sys.modules):
            self._found[name] = self._search(name)
        return self._found[name]

    def _search(self, name: str) -> Path | None:
        own = self._script.path
        folders = [search.root_of(own)]
        if self._script.dialect is Dialect.PYTHON2:
            if "absolute_import" not in dialect.future_features(self._script.source.tree):
                folders.insert(0, own.parent)
        if path := search.find(name, folders):
            in_own_package = any(map(path.is_relative_to, search.packages_of(own)))
            is_library = name == "layerkit" or (search.is_in_library(path) and not in_own_package)
            return None if is_library or (path == own and _is_importable(name, own)) else path
        if self._is_old and name not in sys.modules:  # old projects put their lib/ on the path
            folders += [Path(folder) for folder in sys.path]
            if path := search.find(name, folders):
                return None if search.is_installed(path) else path
        if _is_importable(name, own):
            return None
        return search.find(name, [own.parent]) or _plain_folder(name, [own.parent, *folders])

    def _import_installed(self, name: str, fromlist: Sequence[str]) -> ModuleType:
        if self._script.dialect is Dialect.PYTHON2 and name in RENAMED_MODULES:
            self._script.note(f"imported {RENAMED_MODULES[name]} for {name}")
            name = RENAMED_MODULES[name]
        if name not in sys.modules and not _is_importable(name.partition(".")[0], None):
            if extension := _extension(name, [self._script.path.parent]):
                return extension
        module = builtins.__import__(name, fromlist=fromlist)
        return with_old_names(module) if self._is_old and fromlist and name in OLD_NAMES else module


def _imported_by_caller(path: Path) -> ModuleType | None:
    """The caller's own copy, whose settings the layer must see."""
    module = sys.modules.get(search.dotted_name(path))
    file = getattr(module, "__file__", None)
    return module if file and not script_of(module) and Path(file).resolve() == path else None


def _is_importable(name: str, apart_from: Path | None) -> bool:
    """Whether Python finds a module of this name. A bare folder does not count."""
    if name in sys.modules:
        return not script_of(sys.modules[name])
    spec = find_spec(name)
    if spec and spec.origin is None:
        return any(search.is_in_library(Path(p)) for p in spec.submodule_search_locations or ())
    return bool(spec and Path(spec.origin or "").resolve() != apart_from)


def _plain_folder(name: str, folders: Sequence[Path]) -> Path | None:
    return next(((f / name).resolve() for f in folders if (f / name).is_dir()), None)


def _extension(name: str, folders: Sequence[Path]) -> ModuleType | None:
    """A compiled module among the user's files, such as a Cython helper."""
    for path in (folder / f"{name}{suffix}" for folder in folders for suffix in EXTENSION_SUFFIXES):
        if path.is_file() and (spec := spec_from_file_location(name, path)) and spec.loader:
            module = module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
    return None
