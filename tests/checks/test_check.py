"""The arguments, errors and reports of `check`."""

import json
import random
import traceback

import numpy as np
import pytest

import layerkit as lk
from tests.helpers import Square, codes, normal, one_line, run_forward, verdict_on
from tests.zoo.kit import Formula, elementwise


def test_a_pass_says_what_it_checked_and_could_see():
    layer = lk.layers.SoftmaxWithLoss()
    text = one_line(lk.check(layer, [(4, 3), np.array([0, 1, 2, 0])], dtype="float32", seed=5))
    assert text.startswith("PASS: SoftmaxWithLoss (exhaustive, float32, cpu)")
    assert "Checked top[0] () with respect to bottom[0] (4, 3)" in text
    assert "Skipped bottom[1] (no_gradient)" in text
    assert "The smallest error that would have shown, in any one entry, is 2e-04" in text
    assert text.endswith('Replay: lk.check(layer, bottom, dtype="float32", seed=5)')


def test_a_fail_raises_with_the_worst_mismatches_first():
    with pytest.raises(lk.GradientError, match="the sign is wrong") as raised:
        lk.check(Square(-1), [np.arange(1.0, 101.0)], loss_weight=3)
    report = raised.value.report
    assert report.mismatch_count == 100 > len(report.mismatches)
    assert report.mismatches[0][:6] == pytest.approx((0, 99, 0, 99, -600, 600))
    assert report.mismatches[0].objective_plus > 3e4 > report.mismatches[0].objective_minus
    assert report.findings[0].blob == "bottom[0]" and len(str(report).splitlines()) < 15


def test_json():
    report = verdict_on(Square(np.nan), [np.ones(1)])
    fields = json.loads(report.to_json(), parse_constant=pytest.fail)
    assert (fields["version"], fields["verdict"], fields["mismatch_count"]) == (1, "fail", 1)
    assert fields["findings"][0]["code"] == "non-finite"
    assert fields["mismatches"][0]["computed"] is None
    assert fields["mismatches"][0]["input"] == "bottom[0][0]"
    assert fields["forward_calls"] == report.forward_calls


def test_the_calls_are_counted_truly():
    calls = []

    class Counted(Square):
        def forward_cpu(self, bottom, top):
            calls.append("forward")
            super().forward_cpu(bottom, top)

        def backward_cpu(self, top, propagate_down, bottom):
            calls.append("backward")
            super().backward_cpu(top, propagate_down, bottom)

    report = lk.check(Counted(), [(2, 3)], dtype=np.float32)
    assert report.forward_calls == calls.count("forward")
    assert report.backward_calls == calls.count("backward")


def whole_numbers_only(x):
    if (x % 1).any():
        raise ValueError("not whole")
    return x


@pytest.mark.parametrize(
    ("layer", "bottom", "reason"),
    [
        (elementwise(np.log, np.reciprocal), [(3, 4)], "pass arrays in place of shapes"),
        (lk.layers.ReLU(), [-np.ones(3)], "The whole Jacobian is zero"),
        (elementwise(lambda x: 1e13 + x, np.ones_like), [(3,)], "too small beside their rounding"),
        (elementwise(lambda x: 1e20 + x, np.ones_like), [(3,)], "too small beside their rounding"),
        (elementwise(whole_numbers_only, np.ones_like), [np.ones(3)], "not whole.*as integers"),
    ],
)
@pytest.mark.parametrize("mode", ["exhaustive", "projected"])
def test_what_cannot_be_decided_is_no_pass(layer, bottom, reason, mode):
    with pytest.raises(
        lk.InconclusiveError, match=reason.replace(" ", r"\s+").replace(".*", r"[\s\S]*")
    ) as raised:
        lk.check(layer, bottom, mode=mode)
    assert raised.value.report.verdict == "inconclusive"
    assert not isinstance(raised.value, lk.GradientError)


def test_a_top_that_changes_shape_is_named():
    class Positives(Square):
        def reshape(self, bottom, top):
            top[0].reshape(np.count_nonzero(bottom[0].data == 1))

        def forward_cpu(self, bottom, top):
            top[0].data = 1

        def backward_cpu(self, top, propagate_down, bottom):
            bottom[0].diff = 0

    text = one_line(verdict_on(Positives(), [np.ones(2)]))
    assert text.startswith("INCONCLUSIVE") and "top[0] changed shape from (2,) to (1,)" in text
    assert "forward, on bottom[0][1] moved from 1 to" in text


@pytest.mark.parametrize("stage", ["layer_setup", "forward_cpu", "backward_cpu"])
def test_an_exception_keeps_its_traceback_and_says_where(stage):
    def explode(*_):
        raise KeyError("boom")

    with pytest.raises(KeyError) as raised:
        lk.check(type("Bomb", (Square,), {stage: explode})(), [(2,)])
    text = "".join(traceback.format_exception(raised.value))
    assert "in explode" in text
    assert f"This happened in Bomb's {stage.replace('layer_', '').replace('_cpu', '')}" in text


def test_the_layer_the_arrays_and_the_random_state_are_left_alone():
    layer = lk.layers.InnerProduct(num_output=2, weight_filler=lk.fillers.Gaussian())
    bottom, top = run_forward(layer, normal(3, 4))
    weight, buffer = layer.blobs[0], layer.blobs[0].data
    weight.diff = 5

    def state():
        arrays = [(blob.data.tolist(), blob.diff.tolist()) for blob in (*bottom, *layer.blobs)]
        streams = np.random.get_state()[1].tolist(), random.getstate()
        return arrays, streams, layer.rng.bit_generator.state, layer.forward(bottom, top)

    before = state()
    lk.check(layer, bottom, dtype=np.float32, params=[np.ones((2, 4)), np.ones(2)])
    assert state() == before and layer.blobs[0] is weight and weight.data is buffer
    fresh = lk.layers.InnerProduct(num_output=2)
    assert "Drew param[0] and param[1] at random" in one_line(lk.check(fresh, [(3, 4)]))
    assert fresh.blobs == []


def test_given_parameters_are_used():
    layer = lk.layers.InnerProduct(num_output=2)
    report = lk.check(layer, [(3, 4)], params=[np.zeros((2, 4)), np.zeros(2)])
    assert [(f.code, f.blob) for f in report.findings] == [("zero-gradient", "bottom[0]")]


def test_a_setup_that_cannot_be_repeated_is_no_fault():
    class Unseeded(Square):
        def layer_setup(self, bottom, top):
            self.gain = np.random.default_rng().uniform(1, 2)

        def forward_cpu(self, bottom, top):
            top[0].data = self.gain * bottom[0].data ** 2

        def backward_cpu(self, top, propagate_down, bottom):
            super().backward_cpu(top, propagate_down, bottom)
            bottom[0].diff *= self.gain if propagate_down[0] else 1

    assert "Each setup makes it a different function" in one_line(lk.check(Unseeded(), [(2, 3)]))
    assert codes(verdict_on(Unseeded(2), [(2, 3)], dtype=np.float32)) == ["wrong-scale"]


@pytest.mark.parametrize(
    ("bottom", "options", "error", "message"),
    [
        ([(2,)], {"skip": ["botom[0]"]}, ValueError, r"Did you mean 'bottom\[0\]'"),
        ([(2,)], {"skip": ["bottom[0]"]}, ValueError, "nothing to check"),
        ([np.arange(2)], {}, ValueError, "nothing to check"),
        ([(2,)], {"mode": "fast"}, ValueError, "mode must be one of"),
        ([(2,)], {"dtype": np.float16}, TypeError, "float32 or float64"),
        ([(2,)], {"loss_weight": 0}, ValueError, "must not be 0"),
        ([(2,)], {"rtol": 1}, ValueError, "rtol must be below 1"),
        ([(2,)], {"params": [np.ones(1)]}, ValueError, "holds 1 array, but the layer has 0"),
        ([(2,)], {"tops": 2}, ValueError, "takes exactly 1 top"),
        ([(2,)], {"device": "tpu"}, ValueError, "unknown device"),
        ([(12_000,)], {"mode": "exhaustive"}, ValueError, r'2\^27.*mode="projected"'),
        ([["a"]], {}, TypeError, r"bottom\[0\] must hold real numbers"),
        ("x", {}, TypeError, "bottom must be a list"),
        ([np.ones(1), np.ones(1, np.float32)], {}, ValueError, "differ in dtype"),
    ],
)
def test_misuse(bottom, options, error, message):
    with pytest.raises(error, match=message):
        lk.check(Square(), bottom, **options)


def test_a_class_or_a_function_is_not_a_layer():
    with pytest.raises(TypeError, match=r"not its class: Square\(\)"):
        lk.check(Square, [(2,)])
    with pytest.raises(ValueError, match="in_place needs top"):
        lk.check(Formula(np.sum, lambda dy, x: dy + 0 * x), [(2,)], in_place=True)


def test_state_kept_in_a_dict_shows():
    class Caching(Formula):
        def forward_cpu(self, bottom, top):
            top[0].data[...] = bottom[0].data + self.cache.setdefault(0, bottom[0].data.copy())

    layer = Caching(np.positive, lambda dy, x: dy)
    layer.cache = {}
    assert "stateful-forward" in codes(verdict_on(layer, [normal(3, 4)]))
    assert not layer.cache


def test_one_percent_shows_in_float32_beside_an_offset():
    factors = np.where(np.arange(10) == 0, 1.01, 1)
    layer = Formula(
        lambda x: np.float32(np.tanh(x) + 100), lambda dy, x: dy * factors / np.cosh(x) ** 2
    )
    assert codes(verdict_on(layer, [normal(4, 10)])) == ["wrong-gradient"]


def test_an_update_rule_is_left_out_and_the_report_says_so():
    layer = Formula(np.subtract, lambda dy, x, centre: (dy, 7 * centre), params=[(3,)])
    layer.not_true_gradient = ("param[0]",)
    assert "Skipped param[0] (not_true_gradient)" in one_line(lk.check(layer, [(2, 3)]))


@pytest.mark.parametrize(("function", "x"), [(np.log, 0.0), (np.exp, 1000.0)])
def test_a_pole_or_an_overflow_is_not_left_out_as_a_mask_is(function, x):
    layer = lk.adapters.FunctionLayer(function, lambda dy, x: dy)
    with pytest.raises(lk.InconclusiveError, match="forward is not finite"):
        lk.check(layer, [np.array([1.0, x])])
