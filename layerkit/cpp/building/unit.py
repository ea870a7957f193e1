"""A translation unit as a set of texts: a copy of a source and of all that it includes.

Each #include is looked up here, and rewritten to name a copy: 0.h is the source, and 1.h, 2.h and
so on are its headers. A #line at the top of each gives the original's name to the compiler. So

- the stand-in can replace a header even where the fork has one beside the source;
- a digest of the copies says whether anything has changed, without running the compiler;
- nothing is written into the user's folders.

Only the system's own headers, and the prelude, are left for the compiler to find.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path

from ...cuda.emulator.build import CUDA_HEADERS
from ...native.lexer import line_directive
from ..reading import fork_additions
from ..reading.outline import CppFile
from ..reading.stand_in import INCLUDE, stand_in
from ..reading.tree import Tree

MAIN = "0.h"
GENERATED = INCLUDE / "caffe/proto/caffe.pb.h"  # a name for it in messages; there is no such file
_OPTIONAL = INCLUDE / "optional"  # likewise

_INCLUDE = re.compile(r'^([ \t]*#[ \t]*include[ \t]*)(?:"([^"\n]+)"|<([^>\n]+)>).*', re.M)
# As in `#define HEADER "a.hpp"`, for a later `#include HEADER`.
_NAMED_BY_MACRO = re.compile(
    r'^([ \t]*#[ \t]*define[ \t]+\w+[ \t]+)"(.+\.(?:h|hpp|cuh|inc))"', re.M
)

_CORE = (
    *("caffe", "layer_factory", "syncedmem", "util/benchmark", "util/db"),
    *("util/device_alternate", "test/test_caffe_main", "test/test_gradient_check_util"),
)
# What is taken in place of a header, whoever else has one. None is for nothing beyond the prelude.
SHADOWED = {
    **{f"caffe/{name}.hpp": f"caffe/{name}.hpp" for name in _CORE},
    **dict.fromkeys((*CUDA_HEADERS, "cublas_v2.h", "curand.h", "assert.h", "cassert"), None),
    **dict.fromkeys(("hdf5.h", "hdf5_hl.h"), "third_party/hdf5.h"),
    **dict.fromkeys(("thrust/functional.h", "thrust/sort.h"), "third_party/thrust_sort.hpp"),
    "boost/filesystem.hpp": "third_party/boost_filesystem.hpp",
    "boost/property_tree/ptree.hpp": "third_party/boost_json.hpp",
    "caffe/parallel.hpp": None,
    "gtest/gtest.h": "third_party/gtest.hpp",
}
_SHADOWED_FOLDERS = dict.fromkeys(("boost", "gflags", "glog", "google"))
# Each BLAS has its own place for CBLAS, such as openblas/cblas.h.
_CBLAS = re.compile(r"(.*/)?(cblas|mkl_cblas|cblas[-_]\w+|mkl|Accelerate)\.h")
# The libraries that layers often want, by the first part of their headers' names.
LIBRARIES = {
    **dict.fromkeys(("opencv", "opencv2", "cv.h", "highgui.h"), "OpenCV"),
    **{"leveldb": "LevelDB", "lmdb.h": "LMDB"},
    **{"Eigen": "Eigen", "eigen3": "Eigen", "thrust": "Thrust", "cub": "CUB"},
}
# Caffe's usual last lines, which mean nothing here. Without them a unit serves every device.
_GPU_STUBS = re.compile(r"#\s*ifdef\s+CPU_ONLY\s+(STUB_GPU\w*\s*\([^)]*\)[\s;]*)*#\s*endif")
# Until 2015, each of these declared many layers.
_FAMILIES = re.compile(r"caffe/(common|data|loss|neuron|vision)_layers\.hpp")


class Unit:
    """The copies for `source`. `tail` is C++ to add at its end, and `messages` is caffe.pb.h.

    With `cpu_only` it is part of a build for which Caffe would define CPU_ONLY.
    """

    def __init__(
        self, tree: Tree, source: CppFile, tail: str, messages: str, cpu_only: bool = False
    ) -> None:
        self.path, self.is_cuda = source.path, source.is_cuda
        self.files: dict[str, str] = {}  # the text of each copy, by its name
        self.origins: dict[str, CppFile] = {}  # what each is a copy of
        self.sources: list[CppFile] = []  # the user's own
        self.not_found: dict[str, None] = {}  # headers, which are left to the system or left empty
        self._tree, self._messages = tree, messages
        self._names: dict[CppFile, str] = {}
        if fork_additions.is_core_source(source.path):
            source = fork_additions.additions(source)
        self._add(source)
        self.files[MAIN] += f"\n{line_directive(1, str(INCLUDE / 'tail'))}\n"
        self.files[MAIN] += self._with_copies(CppFile(INCLUDE / "tail", tail))
        self.is_cpu_only = cpu_only and any(map(heeds_cpu_only, self.sources))
        if self.is_cpu_only:
            self.files[MAIN] = f"#define CPU_ONLY 1\n{self.files[MAIN]}"

    def _add(self, source: CppFile) -> str:
        """Copy a file, once, with all that it includes, and give the copy's name."""
        if source not in self._names:
            name = self._names[source] = f"{len(self._names)}.h"
            self.origins[name] = source
            if not source.path.is_relative_to(INCLUDE):
                self.sources.append(source)
            self.files[name] = f"{line_directive(1, str(source.path))}\n{self._with_copies(source)}"
        return self._names[source]

    def _with_copies(self, source: CppFile) -> str:
        """Give a file's text, with the name of a copy in place of each header's."""

        def include(match: re.Match[str]) -> str:
            name = (match[2] or match[3]).replace("\\", "/")
            if name.startswith("thrust/") and "thrust::" not in source.code:
                return ""  # Caffe's kernels include it for nothing, and only nvcc can compile it
            header = self._find(name, source.path.parent, is_quoted=bool(match[2]))
            if header is None and re.fullmatch(r"\w+", name):
                return match[0]  # of the standard library
            if header is None and match[0] in source.active and source in self.sources:
                self.not_found[name] = None
            return f'{match[1]}"{self._add(header or _if_installed(name))}"'

        def named(match: re.Match[str]) -> str:
            header = self._find(match[2], source.path.parent, is_quoted=True)
            return f'{match[1]}"{self._add(header)}"' if header else match[0]

        if source.path == _OPTIONAL:
            return source.text
        return _NAMED_BY_MACRO.sub(named, _INCLUDE.sub(include, source.text))

    def _find(self, name: str, folder: Path, is_quoted: bool) -> CppFile | None:
        """Find the header that a file in `folder` includes. None leaves it to the system.

        First come those that the stand-in must supply, then the user's, and then the stand-in's
        spares, such as filler.hpp for a layer that comes without a Caffe tree.
        """
        beside = Path(os.path.normpath(folder / name))
        is_from_stand_in = folder.is_relative_to(INCLUDE)
        is_beside = is_quoted and not is_from_stand_in and os.path.isfile(beside)
        if is_beside and "/include/caffe/" in str(beside):  # as "../blob.hpp" is
            name = "caffe/" + str(beside).rpartition("/include/caffe/")[2]
        replacement = self._replacement(name, is_from_stand_in)
        if replacement:
            return replacement
        library = name.partition("/")[0]
        by_base_name = library == "caffe" or (is_quoted and library not in LIBRARIES)
        found = beside if is_beside else self._tree.header(name, by_base_name, folder)
        if found:
            return self._tree.file(found)
        spare = "caffe/vision_layers.hpp" if _FAMILIES.fullmatch(name) else name
        return stand_in(spare) if library == "caffe" and (INCLUDE / spare).is_file() else None

    def _replacement(self, name: str, is_from_stand_in: bool) -> CppFile | None:
        """Give what takes a header's place even if the user has one of that name, or None."""
        library = name.partition("/")[0]
        if name.endswith(".pb.h"):
            return CppFile(GENERATED, self._messages)
        if _CBLAS.fullmatch(name):
            return stand_in("third_party/cblas.h")
        if name in SHADOWED or library in _SHADOWED_FOLDERS:
            ours = SHADOWED.get(name, _SHADOWED_FOLDERS.get(library))
            return stand_in(ours) if ours else CppFile(INCLUDE / "nothing", "")
        if library in ("layerkit", "third_party") and is_from_stand_in:
            return stand_in(name)
        # A core header takes three steps. The fork's additions include stand-in/caffe/blob.hpp,
        # whose class includes carried/blob.hpp, which is the members that the fork adds.
        if name in fork_additions.CARRIED_HEADERS:
            return self._core(name, name, fork_additions.additions)
        if library == "stand-in":
            return stand_in(name.removeprefix("stand-in/"))
        if library == "carried" and is_from_stand_in:
            return self._core(name, name.replace("carried", "caffe"), fork_additions.added_members)
        return None

    def _core(self, ours: str, theirs: str, part: Callable[[CppFile], CppFile]) -> CppFile:
        """Give a `part` of the fork's header `theirs`, or if it has none the stand-in's `ours`."""
        found = self._tree.header(theirs, by_base_name=False)
        return part(self._tree.file(found)) if found else stand_in(ours)


def heeds_cpu_only(file: CppFile) -> bool:
    return "CPU_ONLY" in file.text and "CPU_ONLY" in _GPU_STUBS.sub("", file.text)


def _if_installed(name: str) -> CppFile:
    """Make a header that includes the system's of this name, and is empty if there is none."""
    includes = f"#include <{name}>\n"
    if re.search(r"intrin\.h|Eigen/", name):
        includes += "#include <layerkit/aligned.hpp>\n"
    return CppFile(_OPTIONAL, f"#if __has_include(<{name}>)\n{includes}#endif\n")
