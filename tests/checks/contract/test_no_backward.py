"""A layer with no backward gets one answer, and forward is still held to the contract."""

import json

import numpy as np
import pytest

import layerkit as lk
from layerkit.checks import lacks_backward
from tests.helpers import Square, codes, one_line, verdict_on
from tests.net.text import layer as text_of


class Absent(lk.Layer):
    def reshape(self, bottom, top):
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom, top):
        top[0].data = 2 * bottom[0].data


class Empty(Absent):
    def backward_cpu(self, top, propagate_down, bottom):
        pass


class Raises(Absent):
    def backward_cpu(self, top, propagate_down, bottom):
        raise NotImplementedError(f"no gradient of {bottom[0].shape}")


class RaisesIfAsked(Absent):
    def backward_cpu(self, top, propagate_down, bottom):
        for i in range(len(bottom)):
            if propagate_down[i]:
                raise RuntimeError("cannot backpropagate")


class Declares(Square):
    no_gradient = ["bottom[0]"]


class DeclaresOfItsTop(Square):
    no_gradient = ["top[0]"]


class NoTop(Square):
    num_tops = 0

    def reshape(self, bottom, top):
        pass

    forward_cpu = reshape


class Pycaffe:
    def forward(self, bottom, top):
        top[0].data[...] = bottom[0].data

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)


class PycaffeEmpty(Pycaffe):
    def backward(self, *arguments):
        """This layer does not propagate gradients."""


@pytest.mark.parametrize(
    "layer",
    [
        *(
            cls()
            for cls in (Absent, Empty, Raises, RaisesIfAsked, Declares, DeclaresOfItsTop, NoTop)
        ),
        *map(lk.PythonLayer, (Pycaffe, PycaffeEmpty)),
    ],
    ids=repr,
)
def test_one_answer_however_it_is_written(layer):
    for report in (
        verdict_on(layer, [(2, 3)]),
        lk.sweep(layer, ["NxC"], cases=3, raise_exception=False),
    ):
        assert (report.verdict, report.findings, lacks_backward(report)) == (
            "inconclusive",
            [],
            True,
        )
        (doubt,) = json.loads(report.to_json())["undecided"]
        assert doubt.startswith("It has no backward")


def scratch(self, bottom, top):
    bottom[0].diff = top[0].data = bottom[0].data


def modifies(self, bottom, top):
    bottom[0].data *= 2
    top[0].data = bottom[0].data


def counts(self, bottom, top):
    self.calls = getattr(self, "calls", 0) + 1
    top[0].data = self.calls * bottom[0].data


def skips_a_column(self, bottom, top):
    top[0].data[:, 1:] = bottom[0].data[:, 1:]


@pytest.mark.parametrize("base", [Absent, Empty, DeclaresOfItsTop])
@pytest.mark.parametrize(
    ("forward", "code", "verdict"),
    [
        (scratch, "scratch-diff", "inconclusive"),
        (modifies, "modifies-input", "fail"),
        (counts, "stateful-forward", "fail"),
        (skips_a_column, "unwritten-top", "fail"),
    ],
)
def test_forward_is_held_to_the_contract(base, forward, code, verdict):
    report = verdict_on(type("Faulty", (base,), {"forward_cpu": forward})(), [(2, 3)])
    assert (report.verdict, [finding.code for finding in report.findings]) == (verdict, [code])


def test_a_gradient_that_is_computed_and_lost_is_a_fault():
    class Loses(Absent):
        def backward_cpu(self, top, propagate_down, bottom):
            self.gradient = 2 * top[0].diff

    report = verdict_on(Loses(), [(2, 3)])
    assert codes(report) == ["missing-gradient"] and not lacks_backward(report)


def test_a_slip_in_backward_and_a_refused_label_still_raise():
    class Slips(Absent):
        def backward_cpu(self, top, propagate_down, bottom):
            return self.misspelt

    class RefusesOne(Absent):
        def backward_cpu(self, top, propagate_down, bottom):
            if propagate_down[1]:
                raise NotImplementedError("labels")
            bottom[0].diff = 2 * top[0].diff

    with pytest.raises(AttributeError, match="misspelt"):
        lk.check(Slips(), [(2,)])
    with pytest.raises(NotImplementedError, match="labels"):
        lk.check(RefusesOne(), [(2,), (2,)])


def test_compare_still_compares_the_tops():
    twice = lk.layers.Power(scale=2)
    report = lk.compare(Absent(), twice, [(2, 3)], raise_exception=False)
    assert report.verdict == "inconclusive" and "Absent: It has no backward" in one_line(report)
    lk.compare(Absent(), twice, [(2, 3)], skip=["bottom[0]"])
    assert codes(lk.compare(Empty(), Square(), [(2, 3)], raise_exception=False)) == [
        "forward-mismatch"
    ]


@pytest.mark.parametrize("cls", [Absent, Empty, Raises])
def test_in_a_net_it_is_a_doubt_only_if_it_cuts_a_loss_off(cls):
    kind = f"Without{cls.__name__}"
    lk.register(kind)(type(kind, (cls,), {}))
    head = "input: 'x' input_shape { dim: [2, 3] }" + text_of("fc", "Bias", "x", "y")

    def net(read):
        loss = text_of("loss", "Reduction", read, "loss", "loss_weight: 1")
        return lk.Net(head + text_of("own", kind, "y", "z") + loss)

    lk.check(net("y"))
    with pytest.raises(lk.InconclusiveError, match="own has no backward, so the layers below"):
        lk.check(net("z"))


def test_integer_bottoms_are_still_the_callers_mistake():
    with pytest.raises(ValueError, match="nothing to check"):
        lk.check(Square(), [np.arange(3)])
