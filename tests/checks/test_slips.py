"""A torch user's first mistakes each get one finding or error, which says what to write."""

import numpy as np
import pytest

import layerkit as lk
from tests.helpers import Square, codes, one_line, verdict_on


class ReturnsItsTop(Square):
    def forward_cpu(self, bottom, top):
        return bottom[0].data ** 2


class ReturnsItsGradient(Square):
    def backward_cpu(self, top, propagate_down, bottom):
        return 2 * bottom[0].data * top[0].diff


class AssignsToGrad(Square):
    def backward_cpu(self, top, propagate_down, bottom):
        bottom[0].grad = 2 * bottom[0].data * top[0].diff


class TakesBottomFirst(Square):
    def backward_cpu(self, bottom, propagate_down, top):
        bottom[0].diff = 2 * bottom[0].data * top[0].diff


class LeavesEarly(Square):
    def backward_cpu(self, top, propagate_down, bottom):
        if not propagate_down[0]:
            return
        bottom[0].diff = 0


ADVICE = {
    ReturnsItsTop: "What forward_cpu returns is ignored: assign it to top[0].data.",
    ReturnsItsGradient: "What backward_cpu returns is ignored: assign it to bottom[0].diff.",
    AssignsToGrad: "A Blob has no grad: its gradient is its diff.",
    TakesBottomFirst: "are (top, propagate_down, bottom), in that order.",
}


@pytest.mark.parametrize("layer", [*ADVICE, LeavesEarly])
def test_each_slip_gets_its_own_advice_and_no_other(layer):
    report = verdict_on(layer(), [(2, 3)])
    assert codes(report) == ["unwritten-top" if layer is ReturnsItsTop else "missing-gradient"]
    named = [slip for slip, advice in ADVICE.items() if advice in one_line(report)]
    assert named == ([] if layer is LeavesEarly else [layer])
    assert "threadIdx" not in str(report)


def test_a_layer_that_also_returns_what_it_wrote_passes():
    class Both(Square):
        def forward_cpu(self, bottom, top):
            super().forward_cpu(bottom, top)
            return top[0].data

    assert "ignored" not in str(lk.check(Both(), [(2, 3)]))


def test_setup_in_place_of_layer_setup():
    class Early(Square):
        def setup(self, bottom, top):
            self.factor = 1

    with pytest.raises(ValueError, match=r"overrides setup.* write layer_setup\(self"):
        lk.check(Early(), [(2, 3)])


class Pick(lk.LossLayer):
    num_bottoms = 2

    def forward_cpu(self, bottom, top):
        top[0].data = bottom[0].data[np.arange(bottom[0].num), bottom[1].data].sum()

    def backward_cpu(self, top, propagate_down, bottom):
        bottom[0].diff = top[0].diff


@pytest.mark.parametrize("bottom", [None, ["4x3", "4:labels=3"]])
def test_labels_are_floats(bottom):
    with pytest.raises((IndexError, ValueError), match=r"labels too: index with .*astype\(int\)"):
        lk.check(Pick(), bottom)


def test_an_error_on_most_guesses_is_not_blamed_on_the_inputs():
    class Shapeless(Square):
        reshape = lk.Layer.reshape

    with pytest.raises(ValueError, match=r"To most of them it said: .* needs reshape") as raised:
        lk.check(Shapeless())
    assert "reshape_like(bottom[0]). If its code is right, give its inputs" in str(raised.value)
