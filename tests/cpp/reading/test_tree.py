from layerkit.cpp.messages.schema import merged_schema
from layerkit.cpp.reading.tree import Tree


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
    found = {name for name in merged_schema(loose, None).messages if name.islower()}
    assert found == {"caffe_proto", "my_proto_txt"}
