"""An extension's library in this process. It is loaded once, and stays until Python exits."""

import ctypes
from functools import cache
from pathlib import Path
from types import ModuleType

from ..native.errors import CompileError
from . import prebuilt
from .building import Extension

# For each project that is importable now: the extensions built meanwhile, and their fingerprints.
ledgers: dict[Path, dict[Extension, str]] = {}
_names: dict[Path, str] = {}  # of the libraries that were built
_first_libraries: dict[str, Path] = {}  # by the name of their module
_refused: dict[Path, CompileError] = {}  # a library defers its operators only when first loaded


def built(extension: Extension) -> Path:
    """Build an extension's library. It is not yet loaded: a package may look for several."""
    library, fingerprint = extension.build()
    _names[library] = extension.name
    for ledger in ledgers.values():
        ledger[extension] = fingerprint
    return library


def load_if_ours(path: str) -> None:
    """Go before `torch.ops.load_library`, which would not register the library's operators."""
    if Path(path) in _names:
        load(_names[Path(path)], Path(path))


@cache
def load(name: str, library: Path) -> None:
    """Load a library, and register its operators with torch."""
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
def module_of(name: str, library: Path) -> ModuleType:
    """Give the Python module that a library defines."""
    load(name, library)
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
