"""The headers that a source needs, found without a compiler.

Their texts are the cache's key, so a repeat runs no tool. The search errs towards too many: it
follows every branch of each #if, and any quoted name of a file, as a macro may be what includes it.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ..native.lexer import decode, without_comments
from .prebuilt import TORCH

_NAMED_FILE = re.compile(r'#\s*include\s*[<"]([^>"\n]+)[>"]|"([^"\n]+\.\w+)"')
_INCLUDE_BY_MACRO = re.compile(r"#\s*include\s+\w")
_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".cuh", ".inc", ".inl")

_OF_TORCH = re.compile(r"(torch|ATen|c10|caffe2|THC?|pybind11)/")
# These are left empty. What they declare is in include/, or else is refused by unsupported.py.
_OF_CUDA = re.compile(
    r"(ATen/(native/)?cud(a|nn)|c10/cuda|THC?|cub|cutlass|cute|thrust|cuda|cooperative_groups)/.*"
    r"|(cuda|cublas|curand|cudnn|cufft|cusparse|cusolver|nvToolsExt|device_|vector_|sm_\d)\w*\.h"
    r"|(cooperative_groups|mma|driver_types|builtin_types|host_defines|math_(constants|functions))\.h"
)
# But these of torch's compile as they are.
_PORTABLE = re.compile(
    r"ATen/cuda/(NumericLimits|DeviceUtils|detail/(KernelUtils|TensorInfo|IndexUtils))\.(cu)?h"
    r"|c10/cuda/CUDAMathCompat\.h"
)
# And these are left empty unless the code has a word for what they add to the precompiled part.
_WHOLE_OF_TORCH = [f"torch/{name}.h" for name in ("all", "extension", "python", "script", "torch")]
_FRONT_END = re.compile(r"\b(autograd|nn|jit)\s*::|\btorch\s*::\s*(autograd|nn|jit)\b")


class Includes:
    """All that `source` includes from its own folder and from `folders`.

    Attributes:
        texts: of the source and of those headers, by path.
        left_empty: the names of the headers for which the build must supply an empty file.
        unused: torch's large headers, if it seems to need none. They are first tried empty too.
        uses_torch: whether it includes anything of torch's.
    """

    def __init__(self, source: Path, folders: Sequence[Path], forced: Sequence[str] = ()) -> None:
        self.texts: dict[Path, str] = {}
        self._folders, self._elsewhere = folders, set[str]()
        self._read(source)
        for name in forced:
            self._follow(name, source.parent)
        self.uses_torch = any(map(_OF_TORCH.match, self._elsewhere))
        self.left_empty = sorted(filter(_OF_CUDA.fullmatch, self._elsewhere))
        needs_all = any(_FRONT_END.search(without_comments(text)) for text in self.texts.values())
        self.unused = [] if needs_all else sorted(self._elsewhere.intersection(_WHOLE_OF_TORCH))

    def _read(self, path: Path) -> None:
        if path in self.texts:
            return
        text = self.texts[path] = decode(path.read_bytes())
        for included, quoted in _NAMED_FILE.findall(text):
            if included or quoted.endswith((*_HEADER_SUFFIXES, ".cu")):
                self._follow(included or quoted, path.parent)
        if _INCLUDE_BY_MACRO.search(text):  # which may put a name together
            for folder in (path.parent, *self._folders):
                for header in sorted(folder.rglob("*")):
                    if header.suffix in _HEADER_SUFFIXES and header.is_file():
                        self._read(header.resolve())

    def _follow(self, name: str, folder: Path) -> None:
        folders = [folder, *self._folders]
        if _PORTABLE.fullmatch(name):
            folders.append(TORCH / "include")
            self._elsewhere.add("torch/")
        found = [at / name for at in folders if os.path.isfile(at / name)]
        for path in found:
            self._read(path.resolve())
        if not found and ".." not in name:
            self._elsewhere.add(name)
