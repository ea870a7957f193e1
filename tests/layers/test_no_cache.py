import tempfile
import warnings

import numba
import pytest
from numba.core import caching

from layerkit.layers.support import loops


def double(x):
    return 2 * x


@pytest.mark.parametrize(("cache", "warned"), [("file/cache", 1), ("cache", 0)])
def test_loops_compile_where_numba_can_keep_nothing(tmp_path, monkeypatch, request, cache, warned):
    # Root may write to any folder, so numba gets none of its own, and a file is in others' way.
    (tmp_path / "file").touch()
    monkeypatch.setattr(
        caching.CacheImpl, "_locator_classes", caching.CacheImpl._locator_classes[:1]
    )
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "file"))
    monkeypatch.setenv("LAYERKIT_CACHE_DIR", str(tmp_path / cache))
    request.addfinalizer(loops._spare_cache.cache_clear)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert [loops.compiled(double)(x) for x in (1, 2)] == [2, 4]
    assert ["cannot keep compiled code" in str(w.message) for w in caught] == [True] * warned
    assert any(tmp_path.rglob("*.nbi")) != warned
    assert numba.config.CACHE_DIR == ""
