import pytest

import layerkit as lk
from layerkit.cuda import CompileError
from tests.cpp.samples import write_layer
from tests.helpers import run_forward

UMBRELLA = """#include <leveldb/absent.h>
#include <opencv2/absent.hpp>
typedef leveldb::Absent Base;
template <class T> class Reader {
 public:
  Reader() : base_(NULL) {}
  void Open(const leveldb::Options& options) { base_->Open(options); }
  ~Reader() { leveldb::Close(); }
  int Size() { return base_->size(); }
  Base* base_;
};
inline void Show(int rows) {
  cv::Picture picture(rows,
                      CV_ABSENT);
  picture.show();
}"""
FORWARD = """int x = bottom[0]->cpu_data()[0]; T& y = top[0]->mutable_cpu_data()[0];
  if (x == 1) Show(x); else if (x == 2) cv::absent(x); else y = 3;
  switch (x) { case 4: cv::absent(4); break; case 5: y = 5; }"""
OF_2014 = """#include <utility>
using namespace std;
typedef unsigned char byte;
bool has(shared_ptr<int> pointer) throw (int) { return pointer; }
int old(int one) {
  byte two = 2;
  bool flag = false;
  flag++;
  ifstream file("");
  if (file == NULL) return make_pair<int, int>(one, one).first + two + flag + abs(1u - two);
  return 0;
}"""


def test_a_missing_library_matters_only_where_it_is_reached(tmp_path, monkeypatch):
    (tmp_path / "umbrella.hpp").write_text(UMBRELLA)
    path = write_layer(tmp_path / "small.cpp", FORWARD, '#include "umbrella.hpp"')
    layer = lk.cpp.load(path)
    assert [run_forward(layer, [x])[1][0].data for x in (0, 5)] == [3, 5]
    for x, place in ((1, "umbrella.hpp:13"), (2, "small.cpp:7"), (4, "small.cpp:8")):
        with pytest.raises(ValueError, match=f"{place}: it reaches .* without OpenCV "):
            run_forward(layer, [x])
    monkeypatch.delattr("layerkit.native.gcc.subprocess")
    lk.cpp.load(path)


def test_a_library_that_is_installed_later_is_used(tmp_path, monkeypatch):
    forward = "if (top.size()) *top[0]->mutable_cpu_data() = LATER;"
    path = write_layer(tmp_path / "small.cpp", forward, "#include <later.h>")
    installed = []
    monkeypatch.setattr("layerkit.cpp.building.prebuilt.installed", lambda _: installed)
    before = lk.cpp.load(path)._program.built["cpu"].path
    installed.append("later.h")
    assert lk.cpp.load(path)._program.built["cpu"].path != before


@pytest.mark.parametrize("mistake", ["1 +", "typo"])
def test_a_missing_library_excuses_no_other_error(mistake, tmp_path):
    before = "#include <opencv2/absent.hpp>\nvoid Show() { cv::absent(); }\n"
    path = write_layer(tmp_path / "small.cpp", "", f"{before}int f() {{ return {mistake}; }}")
    with pytest.raises(CompileError, match=r"small\.cpp:3:\d+: error: "):
        lk.cpp.load(path)


def test_what_gcc_4_accepted_has_the_meaning_that_it_had(tmp_path):
    forward = """T x = bottom[0]->cpu_data()[0];
      top[0]->mutable_cpu_data()[0] = old(1) + std::max(0.5,
                                                        sqrt(x));"""
    layer = lk.cpp.load(write_layer(tmp_path / "small.cpp", forward, OF_2014))
    assert run_forward(layer, [9], dtype="float32")[1][0].data == 8
