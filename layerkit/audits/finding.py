"""The layers of a Caffe tree or a loose folder. Nothing is compiled, and nothing is run."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..cpp.fork import Fork
from ..cpp.reading.layer_class import LayerClass
from ..cpp.reading.tree import HEADER_SUFFIXES, SOURCE_SUFFIXES
from ..cpp.stock import changes_of
from ..native.lexer import decode
from ..support.files import files_under
from ..support.wording import suggestion
from .python_layers import python_layers
from .rows import Found

_MAY_BE_A_LAYER = re.compile(r"\b(Forward_[cg]pu|REGISTER_LAYER_\w+)\b")
_PYTHON = "Python"  # the type that only calls the Python layers
_COPIES = {"build", "distribute", "__pycache__", "site-packages", "node_modules"}  # of other files


def layers_in(path: Path, caffe_root: Path | None, proto: Path | None) -> list[Found]:
    """List the C++ and Python layers under a folder, or in one file, by type."""
    files = [path]
    if path.is_dir():
        found_files = files_under(path, _is_the_forks, is_strict=True)
        files = [file for file in found_files if not file.name.startswith("test_")]
    scripts = [file for file in files if file.suffix.lower() == ".py"]
    native = [file for file in files if file.suffix.lower() in (*SOURCE_SUFFIXES, *HEADER_SUFFIXES)]
    found = [*_cpp_layers(path, native, caffe_root, proto), *python_layers(scripts)]
    unique = {(each.name, each.source): each for each in found}
    return sorted(unique.values(), key=lambda each: (each.type.lower(), each.source))


class Names:
    """What the user may call each layer: its type, its class, or `file:Class` within the fork."""

    def __init__(self, layers: Sequence[Found], path: Path) -> None:
        self._root = path if path.is_dir() else path.parent
        self._layers: dict[str, list[Found]] = {}
        for each in layers:
            for name in {each.type, each.name, self._in_full(each)}:
                self._layers.setdefault(name, []).append(each)

    def named(self, name: str, place: str) -> list[Found]:
        """Give the layers of that name. An error starts with `place`."""
        if name not in self._layers:
            hint = suggestion(name, self._layers)
            raise ValueError(f"{place}: {self._root} has no layer {name!r}.{hint}")
        return self._layers[name]

    def of(self, layer: Found) -> str:
        """Give the shortest name that no other layer has."""
        return layer.type if len(self._layers[layer.type]) == 1 else self._in_full(layer)

    def _in_full(self, layer: Found) -> str:
        return f"{os.path.relpath(layer.source, self._root)}:{layer.name}"


def _is_the_forks(folder: Path) -> bool:
    """Whether a folder is no link, and none that a build or pip put there."""
    return folder.name not in _COPIES and not folder.is_symlink()


def _cpp_layers(
    path: Path, files: Sequence[Path], caffe_root: Path | None, proto: Path | None
) -> Iterator[Found]:
    """Read the fork at `path`, and then one more for each folder of layers that it leaves out."""
    seen, within = set[Path](), set(files)
    for file in files:
        if file not in seen and _MAY_BE_A_LAYER.search(decode(file.read_bytes())):
            fork = Fork(file.parent if path.is_dir() else file, caffe_root, proto)
            seen.update(Fork(file).tree.own_code_files)  # a folder within may have namesakes
            yield from _of_fork(fork, lambda source: source in within or not path.is_dir())


def _of_fork(fork: Fork, is_audited: Callable[[Path], bool]) -> Iterator[Found]:
    """Yield the classes that a net can use: the registered ones, and those that are no base.

    One counts if any of its files is audited, as in a patch of only a layer's kernels.
    """
    registered = set(fork.type_names())
    classes = {each.name: each for each in fork.layer_classes() if each.is_in_tree}
    for name in {f"{each}Layer" for each in registered}:
        if name not in classes or not _implements(classes[name], "Forward"):
            # An #ifdef may hide it, or its source. Its check then names the flag.
            files = tuple(file.in_any_branch for file in fork.tree.files_with(name))
            hidden = LayerClass(fork.tree, name, files)
            if files and (_implements(hidden, "Forward") if name in classes else hidden.is_in_tree):
                classes[name] = hidden
    bases = {base.name for each in classes.values() for base in each.lineage[1:]}
    in_file = Counter(file.path for each in classes.values() for file in each.sources)
    for each in classes.values():
        is_leaf = _implements(each, "Forward") and each.name not in bases
        paths = [file.path for file in each.sources or [each.main]]
        source = next(filter(is_audited, paths), None)
        if source and (each.type_name in registered or is_leaf) and each.type_name != _PYTHON:
            has_kernels = each.implements("Forward_gpu") or each.implements("Backward_gpu")
            yield Found(
                each.name,
                each.type_name,
                source,
                _implements(each, "Backward"),
                has_kernels and len(each.gpu_only_passes) < 2,  # or "cpu" is the emulator already
                changes_of(fork, each),
                is_alone=in_file[source] == 1,
                is_declared=each.declaration is not None,
            )


def _implements(layer: LayerClass, name: str) -> bool:
    return layer.implements(f"{name}_cpu") or layer.implements(f"{name}_gpu")
