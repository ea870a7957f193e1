"""The one cache of compiled code.

An entry is a folder, named by a digest of all that decides its contents, so it is never out of
date and never changed. It is filled under another name, as a *draft*, and then renamed, so it
appears whole or not at all. An entry whose files no longer match its manifest is built again.

After each build, the entries that were used longest ago are removed until the cache is within its
bound. A process holds a shared lock on its drafts and on the entries that it has used last, and
what is locked stays. All looking up and removing is done under a lock on the cache's root.
"""

import atexit
import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
import time
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from .settings import gibibytes

_DEFAULT_BOUND = 4  # GiB: the shared parts for one compiler take a quarter of one, a layer 1 MB
_MANIFEST = "manifest.json"
_MOST_HELD = 48  # entries, each at the cost of an open file: more than one library is linked from
_ABANDONED = 3600  # seconds, after which a draft of a version that took no locks is a dead one's
# Nothing else is ever removed, since LAYERKIT_CACHE_DIR may name a folder with other things in it.
_GROUPS = ("cpp", "cubins", "emulator", "extensions")
_ENTRY = re.compile(r"(\w+-)?[0-9a-f]{24}")
_DRAFT = re.compile(r"draft-(?P<locked>held-)?\w{8}")

_held: dict[Path, ExitStack] = {}  # the locks on entries, the latest last
_held_until_exit: list[ExitStack] = []


def digest(*parts: str) -> str:
    """Make a name from all that decides what is built."""
    return hashlib.sha256("\0".join(parts).encode(errors="surrogateescape")).hexdigest()[:24]


def cached(group: str, name: str, build: Callable[[Path], None], keep: bool = False) -> Path:
    """Give the folder `group/name`, which `build` is first called to fill if it is not whole.

    A caller that remembers the folder asks to `keep` it for as long as this process runs.
    """
    try:
        return _filled(cache_root() / group / name, build, keep)
    except _Unwritable:
        return _filled(_temporary_root(cache_root()) / group / name, build, keep)


class _Unwritable(OSError):
    pass


def _filled(target: Path, build: Callable[[Path], None], keep: bool) -> Path:
    root, bound = target.parents[1], gibibytes("LAYERKIT_CACHE_LIMIT", _DEFAULT_BOUND)
    with ExitStack() as cleanup:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with _lock(root):
                if _is_whole(target):
                    return _hold(target, keep)
                draft = Path(tempfile.mkdtemp(prefix="draft-held-", dir=target.parent))
                cleanup.enter_context(_lock(draft, shared=True))
        except OSError as error:
            raise _Unwritable(error.errno, error.strerror, error.filename) from None
        cleanup.callback(shutil.rmtree, draft, ignore_errors=True)
        build(draft)
        _write_manifest(draft)
        with _lock(root):
            if not _is_whole(target):  # else another builder was faster
                shutil.rmtree(target, ignore_errors=True)
                draft.rename(target)
            _hold(target, keep)
            _trim(root, bound)
    return target


def _write_manifest(folder: Path) -> None:
    files = {
        path.name: (path.stat().st_size, path.stat().st_mtime_ns, _checksum(path))
        for path in folder.iterdir()
        if path.is_file()
    }
    (folder / _MANIFEST).write_text(json.dumps(files))


def _is_whole(entry: Path) -> bool:
    """Whether its files are as they were built. Only those with another date are read."""
    try:
        for name, (size, date, checksum) in json.loads((entry / _MANIFEST).read_bytes()).items():
            status = (entry / name).stat()
            if status.st_size != size:
                return False
            if status.st_mtime_ns != date and _checksum(entry / name) != checksum:
                return False
    except (OSError, ValueError):
        return False
    return True


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while part := file.read(1 << 20):
            checksum = zlib.crc32(part, checksum)
    return checksum


def _hold(entry: Path, keep: bool) -> Path:
    """Note that an entry is in use: by its date, and by a lock."""
    with suppress(OSError):  # a cache that is only for reading
        os.utime(entry)
    lock = ExitStack()
    lock.enter_context(_lock(entry, shared=True))
    _held.pop(entry, ExitStack()).close()
    if keep:
        _held_until_exit.append(lock)
    else:
        _held[entry] = lock
    for oldest in list(_held)[:-_MOST_HELD]:
        _held.pop(oldest, ExitStack()).close()
    return entry


def _trim(root: Path, bound: int) -> None:
    """Remove the drafts of builds that were killed, and the oldest entries beyond `bound` bytes."""
    entries = []
    for folder in (folder for group in _GROUPS for folder in root.glob(f"{group}/*")):
        with suppress(OSError):  # it has just gone, or is another user's
            date, draft = folder.stat().st_mtime, _DRAFT.fullmatch(folder.name)
            if draft and (draft["locked"] or time.time() - date > _ABANDONED):
                _remove_unless_held(folder)
            elif _ENTRY.fullmatch(folder.name):
                size = sum(file.stat().st_size for file in os.scandir(folder))
                entries.append((date, size, folder))
    excess = sum(size for _, size, _ in entries) - bound
    for _, size, folder in sorted(entries):
        if excess > 0 and _remove_unless_held(folder):
            excess -= size


def _remove_unless_held(folder: Path) -> bool:
    with _lock(folder, waits=False) as is_free:
        if is_free:
            shutil.rmtree(folder, ignore_errors=True)
    return is_free


@contextmanager
def _lock(folder: Path, shared: bool = False, waits: bool = True) -> Iterator[bool]:
    """Lock a folder, and say if that worked. Where there are no locks, nothing is ever trimmed."""
    with ExitStack() as opened:
        is_locked = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                file = os.open(folder, os.O_RDONLY)
                opened.callback(os.close, file)
                kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
                fcntl.flock(file, kind if waits else kind | fcntl.LOCK_NB)
                is_locked = True
                if not shared:  # closing is not enough, if another thread has forked meanwhile
                    opened.callback(fcntl.flock, file, fcntl.LOCK_UN)
        yield is_locked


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
