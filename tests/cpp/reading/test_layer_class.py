import pytest

from layerkit.cpp.reading.layer_class import LayerClass
from layerkit.cpp.reading.tree import Tree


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
        ("if (fixed_ && down[1]) NOT_IMPLEMENTED; f(in[1]->mutable_cpu_diff());", True),
        ("if (fixed_) { if (down[1]) NOT_IMPLEMENTED; } else f(in[1]->mutable_cpu_diff());", True),
        ("if (in.size() > 1 && down[1]) NOT_IMPLEMENTED; inner_->Backward(top, down, in);", False),
        ("f(target_->mutable_cpu_diff());", True),
        ("f(target_->cpu_data(), first_->mutable_cpu_diff());", False),
    ],
)
def test_whether_backward_may_write_the_second_diff(body, expected, tmp_path):
    path = tmp_path / "a.cpp"
    path.write_text(f"""void A<T>::Reshape(Blobs b, Blobs t) {{ first_ = b[0]; target_ = b[1]; }}
        void A<T>::Backward_cpu(Blobs top, Flags down, Blobs in) {{ {body} }}""")
    assert LayerClass(Tree(path), "A").may_write_diff(1) == expected
