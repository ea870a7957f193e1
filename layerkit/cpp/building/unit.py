"""A translation unit as a set of texts: a copy of a source and of all that it includes.

The compiler sees only these copies, so their digest alone says whether anything has changed.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from ...cuda.emulator.build import CUDA_HEADERS
from ...cuda.source import line_directive
from ..reading import fork_additions as carry
from ..reading.fork_additions import INCLUDE, stand_in
from ..reading.outline import Source
from ..reading.tree import Tree

MAIN = "0.h"
GENERATED = INCLUDE / "caffe/proto/caffe.pb.h"  # a name for it in messages; there is no such file
_OPTIONAL = INCLUDE / "optional"  # likewise

_INCLUDE = re.compile(r'^([ \t]*#[ \t]*include[ \t]*)(?:"([^"\n]+)"|<([^>\n]+)>).*', re.M)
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
    "cblas.h": "third_party/cblas.h",
    "gtest/gtest.h": "third_party/gtest.hpp",
}
_SHADOWED_FOLDERS = {"boost": "third_party/boost.hpp", "gflags": None, "glog": None, "google": None}
# By the first part of their headers' names.
LIBRARIES = {
    **dict.fromkeys(("opencv", "opencv2", "cv.h", "highgui.h"), "OpenCV"),
    **{"Eigen": "Eigen", "eigen3": "Eigen", "thrust": "Thrust", "cub": "CUB"},
}
_FAMILIES = re.compile(r"caffe/(common|data|loss|neuron|vision)_layers\.hpp")


class Unit:
    """`tail` is C++ to add after the source, and `messages` the text of caffe.pb.h."""

    def __init__(self, tree: Tree, source: Source, tail: str, messages: str) -> None:
        self.path, self.is_cuda = source.path, source.is_cuda
        self.files: dict[str, str] = {}
        self.sources: list[Source] = []  # the user's own
        self.not_found: dict[str, None] = {}  # headers, which are left to the system or left empty
        self._tree, self._messages = tree, messages
        self._names: dict[Source, str] = {}
        self._add(carry.additions(source) if carry.is_core_source(source.path) else source)
        self.files[MAIN] += f"\n{line_directive(1, str(INCLUDE / 'tail'))}\n"
        self.files[MAIN] += self._with_copies(Source(INCLUDE / "tail", tail))

    def _add(self, source: Source) -> str:
        if source not in self._names:
            name = self._names[source] = f"{len(self._names)}.h"
            if not source.path.is_relative_to(INCLUDE):
                self.sources.append(source)
            self.files[name] = f"{line_directive(1, str(source.path))}\n{self._with_copies(source)}"
        return self._names[source]

    def _with_copies(self, source: Source) -> str:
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

    def _find(self, name: str, folder: Path, is_quoted: bool) -> Source | None:
        beside = Path(os.path.normpath(folder / name))
        is_ours = folder.is_relative_to(INCLUDE)
        is_beside = is_quoted and not is_ours and os.path.isfile(beside)
        if is_beside and "/include/caffe/" in str(beside):
            name = "caffe/" + str(beside).rpartition("/include/caffe/")[2]
        library = PurePosixPath(name).parts[0]
        if name.endswith(".pb.h"):
            return Source(GENERATED, self._messages)
        if name in SHADOWED or library in _SHADOWED_FOLDERS:
            ours = SHADOWED.get(name, _SHADOWED_FOLDERS.get(library))
            return stand_in(ours) if ours else Source(INCLUDE / "nothing", "")
        if library == "stand-in" or (library in ("layerkit", "third_party") and is_ours):
            return stand_in(name.removeprefix("stand-in/"))
        if library == "carried" and is_ours:
            return self._core(name, name.replace("carried", "caffe"), carry.added_members)
        if name in carry.CARRIED_HEADERS:
            return self._core(name, name, carry.additions)
        by_base_name = library == "caffe" or (is_quoted and library not in LIBRARIES)
        if found := beside if is_beside else self._tree.header(name, by_base_name):
            return self._tree.source(found)
        name = "caffe/vision_layers.hpp" if _FAMILIES.fullmatch(name) else name
        return stand_in(name) if library == "caffe" and (INCLUDE / name).is_file() else None

    def _core(self, ours: str, theirs: str, part: Callable[[Source], Source]) -> Source:
        found = self._tree.header(theirs, by_base_name=False)
        return part(self._tree.source(found)) if found else stand_in(ours)


def _if_installed(name: str) -> Source:
    aligned = "#include <layerkit/aligned.hpp>\n" * bool(re.search(r"intrin\.h|Eigen/", name))
    return Source(_OPTIONAL, f"#if __has_include(<{name}>)\n#include <{name}>\n{aligned}#endif\n")
