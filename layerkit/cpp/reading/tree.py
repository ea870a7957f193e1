"""The files around a layer: its own folder, the fork that it lies in, and a Caffe tree beside.

The *root* is the Caffe tree that the file lies in. For a loose file it is the first folder upwards
that has none of the usual names, such as src or layers. Under a root only folders of those names
are entered, and all of src/caffe and include/caffe, so a file in a home folder starts no long
search. A folder that the user names is entered whole. The repository around a loose root, which
has its .proto file or its .git, is a further root.

Files are listed nearest first, and wherever several would serve, the first wins.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from ...native.lexer import decode
from ...support.files import files_under, folders_above
from .outline import CppFile

HEADER_SUFFIXES = (".hpp", ".h", ".cuh", ".hh", ".hxx", ".inc")
SOURCE_SUFFIXES = (".cpp", ".cc", ".cxx", ".c", ".cu")
# Loose files may be spread over folders of these names. No other folder is entered or left.
_USUAL_FOLDERS = {"caffe", "cuda", "cpp", "layer", "layers", "proto", "util", "utils"}
_USUAL_FOLDERS |= {"inc", "include", "src", "source", "test", "tests"}
_MARKS_OF_A_TREE = ("include/caffe/layer.hpp", "include/caffe/layers", "src/caffe/layers")
_MOST_LEVELS = 3  # down from a folder that is named, and up to a repository


class Tree:
    """The files that go with `path`, which is a source file or a folder.

    It reads each at most once, so that all that is built from it agrees on that file's text.
    """

    def __init__(self, path: Path, caffe_root: Path | None = None) -> None:
        self.path, self._caffe_root = path, caffe_root
        self.folder = path.parent
        if path.is_dir():
            self.folder = _fork_in(path)
        self.root = _root_of(self.folder)
        self.roots = [self.root, *_repository_around(self.root)]
        if caffe_root is not None:
            if not _is_caffe_tree(caffe_root):
                raise ValueError(
                    f"caffe_root is {caffe_root}, which is no Caffe tree: it should hold "
                    "include/caffe and src/caffe"
                )
            self.roots.append(caffe_root)
        self._texts: dict[Path, str] = {}
        self._stamps: dict[Path, tuple[int, ...]] = {}  # of each file, when it was read

    def text(self, path: Path) -> str:
        """Give a file's text, with its comments."""
        if path not in self._texts:
            self._stamps[path] = _stamp(path)
            self._texts[path] = decode(path.read_bytes())
        return self._texts[path]

    def file(self, path: Path) -> CppFile:
        """Give a C++ file, which makes its outline when it is first asked for it."""
        return CppFile.of(path, self.text(path))

    def is_current(self) -> bool:
        """Whether no file has come or gone, and none has changed since it was read."""
        if Tree(self.path, self._caffe_root).files_by_root != self.files_by_root:
            return False
        return all(_stamp(path) == stamp for path, stamp in self._stamps.items())

    @cached_property
    def files_by_root(self) -> dict[Path, list[Path]]:
        """All files, nearest first: the layer's own, those of its stem, and those of its folder."""
        stem = self.path.stem.lower().removeprefix("test_")

        def distance(file: Path) -> tuple[bool, ...]:
            return file != self.path, file.stem.lower() != stem, file.parent != self.folder

        found = {root: _usual_files(root) for root in self.roots}
        found[self.root][:0] = _readable_files(self.folder, lambda _: False)  # of any name
        if self.path.is_dir() and not _is_caffe_tree(self.root):
            found[self.root] += _files_in_any_folder(self.folder, _MOST_LEVELS)
        return {root: sorted(dict.fromkeys(files), key=distance) for root, files in found.items()}

    @cached_property
    def code_files(self) -> list[Path]:
        """The sources and headers of all roots, without the tests of other layers."""
        files = dict.fromkeys(file for files in self.files_by_root.values() for file in files)
        return [
            file
            for file in files
            if file.suffix.lower() in (*HEADER_SUFFIXES, *SOURCE_SUFFIXES)
            and (file == self.path or not file.name.startswith("test_"))
        ]

    @cached_property
    def source_files(self) -> list[Path]:
        return [file for file in self.code_files if file.suffix.lower() in SOURCE_SUFFIXES]

    def nearest_first(self, files: Iterable[Path], path: Path) -> list[Path]:
        """Put the named file first, and then those that are nearest to `path`."""

        def distance(file: Path) -> tuple[bool, bool, int]:
            return file != self.path, file.stem != path.stem, -_shared_folders(file, path)

        return sorted(files, key=distance)

    @property
    def own_code_files(self) -> list[Path]:
        """Those that are not of the Caffe tree beside."""
        return [file for file in self.code_files if file.is_relative_to(self.root)]

    def header(self, name: str, by_base_name: bool, near: Path | None = None) -> Path | None:
        """Find the file that an #include names, as Caffe's own include path would.

        With `by_base_name`, its folders and its case need not match: loose layers keep their
        headers anywhere, and Windows ignores case. One beside a loose layer then comes first,
        and of several the one that is nearest to the folder `near`.
        """
        base_name = Path(name).name.lower()
        for root, files in self._by_base_name.items():
            candidates = [folder / name for folder in (root / "include", root / "src", root)]
            if by_base_name:
                namesakes = list(files.get(base_name, ()))
                if near and self.path.is_dir():
                    namesakes.sort(key=lambda file: -_shared_folders(file, near))
                candidates += namesakes
                if not self.folder.is_relative_to(root / "src/caffe"):
                    candidates[:0] = [file for file in namesakes if file.parent == self.folder]
            for file in candidates:
                if os.path.isfile(file):
                    return Path(os.path.normpath(file))
        return None

    @cached_property
    def _by_base_name(self) -> dict[Path, dict[str, list[Path]]]:
        found: dict[Path, dict[str, list[Path]]] = {root: {} for root in self.roots}
        for root, files in self.files_by_root.items():
            for file in files:
                found[root].setdefault(file.name.lower(), []).append(file)
        return found

    def files_with(self, word: str) -> Iterator[CppFile]:
        """Give each file that mentions `word`, the nearest first."""
        return (self.file(path) for path in self.code_files if word in self.text(path))


def _shared_folders(one: Path, other: Path) -> int:
    return len(Path(os.path.commonpath([one.parent, other])).parts)


def _stamp(path: Path) -> tuple[int, ...]:
    """Give numbers that change when a file is written, replaced or removed."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _fork_in(folder: Path) -> Path:
    """Give the one Caffe tree that a project's folder holds, or else the folder itself."""
    if _is_caffe_tree(folder):
        return folder
    inner = [entry for entry in _entries(folder) if _is_caffe_tree(entry)]
    return inner[0] if len(inner) == 1 else folder


def _is_caffe_tree(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in _MARKS_OF_A_TREE)


def _root_of(folder: Path) -> Path:
    for ancestor in (folder, *folder.parents):
        if _is_caffe_tree(ancestor):
            return ancestor
    while folder.name.lower() in _USUAL_FOLDERS:
        folder = folder.parent
    return folder


def _repository_around(root: Path) -> list[Path]:
    """Give the nearest folder above a loose root that has a .proto file or a .git, if any."""
    if _is_caffe_tree(root) or os.path.exists(root / ".git"):
        return []
    for folder in folders_above(root, _MOST_LEVELS):
        has_proto = any(file.suffix == ".proto" for file in _usual_files(folder))
        if has_proto or os.path.exists(folder / ".git"):
            return [folder]
    return []


def _files_in_any_folder(folder: Path, levels: int) -> Iterator[Path]:
    """List the folders in a folder, whatever their names, but for links and whole Caffe trees."""
    for inner in _entries(folder) if levels else ():
        if os.path.isdir(inner) and not inner.is_symlink() and not _is_caffe_tree(inner):
            yield from _usual_files(inner)
            yield from _files_in_any_folder(inner, levels - 1)


def _readable_files(folder: Path, enters: Callable[[Path], bool]) -> list[Path]:
    return [file for file in files_under(folder, enters) if os.access(file, os.R_OK)]


def _usual_files(root: Path) -> list[Path]:
    """List a folder and the usual ones in it, and all that is under src/caffe or include/caffe."""

    def is_caffes(folder: Path) -> bool:
        return folder.name == "caffe" and folder.parent.name in ("src", "include")

    def enters(folder: Path) -> bool:
        if is_caffes(folder) and _is_caffe_tree(folder):
            return False  # a checkout, as in ~/src/caffe
        if any(is_caffes(above) and root in above.parents for above in folder.parents):
            return not folder.is_symlink()
        return folder.name.lower() in _USUAL_FOLDERS

    return _readable_files(root, enters)


def _entries(folder: Path) -> list[Path]:
    """List a folder in order, without what is hidden. One that cannot be read is empty."""
    names = sorted(os.listdir(folder)) if os.access(folder, os.R_OK) else []
    return [folder / name for name in names if not name.startswith(".")]
