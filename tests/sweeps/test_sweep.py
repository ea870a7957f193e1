import json
import sys
import threading

import numpy as np
import pytest
from huber import Huber

import layerkit as lk
from layerkit.adapters import FunctionLayer
from layerkit.checks.layer_check import check_layer
from tests.helpers import Square, codes, one_line
from tests.sweeps.planted import neuron, pair, twice


def swept(make, bottom=("NxC",), **keywords):
    return lk.sweep(make, bottom, raise_exception=False, **keywords)


def fields(report):
    return json.loads(report.to_json())


def seeing(seen):
    """A maker of right layers, which note the options and inputs of each backward."""

    def backward(dy, *xs, **options):
        seen.append((options, [x.copy() for x in xs]))
        return [dy * np.ones_like(x) for x in xs if x.dtype.kind == "f"]

    return pair(lambda *xs, **_: sum(x.sum() for x in xs if x.dtype.kind == "f"), backward)


def test_a_pass_has_no_case_and_repeats():
    report = lk.sweep(Square, ["NxC"])
    assert (report.verdict, report.case, fields(report)["case"]) == ("pass", None, None)
    assert fields(report)["cases"]["passed"] > 20 and fields(report)["resolution"] < 1e-4
    assert str(lk.sweep(Square, ["NxC"])) == str(report)


def test_the_callers_data_stays():
    x, layer = np.arange(3.0), Square()
    np.random.seed(0)
    before = np.random.get_state()[1].tolist(), dict(vars(layer) | {"_layer_rng": None})
    layer.rng = np.random.default_rng(0)
    lk.sweep(layer, [x])
    assert before == (np.random.get_state()[1].tolist(), vars(layer) | {"_layer_rng": None})
    assert x.tolist() == [0, 1, 2]


def test_every_pair_of_options_meets():
    seen, options = [], {name: [0, 1, 2] for name in "abcd"}
    swept(seeing(seen), [np.ones(2)], options=options)
    rows = {tuple(each.values()) for each, _ in seen}
    assert len(rows) < 3**4 / 2
    assert all(len({(r[i], r[k]) for r in rows}) == 9 for i in range(4) for k in range(i))


def test_sizes_ranges_labels_and_functions_are_kept_to(monkeypatch):
    def boxes(rng, sizes):
        return rng.uniform(5, 6, (sizes["K"], 4))

    def noting(layer, case):
        given.append(case.arrays)
        return check_layer(layer, case)

    given = []
    monkeypatch.setattr("layerkit.sweeps.trials.check_layer", noting)
    swept(seeing([]), ["3xC:1..2", "3:labels=C", boxes], sizes={"C": [2, 5], "K": [1, 7]})
    assert {(x.shape[1], len(b)) for x, _, b in given} >= {(2, 1), (5, 7), (2, 7), (5, 1)}
    assert all(x.min() >= 1 and x.max() <= 2 and b.min() >= 5 for x, _, b in given)
    assert all(label.max() < x.shape[1] for x, label, _ in given)


def test_cases_caps_the_work_and_says_so():
    report = swept(Square, cases=3)
    assert sum(fields(report)["cases"].values()) == 3 and "cut the sweep short" in one_line(report)


def test_booleans_and_enums_are_swept_unless_fixed():
    def said(make, **options):
        return one_line(swept(make, ["2x3"], options=options, cases=9))

    assert "operation='SUM', 'ASUM', 'SUMSQ', 'MEAN'" in said(lk.layers.Reduction)
    assert "SUMSQ" not in said(lk.layers.Reduction, operation="MEAN")
    assert "SUMSQ" not in said(lambda **more: lk.layers.Reduction(operation="MEAN", **more))
    assert "Left at the default: operation." in said(lk.layers.Reduction())


def test_distinct_bugs_come_apart_and_one_with_two_ways_does_not():
    options = {"delta": [0.5, 5], "average": [False, True]}
    report = swept(Huber, ["NxC", "NxC"], options=options, sizes={"N": [1, 2, 3], "C": [1, 2, 3]})
    assert [failure["conditions"] for failure in fields(report)["failures"]] == [
        ["only with delta=0.5, or else with inputs 10 or 100 times larger"],
        ["only with average=True", "only when N is not C"],
    ]
    assert str(report).count("Replay: lk.sweep(Huber, ") == 2 and "Replay" in report._repr_html_()


@pytest.mark.whole_sweeps
def test_a_lucky_draw_does_not_spoil_the_conditions():
    layer = neuron(lambda x: x, lambda x: np.where(abs(x) > 3.2, -1, 1))
    report = swept(layer, ["N"], sizes={"N": [1, 30, 300]}, seed=2)
    assert codes(report) == ["wrong-scale"]
    assert "but for a rare draw, only with inputs 10 or 100 times larger." in one_line(report)


def refusing(test):
    def forward(x):
        if test(x):
            raise RuntimeError("not this")
        return 2 * x

    return FunctionLayer(forward, lambda dy, x: 2 * dy)


def test_refusals_are_counted_and_fail_nothing():
    report = lk.sweep(refusing(lambda x: x.shape[1] == 1), ["NxC"])
    assert fields(report)["cases"]["refused"] >= 2
    assert "Refused, for one, at N=1, C=1: RuntimeError: not this" in one_line(report)


def test_the_edge_of_a_domain_fails_nothing():
    report = lk.sweep(neuron(np.sqrt, lambda x: 0.5 / np.sqrt(x)), ["N:0..1"])
    assert fields(report)["cases"]["outside"] and "derivative is infinite" in one_line(report)


def test_saturation_in_float32_fails_nothing_but_a_wrong_tail_does():
    rnn, sizes = lk.layers.RNN(num_output=1), {"T": 1, "N": 1, "D": 5}
    lk.sweep(rnn, ["TxNxD", "TxN:labels=2"], sizes=sizes, dtype="float32", seed=9)
    wrong = neuron(np.tanh, lambda x: np.cosh(x) ** -2 + 1e-7 * (abs(x) > 9))
    assert swept(wrong, ["1"], dtype="float32").case["scale"] > 1


@pytest.mark.parametrize(
    "layer, reason",
    [
        (refusing(lambda x: True), "were refused, such as this: RuntimeError: not this"),
        (neuron(lambda x: np.log(-abs(x) - 1), np.ones_like), "forward is not finite"),
        (neuron(np.zeros_like, np.zeros_like), "The whole Jacobian is zero"),
    ],
)
def test_too_few_decided_cases_are_inconclusive(layer, reason):
    with pytest.raises(lk.InconclusiveError) as raised:
        lk.sweep(layer, ["N"], cases=8)
    assert "0 of 8 cases could be decided" in one_line(raised.value.report)
    assert reason in one_line(raised.value.report)


class Untouchable(Square):
    def forward_cpu(self, bottom, top):
        pytest.fail("work began")


@pytest.mark.parametrize(
    "keywords, words",
    [
        ({"bottom": ["NxCx"]}, r"bottom\[0\] 'NxCx' is malformed"),
        ({"bottom": ["N:2..1"]}, "does not run from low to high"),
        ({"bottom": ["N", "N"]}, "cannot take 2 bottoms"),
        ({"bottom": [lambda rng, sizes: np.ones(sizes["K"])]}, "no pattern has the letter K"),
        ({"sizes": {"n": [1]}}, "sizes names 'n', but the bottoms have N and C. Did you mean 'N'"),
        ({"sizes": {"N": [0]}}, "size N must be at least 1"),
        ({"sizes": {"N": [1.5]}}, "size N must be whole numbers"),
        ({"options": {"factor": []}}, "option factor has no choices"),
        ({"options": {"facto": [1]}}, "facto"),
        ({"options": ["factor"]}, "options must be a dict"),
        ({"cases": 0}, "cases must be"),
        ({"device": "gpu"}, "gpu"),
        ({"make_layer": Square(), "options": {"factor": 1}}, "pass the layer's class"),
        ({"make_layer": lambda x: x}, "must give a layer. lk.adapters"),
        ({"make_layer": lambda: np.sin}, "must give a layerkit.Layer, not ufunc. lk.adapters"),
        ({"make_layer": lk.layers.HingeLoss, "options": {"norm": ["L1", "L3"]}}, "L3"),
    ],
)
def test_bad_input_is_refused_before_any_work(keywords, words):
    with pytest.raises((TypeError, ValueError), match=words):
        lk.sweep(**{"make_layer": Untouchable, "bottom": ["NxC"]} | keywords)


def test_a_mistake_that_no_case_escapes_is_raised():
    with pytest.raises(ValueError, match=r"skip names 'bottom\[1\]'"):
        lk.sweep(twice(lambda dy, x: 2 * dy), ["N"], skip=["bottom[1]"])


def test_a_terminal_sees_the_cases_counted(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    lk.sweep(Square, ["N"], cases=3)
    assert "Sweeping Square, case 3: " in capsys.readouterr().err


def test_an_overflow_that_float64_avoids_is_a_warning():
    def warnings_of(function, slope):
        layer = lk.adapters.FunctionLayer(function, lambda dy, x: dy * slope(x))
        report = lk.sweep(layer, ["N:90..95"], dtype="float32", cases=6, raise_exception=False)
        return [finding.message for finding in report.findings if finding.code == "non-finite"]

    (message,) = warnings_of(lambda x: np.log1p(np.exp(x)), lambda x: 1 / (1 + np.exp(-x)))
    assert "forward overflows in float32" in message
    assert not any(
        "overflows" in each for each in warnings_of(np.exp, np.exp)
    )  # no float32 holds it


def test_a_debuggers_hook_for_new_threads_stays():
    def hook(*_):
        return None

    usual = threading.gettrace()
    threading.settrace(hook)
    try:
        lk.sweep(lk.layers.TanH, ["N"], cases=1)
        assert threading.gettrace() is hook
    finally:
        threading.settrace(usual)
