"""An extension's sources, compiled one by one and linked, each through the cache."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ..cuda.emulator import build as emulator
from ..native.cache import cached, digest
from ..native.errors import CompileError
from ..native.gcc import in_parallel, write_source
from . import prebuilt
from .includes import Includes
from .rewriting import rewritten

_MOST_LINES, _MOST_COLUMNS = 24, 300  # of the compiler's messages
# These only limit what a source may use of Python and torch, whose headers have been read by then.
_IGNORED_MACROS = ("Py_LIMITED_API", "TORCH_STABLE_ONLY", "TORCH_TARGET_VERSION")
_LACKS_A_HEADER = re.compile(r"is not a member of|has not been declared|in namespace|incomplete")
_OPTION = re.compile(r"(-D|-U|-I|-isystem|-include)=?(.*)")


@dataclass(frozen=True)
class Extension:
    """What a setup.py or a call of `load` declares. Relative paths start from `folder`.

    Of the flags, only those for macros and headers count. The rest are about code for a GPU.
    """

    name: str
    folder: Path
    sources: tuple[str, ...]
    cxx_flags: tuple[str, ...]
    nvcc_flags: tuple[str, ...]

    def build(self) -> tuple[Path, str]:
        """Give its shared library, and the `fingerprint` of the sources that went into it."""
        declared = self._units()
        # Kernels first: of an inline function that several sources have, the first one's is kept.
        units = sorted(declared, key=lambda unit: not unit.has_kernels)
        inputs = [
            *map(str, in_parallel(_Unit.compile, units)),
            *prebuilt.linked_with(prebuilt.runtime_library()),
            *prebuilt.libraries(),
        ]

        def link(folder: Path) -> None:
            options = "-shared", "-Wl,-Bsymbolic", *emulator.WRAP_FLAGS
            prebuilt.gcc().run(folder, *options, *inputs, "-o", "extension.so")

        folder = cached("extensions", f"library-{digest(*inputs)}", link, keep=True)
        return folder / "extension.so", digest(*(unit.key for unit in declared))

    def fingerprint(self) -> str:
        """Give a digest that changes when its library would, and build nothing."""
        return digest(*(unit.key for unit in self._units()))

    def _units(self) -> list["_Unit"]:
        return [_Unit(self, (self.folder / source).resolve()) for source in self.sources]


class _Unit:
    """One source, with its flags and all that it includes."""

    def __init__(self, extension: Extension, source: Path) -> None:
        if not source.is_file():
            raise CompileError(f"{extension.name} lists the source {source}, which does not exist")
        self._source, self.has_kernels = source, source.suffix == ".cu"
        options = list(_options(extension.nvcc_flags if self.has_kernels else extension.cxx_flags))
        searched = [value for option, value in options if option in ("-I", "-isystem")]
        folders = [(extension.folder / each).resolve() for each in searched]
        self._folders = [each for each in folders if not _is_searched_anyway(each)]
        forced = [value for option, value in options if option == "-include"]
        self._includes = Includes(source, self._folders, forced)

        # Macros come after torch's headers. On the command line, one that those headers test would
        # make g++ pass over their precompiled form.
        lines = [f"#define TORCH_EXTENSION_NAME {extension.name.rpartition('.')[2]}"]
        lines += _directives(options)
        self._start = "\n".join(lines) + "\n"
        texts = (f"{path}\n{text}" for path, text in self._includes.texts.items())
        self.key = digest(_fingerprint(), self._start, *map(str, self._folders), *texts)

    def compile(self) -> Path:
        """Give its object file."""
        return cached("extensions", f"unit-{self.key}", self._compile_in) / "unit.o"

    def _compile_in(self, folder: Path) -> None:
        prebuilt.announce(str(self._source))
        try:
            try:
                self._compile(folder, self._includes.left_empty + self._includes.unused)
            except CompileError as error:
                if not (self._includes.unused and _LACKS_A_HEADER.search(str(error))):
                    raise
                self._compile(folder, self._includes.left_empty)
        except CompileError as error:
            raise CompileError(f"{self._source} does not compile:\n{_first(error)}") from None

    def _compile(self, folder: Path, left_empty: list[str]) -> None:
        """Compile it as C++, as torch does a .c file too."""
        lines = ["#define LAYERKIT_HAS_KERNELS"] if self.has_kernels else []
        lines.append("#include <for_cuda.h>")
        if self._includes.uses_torch:
            prelude = prebuilt.torch_headers()
            lines.append("#include <for_torch.h>")
        else:
            prelude = Path(os.devnull)
        lines.append("#pragma GCC visibility push(default)")  # as without the emulator's flags
        # Once more, as the user's macros may have NDEBUG.
        lines += [f"{self._start}#include <assert.h>", f'#include "{self._source}"\n']
        write_source(folder / "unit.cpp", "\n".join(lines))
        with TemporaryDirectory(dir=folder) as empty:
            for name in left_empty:
                Path(empty, name).parent.mkdir(parents=True, exist_ok=True)
                Path(empty, name).touch()
            search = [f"-I{each}" for each in self._folders]
            search += [f"-isystem{each}" for each in (empty, prebuilt.HERE / "include")]
            search.append(f"-isystem{emulator.SOURCES}")
            rewrite = partial(rewritten, has_kernels=self.has_kernels)
            # A kernel must be able to inline the functions that are now visible.
            flags = [*search, *prebuilt.flags(), "-fno-semantic-interposition"]
            prebuilt.gcc().compile(folder, "unit.cpp", flags, prelude, rewrite=rewrite)
        (folder / "unit.ii").unlink()


def _options(flags: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Give the options for macros and headers, each with its value."""
    words = iter(flags)
    for word in words:
        if match := _OPTION.fullmatch(word.strip()):
            yield match[1], match[2].strip() or next(words, "")


def _directives(options: Sequence[tuple[str, str]]) -> Iterator[str]:
    for option, value in options:
        name, has_value, definition = value.partition("=")
        if option == "-include":
            yield f'#include "{value}"'
        elif option in ("-D", "-U") and name not in _IGNORED_MACROS:
            yield f"#undef {name.partition('(')[0]}"
            if option == "-D":
                yield f"#define {name} {definition if has_value else 1}"


def _is_searched_anyway(folder: Path) -> bool:
    """Whether it has torch's headers, Python's or CUDA's, which must not come before ours."""
    is_known = folder.is_relative_to(prebuilt.TORCH) or folder == prebuilt.PYTHON_HEADERS
    return is_known or (folder / "cuda_runtime.h").exists()


def _first(error: CompileError) -> str:
    """Shorten the compiler's messages to the first that are about the user's files."""
    lines = str(error).splitlines()
    kept = (line for line in lines if not re.search(r"from unit\.cpp:|-fmax-errors", line))
    return "\n".join(line[:_MOST_COLUMNS] for line in list(kept)[:_MOST_LINES])


@cache
def _fingerprint() -> str:
    """Give a digest of all that decides an object file, but for the user's code and flags."""
    ours = ("building.py", "includes.py", "rewriting.py", "unsupported.py")
    files = [*(prebuilt.HERE / name for name in ours), *(prebuilt.HERE / "include").iterdir()]
    files += emulator.SOURCES.rglob("*.h")
    return digest(
        prebuilt.gcc().fingerprint(files), prebuilt.headers_identity(), str(prebuilt.HERE)
    )
