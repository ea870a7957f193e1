"""The default mode sketches a right layer, and visits the entries of a blob that is in doubt."""

import numpy as np
import pytest

import layerkit as lk
from tests.helpers import DTYPES, codes, normal, one_line, verdict_on
from tests.zoo import formulas as f
from tests.zoo.kit import Formula, elementwise
from tests.zoo.noisy import bfloat16, bisection, cubic_root, half, with_branch


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_right_smooth_layer_takes_few_calls(dtype):
    layer = lk.layers.Convolution(num_output=4, kernel_size=3)
    report = lk.check(layer, [(2, 3, 8, 8)], dtype=dtype)
    assert one_line(report).startswith("PASS: Convolution (sketch,")
    assert report.forward_calls + report.backward_calls < 60


def test_only_the_blob_in_doubt_is_visited():
    def gradient(dy, x, w, b):
        dx, dw, db = f.affine_gradient(dy, x, w, b)
        return dx, dw, db * [1, 1, 1 + 1e-6]

    report = verdict_on(Formula(f.affine, gradient, params=[(40, 3), (3,)]), [(4, 40)])
    assert "(sketch and exhaustive," in one_line(report) and "in 36 entries" in one_line(report)
    assert [(finding.code, finding.blob) for finding in report.findings] == [
        ("wrong-gradient", "param[1]")
    ]


def test_an_error_in_a_small_gradient_is_not_lost_beside_large_ones():
    x = np.r_[np.linspace(1, 2, 99), 1e-9]
    layer = elementwise(np.square, lambda x: 2 * x * (1 + 1e-4 * (x < 1e-6)))
    assert codes(verdict_on(layer, [x])) == ["wrong-gradient"]


@pytest.mark.parametrize("mode", ["auto", "projected"])
@pytest.mark.parametrize("rounded", [half, bfloat16])
def test_a_forgotten_branch_that_is_quantised_is_no_pass(rounded, mode):
    report = verdict_on(with_branch(rounded, np.ones_like), [normal(10, 10)], mode=mode)
    assert report.verdict == "inconclusive" and "not the average slope over many" in one_line(
        report
    )


def test_only_real_float32_is_called_that():
    text = one_line(verdict_on(cubic_root(bisection), [3 * normal(8)]))
    assert "moves in jumps" in text and "float32" not in text
    text = one_line(verdict_on(Formula(lambda x: np.sin(half(x)), f.sin_gradient), [normal(8)]))
    assert "forward rounds to float16 inside" in text and "float32" not in text


def test_a_smooth_layer_far_from_zero_has_no_kink():
    assert lk.check(Formula(f.unit, f.unit_gradient), [(20, 2000)]).findings == []


def test_a_pass_counts_the_entries_that_its_bound_leaves_out():
    report = lk.check(lk.layers.ReLU(), [np.array([0.0, 1, 0, -1])])
    assert "That leaves out 2 entries" in one_line(report) and '"uncovered": 2' in report.to_json()


def test_many_noisy_outputs_are_tested_in_parts():
    layer = Formula(lambda x: np.tanh(np.float32(x)), lambda dy, x: dy / np.cosh(x) ** 2)
    assert lk.check(layer, [(200, 500)])._details.bound.resolution < 0.1
