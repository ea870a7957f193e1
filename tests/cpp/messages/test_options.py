import numpy as np
import pytest

import layerkit as lk
from layerkit.cpp.messages.schema import Field, parse
from tests.cpp.samples import PLANTED, TOOL, tool
from tests.helpers import run_forward


def echo(layer):
    return run_forward(layer, [0])[1][0].data.tolist()


def test_defaults_and_values_reach_the_code(registry):
    assert echo(tool("ECHO")) == [16, np.inf, 0, len('a "b"; // c'), 0]
    inner = [{"numbers": [1, 2**40]}, {"numbers": -3}]
    given = {"count": 2**32 - 1, "limit": 0.1, "lone": {"text": "é"}, "inner": inner}
    expected = [2**32 - 1, 0.1, 1, 2, 1, 1, 2**40, -3]
    assert echo(tool("ECHO", phase="TEST", **given)) == expected
    assert echo(tool("ECHO", phase="TEST", tool_param=given)) == expected
    lk.cpp.register(TOOL)
    text = """type: "Tool" phase: TEST tool_param { job: 4 count: 4294967295 limit: 0.1
        lone { text: "é" } inner { numbers: [1, 1099511627776] } inner { numbers: -3 } }"""
    assert echo(lk.layer_from_prototxt(text)) == expected


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"cont": 1}, TypeError, "ToolLayer has no option 'cont'. Did you mean 'count'?"),
        ({"zzz": 1}, TypeError, "Its options are job, transpose_a, "),
        ({"lone": {"txt": ""}}, TypeError, "lone has no field 'txt'. Did you mean 'text'?"),
        ({"lone": "a"}, TypeError, "lone is a ToolParameter.Inner, and must be a dict"),
        ({"count": -1}, ValueError, "count is a uint32, which cannot hold -1"),
        ({"count": [1]}, TypeError, "count must be an integer"),
        ({"count": 1, "tool_param": {"count": 2}}, TypeError, "count is given twice"),
        ({"job": "ECO"}, ValueError, "job must be one of VIEW, "),
        ({"phase": "VAL"}, ValueError, "phase must be 'TRAIN' or 'TEST'"),
    ],
)
def test_bad_options(options, error, words):
    with pytest.raises(error) as caught:
        lk.cpp.load(TOOL, **options)
    assert words in str(caught.value)


def test_a_given_proto_goes_over_what_is_found(tmp_path):
    (tmp_path / "mine.txt").write_text("message PlantedParameter { optional bool scale = 2; }")
    with pytest.raises(TypeError, match="scale must be true or false"):
        lk.cpp.load(PLANTED, proto=tmp_path / "mine.txt", scale=0.5)


def test_a_block_of_a_caffe_tree_that_was_not_given(registry):
    lk.cpp.register(TOOL)
    with pytest.raises(ValueError, match=r"field 'convolution_param'.*--proto.*--caffe-root"):
        lk.layer_from_prototxt('type: "Tool" convolution_param { pad: 1 }')


def test_a_readme_as_people_write_it():
    schema = parse("""See http://example.org, and set optional things = as you like.
        ```diff
        message LayerParameter {
        + optional MyParameter my_param = xxx;
        ```
        message MyParameter
        {
          required float a=1 [default=-1e-3]
          // optional float b = 2;
          oneof either { int32 c = 3; }
        }
        and after line 400: `repeated MyParameter more_param = 9;`""")
    assert schema.messages["MyParameter"] == {
        "a": Field("a", "float", default="-1e-3"),
        "c": Field("c", "int32"),
    }
    assert schema.messages["LayerParameter"].keys() == {"my_param", "more_param"}
