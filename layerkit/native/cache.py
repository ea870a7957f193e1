"""The one cache of compiled code.

An entry is a folder, named by a digest of all that decides its contents, so it is never out of
date and never changed. It is filled under another name and then renamed. It therefore appears
whole or not at all, and processes that build the same entry at once need no lock.
"""

import atexit
import hashlib
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path


def digest(*parts: str) -> str:
    """Make a name from all that decides what is built."""
    return hashlib.sha256("\0".join(parts).encode(errors="surrogateescape")).hexdigest()[:24]


def cached(group: str, name: str, build: Callable[[Path], None]) -> Path:
    """Give the folder `group/name`, which `build` is first called to fill if it is not there."""
    try:
        return _filled(cache_root() / group / name, build)
    except _Unwritable:
        return _filled(_temporary_root(cache_root()) / group / name, build)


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
    """Stand in for a cache that cannot be written, and warn once."""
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
    """Give LAYERKIT_CACHE_DIR, or else a folder in the user's cache."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return Path(os.environ.get("LAYERKIT_CACHE_DIR") or user_cache / "layerkit").resolve()
