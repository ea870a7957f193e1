"""Running a project's setup.py files, for the extensions that they declare, with nothing built."""

import builtins
import io
import os
import runpy
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import setuptools
from torch.utils import cpp_extension

from ..native.errors import CompileError
from ..support.files import files_under
from .building import Extension

_DEEPEST = 6  # folders below the project's. Sources are nearer, and a data set may be vast
_OTHER_PEOPLES = ("build", "node_modules", "site-packages", "third_party", "3rdparty")


class Declared(NamedTuple):
    extensions: list[Extension]
    folders: list[Path]  # in which the packages lie that the scripts would install
    written: dict[Path, bytes]  # the modules that they would write into the project


def declared_in(project: Path) -> Declared:
    """Run the setup.py of a project, and those in its folders, that speak of extensions."""
    declared = Declared([], [], {})
    for script in _scripts(project):
        try:
            arguments, written = _run(script, project)
        except (Exception, SystemExit) as error:
            problem = f"{script} stops before it declares its extensions, with {error!r}"
            if script.parent == project:
                raise CompileError(problem) from error
            warnings.warn(problem, stacklevel=1)  # it may be of no use to this caller
            continue
        declared.written.update(written)
        modules = arguments.get("ext_modules") or ()
        package = arguments.get("ext_package")
        declared.extensions.extend(_extension(each, package, script.parent) for each in modules)
        if arguments.get("packages") or arguments.get("py_modules"):
            declared.folders.append(
                script.parent / (arguments.get("package_dir") or {}).get("", "")
            )
    return declared


def _scripts(project: Path) -> Iterator[Path]:
    def enters(folder: Path) -> bool:
        is_foreign = folder.name in _OTHER_PEOPLES or (folder / "pyvenv.cfg").exists()
        is_near = len(folder.relative_to(project).parts) <= _DEEPEST
        return is_near and not (is_foreign or folder.is_symlink())

    for file in files_under(project, enters):
        if file.name == "setup.py":
            text = file.read_bytes()
            if b"cpp_extension" in text or (file.parent == project and b"ext_modules" in text):
                yield file


def _run(script: Path, project: Path) -> tuple[dict[str, Any], dict[Path, bytes]]:
    """Run `python setup.py build_ext`. Give what it passes to `setup`, and the Python it writes."""
    arguments: dict[str, Any] = {}
    modules, toolkit = set(sys.modules), cpp_extension.CUDA_HOME
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="layerkit-")))
        opener = _OpenerThatSpares(project, scratch)
        for context in (
            chdir(script.parent),
            redirect_stdout(io.StringIO()),
            patch.dict(os.environ, CUDA_HOME=toolkit, PATH=f"{toolkit}/bin:{os.getenv('PATH')}"),
            patch.object(sys, "argv", [str(script), "build_ext"]),
            patch.object(sys, "path", [str(script.parent), *sys.path]),
            patch.object(builtins, "open", opener),
            patch.object(io, "open", opener),
            patch.object(setuptools, "setup", arguments.update),
            patch("distutils.core.setup", arguments.update),
        ):
            stack.enter_context(context)
        try:
            runpy.run_path(str(script), run_name="__main__")
        finally:  # it may have imported its own package, which could not find its extension yet
            for name in modules_within(project, but_not=modules):
                del sys.modules[name]
        files = scratch.rglob("*.py")
        return arguments, {project / each.relative_to(scratch): each.read_bytes() for each in files}


class _OpenerThatSpares:
    """`open`, for which a file that is written in the project lies elsewhere, as version.py may."""

    def __init__(self, project: Path, scratch: Path) -> None:
        self._project, self._scratch, self._open = project, scratch, io.open

    def __call__(self, file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        path = None if isinstance(file, int) else Path(os.fsdecode(file)).resolve()
        if path and path.is_relative_to(self._project):
            stand_in = self._scratch / path.relative_to(self._project)
            if set(mode) & set("wax+") or stand_in.is_file():
                stand_in.parent.mkdir(parents=True, exist_ok=True)
                file = stand_in
        return self._open(file, mode, *arguments, **options)


def modules_within(project: Path, but_not: set[str]) -> list[str]:
    """Name the imported modules that are the project's own, and not of an environment in it."""
    names = []
    for name in sys.modules.keys() - but_not:
        spec = getattr(sys.modules[name], "__dict__", {}).get("__spec__")
        if spec is None or name.partition(".")[0] == "layerkit":
            continue
        # A folder with no __init__.py has no origin.
        places = [spec.origin] if spec.origin else spec.submodule_search_locations or ()
        own = [Path(p).relative_to(project) for p in places if Path(p).is_relative_to(project)]
        if any("site-packages" not in path.parts for path in own):
            names.append(name)
    return names


def _extension(declared: setuptools.Extension, package: str | None, folder: Path) -> Extension:
    """Read a CUDAExtension or a CppExtension, as torch's BuildExtension would."""
    common = [f"-I{each}" for each in declared.include_dirs]
    for name, value in declared.define_macros:
        common.append(f"-D{name}" if value is None else f"-D{name}={value}")
    common += [f"-U{name}" for name in declared.undef_macros]
    extra: Any = declared.extra_compile_args
    if not isinstance(extra, dict):
        extra = {"cxx": extra, "nvcc": extra}
    return Extension(
        f"{package}.{declared.name}" if package else declared.name,
        folder,
        tuple(map(str, declared.sources)),
        ("-DNDEBUG", *common, *extra.get("cxx", ())),  # Python's own flags have that
        (*common, *extra.get("nvcc", ())),
    )
