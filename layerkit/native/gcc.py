"""Finding and running g++ and its tools.

Most of the time of a small build goes into headers. So a caller puts those that all its sources
share into a *prelude*, precompiles that once, and has it included before each source. g++ uses a
precompiled header only with the flags that made it, and may crash on others: give `precompile` and
`compile` the same.
"""

import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self, TypeVar

from .cache import digest
from .errors import CompileError, DeviceUnavailableError
from .settings import cores

Argument = str | Path
Item = TypeVar("Item")
Result = TypeVar("Result")

OLDEST_VERSION = 9
_POLL_SECONDS = 0.1
# In a thread of `in_parallel`: set when its caller is interrupted, which a thread itself never is.
_interrupted: ContextVar[threading.Event | None] = ContextVar("interrupted", default=None)


@dataclass(frozen=True)
class Gcc:
    """One installation of g++. Each method runs it in `folder`, and may raise a CompileError."""

    command: tuple[str, ...]  # a path, and any further words of CXX, as in "ccache g++"

    @classmethod
    def find(cls, who_needs: str) -> Self:
        """Find CXX, or else g++, for all that runs on the CPU. `who_needs` starts an error.

        Many set CXX to Clang for their other builds. If they have g++ too, it runs, with a warning.
        """
        given = os.environ.get("CXX", "").strip()
        name, *rest = [given] if shutil.which(given) else shlex.split(given) or [""]
        path = shutil.which(name) if given else find_tool("g++", who_needs)
        wanted = f"{who_needs} GCC {OLDEST_VERSION} or later"
        if path is None:
            raise DeviceUnavailableError(f"{wanted}, and CXX is {given}, which is not found")
        found = cls((os.path.abspath(path), *rest))
        if given and not found.major_version and (usual := shutil.which("g++")):
            warnings.warn(f"CXX is {given}, which is not GCC, so {usual} is used", stacklevel=1)
            found = cls((usual,))
        if found.major_version < OLDEST_VERSION:
            what = f"GCC {found.major_version}" if found.major_version else "not GCC"
            raise DeviceUnavailableError(
                f"{wanted}, and {found.path} is {what}; name another g++ in CXX"
            )
        return found

    @property
    def path(self) -> str:
        return " ".join(self.command)

    @property
    def version(self) -> str:
        return _version(self.command)

    @property
    def major_version(self) -> int:
        """Its version, or 0 if it is another compiler."""
        return int(self.version.split(".")[0])

    def fingerprint(self, files: Iterable[Path]) -> str:
        """Give a digest that changes with the compiler, libc, our rewriting, and `files`."""
        ours = [Path(__file__).with_name(f"{name}.py") for name in ("gcc", "launches", "lexer")]
        texts = (file.read_text("utf-8") for file in (*ours, *sorted(files)))
        return digest(self.path, self.version, *platform.libc_ver(), *texts)

    def run(self, folder: Path | None, *arguments: Argument) -> None:
        run_tool([*self.command, *arguments], folder)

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
        rewrite: Callable[[str], str] | None = None,
    ) -> Path:
        """Compile the file `source` as C++, after `prelude`, and give the object file in `folder`.

        With `rewrite` it is preprocessed first, and what that makes of the text is compiled.
        """
        stem = Path(source).stem
        inputs: list[Argument] = ["-include", prelude, "-xc++", source]
        if rewrite:
            preprocessed = folder / f"{stem}.ii"
            # -fpch-preprocess leaves a reference to the precompiled prelude, and not its text.
            self.run(folder, *flags, "-E", "-fpch-preprocess", *inputs, "-o", preprocessed.name)
            text = preprocessed.read_text("utf-8", "surrogateescape")
            write_source(preprocessed, rewrite(text))
            inputs = [preprocessed.name]
        self.run(folder, *flags, "-c", *inputs, "-o", f"{stem}.o")
        return folder / f"{stem}.o"


def find_tool(name: str, who_needs: str) -> str:
    """Find g++ or one of binutils. `who_needs` starts the error, as in "C++ layers need"."""
    path = shutil.which(name)
    compiler = shutil.which(os.environ.get("CXX", ""))
    if path is None and compiler:  # its tools lie beside it, as x86_64-linux-gnu-objdump does
        prefix = re.sub(r"[gc]\+\+[^/]*$", "", compiler)
        path = shutil.which(prefix + name)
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
    with subprocess.Popen(
        command,
        cwd=folder,
        env=english,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,  # so that it can be stopped together with its own children
    ) as process:
        try:
            output, errors = _outputs(process)
        except BaseException:
            if sys.platform != "win32":
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
            raise
    if process.returncode:
        raise CompileError(f"{errors}{output}".strip())
    return output


def _outputs(process: "subprocess.Popen[str]") -> tuple[str, str]:
    interrupted = _interrupted.get()
    while not (interrupted and interrupted.is_set()):
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=_POLL_SECONDS)
    raise KeyboardInterrupt


def write_source(path: Path, text: str) -> None:
    """Write a text, with the bytes that `lexer.decode` could not read as they were."""
    path.write_text(text, "utf-8", "surrogateescape")


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map `work` over `items` with a thread for each core, for work that waits on a compiler."""
    interrupted = _interrupted.get() or threading.Event()
    with ThreadPoolExecutor(cores(), initializer=_interrupted.set, initargs=(interrupted,)) as pool:
        try:
            jobs = [pool.submit(work, item) for item in items]
            # In short waits, since a signal that another thread receives does not end a long one.
            while wait(jobs, _POLL_SECONDS).not_done:
                pass
        except (KeyboardInterrupt, SystemExit):
            interrupted.set()
            raise
    return [job.result() for job in jobs]


@cache
def _version(compiler: tuple[str, ...]) -> str:
    """Give GCC's version, or "0" for another program. Clang passes for GCC in all but a macro."""
    try:
        listing = run_tool([*compiler, "-E", "-dM", "-xc++", os.devnull])
    except (CompileError, OSError):
        return "0"
    macros = dict(re.findall(r"#define (\w+) (.*)", listing))
    if "__clang__" in macros:
        return "0"
    return ".".join(macros.get(f"__GNUC{part}__", "0") for part in ("", "_MINOR", "_PATCHLEVEL"))
