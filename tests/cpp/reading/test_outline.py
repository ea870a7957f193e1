from pathlib import Path

from layerkit.cpp.reading.outline import CppFile


def test_declarations():
    source = CppFile.of(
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
