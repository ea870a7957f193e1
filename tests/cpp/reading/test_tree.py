import pytest

from layerkit.cpp.messages.schema import merged_schema, parse
from layerkit.cpp.reading.tree import Tree
from tests.cpp.samples import write_layer


def test_which_header_and_which_messages_are_taken(tmp_path):
    names = "include/caffe/layers/a.hpp src/caffe/layers/a.hpp src/caffe/layers/a.cpp mine/a.hpp"
    for path in (tmp_path / name for name in [*names.split(), "mine/a.cpp"]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    others = "net.prototxt", "mean.binaryproto", "protoc"
    for name in ("caffe.proto", "my_proto.txt", "proto", *others):
        (tmp_path / "mine" / name).write_text(f"message {name.replace('.', '_')} {{}}")
    in_the_fork, loose = (Tree(tmp_path / f / "a.cpp") for f in ("src/caffe/layers", "mine"))
    assert in_the_fork.header("caffe/layers/a.hpp", True) == tmp_path / names.split()[0]
    assert loose.header("caffe/layers/a.hpp", True) == tmp_path / "mine/a.hpp"
    found = {name for name in merged_schema(loose, None).messages if name.islower()}
    assert found == {"caffe_proto", "my_proto_txt", "proto"}


def test_a_loose_repository_has_its_proto_above_and_its_layers_below(tmp_path):
    inner = tmp_path / "repository/extras/new"
    write_layer(inner / "small.cpp")
    (inner.parents[1] / "caffe.proto").write_text("message Ours {}")
    (tmp_path / "caffe.proto").write_text("message Strangers {}")
    found = merged_schema(Tree(inner / "small.cpp"), None).messages
    assert "Ours" in found and "Strangers" not in found
    assert Tree(inner.parents[1]).own_code_files == [inner / "small.cpp"]
    (inner.parent / ".git").mkdir()
    assert "Ours" not in merged_schema(Tree(inner / "small.cpp"), None).messages


@pytest.mark.parametrize("space", ["\N{NO-BREAK SPACE}", "\N{ZERO WIDTH SPACE}", "\udca0"])
def test_the_spaces_of_a_web_page_in_a_proto(space):
    text = "message A { optional string b = 1 [default = 'c_d']; }"
    field = parse(text.replace(" ", space).replace("_", space)).messages["A"]["b"]
    assert (field.type, field.default) == ("string", f"'c{space}d'")
