import numpy as np
import pytest

import layerkit as lk

INPUT = "input: 'x' input_shape { dim: [2, 3] }\n"
DATA = """
layer { name: 'feed' type: 'Data' top: ['x', 'label'] data_param { source: 'db' batch_size: 9 } }
"""


def shapes(net):
    return {name: net.blobs[name].shape for name in net.inputs}


@pytest.mark.parametrize(
    ("rules", "kept"),
    [
        ("include { phase: TRAIN }", True),
        ("include { phase: TEST }", False),
        ("include { phase: TEST } include { stage: 'a' }", True),
        ("include { phase: TEST stage: 'a' }", False),
        ("exclude { phase: TRAIN }", False),
        ("exclude { phase: TEST }", True),
        ("include { min_level: 2 max_level: 2 }", True),
        ("include { min_level: 3 }", False),
        ("include { max_level: 1 }", False),
        ("include { stage: ['a', 'b'] not_stage: 'c' }", True),
        ("include { stage: ['a', 'c'] }", False),
        ("include { not_stage: ['b', 'c'] }", False),
    ],
)
def test_rules_select_layers(rules, kept):
    layer = f"layer {{ name: 'it' type: 'ReLU' bottom: 'x' top: 'y' {rules} }}"
    net = lk.Net(f"{INPUT} state {{ level: 2 stage: ['a', 'b'] }} {layer}")
    assert ("it" in net.layers) == kept


def test_a_layer_takes_the_phase_of_the_net_unless_it_has_one():
    layers = "layer { type: 'ReLU' bottom: 'x' top: 'y' }"
    layers += "layer { type: 'ReLU' bottom: 'y' top: 'z' phase: TRAIN }"
    net = lk.Net(INPUT + layers, phase="TEST")
    assert (net.layers["y"].phase, net.layers["z"].phase) == ("TEST", "TRAIN")


def test_every_kind_of_input():
    layer = "layer { type: 'Input' top: ['a', 'b'] input_param { shape { dim: 5 } } }"
    text = "input: 'h' input_dim: [1, 2, 3, 4]" + layer + DATA
    net = lk.Net(text, inputs={"label": [2], "x": (2, 3), "b": ()})
    expected = {"h": (1, 2, 3, 4), "a": (5,), "b": (), "x": (2, 3), "label": (2,)}
    assert list(shapes(net).items()) == list(expected.items())


def test_all_unknown_types_come_at_once_and_first():
    text = f"""{DATA} layer {{ name: 'a' type: 'Convolutoin' }} layer {{ type: 'Convolutoin' }}
    layer {{ name: 'b' type: 'PriorBox' include {{ phase: TEST }} }}"""
    with pytest.raises(ValueError, match="2 unknown layer types") as error:
        lk.Net(text)
    _, first, second, advice = str(error.value).splitlines()
    assert "'a' (and 1 other layer): unknown type 'Convolutoin'. Did you mean 'Convol" in first
    assert "line 4, column 5: layer 'b': unknown type 'PriorBox'" in second
    assert "@layerkit.register" in advice


@pytest.mark.parametrize(
    ("text", "options", "problem"),
    [
        (DATA, {}, r"'feed'.*pass inputs=\{'x': \(...\), 'label': \(...\)\}"),
        (INPUT, {"inputs": {"X": (1,)}}, "inputs has 'X'.*Did you mean 'x'"),
        (INPUT, {"inputs": {"x": (-1,)}}, "layer 'input'"),
        (INPUT, {"phase": "test"}, "phase must be 'TRAIN' or 'TEST'"),
        ("", {}, "no layers"),
        ("net.prototxt", {}, r"use Net\.from_file"),
        (INPUT + "force_backwards: true", {}, "Did you mean 'force_backward'"),
        ("input: 'x' input_dim: [1, 2]", {}, "2 values for 1 input; each needs 4"),
        (INPUT + "input: 'y'", {}, "1 shape for 2 inputs"),
        (INPUT + "input_dim: 1", {}, "both input_dim and input_shape"),
        ("layer { type: 'Input' top: 'x' input_param { shape [{}, {}] } }", {}, "2 shapes for 1"),
        ("layer { type: 'ReLU' } layers { type: RELU }", {}, "both 'layer' and the older"),
        ("layers { layer { type: 'relu' } }", {}, "V0 format"),
        ("layer { type: 'ReLU' include {} exclude {} }", {}, "both include and exclude"),
        ("layer { type: 'ReLU' include { phse: TEST } }", {}, "Did you mean 'phase'"),
    ],
)
def test_bad_nets(text, options, problem):
    with pytest.raises(ValueError, match=problem):
        lk.Net(text, **options)


def test_an_array_is_not_taken_for_a_shape():
    with pytest.raises(TypeError, match=r"inputs\['x'\] must be a shape"):
        lk.Net(INPUT, inputs={"x": np.array([1, 2])})


@pytest.mark.parametrize(
    "source",
    [
        "type: 'Python' python_param { module: 'not_there' layer: 'Feed' }",
        "type: 'AnnotatedData' annotated_data_param { batch_sampler { max_trials: 1 } }",
        "type: 'DummyData' dummy_data_param { shape { dim: 9 } }",
    ],
)
def test_given_shapes_replace_a_data_layer_of_any_type(source):
    text = f"layer {{ name: 'feed' top: ['x', 'label'] {source} }}"
    assert shapes(lk.Net(text, inputs={"x": (2, 3), "label": (2,)})) == {"x": (2, 3), "label": (2,)}
    with pytest.raises(ValueError, match=r"'feed'.*pass inputs=\{'label'"):
        lk.Net(text, inputs={"x": (2, 3)})


def test_an_unknown_data_layer_is_offered_that_way_out():
    with pytest.raises(ValueError, match="without a data layer, give its tops' shapes: x and y"):
        lk.Net("layer { type: 'DenseImageData' top: ['x', 'y'] }")


@pytest.mark.parametrize("name", ["BN", "Interp", "Axpy", "ROIPooling", "Normalize", "Permute"])
def test_a_forks_type_is_taken_for_no_slip(name):
    with pytest.raises(ValueError, match=f"unknown type '{name}'.\n"):
        lk.Net(f"{INPUT} layer {{ type: '{name}' bottom: 'x' top: 'y' }}")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (
            "layer { name: 'it' type: 'TanH' bottom: 'x' top: 'y' data_param { any: 1 } }",
            "line 2, column 1: layer 'it': TanH ignores data_param",
        ),
        (
            "layer { name: 'it' type: 'HDF5Output' bottom: ['x', 'x'] hdf5_output_param {} }",
            "layer 'it': layerkit's HDF5Output writes no file",
        ),
        ("layers { name: 'it' type: HDF5_OUTPUT bottom: 'x' }", "writes no file"),
    ],
)
def test_what_has_no_effect_is_accepted_with_a_warning(text, says):
    with pytest.warns(UserWarning, match=says):
        net = lk.Net(INPUT + text)
    assert "it" in net.layers and net.forward() == 0
