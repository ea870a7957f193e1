import json

import numpy as np
import pytest

import layerkit as lk
from layerkit.adapters import FunctionLayer, TorchLayer
from tests.helpers import DTYPES, Square, codes, one_line
from tests.layers.catalogue import WITH_BACKWARD


def square(forward=lambda x: x * x, backward=lambda dy, x: 2 * x * dy):
    return FunctionLayer(forward, backward)


def compared(layer, reference, bottom=((2, 3),), **options):
    return lk.compare(layer, reference, list(bottom), raise_exception=False, **options)


@pytest.mark.parametrize("case", WITH_BACKWARD, ids=lambda case: case.type)
def test_a_layer_equals_itself(case):
    bottom, layer = case.bottom(np.random.default_rng(0)), case.layer()
    assert lk.compare(layer, layer, bottom, tops=case.tops).verdict == "pass"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("reference", "errors", "says"),
    [
        (square(), [], "PASS: Square against FunctionLayer"),
        (square(lambda x: x * x / 2), ["forward-mismatch"], "top[0] is 2 times the reference's"),
        (
            square(lambda x: x.T**2),
            ["forward-mismatch"],
            "shape (2, 3), and the reference's (3, 2)",
        ),
        (square(lambda x: x * np.nan), ["forward-mismatch"], "differs from the reference's"),
        (square(backward=lambda dy, x: 2 * x), ["backward-mismatch"], "top diff of 1 they agree"),
        (square(backward=lambda dy, x: 2.005 * x * dy), ["backward-mismatch"], "0.997506 times"),
        (
            square(backward=lambda dy, x: np.inf * dy),
            ["backward-mismatch"],
            "gradient of bottom[0]",
        ),
    ],
)
def test_what_differs_is_named(reference, errors, says, dtype):
    report = compared(Square(), reference, dtype=dtype)
    assert codes(report) == errors and says in one_line(report)
    assert json.loads(report.to_json())["verdict"] == ("fail" if errors else "pass")


def test_tiny_values_are_compared_relatively():
    with pytest.raises(lk.GradientError, match="backward-mismatch"):
        lk.compare(Square(), Square(-1), [np.full(3, 1e-12)])


def test_rtol():
    assert compared(Square(), Square(1.01), rtol=0.02).verdict == "pass"
    assert compared(Square(), Square(1.01), rtol=0.002).verdict == "fail"


def test_a_function_gets_the_parameters_last():
    layer = lk.layers.InnerProduct(num_output=4)

    def linear(bias_factor):
        return FunctionLayer(
            lambda x, w, b: x @ w.T + b, lambda d, x, w, b: (d @ w, d.T @ x, bias_factor * d.sum(0))
        )

    assert compared(layer, linear(1)).verdict == compared(linear(1), layer).verdict == "pass"
    assert [finding.blob for finding in compared(layer, linear(2)).findings] == ["param[1]"]
    assert compared(layer, linear(2), skip=["param[1]"]).verdict == "pass"


def test_tops_of_one_element_count_as_the_same_shape():
    def gradient(dy, a, b):
        return dy * (a - b), dy * (b - a)

    reference = FunctionLayer(lambda a, b: np.square(a - b).sum(1) / 2, gradient)
    assert compared(lk.layers.EuclideanLoss(), reference, [(1, 3), (1, 3)]).verdict == "pass"


def test_float32_inside_is_a_warning():
    report = compared(Square(), square(lambda x: x.astype(np.float32) ** 2))
    assert (report.verdict, codes(report, "warning")) == ("pass", ["low-precision"])
    assert compared(Square(), square(lambda x: x * x * (1 + 1e-5))).verdict == "fail"


def test_what_shows_nothing_is_inconclusive():
    assert compared(lk.layers.ReLU(), lk.layers.ReLU(), [-np.ones(3)]).verdict == "inconclusive"
    assert compared(lk.layers.Log(), lk.layers.Log(), [-np.ones(3)]).verdict == "inconclusive"


def test_a_kernel_against_a_reference_on_the_cpu(gpu_device):
    reference = FunctionLayer(np.tanh, lambda dy, x: dy / np.cosh(x) ** 2)
    assert compared(lk.layers.TanH(), reference, device=gpu_device).findings == []


class Gain(lk.Layer):
    """y = x * g, where g has the given shape and follows `statistics` blobs that it never reads."""

    def __init__(self, shape, statistics=0, factor=1):
        self.shape, self.statistics, self.factor = shape, statistics, factor
        self.no_gradient = [f"param[{i}]" for i in range(statistics)]

    def layer_setup(self, bottom, top):
        self.blobs = [*(lk.Blob(5) for _ in range(self.statistics)), lk.Blob(self.shape)]

    reshape = Square.reshape

    def forward_cpu(self, bottom, top):
        top[0].data = bottom[0].data * self.blobs[-1].data.ravel()

    def backward_cpu(self, top, propagate_down, bottom):
        bottom[0].diff = top[0].diff * self.blobs[-1].data.ravel()
        self.blobs[-1].diff.ravel()[:] += self.factor * (top[0].diff * bottom[0].data).sum(0)


@pytest.mark.parametrize("statistics", [0, 2])
def test_parameters_pair_without_axes_of_1_and_without_statistics(statistics):
    scale = lk.layers.Scale()
    for factor, errors in ((1, []), (2, ["backward-mismatch"])):
        gain = Gain((1, 3, 1, 1), statistics, factor)
        assert codes(compared(scale, gain)) == codes(compared(gain, scale)) == errors
    assert [finding.blob for finding in compared(gain, scale).findings] == [f"param[{statistics}]"]


def test_parameters_that_differ_otherwise_are_refused():
    with pytest.raises(ValueError, match=r"params\[0\] has shape \(3,\), but .* \(3, 2\)"):
        compared(lk.layers.Scale(), Gain((3, 2)))
    with pytest.raises(ValueError, match="Gain: it has 1 parameter to learn, but Scale has 2"):
        compared(lk.layers.Scale(bias_term=True), Gain((3,)))


def test_a_function_may_take_the_statistics_or_not(torch):
    def normalised(x, *statistics):
        assert len(statistics) in (0, 3)
        return torch.nn.functional.batch_norm(x, None, None, training=True)

    for port in (torch.nn.BatchNorm1d(3, affine=False), lambda x: normalised(x), normalised):
        assert compared(lk.layers.BatchNorm(), TorchLayer(port), [(5, 3)]).verdict == "pass"


def test_an_update_rule_is_left_out_on_either_side():
    gain = Gain((3,), factor=2)
    gain.not_true_gradient = ("param[0]",)
    for pair in ((gain, lk.layers.Scale()), (lk.layers.Scale(), gain)):
        assert "Skipped param[0] (not_true_gradient)" in one_line(lk.compare(*pair, [(2, 3)]))


class Drops(lk.Layer):
    """Dropout at 0.5. A `shift` gives each element another's draw."""

    def __init__(self, shift=0, scale=2):
        self.shift, self.scale = shift, scale

    def reshape(self, bottom, top):
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom, top):
        self.mask = self.scale * (np.roll(self.rng.random(bottom[0].shape), self.shift) < 0.5)
        top[0].data = self.mask * bottom[0].data

    def backward_cpu(self, top, propagate_down, bottom):
        bottom[0].diff = self.mask * top[0].diff


@pytest.mark.parametrize(
    ("other", "verdict"),
    [
        (Drops(), "pass"),
        (Drops(shift=1), "inconclusive"),
        (lk.layers.Dropout(), "inconclusive"),
        (Drops(scale=1), "fail"),  # the same draws
        (lk.layers.Dropout(phase="TEST"), "fail"),  # no draws
    ],
)
def test_two_random_layers_are_not_called_different_for_their_draws(other, verdict):
    report = lk.compare(Drops(), other, [(4, 5)], raise_exception=False)
    assert report.verdict == verdict
    assert ("Both sides are random" in str(report)) == (verdict == "inconclusive")


def test_outputs_that_stay_infinite_in_both_are_left_out():
    def masking(slope):
        mask = np.array([0, -np.inf, 0])
        return lk.adapters.FunctionLayer(lambda x: x + mask, lambda dy, x: slope * dy)

    lk.compare(masking(1), masking(1), [(2, 3)])
    with pytest.raises(lk.GradientError, match="backward-mismatch"):
        lk.compare(masking(2), masking(1), [(2, 3)])


@pytest.mark.parametrize(("factor", "found"), [(1, set()), (1.02, {"forward-mismatch"})])
def test_a_forward_in_float16_is_allowed_only_a_few_of_its_roundings(factor, found):
    def slope(dy, x):
        return dy * (1 - np.tanh(x) ** 2)

    def in_float16(x):
        return np.float32(np.float16(factor * np.tanh(np.float32(np.float16(x)))))

    layers = FunctionLayer(in_float16, slope), FunctionLayer(np.tanh, slope)
    report = compared(*layers, [(2000,)], dtype=np.float32)
    assert {finding.code for finding in report.findings} == found
