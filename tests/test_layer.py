import subprocess
import sys

import numpy as np
import pytest

import layerkit as lk
from layerkit.registry import layer_types
from tests.helpers import Square, blobs, new_tops, run_forward


class Total(lk.LossLayer):
    def __init__(self):  # no super() call, on purpose
        self.calls = 0

    def forward_cpu(self, bottom, top):
        top[0].data[...] = bottom[0].data.sum()


def test_a_loss_layer_has_weight_one_and_a_scalar_top():
    layer = Total()
    bottom, top = run_forward(layer, [1, 2])
    assert (top[0].shape, top[0].diff, layer.forward(bottom, top)) == ((), 1, 3)


def test_the_loss_is_data_times_diff_over_weighted_tops():
    layer = Square(loss_weight=3.7)
    bottom, top = run_forward(layer, [1, 2])
    assert layer.forward(bottom, top) == pytest.approx(3.7 * 5)
    top[0].diff = [1, 0]
    assert layer.forward(bottom, top) == 1


def test_an_unweighted_top_adds_no_loss():
    layer = Square()
    bottom, top = run_forward(layer, [1, 2])
    top[0].diff = 1
    assert layer.forward(bottom, top) == 0


def test_a_weighted_top_that_grows_gets_its_weight_again():
    layer = Square(loss_weight=0.5)
    bottom, top = run_forward(layer, [1, 2])
    bottom[0].reshape(4)
    bottom[0].data = 1
    assert layer.forward(bottom, top) == 2


def test_a_lone_weight_on_a_loss_layer_goes_to_the_loss():
    _, top = run_forward(lk.layers.SoftmaxWithLoss(loss_weight=3), [[1, 2]], [0], tops=2)
    assert top[0].diff == 3 and not top[1].diff.any()


@pytest.mark.parametrize("how", ["assign", "append", "refill"])
def test_setup_keeps_parameters_and_matches_their_dtype(how):
    class Weighted(Square):
        def layer_setup(self, bottom, top):
            if how == "assign":
                self.blobs = [lk.Blob(2)]
            elif how == "append" or not self.blobs:
                self.blobs.append(lk.Blob(2))
            self.weight = self.blobs[-1]
            self.weight.data = 1

    layer = Weighted()
    run_forward(layer, [1, 2])
    (weight,) = layer.blobs
    weight.data = [3, 4]
    _, top = run_forward(layer, [1, 2], dtype=np.float32)
    assert layer.blobs == [weight] and layer.param_propagate_down == [True]
    assert weight.data.tolist() == layer.weight.data.tolist() == [3, 4]
    assert weight.dtype == top[0].dtype == np.float32


@pytest.mark.parametrize("name", ["forward", "backward"])
def test_overriding_the_public_passes_says_what_to_write(name):
    with pytest.raises(TypeError, match=f"Old overrides {name}.*Write {name}_cpu"):
        type("Old", (lk.Layer,), {name: lambda *_: None})


@pytest.mark.parametrize(
    ("layer", "bottom", "tops", "message"),
    [
        (Square(), blobs([1], [2]), 1, "Square: takes exactly 1 bottom, got 2"),
        (Square(), blobs([1]), 0, "Square: takes exactly 1 top, got 0"),
        (lk.layers.SoftmaxWithLoss(), blobs([[1]], [0]), 3, "takes at most 2 tops, got 3"),
        (lk.layers.SoftmaxWithLoss(), blobs([[1]], [0]), 0, "takes at least 1 top, got 0"),
        (Square(loss_weight=[1, 2]), blobs([1]), 1, "loss_weight has 2 values for 1 top"),
        (Square(loss_weight=np.nan), blobs([1]), 1, "loss_weight must be finite"),
        (Square(), [lk.Blob(1, dtype=np.int32)], 1, r"bottom\[0\] is int32"),
        (
            lk.layers.EuclideanLoss(),
            [lk.Blob(1), lk.Blob(1, dtype=np.float32)],
            1,
            r"EuclideanLoss: bottom\[1\] is float32 on cpu, but bottom\[0\] is float64",
        ),
    ],
)
def test_setup_names_the_broken_rule(layer, bottom, tops, message):
    with pytest.raises(ValueError, match=message):
        layer.setup(bottom, new_tops(tops))


def test_calls_out_of_order_are_refused():
    layer, bottom, top = Square(), blobs([1, 2]), new_tops()
    with pytest.raises(ValueError, match="call setup"):
        layer.forward(bottom, top)
    layer.setup(bottom, top)
    with pytest.raises(ValueError, match="backward needs a forward"):
        layer.backward(top, [True], bottom)
    layer.forward(bottom, top)
    with pytest.raises(ValueError, match="propagate_down has 2 flags for 1 bottom"):
        layer.backward(top, [True, True], bottom)
    with pytest.raises(ValueError, match=r"top\[0\] is float64 on cpu, but bottom\[0\] is float32"):
        layer.forward(blobs([1, 2], dtype=np.float32), top)
    with pytest.raises(TypeError, match="list of Blobs"):
        layer.forward([np.zeros(2)], top)
    layer.forward(bottom, top)
    bottom[0].reshape(100)
    with pytest.raises(ValueError, match="blobs of the same shapes"):
        layer.backward(top, [True], bottom)


def test_a_layers_own_private_names_do_not_get_in_the_way():
    layer = Square()
    layer._error = layer._rng = layer._device = np.zeros(2)
    assert lk.check(layer, [(2,)]).verdict == "pass"
    with pytest.raises(ValueError, match="takes exactly 1 bottom"):
        layer.setup([], new_tops())


def test_the_registry():
    assert lk.register("TestSquare")(Square) is Square
    lk.register("TestSquare")(Square)
    assert layer_types()["TestSquare"] is Square and layer_types()["ReLU"] is lk.layers.ReLU
    with pytest.raises(ValueError, match="already taken by"):
        lk.register("TestSquare")(Total)
    with pytest.raises(TypeError, match="takes the type name"):
        lk.register(Square)


def test_importing_layerkit_loads_no_compiler():
    code = (
        "import sys; from layerkit import check, Net, cuda;"
        "print({'numba', 'pycuda'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_limit_of_tops_and_bottoms():
    many = type("Many", (lk.Layer,), {"num_tops": 10**8})
    for refused in (
        lambda: lk.check(lk.layers.Split(), [(2,)], tops=10**8),
        lambda: lk.check(many(), [(2,)]),
        lambda: lk.check(lk.layers.Concat(), [(2**15, 2**15)] * 4097),
        lambda: lk.layers.Concat().setup([lk.Blob(1, 1)] * 4097, [lk.Blob()]),
    ):
        with pytest.raises(ValueError, match=r"(top|bottom)s are over the limit of 4,096"):
            refused()
    lk.layers.Concat().setup([lk.Blob(1, 1)] * 4096, [lk.Blob()])


def test_repr_shows_options_weight_and_parameters():
    class Huber(lk.LossLayer):
        def __init__(self, delta):
            self.delta, self.scratch = delta, 0

    product = lk.layers.InnerProduct(num_output=2, phase="TEST", axis=1)
    product.setup([lk.Blob(1, 3)], [lk.Blob()])
    assert repr(product) == "InnerProduct(phase='TEST', num_output=2, blobs=<(2, 3) and (2,)>)"
    assert repr(Huber(0.5)) == "Huber(delta=0.5, loss_weight=1)"
    wrapper = lk.adapters.FunctionLayer(np.sin, np.multiply, loss_weight=2)
    assert repr(wrapper) == "FunctionLayer(sin, loss_weight=2)"
