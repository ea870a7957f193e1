import math
from typing import get_args

import numpy as np
import pytest

import layerkit as lk
from layerkit import registry
from layerkit.prototxt import schema
from layerkit.prototxt.keywords import _bare
from layerkit.support.options import declared_options
from tests.helpers import Square, run_forward


@pytest.fixture
def register(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    return lambda name, cls: lk.register(name)(cls)


class Recorder(lk.Layer):
    def __init__(self, **options):
        self.options = options


@pytest.mark.parametrize(
    "text",
    [
        'type: "ReLU" relu_param { negative_slope: 0.25 }',
        "layer { name: 'a' type: 'ReLU' bottom: 'x' top: 'x' relu_param { negative_slope: .25f } }",
        "layers { type: RELU relu_param: < negative_slope: 25e-2 > }",
        "layers { type: 18 relu_param { negative_slope: 0.25 } }",
    ],
)
def test_each_form_of_a_layer(text):
    layer = lk.layer_from_prototxt(text)
    assert (type(layer), layer.negative_slope, layer.phase) == (lk.layers.ReLU, 0.25, "TRAIN")


def test_enums_by_number_and_short_booleans():
    layer = lk.layer_from_prototxt(
        "type: 'InnerProduct' phase: 1 loss_weight: 2 inner_product_param { num_output: 0x10 "
        "transpose: t bias_term: 0 weight_filler { type: 'xavier' variance_norm: 2 } }"
    )
    assert (layer.phase, layer.loss_weight, layer.num_output) == ("TEST", 2, 16)
    assert (layer.transpose, layer.bias_term) == (True, False)
    assert layer.weight_filler == lk.fillers.Xavier(variance_norm="AVERAGE")


def test_one_field_name_with_two_enums():
    eltwise = lk.layer_from_prototxt("type: 'Eltwise' eltwise_param { operation: 2 }")
    reduction = lk.layer_from_prototxt("type: 'Reduction' reduction_param { operation: 2 }")
    assert (eltwise.operation, reduction.operation) == ("MAX", "ASUM")


def test_the_numbered_enums_are_those_that_the_layers_declare():
    compared = 0
    for name in lk.layers.__all__:
        for field, hint in declared_options(getattr(lk.layers, name), lk.Layer).items():
            block = schema.blocks_of(name)[0]
            if enum := schema.ENUMS.get(f"{block}.{field}", schema.ENUMS.get(field)):
                assert set(enum.values()) == set(get_args(_bare(hint))), (name, field)
                compared += 1
    assert compared > 10


def test_blobs_give_the_parameters():
    layer = lk.layer_from_prototxt(
        "type: 'InnerProduct' inner_product_param { num_output: 1 } param { lr_mult: 0 } "
        "blobs { shape { dim: [1, 2] } data: [2, 3] } blobs { shape { dim: 1 } double_data: 5 }"
    )
    _, top = run_forward(layer, [[1, 10]], dtype=np.float32)
    assert top[0].data.tolist() == [[37]]
    assert layer.param_propagate_down == [False, True]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("type: 'Relu'", r"unknown type 'Relu'\. Did you mean 'ReLU'\?\n.*register\(\"Relu\"\)"),
        ("type: 'ReLU' relu_param { slope: 1 }", "'slope'.*mean 'negative_slope'.*register"),
        ("type: 'ReLU' relu_params {}", "unknown field 'relu_params'.*mean 'relu_param'"),
        ("type: 'ReLU' bn_param {}", "unknown field 'bn_param'"),
        ("type: 'ReLU' relu_param { loss_weight: 1 }", "unknown field 'loss_weight'"),
        ("type: 'ReLU' blobs_lr: 1", "unknown field 'blobs_lr'"),
        ("type: 'SoftmaxWithLoss' loss_param { axis: 2 }", "unknown field 'axis' in loss_param"),
        ("typ: 'ReLU'", "Did you mean 'type'"),
        ("", "needs a type"),
        ("type: 'ReLU' relu_param {} relu_param {}", "relu_param is given 2 times"),
        ("type: 'Pooling' pooling_param { stride: 1 stride: 2 }", "stride is given 2 times"),
        ("type: 'Pooling' pooling_param { stride: [] }", "not an empty list"),
        ("type: 'Pooling' pooling_param { stride: 1.5 }", "stride must be an integer, not 1.5"),
        ("type: 'Pooling' pooling_param { pool: 3 }", "one of MAX, AVE, STOCHASTIC, not 3"),
        ("type: 'Pooling' pooling_param { kernel_size: 2 stride: 0 }", "stride"),
        ("type: 'ReLU' relu_param: 1", "relu_param must be a block"),
        ("type: 'InnerProduct'", "needs the option num_output"),
        ("type: 'PReLU' prelu_param { filler { sdt: 1 } }", "'sdt' in filler.*mean 'std'"),
        ("type: 'PReLU' param { lr: 1 }", "'lr' in param"),
        ("type: 'PReLU' blobs { shape { dim: 2 } data: 1 }", r"1 value for the shape \(2,\)"),
        ("type: 'Split' top: ['a', 'b'] loss_weight: 1", "loss_weight has 1 value for 2 tops"),
        ("type: 'Data'", "exists only in a Net"),
    ],
)
def test_an_error_names_the_layer_and_the_cause(text, problem):
    with pytest.raises(ValueError, match=rf"line 1, column \d+: layer 'mine'.*{problem}"):
        lk.layer_from_prototxt(f"name: 'mine' {text}")


def test_two_layers_are_not_one():
    with pytest.raises(ValueError, match="expected one layer, found 2"):
        lk.layer_from_prototxt("layer { type: 'ReLU' } layer { type: 'ReLU' }")


def test_a_custom_layer_gets_its_blocks_as_keywords(register):
    register("Mine", Recorder)
    layer = lk.layer_from_prototxt(
        "type: 'Mine' phase: TEST loss_weight: 3 my_param { a: 1 b: [2] c: 3 c: 4 on: true "
        "mode: FAST word: 'true' inner { limit: inf } } loss_param { ignore_label: -1 }"
    )
    assert layer.options == {
        **{"a": 1, "b": [2], "c": [3, 4], "on": True, "mode": "FAST", "word": "true"},
        **{"inner": {"limit": math.inf}, "ignore_label": -1},
    }
    assert (layer.phase, layer.loss_weight) == ("TEST", 3)


def test_a_v1_enum_finds_a_custom_layer(register):
    register("MySquare", Square)
    assert lk.layer_from_prototxt("layers { type: MY_SQUARE a_param { factor: 2 } }").factor == 2


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("a_param { factor: 1 } b_param { factor: 2 }", "factor is in two blocks"),
        ("factor: 2", r"unknown field 'factor'.*\*_param block"),
        ("a_param { fator: 2 }", "no option 'fator'"),
    ],
)
def test_no_field_of_a_custom_layer_is_dropped(register, text, problem):
    register("MySquare", Square)
    with pytest.raises(ValueError, match=f"layer 'mine'.*{problem}"):
        lk.layer_from_prototxt(f"name: 'mine' type: 'MySquare' {text}")


def test_a_stock_block_that_the_type_does_not_read_is_a_warning():
    with pytest.warns(UserWarning, match="ReLU ignores power_param"):
        assert lk.layer_from_prototxt("type: 'ReLU' power_param { scale: 2 }").negative_slope == 0


def test_every_block_that_a_type_reads_is_a_stock_one():
    types = (
        name for name in lk.layers.__all__ if declared_options(getattr(lk.layers, name), lk.Layer)
    )
    blocks = {block for name in types for block in schema.blocks_of(name)}
    assert blocks - set(schema.BLOCKS) <= {
        "chamfer_distance_loss_param",
        "earth_mover_distance_param",
    }


@pytest.mark.parametrize(("ceil_mode", "size"), [("false", 2), ("true", 3)])
def test_ceil_mode_is_round_mode(ceil_mode, size):
    text = "type: 'Pooling' pooling_param { kernel_size: 3 stride: 2 ceil_mode: %s }"
    _, top = run_forward(lk.layer_from_prototxt(text % ceil_mode), np.ones((1, 1, 6, 6)))
    assert top[0].shape == (1, 1, size, size)
    with pytest.raises(ValueError, match="ceil_mode and round_mode disagree"):
        lk.layer_from_prototxt(text % f"{ceil_mode} round_mode: {size - 2}")
