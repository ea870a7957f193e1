"""A net's check tests the caller's net, and leaves it as it was."""

import numpy as np
import pytest

import layerkit as lk
from tests.helpers import DTYPES, Square, codes, normal, one_line, verdict_on
from tests.net.text import dense, layer

HEAD = "input: 'x' input_shape { dim: [2, 4] } force_backward: true "


@lk.register("Tunable")
class Tunable(Square):
    """Right only while all that forward multiplies by is 1, unless `knows` it."""

    _private, knows = 1.0, False

    def __init__(self):
        self.nested = {"list": [1.0]}

    def layer_setup(self, bottom, top):
        self.number, self.array, self.function = 1.0, np.ones(4), lambda: 1.0
        self.inner, self.batch = Square(), bottom[0].num

    def gain(self):
        made_in_setup = self.number * self.array * self.function() * self.inner.factor
        return self._private * self.nested["list"][0] * made_in_setup

    def forward_cpu(self, bottom, top):
        top[0].data = self.gain() * bottom[0].data

    def backward_cpu(self, top, propagate_down, bottom):
        bottom[0].diff = top[0].diff * (self.gain() if self.knows else 1)


EDITS = {
    "a private attribute": lambda it: setattr(it, "_private", 3.0),
    "a nested one": lambda it: it.nested["list"].insert(0, 3.0),
    "a method": lambda it: setattr(it, "gain", lambda: 3 * it._private),
    "a number of setup's": lambda it: setattr(it, "number", 3.0),
    "an array of setup's": lambda it: it.array.fill(3),
    "a function of setup's": lambda it: setattr(it, "function", lambda: 3.0),
    "an inner layer of setup's": lambda it: setattr(it.inner, "factor", 3.0),
}


@pytest.mark.parametrize("edit", EDITS)
def test_what_the_caller_changed_is_checked(edit):
    net = lk.Net(HEAD + layer("it", "Tunable", "x", "y"))
    it = net.layers["it"]
    EDITS[edit](it)
    for options in ({}, {"dtype": "float32"}):
        assert "is 0.333333 times the true one" in one_line(verdict_on(net, {}, **options))
    it.knows = True
    assert lk.check(net, {"x": normal(5, 4)}).verdict == "pass"
    assert np.all(it.gain() == 3) and it.batch == 2 and "layer_setup" not in vars(it)


@lk.register("Capped")
class Capped(Square):
    def layer_setup(self, bottom, top):
        self.blobs = [lk.Blob()]

    def forward_cpu(self, bottom, top):
        top[0].data = self.blobs[0].data * bottom[0].data

    def backward_cpu(self, top, propagate_down, bottom):
        bottom[0].diff = top[0].diff * min(float(self.blobs[0].data), 99)
        self.blobs[0].diff += np.sum(top[0].diff * bottom[0].data)


def capped_twice():
    layers = (layer(b, "Capped", a, b, "param { name: 'w' }") for a, b in ("xa", "ab"))
    return lk.Net(HEAD + "".join(layers))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("owner", "ab")
def test_a_shared_parameter_may_be_given_under_either_name(owner, dtype):
    report = verdict_on(capped_twice(), {}, params={owner: [100.0]}, dtype=dtype)
    blobs = [f.blob for f in report.findings if f.severity == "error"]
    assert blobs == ["a/bottom[0]", "b/bottom[0]"] and "Drew x at random" in one_line(report)


def test_a_shared_parameter_has_one_value():
    with pytest.raises(ValueError, match=r"'b' shares param\[0\] with 'a'"):
        lk.check(capped_twice(), params={"a": [1.0], "b": [2.0]})


def test_a_constant_that_the_caller_or_the_text_gave_is_not_drawn_again():
    net = capped_twice()
    assert "Drew x and a/param[0] at random" in one_line(lk.check(net))
    net.params["b"][0].data = 100
    assert "0.99 times" in one_line(verdict_on(net, {}))
    stored = lk.Net(HEAD + layer("a", "Capped", "x", "a", "blobs { data: 100 }"))
    assert "0.99 times" in one_line(verdict_on(stored, {}))


def test_a_parameter_that_the_caller_tied_stays_tied():
    net = lk.Net(HEAD + layer("a", "Capped", "x", "a") + layer("b", "Capped", "a", "b"))
    net.layers["b"].blobs[0] = net.params["a"][0]
    assert codes(verdict_on(net, {}, params={"a": [100.0]})) == ["wrong-scale"] * 2


def test_other_inputs_may_come_with_parameters_of_other_shapes():
    net = lk.Net(HEAD + dense("a", "x"))
    assert (
        lk.check(net, {"x": normal(2, 6)}, params={"a": [normal(4, 6), normal(4)]}).findings == []
    )
    assert net.params["a"][0].shape == (4, 4)
    with pytest.raises(ValueError, match=r"these inputs need \[\(4, 4\), \(4,\)\]"):
        lk.check(net, params={"a": [normal(4, 6), normal(4)]})


def test_a_check_between_forward_and_backward_changes_nothing():
    middle = layer("norm", "BatchNorm", "a", "a") + layer("drop", "Dropout", "a", "a")
    results = []
    for checks in (False, True):
        np.random.seed(0)
        net = lk.Net(HEAD + dense("a", "x") + middle + dense("b", "a", "loss_weight: 2"))
        net.blobs["x"].data = normal(2, 4)
        net.forward()
        if checks:
            lk.check(net, dtype="float32")
            lk.compare(net, net, {})
        net.backward()
        blobs = [*net.blobs.values(), *(blob for blobs in net.params.values() for blob in blobs)]
        results.append([*((b.data.tolist(), b.diff.tolist()) for b in blobs), net.forward()])
    assert results[0] == results[1]


def test_a_net_with_nothing_to_check_is_refused():
    for text, skip in ((HEAD, []), (HEAD + dense("a", "x"), ["a"])):
        with pytest.raises(ValueError, match="nothing to check"):
            lk.check(lk.Net(text), skip=skip)
