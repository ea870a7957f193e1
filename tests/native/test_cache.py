import os
import shutil
import subprocess
import sys

import pytest

from layerkit.native import cache
from layerkit.native.cache import cached, digest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it has no such locks")
KILOBYTE = 1 / 2**20  # in GiB


@pytest.fixture(autouse=True)
def group(tmp_path, monkeypatch):
    monkeypatch.setenv("LAYERKIT_CACHE_DIR", str(tmp_path))
    return tmp_path / "cpp"


def entry(name, builds=None, **options):
    def build(folder):
        (folder / "code").write_bytes(b"x" * 10_000)
        if builds is not None:
            builds.append(name)

    return cached("cpp", digest(name), build, **options)


def overwrite(path):
    path.write_bytes(b"y" * 10_000)
    os.utime(path, (1, 1))


@pytest.mark.parametrize("file", ["code", "manifest.json"])
@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 5), overwrite])
def test_a_damaged_entry_is_built_again(damage, file):
    builds = []
    damage(entry("a", builds) / file)
    assert (entry("a", builds) / "code").read_bytes() == b"x" * 10_000
    entry("a", builds)
    assert builds == ["a", "a"]


def test_a_copy_with_other_dates_is_whole():
    builds = []
    os.utime(entry("a", builds) / "code", (1, 1))
    entry("a", builds)
    assert builds == ["a"]


def test_the_longest_unused_go_first_and_nothing_else_does(group, monkeypatch):
    monkeypatch.setenv("LAYERKIT_CACHE_LIMIT", f"{45 * KILOBYTE:f}")
    monkeypatch.setattr(cache, "_MOST_HELD", 1)
    kept = entry("kept", keep=True)
    (group / "notes").mkdir()
    folders = {}
    for date, name in enumerate("abcad"):
        folders[name] = entry(name)
        os.utime(folders[name], (date + 1, date + 1))
    assert set(group.iterdir()) == {kept, group / "notes", *map(folders.get, "acd")}
    os.utime(kept, (0, 0))
    entry("e")
    assert kept.is_dir() and not folders["c"].exists()


def test_what_another_process_uses_stays_until_that_is_killed(group, monkeypatch):
    script = (
        "from layerkit.native.cache import cached, digest;"
        "cached('cpp', digest('used'), lambda folder: None);"
        "cached('cpp', digest('begun'), lambda folder: input('building\\n'))"
    )
    monkeypatch.setenv("LAYERKIT_CACHE_LIMIT", "0")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as other:
        other.stdout.readline()
        theirs = set(group.iterdir())
        first = entry("a")
        assert len(theirs) == 2 and set(group.iterdir()) == {first, *theirs}
        other.kill()
    assert {entry("b"), first} == set(group.iterdir())


def test_a_cache_may_be_deleted_at_any_time(tmp_path):
    entry("a")
    shutil.rmtree(tmp_path)
    assert (entry("a") / "code").is_file()


def test_a_bad_bound(monkeypatch):
    monkeypatch.setenv("LAYERKIT_CACHE_LIMIT", "2G")
    with pytest.raises(ValueError, match="LAYERKIT_CACHE_LIMIT must be a number of GiB, not '2G'"):
        entry("a")
