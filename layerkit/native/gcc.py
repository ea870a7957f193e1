"""Finding and running g++ and its tools.

Most of the time of a small build goes into headers. So a caller puts those that all its sources
share into a *prelude*, precompiles that once, and has it included before each source. g++ uses a
precompiled header only with the flags that made it, and may crash on others: give `precompile` and
`compile` the same.
"""

import os
import platform
import shutil
import subprocess
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self, TypeVar

from .cache import digest
from .errors import CompileError, DeviceUnavailableError
from .launches import with_emulated_launches

Argument = str | Path
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Gcc:
    """One installation of g++. Each method runs it in `folder`, and may raise a CompileError."""

    path: str

    @classmethod
    def find(cls, who_needs: str) -> Self:
        """Find the compiler for all that runs on the CPU. `who_needs` is as for `find_tool`."""
        return cls(find_tool("g++", who_needs))

    @property
    def major_version(self) -> int:
        return int(_version(self.path).split(".")[0])

    def fingerprint(self, files: Iterable[Path]) -> str:
        """Give a digest that changes with the compiler, libc, our rewriting, and `files`."""
        ours = [Path(__file__).with_name(f"{name}.py") for name in ("gcc", "launches", "lexer")]
        texts = (file.read_text("utf-8") for file in (*ours, *sorted(files)))
        return digest(self.path, _version(self.path), *platform.libc_ver(), *texts)

    def run(self, folder: Path | None, *arguments: Argument) -> None:
        run_tool([self.path, *arguments], folder)

    def precompile(self, prelude: Path, text: str, flags: Sequence[Argument]) -> None:
        """Write `text` to the header `prelude`, and its compiled form beside it."""
        write_source(prelude, text)
        self.run(prelude.parent, *flags, "-xc++-header", prelude.name)

    def compile(
        self,
        folder: Path,
        source: str,
        flags: Sequence[Argument],
        prelude: Path,
        *,
        has_launches: bool = False,
    ) -> Path:
        """Compile the file `source` as C++, after `prelude`, and give the object file in `folder`.

        With `has_launches` it is preprocessed first, and each `<<<...>>>` rewritten.
        """
        stem = Path(source).stem
        inputs: list[Argument] = ["-include", prelude, "-xc++", source]
        if has_launches:
            preprocessed = folder / f"{stem}.ii"
            # -fpch-preprocess leaves a reference to the precompiled prelude, and not its text.
            self.run(folder, *flags, "-E", "-fpch-preprocess", *inputs, "-o", preprocessed.name)
            text = preprocessed.read_text("utf-8", "surrogateescape")
            write_source(preprocessed, with_emulated_launches(text))
            inputs = [preprocessed.name]
        self.run(folder, *flags, "-c", *inputs, "-o", f"{stem}.o")
        return folder / f"{stem}.o"


def find_tool(name: str, who_needs: str) -> str:
    """Find g++ or one of binutils. `who_needs` starts the error, as in "C++ layers need"."""
    path = shutil.which(name)
    if path is None:
        raise DeviceUnavailableError(
            f"{who_needs} {name}, which is not on the PATH; install g++ and binutils, for example "
            "with `apt install g++`"
        )
    return path


def run_tool(command: Sequence[Argument], folder: Path | None = None) -> str:
    """Run a compiler or its like, and give its output. Its messages become a CompileError."""
    command = [os.path.abspath(command[0]), *command[1:]]
    english = os.environ | {"LANGUAGE": "C"}  # the linker's messages are read for what is undefined
    result = subprocess.run(
        command, cwd=folder, env=english, capture_output=True, text=True, errors="replace"
    )
    if result.returncode:
        raise CompileError(f"{result.stderr}{result.stdout}".strip())
    return result.stdout


def write_source(path: Path, text: str) -> None:
    """Write a text, with the bytes that `lexer.decode` could not read as they were."""
    path.write_text(text, "utf-8", "surrogateescape")


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map `work` over `items` with a thread for each core, for work that waits on a compiler."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(work, items))


@cache
def _version(compiler: str) -> str:
    return run_tool([compiler, "-dumpfullversion", "-dumpversion"]).strip()
