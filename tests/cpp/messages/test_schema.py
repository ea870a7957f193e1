from layerkit.cpp import Fork
from layerkit.cpp.messages.schema import LAYER, used_by

PROTO = """
message LayerParameter {
  optional WaveParameter wave_param = 200;
  optional PoolParameter pool_param = 201;
  optional OtherParameter other_param = 202;
}
message WaveParameter { optional Span.Unit unit = 1; }
message Span { enum Unit { CELLS = 0; } optional Origin origin = 1; }
message Origin {}
message PoolParameter { enum Method { MAX = 0; } }
message OtherParameter { enum Kind { PLAIN = 0; } }
"""


def test_a_unit_gets_only_the_messages_that_it_can_reach(tmp_path):
    (tmp_path / "caffe.proto").write_text(PROTO)
    whole = Fork(tmp_path).schema()
    part = used_by(whole, "p.has_wave_param() ? PoolParameter_Method_MAX : 0")
    assert whole.messages.keys() - part.messages.keys() == {"OtherParameter"}
    assert whole.enums.keys() - part.enums.keys() == {"OtherParameter.Kind"}
    assert whole.messages[LAYER].keys() - part.messages[LAYER].keys() == {
        "pool_param",
        "other_param",
    }
