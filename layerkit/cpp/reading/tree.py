"""The files around a layer: its own folder, the fork that it lies in, and a Caffe tree beside."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from .outline import Declaration, Source, decode

HEADERS = (".hpp", ".h", ".cuh", ".hh", ".hxx", ".inc")
SOURCES = (".cpp", ".cc", ".cxx", ".c", ".cu")
# Loose files may be spread over folders of these names. No other folder is entered or left.
_USUAL_FOLDERS = {"caffe", "cuda", "cpp", "layer", "layers", "proto", "util", "utils"}
_USUAL_FOLDERS |= {"inc", "include", "src", "source", "test", "tests"}
_MARKS_OF_A_TREE = ("include/caffe/layer.hpp", "include/caffe/layers", "src/caffe/layers")


class Tree:
    """Reads each file at most once, so that all that is built from it is of one moment."""

    def __init__(self, path: Path, caffe_root: Path | None = None) -> None:
        self.path = path
        self.folder = path.parent
        if path.is_dir():  # a fork, or a project that holds one
            inner = [] if _is_caffe_tree(path) else [*filter(_is_caffe_tree, _entries(path))]
            self.folder = inner[0] if len(inner) == 1 else path
        self.root = _root_of(self.folder)
        self.roots = [self.root]
        if caffe_root is not None:
            if not _is_caffe_tree(caffe_root):
                raise ValueError(
                    f"caffe_root is {caffe_root}, which is no Caffe tree: it should hold "
                    "include/caffe and src/caffe"
                )
            self.roots.append(caffe_root)
        self._texts: dict[Path, str] = {}

    def text(self, path: Path) -> str:
        if path not in self._texts:
            self._texts[path] = decode(path.read_bytes())
        return self._texts[path]

    def source(self, path: Path) -> Source:
        return Source.of(path, self.text(path))

    @cached_property
    def files_by_root(self) -> dict[Path, list[Path]]:
        """The nearest come first: the layer's own file, its companions, and then its folder."""
        stem = self.path.stem.lower().removeprefix("test_")

        def distance(file: Path) -> tuple[bool, ...]:
            return file != self.path, file.stem.lower() != stem, file.parent != self.folder

        own = [*_files_in(self.folder)]
        found = {root: [*own * (root == self.root), *_files_under(root)] for root in self.roots}
        return {root: sorted(dict.fromkeys(files), key=distance) for root, files in found.items()}

    @cached_property
    def code_files(self) -> list[Path]:
        return [
            file
            for files in self.files_by_root.values()
            for file in files
            if file.suffix.lower() in (*HEADERS, *SOURCES)
            and (file == self.path or not file.name.startswith("test_"))
        ]

    def header(self, name: str, by_base_name: bool) -> Path | None:
        """A loose header lies anywhere, and Windows does not care about the case of its name."""
        for root, files in self.files_by_root.items():
            exact = [folder / name for folder in (root / "include", root / "src", root)]
            namesakes = [f for f in files if f.name.lower() == Path(name).name.lower()]
            is_loose = not self.folder.is_relative_to(root / "src/caffe")
            beside = [file for file in namesakes if is_loose and file.parent == self.folder]
            for file in (*beside, *exact, *namesakes) if by_base_name else exact:
                if os.path.isfile(file):
                    return Path(os.path.normpath(file))
        return None

    def declarations(self, word: str) -> Iterator[tuple[Source, Declaration]]:
        """All those of the files that mention `word`, the nearest first."""
        for file in self.code_files:
            if word in self.text(file):
                source = self.source(file)
                yield from ((source, declaration) for declaration in source.declarations)


def _is_caffe_tree(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in _MARKS_OF_A_TREE)


def _root_of(folder: Path) -> Path:
    for ancestor in (folder, *folder.parents):
        if _is_caffe_tree(ancestor):
            return ancestor
    while folder.name.lower() in _USUAL_FOLDERS:
        folder = folder.parent
    return folder


def _files_in(folder: Path) -> Iterator[Path]:
    return (file for file in _entries(folder) if os.path.isfile(file) and os.access(file, os.R_OK))


def _files_under(folder: Path, is_caffes: bool = False) -> Iterator[Path]:
    yield from _files_in(folder)
    for inner in _entries(folder):
        if (is_caffes or inner.name.lower() in _USUAL_FOLDERS) and os.path.isdir(inner):
            enters_caffe = inner.name == "caffe" and folder.name in ("src", "include")
            is_a_checkout = _is_caffe_tree(inner) and enters_caffe  # as in ~/src/caffe
            if not (is_a_checkout or (is_caffes and inner.is_symlink())):
                yield from _files_under(inner, is_caffes or enters_caffe)


def _entries(folder: Path) -> list[Path]:
    names = sorted(os.listdir(folder)) if os.access(folder, os.R_OK) else []
    return [folder / name for name in names if not name.startswith(".")]
