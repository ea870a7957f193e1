"""What is read from C++ text without a compiler."""

from pathlib import Path

import pytest

from layerkit.cpp.launches import with_emulated_launches
from layerkit.cpp.messages.schema import schema_for
from layerkit.cpp.reading.layer_class import LayerClass
from layerkit.cpp.reading.outline import Source
from layerkit.cpp.reading.tree import Tree


def test_declarations():
    source = Source.of(
        Path("a.cpp"),
        """namespace caffe { namespace { const char* text = "}{;"; }
        template <typename T> class A final : public ns::B<T, C<T> >, D {
         public:
          A() : x_(1) {}  // void commented() {}
          bool operator()(int) const { return true; }
        #ifdef USE_CUDNN
          void f() { if (1) {
        #else
          void g() { if (0) {
        #endif
          } }
        };
        SOME_MACRO(a, b)
        template <> __global__ void __launch_bounds__(32) kernel<float>(int n) {}
        template <class T> A<T>::~A() {} }""",
    )
    assert [(d.kind, d.owner, d.name, d.bases) for d in source.declarations] == [
        ("other", "", "text", ()),
        ("class", "", "A", ("B", "D")),
        ("other", "A", "public", ()),
        *(("function", "A", name, ()) for name in ("A", "operator", "g")),
        ("macro", "", "SOME_MACRO", ()),
        ("function", "", "kernel", ()),
        ("function", "A", "A", ()),
    ]


@pytest.mark.parametrize(
    ("body", "refuses", "implements"),
    [
        ("", False, False),
        ("LOG(INFO) << 1; return;", False, False),
        ("this->Backward_gpu(top, down, bottom);", False, False),
        ("NOT_IMPLEMENTED;", True, False),
        ('string s = "x"; CHECK(false) << "no"; if (a) { work(); }', True, False),
        ("for (int i = 0; i < n(); ++i) { if (down[i]) { NOT_IMPLEMENTED; } }", True, False),
        ('if (down[1]) LOG(FATAL) << "labels"; work();', False, True),
        ('if (a) { work(); return; } LOG(FATAL) << "unknown mode";', False, True),
        ("Base<T>::Backward_cpu(top, down, bottom);", False, True),
    ],
)
def test_whether_a_pass_is_there(body, refuses, implements, tmp_path):
    path = tmp_path / "a.cpp"
    path.write_text(f"struct A : Base {{}}; void Base<T>::Backward_cpu() {{ {body} }}")
    found = LayerClass(Tree(path), "A")
    assert (found.refuses("Backward_cpu"), found.implements("Backward_cpu")) == (
        refuses,
        implements,
    )


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("f(in[0]->mutable_cpu_diff(), in[1]->cpu_data(), in[i]->count(), in.size());", False),
        ('if (down[1]) { LOG(FATAL) << "labels"; } inner_->Backward(top, down, in);', False),
        ("f(in[1]->mutable_cpu_diff());", True),
        ("for (int i : {0, 1}) f(in[i]->mutable_cpu_diff());", True),
        ("Blob<T>* second = in[1]; f(second);", True),
        ("in.at(1)->ShareDiff(d_);", True),
        ("inner_->Backward(top, down, in);", True),
    ],
)
def test_whether_backward_may_write_the_second_diff(body, expected, tmp_path):
    path = tmp_path / "a.cpp"
    path.write_text(f"void A<T>::Backward_cpu(Blobs top, Flags down, Blobs in) {{ {body} }}")
    assert LayerClass(Tree(path), "A").may_write_diff(1) == expected


def test_which_header_and_which_messages_are_taken(tmp_path):
    names = "include/caffe/layers/a.hpp src/caffe/layers/a.hpp src/caffe/layers/a.cpp mine/a.hpp"
    for path in (tmp_path / name for name in [*names.split(), "mine/a.cpp"]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    for name in ("caffe.proto", "my_proto.txt", "net.prototxt", "mean.binaryproto", "protoc"):
        (tmp_path / "mine" / name).write_text(f"message {name.replace('.', '_')} {{}}")
    in_the_fork, loose = (Tree(tmp_path / f / "a.cpp") for f in ("src/caffe/layers", "mine"))
    assert in_the_fork.header("caffe/layers/a.hpp", True) == tmp_path / names.split()[0]
    assert loose.header("caffe/layers/a.hpp", True) == tmp_path / "mine/a.hpp"
    found = {name for name in schema_for(loose, None).messages if name.islower()}
    assert found == {"caffe_proto", "my_proto_txt"}


def test_launches_keep_their_lines():
    text = 'ns::k<T, A<B>>\n<< <g(n >> 1), 2 >>\n>(x,\n# 3 "<<<"\n__null); s << "<<<1>>>(";'
    assert with_emulated_launches(text) == (
        '::layerkit::kernel("k", [=](auto... layerkit_) { ns::k<T, A<B>>\n'
        '(layerkit_...); }).on(g(n >> 1), 2 )\n(x,\n# 3 "<<<"\nnullptr); s << "<<<1>>>(";'
    )
