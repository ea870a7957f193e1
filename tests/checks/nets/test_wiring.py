"""Faults that no layer shows alone, in the middle of a deep net."""

import json

import numpy as np
import pytest

import layerkit as lk
from layerkit.checks.nets import joint_perturbation
from layerkit.support.recorder import Crash
from tests.helpers import DTYPES, Square, one_line, verdict_on
from tests.net.text import dense, layer

SHARED = "param { name: 'w' }"


@lk.register("ReadsItsTop")
class ReadsItsTop(Square):
    def forward_cpu(self, bottom, top):
        top[0].data = np.tanh(bottom[0].data)

    def backward_cpu(self, top, propagate_down, bottom):
        bottom[0].diff = top[0].diff * (1 - top[0].data ** 2)


@lk.register("OneBufferForAll")
class OneBufferForAll(ReadsItsTop):
    def forward_cpu(self, bottom, top):
        top[0].data = OneBufferForAll.kept = np.tanh(bottom[0].data)

    def backward_cpu(self, top, propagate_down, bottom):
        bottom[0].diff = top[0].diff * (1 - self.kept**2)


@lk.register("AssignsItsDiff")
class AssignsItsDiff(lk.layers.InnerProduct):
    def backward_cpu(self, top, propagate_down, bottom):
        self.blobs[0].diff = 0
        super().backward_cpu(top, propagate_down, bottom)


@lk.register("Peeks")
class Peeks(Square):
    """Adds a parameter that is not its own."""

    foreign = lk.Blob()

    def forward_cpu(self, bottom, top):
        top[0].data = bottom[0].data + 3 * self.foreign.data

    def backward_cpu(self, top, propagate_down, bottom):
        bottom[0].diff = top[0].diff


def residual(name, bottom):
    return (
        dense(f"{name}/fc", bottom)
        + layer(f"{name}/relu", "ReLU", f"{name}/fc", f"{name}/fc")
        + layer(name, "Eltwise", f"{bottom} {name}/fc", name, "eltwise_param { coeff: [0.9, 0.3] }")
    )


def deep(*middle, depth=3, **options):
    """The layers of `middle` lead from the blob "in" to the blob "out"."""
    below, above = ([f"{stem}{k}" for k in range(depth - 1)] for stem in ("low", "high"))
    text = "input: 'x' input_shape { dim: [2, 4] } input: 'y' input_shape { dim: [2, 4] }"
    text += "".join(map(residual, [*below, "in"], ["x", *below])) + "".join(middle)
    text += "".join(map(residual, [*above, "end"], ["out", *above]))
    np.random.seed(0)
    return lk.Net(text + layer("loss", "EuclideanLoss", "end y", "loss"), **options)


def errors(report):
    return [(f.code, f.blob) for f in report.findings if f.severity == "error"]


def verdicts(report):
    layers = json.loads(report.to_json())["layers"]
    return {row["name"]: row["report"] and row["report"]["verdict"] for row in layers}


def failing(report):
    return [name for name, verdict in verdicts(report).items() if verdict == "fail"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_top_that_is_overwritten_in_place(dtype):
    doubling = layer("twice", "Power", "out", "out", "power_param { scale: 1.01 }")
    net = deep(layer("tanh", "ReadsItsTop", "in", "out"), doubling, depth=10, dtype=dtype)
    report = verdict_on(net, {})
    assert errors(report) == [("unsafe-in-place", "tanh/bottom[0]")]
    assert failing(report) == ["(whole loss)"] and "in place by twice" in one_line(report)


def test_skipping_the_layer_keeps_the_check_of_its_wiring():
    tanh = layer("tanh", "ReadsItsTop", "in", "out")
    report = lk.check(deep(tanh), skip=["tanh"])
    assert (verdicts(report)["tanh"], verdicts(report)["(whole loss)"]) == (None, "pass")
    assert "Skipped tanh (skip)" in str(report) and "leaves out low0/fc/param[0]" in one_line(
        report
    )
    report = verdict_on(deep(tanh, layer("drop", "Dropout", "out", "out")), {}, skip=["tanh"])
    assert errors(report) == [("unsafe-in-place", "tanh/bottom[0]")]


def test_a_shared_parameters_diff_that_is_lost():
    first = dense("a", "in", SHARED)
    assert lk.check(deep(first, dense("out", "a", SHARED)), dtype="float32").verdict == "pass"
    net = deep(first.replace("InnerProduct", "AssignsItsDiff"), dense("out", "a", SHARED))
    for options in ({}, {"skip": ["a"]}, {"skip": ["a"], "dtype": "float32"}):
        assert errors(verdict_on(net, {}, **options)) == [("overwrites-param-diff", "a/param[0]")]


def test_a_buffer_that_two_layers_share():
    net = deep(layer("a", "OneBufferForAll", "in", "a"), layer("b", "OneBufferForAll", "a", "out"))
    report = verdict_on(net, {})
    assert errors(report) == [("wrong-gradient", "a/bottom[0]")]
    assert "Look for state that layers share" in one_line(report)


def test_a_split_that_drops_a_copy():
    net = deep(layer("out", "TanH", "in", "out"))

    def first_copy_only(top, propagate_down, bottom):
        bottom[0].diff = top[0].diff

    net.layers["out_out_0_split"].backward_cpu = first_copy_only
    assert errors(verdict_on(net, {})) == [("wrong-gradient", "out_out_0_split/bottom[0]")]


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_joint_perturbation_finds_a_path_that_the_text_does_not_have(dtype):
    net = deep(layer("out", "Peeks", "in", "out"), dtype=dtype)
    assert lk.check(net).verdict == "pass"
    net.layers["out"].foreign = net.params["in/fc"][1]
    report = verdict_on(net, {})
    assert errors(report) == [("wrong-gradient", None)] and failing(report) == ["(whole loss)"]


def test_kinks_at_the_given_point_are_no_fault_of_the_joint_perturbation(seeds):
    net = deep(layer("out", "AbsVal", "in", "out"), depth=2)
    params = {name: [weights.data, np.zeros(4)] for name, (weights, _) in net.params.items()}
    for seed in seeds:
        report = verdict_on(net, {"x": np.zeros((2, 4))}, params=params, seed=seed)
        assert verdicts(report)["(whole loss)"] == "pass"


def test_a_joint_perturbation_with_no_opinion_says_so(monkeypatch):
    monkeypatch.setattr(joint_perturbation, "_STEPS", (2**26,))
    report = lk.check(deep(layer("out", "TanH", "in", "out"), depth=2))
    assert "too rough to be differenced as a whole" in one_line(report)


@lk.register("Unfinished")
class Unfinished(ReadsItsTop):
    def backward_cpu(self, top, propagate_down, bottom):
        raise NotImplementedError


def test_a_skipped_layer_may_have_a_backward_that_raises():
    report = lk.check(deep(layer("out", "Unfinished", "in", "out"), depth=1), skip=["out"])
    assert "The backward of out raises, so no gradient passes what is skipped" in one_line(report)


@lk.register("Masked")
class Masked(lk.layers.Eltwise):
    def backward_cpu(self, top, propagate_down, bottom):
        assert not propagate_down[1], "the mask has no gradient"
        super().backward_cpu(top, propagate_down, bottom)


def test_a_skipped_gradient_that_the_layer_refuses_stops_there_alone():
    tanh = layer("tanh", "ReadsItsTop", "in", "t") + layer("drop", "Dropout", "t", "t")
    net = deep(tanh, layer("out", "Masked", "t in", "out"), depth=1)
    report = verdict_on(net, {}, skip=["out/bottom[1]"])
    assert errors(report) == [("unsafe-in-place", "tanh/bottom[0]")]


@lk.register("Dies")
class Dies(ReadsItsTop):
    def forward_cpu(self, bottom, top):
        raise Crash("crash", "forward", "dies.cpp:3", "SIGSEGV")


def test_a_crash_is_a_finding_and_ends_the_check_there():
    report = verdict_on(deep(layer("out", "Dies", "in", "out"), depth=1), {})
    assert errors(report) == [("crash", None)] and failing(report) == ["out"]
    assert verdicts(report)["in/fc"] == "pass" and "not reached" in str(report)


@lk.register("Centres")
class Centres(lk.layers.Bias):
    not_true_gradient = ("param[0]",)

    def backward_cpu(self, top, propagate_down, bottom):
        super().backward_cpu(top, propagate_down, bottom)
        self.blobs[0].diff = 7


def test_an_update_rule_is_computed_but_not_checked():
    net = deep(layer("a/b", "Centres", "in", "out"), depth=1)
    net.forward()
    net.backward()
    assert (net.params["a/b"][0].diff == 7).all()
    assert "Skipped a/b/param[0] (not_true_gradient)" in one_line(lk.check(net))
    net.layers["a/b"].not_true_gradient = ()
    assert failing(verdict_on(net, {})) == ["a/b", "(whole loss)"]
    report = lk.check(net, skip=["a/b/param[0]"])
    assert verdicts(report)["a/b"] == "pass" and "a/b/param[0] (skip)" in one_line(report)
    with pytest.raises(ValueError, match=r"Did you mean 'a/b/param\[0\]'"):
        lk.check(net, skip=["a/b/param[1]"])
