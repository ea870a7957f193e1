"""Where the user's modules are."""

import site
import sysconfig
from collections.abc import Iterable
from functools import cache
from pathlib import Path


def find(name: str, folders: Iterable[Path]) -> Path | None:
    """The source of the module or package `name`, which may be dotted."""
    for folder in folders:
        stem = folder.joinpath(*name.split("."))
        for path in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
            if path.is_file():
                return path.resolve()
    return None


def packages_of(path: Path) -> list[Path]:
    """The folders of the packages that a file is in, the outermost first."""
    packages: list[Path] = []
    for folder in path.parents:
        if not (folder / "__init__.py").is_file():
            break
        packages.insert(0, folder)
    return packages


def root_of(path: Path) -> Path:
    """The folder that would be on sys.path."""
    return [*packages_of(path), path][0].parent


def is_caffe(package: Path) -> bool:
    """Whether a package's folder is pycaffe itself, in which forks keep layers too."""
    return package.name == "caffe" and not packages_of(package)


def dotted_name(path: Path) -> str:
    return ".".join(path.relative_to(root_of(path)).with_suffix("").parts).removesuffix(".__init__")


def is_installed(path: Path) -> bool:
    """Whether it belongs to Python or to a library of today, which must not be adapted."""
    root = root_of(path)
    project = root.parent if root.name == "src" else root
    return is_in_library(path) or (project / "pyproject.toml").is_file()  # an editable install


def is_in_library(path: Path) -> bool:
    """Whether it is in the standard library, or in a folder that pip has installed into."""
    in_python = any(path.is_relative_to(folder) for folder in _library_folders())
    return in_python or any(root_of(path).glob("*.dist-info"))


@cache
def _library_folders() -> list[Path]:
    folders = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    return [Path(folder).resolve() for folder in folders]
