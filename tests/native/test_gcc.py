import pytest

from layerkit.native.errors import CompileError
from layerkit.native.gcc import Gcc
from tests.conftest import open_or_skip

PRELUDE = """namespace layerkit {
struct Launch { Launch on(int, int); void operator()(int); };
template <class Kernel> Launch kernel(const char*, Kernel) { return {}; }
}"""


@pytest.fixture
def gcc():
    return open_or_skip("cuda-emulated", lambda: Gcc.find("this test needs"))


def test_launches_compile_after_the_callers_own_precompiled_prelude(gcc, tmp_path):
    prelude, flags = tmp_path / "mine.h", ["-std=c++17"]
    gcc.precompile(prelude, PRELUDE, flags)
    prelude.write_text("#error only the precompiled form will do")
    (tmp_path / "a.cu").write_text("#define GO k<<<1, 2>>>\nvoid k(int); void f() { GO(3); }")
    assert gcc.compile(tmp_path, "a.cu", flags, prelude, has_launches=True).is_file()
    with pytest.raises(CompileError, match=r"a\.cu:\d+:\d+: error"):
        gcc.compile(tmp_path, "a.cu", flags, prelude)


def test_a_fingerprint_changes_with_its_files(gcc, tmp_path):
    header, seen = tmp_path / "a.h", []
    for text in ("one", "two", "one"):
        header.write_text(text)
        seen.append(gcc.fingerprint([header]))
    assert seen[0] == seen[2] != seen[1]
