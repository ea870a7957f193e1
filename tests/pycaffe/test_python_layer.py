import subprocess
import sys
import traceback

import numpy as np
import pytest

import layerkit as lk
from layerkit.pycaffe.stand_in import MODULES

caffe = MODULES["caffe"]


def set_up(layer, *arrays, dtype=np.float64):
    bottom, top = [lk.Blob.from_array(array, dtype) for array in arrays], [lk.Blob()]
    layer.setup(bottom, top)
    return bottom, top


def with_hooks(**hooks):
    return type("Mine", (caffe.Layer,), {"forward": lambda *_: None} | hooks)


class Loss(caffe.Layer):
    def reshape(self, bottom, top):
        top[0].reshape(1)

    def forward(self, bottom, top):
        self.error = bottom[0].data - bottom[1].data
        top[0].data[0] = np.sum(self.error**2) / bottom[0].num

    def backward(self, top, propagate_down, bottom):
        if propagate_down[1]:
            raise Exception("cannot backpropagate to labels")
        bottom[0].diff[...] = top[0].diff[0] * 2 * self.error / bottom[0].num


class Scale(caffe.Layer):
    def setup(self, bottom, top):
        self.blobs.add_blob(bottom[0].channels)
        self.blobs[0].data[...] = 2
        self.weights = self.blobs[0].data

    def forward(self, bottom, top):
        top[0].reshape(*bottom[0].shape)
        top[0].data[...] = self.weights * bottom[0].data

    def backward(self, top, propagate_down, bottom):
        self.blobs[0].diff[...] += (top[0].diff * bottom[0].data).sum(0)
        bottom[0].diff[...] = self.weights * top[0].diff


def test_a_loss_of_one_element():
    layer = lk.PythonLayer(Loss, loss_weight=3.7)
    bottom, top = set_up(layer, [[1], [3]], [[0], [0]])
    assert layer.forward(bottom, top) == pytest.approx(3.7 * 5)
    layer.backward(top, [True, False], bottom)
    assert top[0].shape == (1,)
    np.testing.assert_allclose(bottom[0].diff, [[3.7], [11.1]])


def test_a_layer_may_refuse_the_gradient_of_a_label():
    lk.check(lk.PythonLayer(Loss), [(2, 3), np.ones((2, 3), int)])
    with pytest.raises(Exception, match=r"cannot backpropagate to labels\n.*Loss's backward"):
        lk.check(lk.PythonLayer(Loss), [(2, 3), (2, 3)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_parameters_are_kept_and_arrays_held_since_setup_stay_live(dtype):
    layer = lk.PythonLayer(Scale)
    set_up(layer, [[1, 1]])
    first, parameter = layer._instance, layer.blobs[0]
    parameter.data = [5, 7]
    bottom, top = set_up(layer, [[1, 2]], dtype=dtype)
    lk.check(layer, [(3, 2)], dtype=dtype)
    layer.forward(bottom, top)
    assert layer._instance is not first and layer.blobs == [parameter]
    assert top[0].data.tolist() == [[5, 14]] and top[0].dtype == dtype
    with pytest.raises(ValueError, match=r"shapes \[\(2,\)\], but these bottoms need \[\(3,\)\]"):
        set_up(layer, [[1, 2, 3]])


def test_a_parameter_may_be_added_and_shaped_in_the_first_reshape():
    def reshape(self, bottom, top):
        if len(self.blobs) == 0:
            self.blobs.add_blob(1)
            self.blobs[0].reshape(2, 3)

    layer = lk.PythonLayer(with_hooks(reshape=reshape))
    set_up(layer, [1])
    layer.blobs[0].data = 4
    layer.forward(*set_up(layer, [1]))
    assert layer._instance.blobs[0].data.tolist() == [[4] * 3] * 2


def test_hooks_run_in_the_order_of_caffe():
    calls = []
    hooks = {n: lambda *_, n=n: calls.append(n) for n in ("setup", "reshape", "forward")}
    layer = lk.PythonLayer(with_hooks(**hooks))
    layer.forward(*set_up(layer, [1]))
    assert calls == ["setup", "reshape", "reshape", "forward"]


def test_what_setup_sees():
    def setup(self, bottom, top):
        blob, shape = bottom[0], bottom[0].shape
        shape[1] = 9
        top[0].reshape(*[*shape, 1])
        assert (blob.num, blob.channels, blob.height, blob.width, blob.count) == (2, 3, 4, 1, 24)
        assert (len(bottom), self.param_str, self.param_str_) == (1, "k: 1", "k: 1")
        assert self.phase == caffe.TEST == 1 and str(self.phase) == f"{self.phase}" == "TEST"

    layer = lk.PythonLayer(with_hooks(setup=setup), "k: 1", phase="TEST")
    bottom, top = set_up(layer, np.ones((2, 3, 4)))
    assert (bottom[0].shape, top[0].shape) == ((2, 3, 4), (2, 9, 4, 1))


@pytest.mark.parametrize(
    "init",
    [
        lambda self: setattr(self, "ready", True),
        lambda self, ready=True: setattr(self, "ready", ready),
        lambda self, param: caffe.Layer.__init__(self, param) or setattr(self, "ready", True),
    ],
)
def test_init(init):
    layer = lk.PythonLayer(with_hooks(__init__=init))
    set_up(layer, [1])
    assert layer._instance.ready is True


def test_no_backward():
    layer = lk.PythonLayer(with_hooks())
    bottom, top = set_up(layer, [1])
    layer.forward(bottom, top)
    with pytest.raises(NotImplementedError, match=r"Mine has no backward\(self"):
        layer.backward(top, [True], bottom)


def test_exit_is_an_ordinary_error():
    def setup(self, bottom, top):
        sys.exit("need two bottoms")

    with pytest.raises(RuntimeError, match=r"Mine called exit\('need two bottoms'\)") as caught:
        set_up(lk.PythonLayer(with_hooks(setup=setup)), [1])
    assert traceback.extract_tb(caught.tb)[-1].line == 'sys.exit("need two bottoms")'


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Loss(),), "takes a class"),
        ((lk.LossLayer,), "Layer already"),
        ((caffe.Layer,), "needs forward"),
        ((Loss, {"k": 1}), "param_str must be a str, not dict"),
    ],
)
def test_misuse(arguments, message):
    with pytest.raises(TypeError, match=message):
        lk.PythonLayer(*arguments)


def test_install():
    code = """
import sys, layerkit as lk
assert not {"caffe", "fissix", "numba", "yaml"} & set(sys.modules)
lk.pycaffe.install(), lk.pycaffe.install()
import caffe
from caffe._caffe import Layer, RawBlobVec
from caffe.proto import caffe_pb2
caffe.set_mode_cpu()
assert Layer is caffe.Layer and caffe_pb2.TRAIN == caffe.TRAIN == 0
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_install_does_not_replace_another_caffe(monkeypatch):
    monkeypatch.setitem(sys.modules, "caffe", np)
    with pytest.raises(RuntimeError, match="another caffe is already imported"):
        lk.pycaffe.install()


@pytest.mark.parametrize(
    ("right", "refused", "says"),
    [
        ("top[0].data[...] =", "top[0].data =", "forward, at layer.py:11: Assigning to data"),
        ("bottom[0].diff[...] =", "bottom[0].diff =", "layer.py:15: Assigning to diff"),
        ("reshape(*bottom", "reshape(bottom", "reshape, at layer.py:9: A shape as one argument"),
        ("add_blob(1)", "add_blob(1.0)", "layer.py:6: A float in a blob's shape"),
        ("self.blobs.add", "self.blobs = self.blobs; self.blobs.add", "Assigning to self.blobs"),
    ],
)
def test_what_pycaffe_refuses_is_a_warning(write, gain, right, refused, says):
    assert lk.check(lk.pycaffe.load(write(gain)), [(2, 3)]).findings == []
    layer = lk.pycaffe.load(write(gain.replace(right, refused)))
    (finding,) = lk.check(layer, [(2, 3)]).findings
    assert (finding.code, finding.severity) == ("not-pycaffe", "warning")
    assert says in finding.message
    with pytest.warns(UserWarning, match="raises in pycaffe") as caught:
        bottom, top = set_up(layer, [1])
        layer.forward(bottom, top)
        layer.backward(top, [True], bottom)
    assert caught[0].filename.endswith("layer.py")


def test_a_layer_may_set_the_shape_of_an_array_that_it_took(write, gain):
    flattens = gain.replace("top[0].data[...] =", "bottom[0].data.shape = -1; top[0].data[...] =")
    assert lk.check(lk.pycaffe.load(write(flattens)), [(2, 3)]).verdict == "pass"


def test_a_missing_top_is_explained():
    with pytest.raises(IndexError, match=r"It has 1 bottom and 1 top. .* tops="):
        lk.check(lk.PythonLayer(with_hooks(reshape=lambda self, bottom, top: top[1])), [(2,)])
