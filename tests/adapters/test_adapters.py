import numpy as np
import pytest

import layerkit as lk
from layerkit.adapters import FunctionLayer, JaxLayer, TorchLayer
from tests.checks.contract.kit import set_up
from tests.helpers import DTYPES, codes, verdict_on

LABELS = np.array([0, 2, 1, 2])


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_pair_of_numpy_functions(dtype):
    def forward(a, b):
        return a * b, np.sum(a)

    right = FunctionLayer(forward, lambda d, e, a, b: (d * b + e, d * a))
    assert lk.check(right, [(2, 3), (2, 3)], dtype=dtype).findings == []
    wrong = FunctionLayer(forward, lambda d, e, a, b: (d * b + e, None))
    assert [
        (f.code, f.blob) for f in verdict_on(wrong, [(2, 3), (2, 3)], dtype=dtype).findings
    ] == [("missing-gradient", "bottom[1]")]


def test_integers_stay_integers_and_need_no_gradient():
    layer = FunctionLayer(lambda x, i: x[i], lambda dy, x, i: np.bincount(i, dy, len(x)))
    assert lk.check(layer, [(3,), LABELS]).verdict == "pass"


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        (lambda dy, x: dy.T, r"gradient of argument 0 has shape \(3, 2\), not \(2, 3\)"),
        (lambda dy, x: (dy, dy), "returns 2 gradients for 1 input"),
    ],
)
def test_a_malformed_gradient(backward, message):
    with pytest.raises(ValueError, match=rf"FunctionLayer\(sin\): .*{message}"):
        lk.check(FunctionLayer(np.sin, backward), [(2, 3)])


@pytest.mark.parametrize("dtype", DTYPES)
def test_torch(torch, dtype):
    class Cube(torch.autograd.Function):
        factor = 3

        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(context, dy):
            return Cube.factor * dy * context.saved_tensors[0] ** 2

    assert lk.check(TorchLayer(Cube), [(2, 3)], dtype=dtype).findings == []
    Cube.factor = 6
    assert codes(verdict_on(TorchLayer(Cube.apply), [(2, 3)], dtype=dtype)) == ["wrong-scale"]

    functional, state = torch.nn.functional, torch.get_rng_state()
    assert lk.check(TorchLayer(functional.dropout), [(3, 4)], dtype=dtype).findings == []
    assert torch.equal(torch.get_rng_state(), state)
    for layer, function, bottom in (
        (lk.layers.SoftmaxWithLoss(), functional.cross_entropy, [(4, 3), LABELS]),
        (lk.layers.Convolution(num_output=2, kernel_size=2), functional.conv2d, [(2, 3, 4, 4)]),
        (lk.layers.InnerProduct(num_output=2), torch.nn.Linear(3, 2), [(4, 3)]),
    ):
        assert lk.compare(layer, TorchLayer(function), bottom, dtype=dtype).findings == []
    module = torch.nn.BatchNorm1d(3)
    assert "param[1]" in str(lk.check(TorchLayer(module), [(4, 3)], dtype=dtype))
    assert not module.running_mean.any()


@pytest.mark.parametrize("dtype", DTYPES)
def test_jax(jax, dtype):
    def sine_with(slope):
        sine = jax.custom_vjp(lambda x: jax.numpy.sin(x))
        sine.defvjp(lambda x: (jax.numpy.sin(x), x), lambda x, dy: (dy * slope(x),))
        return JaxLayer(sine)

    assert lk.check(sine_with(jax.numpy.cos), [(2, 3)], dtype=dtype).findings == []
    assert codes(verdict_on(sine_with(jax.numpy.sin), [(2, 3)], dtype=dtype)) == ["wrong-gradient"]

    def cross_entropy(x, labels):
        return -jax.nn.log_softmax(x)[np.arange(len(x)), labels].mean()

    lk.compare(lk.layers.SoftmaxWithLoss(), JaxLayer(cross_entropy), [(4, 3), LABELS], dtype=dtype)
    assert jax.numpy.zeros(1).dtype == np.float32


def test_on_a_gpu_torch_gets_cuda_tensors(torch, cuda):
    def sine(x):
        devices.add(x.device.type)
        return x.sin()

    devices = set()
    assert lk.check(TorchLayer(sine), [(2, 3)], tops=1, device=cuda).findings == []
    assert devices == {"cuda"}


def test_on_a_gpu_jax_runs_there(jax, cuda):
    assert (
        lk.compare(lk.layers.TanH(), JaxLayer(jax.numpy.tanh), [(2, 3)], device=cuda).findings == []
    )


def test_masks_stay_masks_and_params_trail():
    def gradients(dy, x, mask, weight):
        return dy * weight * mask, dy * x[mask].sum()

    layer = FunctionLayer(lambda x, mask, weight: weight * x[mask].sum(), gradients)
    report = lk.check(layer, [(3,), np.array([True, False, True])], params=[np.array(2.5)])
    assert "with respect to param[0] (), bottom[0] (3,)" in str(report) and layer.blobs == []


def test_nested_outputs_are_flattened(torch):
    assert "top[2]" in str(lk.check(TorchLayer(torch.nn.LSTM(2, 2)), [(2, 1, 2)]))


def test_boxes_reach_torch_as_floats_with_no_gradient(torch):
    def scaled(x, rois):
        assert rois.dtype == x.dtype and not rois.requires_grad
        return x.sum() * rois

    assert lk.check(lk.adapters.TorchLayer(scaled), ["2x1x3x3", "2x5:rois"], dtype="float32")


def test_in_place_a_gradient_is_taken_at_the_input_and_not_at_the_output(jax):
    subject, harness = set_up(JaxLayer(jax.numpy.sin), [0.5, 1.0])
    in_place = subject.harness(harness.dtype, "cpu", in_place=True)
    in_place.forward()
    assert in_place.backward(np.ones(2)) == pytest.approx(np.cos([0.5, 1.0]))
