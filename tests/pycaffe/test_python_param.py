import pytest

import layerkit as lk

NET = """
force_backward: true
input: "x" input_shape { dim: 2 }
layer { name: "a" type: "Python" bottom: "x" top: "y" param { name: "gain" }
        python_param { module: "lib.gain" layer: "Gain" param_str: "5" } }
layer { name: "b" type: "Python" bottom: "y" top: "z" param { name: "gain" } loss_weight: 2
        python_param { module: "lib.gain" layer: "Gain" } }
"""


@pytest.mark.parametrize("place", ["beside", "working directory", "sys.path"])
def test_a_net_of_python_layers_that_share_a_parameter(write, gain, monkeypatch, place):
    folder = write(gain, "code/lib/gain.py").parents[1]
    if place == "working directory":
        monkeypatch.chdir(folder)
    elif place == "sys.path":
        monkeypatch.syspath_prepend(folder)
    net = lk.Net.from_file(write(NET, "code/net.prototxt" if place == "beside" else "net.prototxt"))
    net.blobs["x"].data = [1, 2]
    assert net.forward() == 150
    net.backward()
    assert net.blobs["x"].diff.tolist() == [50, 50]
    assert net.params["a"][0].diff.tolist() == [60]
    lk.check(net)


def test_nothing_flows_through_a_layer_without_backward(write, gain):
    write(gain.replace("def backward", "def unused"), "lib/gain.py")
    net = lk.Net.from_file(write(NET, "net.prototxt"))
    net.forward()
    net.backward()
    assert net.blobs["x"].diff.tolist() == [0, 0]


def test_v1_and_phase(write, gain, monkeypatch):
    monkeypatch.chdir(write(gain).parent)
    text = 'layers { type: PYTHON phase: TEST python_param { module: "layer" layer: "Gain" } }'
    layer = lk.layer_from_prototxt(text)
    assert isinstance(layer, lk.PythonLayer) and layer.phase == "TEST"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ('layer: "Gain"', "it needs python_param"),
        ('modul: "layer"', "Did you mean 'module'"),
        ('module: "layer.py" layer: "Gain"', "no module 'layer.py' beside .* leave out '.py'"),
        ('module: "a/b" layer: "Gain"', "module takes a name"),
        ('module: "layer" layer: "Gian"', "has no class 'Gian'"),
    ],
)
def test_errors_give_the_position(write, gain, monkeypatch, fields, message):
    monkeypatch.chdir(write(gain).parent)
    with pytest.raises(ValueError, match=f"line 1, column .*layer 'a': .*{message}"):
        lk.layer_from_prototxt(f'name: "a" type: "Python" python_param {{ {fields} }}')
