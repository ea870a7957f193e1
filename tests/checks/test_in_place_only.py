"""A layer that works only with top[0] as bottom[0]."""

import pytest

import layerkit as lk
from layerkit.testing import LayerTest
from tests.helpers import codes, one_line, verdict_on
from tests.net.text import layer as text_of


class NeverShapesItsTop(lk.Layer):
    factor = 2

    def reshape(self, bottom, top):
        pass

    def forward_cpu(self, bottom, top):
        bottom[0].data *= 2

    def backward_cpu(self, top, propagate_down, bottom):
        if propagate_down[0]:
            bottom[0].diff *= self.factor


class Insists(NeverShapesItsTop):
    def reshape(self, bottom, top):
        assert top[0] is bottom[0]


class ShapesItsTop(NeverShapesItsTop):
    def reshape(self, bottom, top):
        top[0].reshape_like(bottom[0])


@pytest.mark.parametrize("cls", [NeverShapesItsTop, Insists, ShapesItsTop])
def test_it_gets_a_verdict(cls):
    layer = cls()
    report = lk.check(layer, [(2, 3)], in_place=True)
    assert report.findings == [] and "works only in place" in one_line(report)
    layer.factor = 6
    assert codes(verdict_on(layer, [(2, 3)], in_place=True)) == ["wrong-scale"]


@pytest.mark.parametrize("cls", [NeverShapesItsTop, Insists])
def test_the_error_without_the_option_names_it(cls):
    with pytest.raises(AssertionError) as raised:
        lk.check(cls(), [(2, 3)])
    assert "in_place=True, or --in-place" in one_line(raised.value)


def test_in_a_sweep_and_in_a_net():
    lk.sweep(Insists, ["NxC"], in_place=True, cases=4)
    lk.register("OnlyInPlace")(Insists)
    text = "input: 'x' input_shape { dim: [2, 3] }" + text_of("bias", "Bias", "x", "y")
    lk.check(lk.Net(text + text_of("own", "OnlyInPlace", "y", "y")))


class TestInLayerTest(LayerTest):
    options = {"in_place": True}

    def layer(self):
        return Insists()

    def bottom(self, rng):
        return [(2, 3)]

    def expected(self, x):
        return 2 * x
