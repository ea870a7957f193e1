"""The one cache of compiled code, and the compiler that fills it."""

import atexit
import hashlib
import os
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from .errors import CompileError


def digest(*parts: str) -> str:
    """A name for all that decides what is built."""
    return hashlib.sha256("\0".join(parts).encode(errors="surrogateescape")).hexdigest()[:24]


def cached(kind: str, name: str, build: Callable[[Path], None]) -> Path:
    """A folder that `build` fills once. It appears whole, by a rename, so no lock is needed."""
    try:
        return _filled(cache_root() / kind / name, build)
    except _Unwritable:
        return _filled(_temporary_root(cache_root()) / kind / name, build)


class _Unwritable(OSError):
    pass


def _filled(target: Path, build: Callable[[Path], None]) -> Path:
    if os.path.isdir(target):
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix="draft-", dir=target.parent))
    except OSError as error:
        raise _Unwritable(error.errno, error.strerror, error.filename) from None
    try:
        build(draft)
        draft.rename(target)
    except OSError:
        if not target.is_dir():  # else another builder was faster
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return target


@cache
def _temporary_root(unwritable: Path) -> Path:
    warnings.warn(
        f"cannot keep compiled code in {unwritable}, so each run compiles it anew; "
        "set LAYERKIT_CACHE_DIR to a folder that you can write to",
        stacklevel=1,
    )
    return folder_until_exit()


def folder_until_exit() -> Path:
    """Make a temporary folder, which is removed when this process ends."""
    folder, owner = Path(tempfile.mkdtemp(prefix="layerkit-")), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # and not in a forked child
            shutil.rmtree(folder, ignore_errors=True)

    return folder


def cache_root() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return Path(os.environ.get("LAYERKIT_CACHE_DIR") or user_cache / "layerkit").resolve()


def run_compiler(command: Sequence[str | Path], folder: Path | None = None) -> str:
    """Run it in `folder`, and give its output. If it fails, its messages are the CompileError."""
    command = [os.path.abspath(command[0]), *command[1:]]
    english = os.environ | {"LANGUAGE": "C"}  # the linker's messages say what is undefined
    result = subprocess.run(
        command, cwd=folder, env=english, capture_output=True, text=True, errors="replace"
    )
    if result.returncode:
        raise CompileError(f"{result.stderr}{result.stdout}".strip())
    return result.stdout


@cache
def gcc_version(compiler: str) -> str:
    return run_compiler([compiler, "-dumpfullversion", "-dumpversion"]).strip()
